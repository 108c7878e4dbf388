// Built-in behaviour that no cell can patch, for the code that starts, finishes and reports a cell.
//
// A cell may replace `Array.prototype.push`, or give `Object.prototype` a `get` or a `toJSON`, and the next cell must still
// run. So that code takes what it needs of the built-ins at start-up, and uses no spread and no `for … of`.

const { defineProperty, getOwnPropertyDescriptor, getOwnPropertyDescriptors, keys, setPrototypeOf } = Object;
const { isArray } = Array;
const { stringify } = JSON;
const { call } = Function.prototype;

// `unbound(String.prototype.slice)(text, 1)` is `text.slice(1)`.
const uncurryThis = (method) => call.bind(method);
exports.uncurryThis = uncurryThis;

// A function's real text, with all that the transpiler put into it.
exports.sourceOf = uncurryThis(Function.prototype.toString);
exports.exec = uncurryThis(RegExp.prototype.exec);
exports.indexOf = uncurryThis(String.prototype.indexOf);
exports.slice = uncurryThis(String.prototype.slice);
exports.split = uncurryThis(String.prototype.split);
exports.parse = JSON.parse;

function createPrivateCopy(type) {
  // With no `constructor`, a method such as `map` asks for no species.
  const { constructor: _, ...members } = getOwnPropertyDescriptors(type.prototype);
  const prototype = Object.create(null, members);
  return () => setPrototypeOf(new type(), prototype);
}

// Each makes an empty collection whose methods are the original ones. Walk it with `forEach`.
exports.map = createPrivateCopy(Map);
exports.weakMap = createPrivateCopy(WeakMap);
exports.weakSet = createPrivateCopy(WeakSet);
exports.list = createPrivateCopy(Array);

// A subclass's constructor adds its private fields to `object`, where no reflection shows them.
// A class that extends null allocates no object of its own.
exports.FieldTarget = class extends null {
  constructor(object) {
    // biome-ignore lint/correctness/noConstructorReturn: this puts the subclass's fields on the object
    return object;
  }
};

// Descriptors that inherit nothing.
exports.define = (object, key, descriptor) => defineProperty(object, key, setPrototypeOf(descriptor, null));
exports.getDescriptor = (object, key) => {
  const descriptor = getOwnPropertyDescriptor(object, key);
  return descriptor && setPrototypeOf(descriptor, null);
};

function stripPrototypes(data) {
  if (typeof data !== "object" || data === null) return data;
  const copy = setPrototypeOf(isArray(data) ? [] : {}, null);
  const names = keys(data);
  for (let index = 0; index < names.length; index++) copy[names[index]] = stripPrototypes(data[names[index]]);
  return copy;
}

// JSON.stringify for plain data of our own, which ignores a `toJSON` on Array.prototype or Object.prototype.
const anArray = [];
const anObject = {};
exports.json = (data) => stringify("toJSON" in anArray || "toJSON" in anObject ? stripPrototypes(data) : data);

// The list itself, so changed that a `toJSON` on Array.prototype does not apply to it.
exports.withoutToJson = (list) => ("toJSON" in list ? setPrototypeOf(list, null) : list);

// The wasm engine's QuickJS builds each template literal by calling String.prototype.concat, so there it must stay.
const { concat } = String.prototype;
String.prototype.concat = () => "";
const templatesNeedConcat = `${concat.length}.` === "";
defineProperty(String.prototype, "concat", {
  value: concat,
  writable: !templatesNeedConcat,
  configurable: !templatesNeedConcat,
});
