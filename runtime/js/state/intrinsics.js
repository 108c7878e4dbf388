// The objects that every fresh context has. A snapshot names them by path, and holds what cells have added to them.
// The check for changes must run none of the cell's code, whatever the cell has patched, so it keeps to core/safe.
const safe = require("core/safe");

const { getOwnPropertyDescriptor, getPrototypeOf, isExtensible, is } = Object;
const { isArray } = Array;
const { ownKeys } = Reflect;
const objectPrototype = Object.prototype;
const arrayPrototype = Array.prototype;
// Writable, enumerable and configurable.
const ORDINARY_FLAGS = 7;
const STACK_TRACE_LIMIT = Error.stackTraceLimit;

// Built-ins that no global leads to, by an instance of each.
const HIDDEN_ROOTS = {
  "%array iterator": () => [][Symbol.iterator](),
  "%map iterator": () => new Map().keys(),
  "%set iterator": () => new Set().keys(),
  "%string iterator": () => ""[Symbol.iterator](),
  "%match iterator": () => "".matchAll(/a/g),
  "%iterator helper": () => [].values().map((item) => item),
  "%generator function": () => function* () {},
  "%async function": () => async () => {},
  "%async generator function": () => async function* () {},
};

// Object -> { from, key, field } of the step that leads to it, and `shape` as it was first seen.
const known = safe.map();
// The few of them that could pass for plain data: arrays, and objects whose first property, if any, is ordinary.
const dataLike = safe.map();
let globalDescriptors;
let untrackedViews;

const isObject = (value) => typeof value === "function" || (typeof value === "object" && value !== null);

// Everything that can be changed about an object, as one flat list.
function describeIntrinsic(object) {
  const shape = safe.list();
  shape.push(getPrototypeOf(object), isExtensible(object));
  if (object === globalThis) return shape;
  const keys = ownKeys(object);
  for (let index = 0; index < keys.length; index++) {
    const { value, get, set, writable, enumerable, configurable } = safe.getDescriptor(object, keys[index]);
    const flags = (writable ? 1 : 0) | (enumerable ? 2 : 0) | (configurable ? 4 : 0) | (get ? 8 : 0);
    shape.push(keys[index], get ?? value, set, flags);
  }
  return shape;
}

function adopt(name, root) {
  if (known.has(root)) return root;
  const queue = [];
  const reach = (object, from, key, field) => {
    if (!isObject(object) || known.has(object)) return;
    const entry = { from, key, field, shape: untrackedViews.includes(object) ? null : describeIntrinsic(object) };
    known.set(object, entry);
    if (entry.shape) queue.push(entry);
    if (isArray(object) || (entry.shape?.[5] ?? ORDINARY_FLAGS) === ORDINARY_FLAGS) dataLike.set(object, entry);
  };
  reach(root, null, name);
  for (const entry of queue) {
    const { shape } = entry;
    for (let index = 2; index < shape.length; index += 4) {
      reach(shape[index + 1], entry, shape[index], shape[index + 3] & 8 ? "get" : "value");
      reach(shape[index + 2], entry, shape[index], "set");
    }
    reach(shape[0], entry, null, "prototype");
  }
  return root;
}

exports.adopt = adopt;
exports.has = (object) => known.has(object);
exports.dataLike = dataLike;

// `views` are read-only proxies of ours, whose contents change without any cell changing them.
exports.setRoots = (descriptors, views) => {
  globalDescriptors = descriptors;
  untrackedViews = views;
};

exports.recordIntrinsics = () => {
  for (const [name, { value }] of globalDescriptors) adopt(name, value);
  for (const [name, make] of Object.entries(HIDDEN_ROOTS)) adopt(name, getPrototypeOf(make()));
};

exports.all = () => known.keys();

// Symbol -> its name on `Symbol`.
exports.symbols = new Map(
  ownKeys(Symbol).flatMap((name) => (typeof Symbol[name] === "symbol" ? [[Symbol[name], name]] : [])),
);

// The language itself looks these up, so capturing would run the cell's code.
const isLookedUp = (object, key) =>
  object === objectPrototype ||
  typeof key !== "string" ||
  key === "then" ||
  key === "return" ||
  (key[0] >= "0" && key[0] <= "9") ||
  (key === "toJSON" && object === arrayPrototype);

// Adds the object's new keys to `added`. False if it has changed in any other way.
function isOnlyAddedTo(object, { from, key, shape }, added) {
  // Polyfills replace the classes of Intl. Our files do not read them from there, so that counts as an addition.
  const allowsReplacement = from === null && key === "Intl";
  const now = describeIntrinsic(object);
  if (now[0] !== shape[0] || now[1] !== shape[1]) return false;
  let matched = 2;
  for (let index = 2; index < now.length; index += 4) {
    if (now[index] === shape[matched]) {
      let isSame = true;
      for (let field = 1; field < 4; field++) isSame &&= is(now[index + field], shape[matched + field]);
      if (!isSame && !allowsReplacement) return false;
      if (!isSame) added.push([object, now[index]]);
      matched += 4;
    } else if (isLookedUp(object, now[index])) return false;
    else added.push([object, now[index]]);
  }
  return matched === shape.length;
}

// The [object, key] of each property that cells added, and the name of a built-in that they changed in another way.
exports.findChanges = () => {
  const added = safe.list();
  let changed = null;
  known.forEach((entry, object) => {
    if (!changed && entry.shape && !isOnlyAddedTo(object, entry, added)) changed = getName(entry);
  });
  if (!changed && (Error.stackTraceLimit !== STACK_TRACE_LIMIT || Error.prepareStackTrace !== undefined)) {
    changed = "Error";
  }
  return { added, changed };
};

const getName = ({ from, key }) => (from ? `${getName(from)}.${String(key ?? "__proto__")}` : key);

// [root name, field, key, field, key, ...]
exports.getPath = (object) => {
  const path = [];
  let entry = known.get(object);
  for (; entry.from; entry = entry.from) path.unshift(entry.field, entry.key);
  return [entry.key, ...path];
};

exports.follow = ([name, ...steps], globalNamed) => {
  const [global, member] = name.split(".");
  let object = Object.hasOwn(HIDDEN_ROOTS, name) ? getPrototypeOf(HIDDEN_ROOTS[name]()) : globalNamed(global);
  if (member) object = object[member];
  for (let index = 0; index < steps.length; index += 2) {
    object =
      steps[index] === "prototype"
        ? getPrototypeOf(object)
        : getOwnPropertyDescriptor(object, steps[index + 1])[steps[index]];
  }
  return object;
};

exports.isSameDescriptor = (a, b) =>
  a !== undefined &&
  is(a.value, b.value) &&
  a.get === b.get &&
  a.set === b.set &&
  a.writable === b.writable &&
  a.enumerable === b.enumerable &&
  a.configurable === b.configurable;
