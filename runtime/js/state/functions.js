// The registry in which transpiled code records its functions and classes, so that compaction can rebuild them.
// transpile/cell/closures.py inserts the calls.
const safe = require("core/safe");

const { getOwnPropertyDescriptor } = Object;
const { ownKeys } = Reflect;

// Function -> an arrow that reads and sets what it captures.
const accessors = safe.weakMap();
// A class, or a function of runtime 1 -> what it was registered with. A prototype or method -> where it came from.
const origins = safe.weakMap();
// A rebuilt function -> the text that it was first written with, where that differs.
const sources = safe.weakMap();

const getPrototypeProperty = (owner) => getOwnPropertyDescriptor(owner, "prototype")?.value;

function registerWithMembers(owner, origin) {
  if (typeof owner !== "function" || origins.has(owner)) return;
  origins.set(owner, origin);
  const prototype = getPrototypeProperty(owner);
  if (!prototype) return;
  origins.set(prototype, { owner });
  registerMembers(owner, owner);
  registerMembers(prototype, owner);
}

function registerMembers(container, owner) {
  const keys = ownKeys(container);
  for (let index = 0; index < keys.length; index++) {
    const descriptor = safe.getDescriptor(container, keys[index]);
    const register = (field) => {
      const member = descriptor[field];
      if (typeof member === "function" && member !== owner)
        origins.set(member, { holder: container, key: keys[index], field });
    };
    register("value");
    register("get");
    register("set");
  }
}

// These are on `$repl`. Stored scripts depend on them.
exports.helpers = {
  f(closure, accessor) {
    accessors.set(closure, accessor);
    return closure;
  },
  // After the object come the key, the descriptor's field and the accessor of each method.
  m(object, ...methods) {
    for (let index = 0; index < methods.length; index += 3) {
      const method = getOwnPropertyDescriptor(object, methods[index])[methods[index + 1]];
      // A later spread may have put another function in its place.
      if (typeof method === "function" && !accessors.has(method)) accessors.set(method, methods[index + 2]);
    }
    return object;
  },
  c(type, accessor, instanceFields, staticFields) {
    accessors.set(type, accessor);
    registerWithMembers(type, { instanceFields, staticFields });
  },
  // Runtime 1 registered only top-level functions and classes, which capture nothing.
  top: (owner, baseName) => registerWithMembers(owner, { isTopLevel: true, baseName }),
  // What a rebuilt class reads: the placeholder for its parent, and whether it is only to give an object private fields.
  quiet: { parent: null, on: false },
};

// The comments that marks.js reads.
exports.MARK = /\/\*\$(?::|#\d+ ).*?\*\//g;
exports.getAccessor = (closure) => accessors.get(closure);
exports.getOrigin = (value) => origins.get(value);
exports.getPrototypeProperty = getPrototypeProperty;
exports.getSource = (closure) => sources.get(closure) ?? safe.sourceOf(closure);
exports.setSource = (closure, source) => sources.set(closure, source);
