// Says what an object prints as: its heading, brackets and entries. Entries are read only when asked for, by index,
// and no getter of the object's is run to read one.

const { getKind, unbox } = require("print/kinds");
const { pluralize, quote } = require("print/text");
const version = require("core/version");

const { getOwnPropertyDescriptor, getOwnPropertySymbols, getPrototypeOf, hasOwn, keys: stringKeys } = Object;
const { propertyIsEnumerable: isEnumerable, isPrototypeOf: isAncestorOf, toString: objectToString } = Object.prototype;
const functionSource = Function.prototype.toString;
const { toISOString, getTime } = Date.prototype;

const IDENTIFIER = /^[a-zA-Z_]\w*$/;
const INDEX = /^(?:0|[1-9]\d*)$/;

// Printed text can reach a variable through an error's message, so stored cells keep the notation that they saw.
const formatInternalLabel = (name) => (version.runtime >= 3 ? `[${name}]: ` : `${name}: `);

/** `key` as it stands before a value, with its colon. */
function formatLabel(key) {
  if (typeof key === "symbol") return version.runtime >= 3 ? `${key.toString()}: ` : `[${key.toString()}]: `;
  if (key === "__proto__") return "['__proto__']: ";
  return `${IDENTIFIER.test(key) ? key : quote(key)}: `;
}

function formatProperty(descriptor, print) {
  if (descriptor?.get) return descriptor.set ? "[Getter/Setter]" : "[Getter]";
  return descriptor?.set ? "[Setter]" : print(descriptor?.value);
}

class Shape {
  base = "";
  open = "{";
  close = "}";
  // The entries are `items` things read by `item(index, print)`, then the properties named in `keys`.
  items = 0;
  item = null;
  noun = "item";
  list = false;

  constructor(object, keys) {
    this.object = object;
    this.keys = keys;
  }

  get size() {
    return this.items + this.keys.length;
  }

  entry(index, print, formatKey = formatLabel) {
    if (index < this.items) return this.item(index, print);
    const key = this.keys[index - this.items];
    const descriptor = getOwnPropertyDescriptor(this.object, key);
    const name = descriptor?.enumerable === false ? `[${String(key)}]: ` : formatKey(key);
    return name + formatProperty(descriptor, print);
  }

  /** Makes the entries start with the given ones, each a function of `print`. */
  startWith(...entries) {
    this.items = entries.length;
    this.item = (index, print) => entries[index](print);
  }
}

function getSymbolKeys(object) {
  return getOwnPropertySymbols(object).filter((key) => isEnumerable.call(object, key));
}

/** Returns the name of the nearest class that `object` belongs to, or null when it has no prototype. */
function getClassName(object) {
  for (let link = object; link !== null; link = getPrototypeOf(link)) {
    // A promise's `constructor` is a getter of failures/rejections.
    const type = link === Promise.prototype ? Promise : getOwnPropertyDescriptor(link, "constructor")?.value;
    if (typeof type === "function" && type.name && type.prototype && isAncestorOf.call(type.prototype, object)) {
      return String(type.name);
    }
  }
  if (getPrototypeOf(object) === null) return null;
  return object instanceof Object ? "Object" : "Object <[Object: null prototype] {}>";
}

function getTag(object, name) {
  const tag = object[Symbol.toStringTag];
  const displayed = typeof tag === "string" && tag !== "" && tag !== name;
  return displayed && !isEnumerable.call(object, Symbol.toStringTag) ? tag : "";
}

function formatHeading({ name, tag, kind }, size = "") {
  return `${name === null ? `[${kind}${size}: null prototype]` : name + size} ${tag && `[${tag}] `}`;
}

/** Returns whether the `reach` slots at each end of `array` are all filled. */
function endsAreDense(array, reach) {
  for (let i = 0, last = array.length - 1; i < reach; i++) {
    if (!hasOwn(array, i) || !hasOwn(array, last - i)) return false;
  }
  return true;
}

function describeList(shape, title, reach) {
  const { object } = shape;
  const { length } = object;
  const element = (index, print) => formatProperty(getOwnPropertyDescriptor(object, index), print);
  shape.open = title.name === "Array" && !title.tag ? "[" : `${formatHeading(title, `(${length})`)}[`;
  shape.close = "]";
  shape.list = true;
  shape.items = length;
  shape.item = element;
  // Listing the keys costs the whole array, so one that is certain to be truncated shows its elements alone.
  if (length > 2 * reach && endsAreDense(object, reach)) return;

  const keys = stringKeys(object);
  let filled = keys.length;
  while (filled > 0 && !(INDEX.test(keys[filled - 1]) && keys[filled - 1] < length)) filled--;
  shape.keys = [...keys.slice(filled), ...shape.keys];
  if (filled === length) return;

  // An index, or minus the length of a run of holes.
  const slots = [];
  let next = 0;
  for (let i = 0; i <= filled; i++) {
    const index = i < filled ? Number(keys[i]) : length;
    if (index > next) slots.push(next - index);
    if (i < filled) slots.push(index);
    next = index + 1;
  }
  shape.items = slots.length;
  shape.item = (i, print) => (slots[i] < 0 ? `<${pluralize(-slots[i], "empty item")}>` : element(slots[i], print));
}

function describeCollection(shape, title, reach) {
  const type = title.kind === "Map" ? Map : Set;
  const size = Reflect.get(type.prototype, "size", shape.object);
  const members = () => type.prototype[Symbol.iterator].call(shape.object);
  const head = members().take(reach).toArray();
  const tailStart = Math.max(size - reach, reach);
  let tail;
  shape.open = `${formatHeading(title, `(${size})`)}{`;
  shape.items = size;
  shape.item = (index, print) => {
    if (index >= reach) tail ??= members().drop(tailStart).toArray();
    const member = index < reach ? head[index] : tail[index - tailStart];
    return type === Map ? `${print(member[0])} => ${print(member[1])}` : print(member);
  };
}

function describeFunction(shape, { name, tag }) {
  const { object } = shape;
  const ownName = getOwnPropertyDescriptor(object, "name")?.value;
  const named = typeof ownName === "string" && ownName !== "";
  if (/^class\b(?!\s*\()/.test(functionSource.call(object))) {
    const parent = getPrototypeOf(object)?.name;
    shape.base = `[class ${named ? ownName : "(anonymous)"}${parent ? ` extends ${parent}` : ""}]`;
    return;
  }
  const type = /^(?:Async)?(?:Generator)?Function$/.test(name) ? name : "Function";
  shape.base = `[${type}${name === null ? " (null prototype)" : ""}${named ? `: ${ownName}` : " (anonymous)"}]`;
  if (name !== type && name !== null) shape.base += ` ${name}`;
  if (tag) shape.base += ` [${tag}]`;
}

function describeError(shape, { name: type }) {
  const { object } = shape;
  let name = String(object.name ?? "Error");
  // A subclass that sets no name of its own is still best known by its class.
  if (type && type !== name && name.endsWith("Error") && !hasOwn(object, "name")) {
    name = type.includes(name) ? type : `${type} [${name}]`;
  }
  const message = String(object.message ?? "");
  shape.base = name && message ? `${name}: ${message}` : name || message;
  shape.keys = shape.keys.filter((key) => key !== "name" && key !== "message" && key !== "stack");
  for (const key of ["cause", "errors", "error", "suppressed"]) {
    if (hasOwn(object, key) && !shape.keys.includes(key)) shape.keys.push(key);
  }
}

function describeBoxed(shape, { name, kind }) {
  const value = unbox(shape.object, kind);
  if (kind === "String") shape.keys = shape.keys.slice(value.length);
  const text = kind === "String" ? quote(value) : exports.formatPrimitive(value);
  shape.base = `[${kind}${name === kind ? "" : ` (${name})`}: ${text}]`;
}

/** Returns the first `count` of `bytes` in hex, and how many follow. */
exports.formatHexBytes = (bytes, count) => {
  const displayed = new Uint8Array(bytes.buffer, bytes.byteOffset, Math.min(count, bytes.length));
  const rest = bytes.length > count ? ` ... ${pluralize(bytes.length - count, "more byte")}` : "";
  return displayed.toHex().replace(/..(?!$)/g, "$& ") + rest;
};

function describeBuffer(shape, _title, reach) {
  const { object } = shape;
  const contents = () => `[Uint8Contents]: <${exports.formatHexBytes(new Uint8Array(object), reach)}>`;
  shape.startWith(
    object.detached ? () => "(detached)" : contents,
    () => formatInternalLabel("byteLength") + object.byteLength,
  );
}

/** Returns the ISO 8601 text of a Temporal value, whose polyfill hides its fields; else undefined. */
function readTemporalText(object) {
  if (version.runtime < 3 || typeof object.toJSON !== "function") return;
  try {
    return `${object.toJSON()}`;
  } catch (error) {
    // A prototype has the tag and the method, but no value.
    if (!(error instanceof TypeError)) throw error;
  }
}

function describeObject(shape, title) {
  const { object } = shape;
  if (object instanceof Error) return describeError(shape, title);
  const temporalText = title.name?.startsWith("Temporal.") && readTemporalText(object);
  if (temporalText) shape.base = `${title.name} <${temporalText}>`;
  shape.noun = "property";
  if (title.tag === "Map Iterator" || title.tag === "Set Iterator") {
    shape.open = `[${title.tag}] {`;
    shape.startWith(() => "<items unknown: spread it into an array>");
  } else if (title.name === "Object" && !title.tag) {
    shape.open = objectToString.call(object) === "[object Arguments]" ? "[Arguments] {" : "{";
  }
}

const formatSubclassHeading = (title) => (title.name === title.kind ? "" : formatHeading(title));
const describeWeak = (shape) => shape.startWith(() => "<items unknown>");

const DESCRIBERS = {
  Object: describeObject,
  Array: describeList,
  TypedArray: describeList,
  Map: describeCollection,
  Set: describeCollection,
  Function: describeFunction,
  Error: describeError,
  DOMException: describeError,
  Number: describeBoxed,
  String: describeBoxed,
  Boolean: describeBoxed,
  BigInt: describeBoxed,
  Symbol: describeBoxed,
  ArrayBuffer: describeBuffer,
  SharedArrayBuffer: describeBuffer,
  WeakMap: describeWeak,
  WeakSet: describeWeak,
  Promise: (shape) => shape.startWith(() => "<state unknown: await it>"),
  DataView(shape) {
    const field = (name) => (print) => formatInternalLabel(name) + print(shape.object[name]);
    shape.startWith(...["byteLength", "byteOffset", "buffer"].map(field));
  },
  Date(shape, title) {
    const valid = !Number.isNaN(getTime.call(shape.object));
    shape.base = formatSubclassHeading(title) + (valid ? toISOString.call(shape.object) : "Invalid Date");
  },
  RegExp(shape, title) {
    shape.base = formatSubclassHeading(title) + RegExp.prototype.toString.call(shape.object);
  },
};

/** Returns the Shape of `object`, given its `keys` if they are known. Only entries within `reach` of either end may be read from it. */
exports.describeShape = (object, reach, keys) => {
  const kind = getKind(object);
  const name = getClassName(object);
  const title = { kind, name, tag: getTag(object, name) };
  if (version.runtime >= 3 && title.tag.endsWith(`.${name}`)) [title.name, title.tag] = [title.tag, ""];
  const symbols = getSymbolKeys(object);
  const shape = new Shape(
    object,
    DESCRIBERS[kind] === describeList ? symbols : (keys ?? stringKeys(object)).concat(symbols),
  );
  shape.open = `${formatHeading(title)}{`;
  DESCRIBERS[kind](shape, title, reach);
  if (shape.base) shape.open = "{";
  return shape;
};

/** Any primitive but a string. */
exports.formatPrimitive = (value) => {
  if (typeof value === "bigint") return `${value}n`;
  return value === 0 && 1 / value < 0 ? "-0" : String(value);
};

exports.formatLabel = formatLabel;
exports.getClassName = getClassName;
exports.formatProperty = formatProperty;
