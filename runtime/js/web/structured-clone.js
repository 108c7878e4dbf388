// structuredClone: a deep copy that keeps cycles and sharing, and refuses what it cannot copy.

const { createObjectMap } = require("core/object-map");
const version = require("core/version");
const { getKind, unbox } = require("print/kinds");
const { isOpaque, isProxy } = require("state/opaque");

const { defineProperty, getPrototypeOf, hasOwn, keys: stringKeys } = Object;
const { isArray } = Array;
const objectPrototype = Object.prototype;

const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

let activeCloneCount = 0;

function createCloneError(value, why = "could not be cloned") {
  return new DOMException(`${require("print/inspect").inspect(value, 80)} ${why}.`, "DataCloneError");
}

const define = (object, key, value, enumerable) =>
  defineProperty(object, key, { value, enumerable, writable: true, configurable: true });

function copyProperties(source, copy, clone) {
  const keys = stringKeys(source);
  for (let i = 0; i < keys.length; i++) {
    const key = keys[i];
    let value = source[key];
    // Most values are strings and numbers, which need no call.
    if (typeof value !== "string" && typeof value !== "number") value = clone(value);
    if (key === "__proto__") define(copy, key, value, true);
    else copy[key] = value;
  }
}

function copyArray(source, copy, clone) {
  copyProperties(source, copy, clone);
  copy.length = source.length;
}

function copyError(source, copy, clone) {
  if (hasOwn(source, "message")) define(copy, "message", `${source.message}`, false);
  define(copy, "stack", source.stack, false);
  if (hasOwn(source, "cause")) define(copy, "cause", clone(source.cause), false);
}

function copyBuffer(source) {
  if (source.detached) throw createCloneError(source);
  const copy = new ArrayBuffer(source.byteLength, source.resizable ? { maxByteLength: source.maxByteLength } : {});
  new Uint8Array(copy).set(new Uint8Array(source));
  return copy;
}

/** Returns the built-in class of `array`, which may be of a subclass such as Buffer. */
function getTypedArrayType(array) {
  let prototype = getPrototypeOf(array);
  while (!hasOwn(prototype, "BYTES_PER_ELEMENT")) prototype = getPrototypeOf(prototype);
  return prototype.constructor;
}

const createBoxedCopier = (kind) => [(source) => Object(unbox(source, kind))];

// Kind -> [make the copy, fill it]. Filling waits its turn in a queue, so depth costs no stack.
const COPIERS = {
  Object: [() => ({}), copyProperties],
  Array: [() => [], copyArray],
  Map: [
    () => new Map(),
    (source, copy, clone) => Map.prototype.forEach.call(source, (value, key) => copy.set(clone(key), clone(value))),
  ],
  Set: [() => new Set(), (source, copy, clone) => Set.prototype.forEach.call(source, (item) => copy.add(clone(item)))],
  Error: [(source) => new (ERRORS.find((type) => type.name === source.name) ?? Error)(), copyError],
  DOMException: [(source) => new DOMException(source.message, source.name)],
  Date: [(source) => new Date(source)],
  RegExp: [(source) => new RegExp(source)],
  ArrayBuffer: [copyBuffer],
  SharedArrayBuffer: [(source) => source],
  TypedArray: [
    (source, clone) => new (getTypedArrayType(source))(clone(source.buffer), source.byteOffset, source.length),
  ],
  DataView: [(source, clone) => new DataView(clone(source.buffer), source.byteOffset, source.byteLength)],
  Number: createBoxedCopier("Number"),
  String: createBoxedCopier("String"),
  Boolean: createBoxedCopier("Boolean"),
  BigInt: createBoxedCopier("BigInt"),
};

function findCopier(source) {
  const copier = COPIERS[isArray(source) ? "Array" : getKind(source)];
  if (!copier || (copier === COPIERS.Object && source instanceof Iterator)) throw createCloneError(source);
  return copier;
}

// `copies` maps each object that has been reached to its copy.
function cloneGraph(root, copies) {
  // A stack, which is indexed because `push` and `pop` cost a call each.
  const unfilled = [];
  let top = 0;

  function clone(source) {
    if (typeof source !== "object") {
      if (typeof source === "function" || typeof source === "symbol") throw createCloneError(source);
      return source;
    }
    if (source === null) return null;
    let copy = copies.get(source);
    if (copy !== undefined) return copy;
    if (isOpaque(source) && isProxy(source)) throw createCloneError(source, "is a Proxy, so it could not be cloned");
    const copier = getPrototypeOf(source) === objectPrototype ? COPIERS.Object : findCopier(source);
    copy = copier[0](source, clone);
    copies.set(source, copy);
    if (copier[1]) {
      unfilled[top] = copier[1];
      unfilled[top + 1] = source;
      unfilled[top + 2] = copy;
      top += 3;
    }
    return copy;
  }

  const result = clone(root);
  while (top > 0) {
    top -= 3;
    unfilled[top](unfilled[top + 1], unfilled[top + 2], clone);
  }
  return result;
}

exports.structuredClone = function structuredClone(...args) {
  if (args.length === 0) throw new TypeError("structuredClone needs a value to copy.");
  const transfer = [...(args[1]?.transfer ?? [])];
  for (const item of transfer) {
    if (!(item instanceof ArrayBuffer) || item.detached) throw createCloneError(item, "could not be transferred");
  }
  // A getter may call this again. An object map also enlarges its keys, which a stored cell may have no memory for.
  const copies = activeCloneCount === 0 && version.runtime >= 3 ? createObjectMap() : new Map();
  let result;
  activeCloneCount++;
  try {
    result = cloneGraph(args[0], copies);
  } finally {
    activeCloneCount--;
  }
  for (const buffer of new Set(transfer)) buffer.transfer(0);
  return result;
};
