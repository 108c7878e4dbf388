// Finds the string behind "not a function", as in `rows.map(…)` where `rows` is text that nothing has parsed.
//
// The engine's error has no receiver. So while a cell runs, strings inherit a getter for each method that only arrays,
// numbers and dates have. It records the lookup, and gives what the lookup would have given without it.
const safe = require("core/safe");
const stacks = require("failures/stacks");
const { quote } = require("print/text");

const { get, getPrototypeOf, setPrototypeOf } = Reflect;
const objectPrototype = Object.prototype;
const stringPrototype = String.prototype;
const PREVIEW_CHARS = 60;

// { name, receiver, site } of the cell's latest lookup, or null.
let lastLookup = null;
const recorder = {};

for (const name of [Array, Number, Date].flatMap((type) => Object.getOwnPropertyNames(type.prototype))) {
  // Serializers look for `toJSON` on every value.
  if (name in stringPrototype || name in recorder || name === "toJSON") continue;
  safe.define(recorder, name, {
    get() {
      if (typeof this === "string") lastLookup = { name, receiver: this, site: new Error() };
      return get(objectPrototype, name, this);
    },
    set(value) {
      safe.define(this, name, { value, writable: true, enumerable: true, configurable: true });
    },
  });
}

exports.startRecording = () => {
  if (getPrototypeOf(stringPrototype) === objectPrototype) setPrototypeOf(stringPrototype, recorder);
};

// Between cells the built-ins are as compaction expects them.
exports.stopRecording = () => {
  lastLookup = null;
  if (getPrototypeOf(stringPrototype) === recorder) setPrototypeOf(stringPrototype, objectPrototype);
};

// Returns [line, method name, the string's start as a literal, its length] if the latest lookup was in the function of `frame`.
exports.describeCall = (frame) => {
  const lookupFrame = lastLookup && stacks.frames(lastLookup.site)[0];
  if (!(frame && lookupFrame && frame[0] === lookupFrame[0] && frame[1] === lookupFrame[1])) return undefined;
  const { name, receiver } = lastLookup;
  return [lookupFrame[2], name, quote(safe.slice(receiver, 0, PREVIEW_CHARS)), receiver.length];
};
