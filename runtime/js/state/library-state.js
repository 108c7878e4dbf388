// How the guest's own classes, such as URL and Intl.NumberFormat, tell compaction what their instances hold.
const intrinsics = require("state/intrinsics");

const byPrototype = new Map();
const byName = new Map();
const owners = new WeakMap();
const parts = new WeakMap();

// `name` is the class's path from a global. `save` gives an instance as JSON data, or undefined if that would not be
// exact, and `load` makes an instance from such data. Snapshots store the data, so `load` must accept it for ever.
// Call this once the class is complete: any later change to it counts as a cell's.
exports.registerSerializable = (name, type, { save, load }) => {
  intrinsics.adopt(name, type);
  byPrototype.set(type.prototype, { name, save });
  byName.set(name, load);
};

// Says that `owner[key]` gives `part`, as `url.searchParams` does.
exports.registerPart = (part, owner, key) => {
  owners.set(part, { owner, key });
  parts.set(owner, [...exports.getParts(owner), part]);
  return part;
};

exports.findClass = (prototype) => byPrototype.get(prototype);
exports.getOwner = (part) => owners.get(part);
exports.getParts = (owner) => parts.get(owner) ?? [];
exports.load = (name, data) => byName.get(name)(data);
