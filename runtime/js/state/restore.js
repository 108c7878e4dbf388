// Rebuilds, in a fresh context, the state that capture.js serialized. Every stored snapshot must stay readable here.
// First everything is made, empty where it can be changed, and then it is filled in.
const calls = require("host/calls");
const stacks = require("failures/stacks");
const globals = require("core/globals");
const version = require("core/version");
const functions = require("state/functions");
const intrinsics = require("state/intrinsics");
const library = require("state/library-state");
const { setPrototypeOf } = require("state/opaque");
const { createFunctionFactory, restoreTopLevelFunction } = require("state/restore-functions");
const { makePlainData } = require("state/restore-plain");
const roots = require("state/roots");
const segments = require("state/segments");

const { defineProperty, getOwnPropertyDescriptor, getPrototypeOf } = Object;
// These are made with properties of their own.
const NOT_MADE_EMPTY = new Set(["function", "closure", "bound", "prototype", "member", "part", "library", "error"]);
const COLLECTIONS = { map: Map, set: Set, "weak map": WeakMap, "weak set": WeakSet };

const getContents = (entry) => {
  const last = typeof entry === "string" || entry[0] === "json" ? null : entry[entry.length - 1];
  return last?.prototype === undefined || entry[0] === "variable" ? null : last;
};

exports.restore = (json) => {
  const state = JSON.parse(json);
  const { table, keyLists, pool = [], blocks = [] } = state;
  version.runtime = state.runtime ?? 1;
  segments.setLargeNames(state.large ?? []);
  const created = [];
  const unsettled = [];

  const decode = (code) => {
    if (typeof code !== "number" || code % 1 !== 0) return code;
    if (!(code & 1)) return code >> 1;
    return code < 0 ? pool[~(code >> 1)] : created[code >> 1];
  };
  const linkPlainData = makePlainData(blocks, pool, keyLists);
  const closures = createFunctionFactory(table, decode);

  const makers = {
    undefined: () => undefined,
    variable: () => undefined,
    number: (text) => Number(text),
    bigint: (text) => BigInt(text),
    symbol: (description) => Symbol(decode(description)),
    "shared symbol": (key) => Symbol.for(decode(key)),
    "known symbol": (name) => Symbol[name],
    builtin: (path) => intrinsics.follow(path.map(decode), globals.getOriginal),
    host: (name) => calls.getHostFunction(name),
    function: restoreTopLevelFunction,
    closure: () => closures.make(2 * created.length + 1),
    bound: ([target, ...args]) => Reflect.apply(Function.prototype.bind, decode(target), args.map(decode)),
    prototype: (owner) => functions.getPrototypeProperty(decode(owner)),
    member: (container, key, field) => getOwnPropertyDescriptor(decode(container), decode(key))[field],
    library(name, data) {
      intrinsics.follow([name], globals.getOriginal);
      return library.load(name, data);
    },
    part: (owner, key) => decode(owner)[key],
    proxy: (target, handler) => new (globals.getOriginal("Proxy"))(decode(target), decode(handler)),
    json: (tree) => tree,
    // In format 1, the prototype may come later.
    object: ({ prototype }) => Object.create(decode(prototype) ?? null),
    array: () => [],
    "weak ref": (target) => new (globals.getOriginal("WeakRef"))(decode(target)),
    promise: (contents) =>
      new Promise((resolve, reject) => {
        if ("fulfilled" in contents) unsettled.push(() => resolve(decode(contents.fulfilled)));
        if ("rejected" in contents) unsettled.push(() => reject(decode(contents.rejected)));
      }),
    boxed: (value) => Object(decode(value)),
    date: (time) => new Date(decode(time)),
    regexp: (source, flags) => new RegExp(source, flags),
    buffer: (base64) => Uint8Array.fromBase64(base64).buffer,
    view: (type, buffer, offset, length) => new (globals.getOriginal(type))(decode(buffer), offset, length),
    error: (stack) => stacks.withStack(decode(stack)),
  };

  function make(entry) {
    if (typeof entry === "string") return entry;
    const [kind] = entry;
    const value = kind in COLLECTIONS ? new COLLECTIONS[kind]() : makers[kind](entry[1], entry[2], entry[3], entry[4]);
    const { fields, prototype } = getContents(entry) ?? {};
    if (!fields) return value;
    const classes = fields.map(([type]) => decode(type));
    return closures.withPrivateFields(value, classes, decode(prototype));
  }

  function define(object, [key, flags, ...fields]) {
    const descriptor = { enumerable: Boolean(flags & 2), configurable: Boolean(flags & 4) };
    if (fields.length === 1) Object.assign(descriptor, { value: decode(fields[0]), writable: Boolean(flags & 1) });
    else Object.assign(descriptor, { get: decode(fields[0]), set: decode(fields[1]) });
    defineProperty(object, decode(key), descriptor);
  }

  // Of the properties that an object was made with, those that have since moved or gone must go.
  function dropStaleProperties(object, keys) {
    let kept = 0;
    for (const key of Reflect.ownKeys(object)) {
      if (kept < keys.length && key === keys[kept]) kept++;
      else Reflect.deleteProperty(object, key);
    }
  }

  function addValues(object, kind, values, names) {
    const { set, add } = COLLECTIONS[kind]?.prototype ?? {};
    const descriptor = { value: null, writable: true, enumerable: true, configurable: true };
    for (let position = 0; position < values.length; position++) {
      descriptor.value = decode(values[position]);
      if (set) set.call(object, descriptor.value, decode(values[++position]));
      else if (add) add.call(object, descriptor.value);
      else defineProperty(object, names ? names[position] : position, descriptor);
    }
  }

  function fill(object, kind, { prototype, sealed, keys, values, properties, fields, statics }) {
    if (fields || NOT_MADE_EMPTY.has(kind)) {
      dropStaleProperties(object, keyLists[keys] ?? properties.map(([key]) => decode(key)));
    }
    if (values) addValues(object, kind, values, keyLists[keys]);
    if (properties) for (const property of properties) define(object, property);
    for (const [type, codes] of fields ?? [])
      functions.getOrigin(decode(type)).instanceFields(object, codes.map(decode));
    if (statics) functions.getOrigin(object).staticFields(object, statics.map(decode));
    if (getPrototypeOf(object) !== decode(prototype)) setPrototypeOf(object, decode(prototype));
    if (sealed) Object.preventExtensions(object);
  }

  for (const entry of table) created.push(make(entry));
  linkPlainData(decode);
  closures.finish();
  table.forEach((entry, index) => {
    const contents = getContents(entry);
    if (contents) fill(created[index], entry[0], contents);
  });
  for (const settle of unsettled) settle();
  for (const [name, code] of state.roots ?? []) roots.load(name, decode(code));
  for (const [code, property] of state.added ?? []) define(decode(code), property);
  for (const name of state.deleted) delete globalThis[name];
  for (const property of state.globals) define(globalThis, property);
  const last = decode(state.last);
  // The functions above form cycles, so these would fill the heap until the next collection.
  for (const list of [pool, blocks, table, created, keyLists]) list.length = 0;
  return last;
};
