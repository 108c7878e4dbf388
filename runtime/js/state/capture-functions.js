// Serializes functions and classes: their text, what they capture, and the private fields that classes give objects.
const stacks = require("failures/stacks");
const functions = require("state/functions");
const intrinsics = require("state/intrinsics");
const { parseMark } = require("state/marks");
const opaque = require("state/opaque");

const { getPrototypeOf } = Object;
const NATIVE = /\{\s*\[native code\]\s*\}$/;

exports.createFunctionEncoder = (writer) => {
  const { encode, refuse } = writer;
  const marks = new Map();
  // Closure -> its accessor, its mark's items, their values, and the codes of those.
  const closures = new Map();
  const privateClasses = new Map([[null, []]]);

  function getMark(source) {
    if (!marks.has(source)) marks.set(source, parseMark(source));
    return marks.get(source);
  }

  function read(accessor, ...args) {
    try {
      return accessor(...args);
    } catch (error) {
      if (error instanceof InternalError) throw error;
      return refuse("a function or an object that was left half made");
    }
  }

  // Whether `new` on a subclass may give some object that exists already, which would get private fields unseen.
  function mayReturnAnother(type) {
    if (intrinsics.has(type)) return false;
    if (typeof type !== "function" || opaque.isOpaque(type) || opaque.getBoundParts(type)) return true;
    const source = functions.getSource(type);
    const form = getMark(source)?.form;
    return (form !== "c" && /\breturn\b/.test(source)) || mayReturnAnother(getPrototypeOf(type));
  }

  function checkGenerator(closure) {
    // A generator takes its prototype from here, and would pass for whatever was put in.
    const prototype = functions.getPrototypeProperty(closure);
    const family = intrinsics.has(getPrototypeOf(closure)) && getPrototypeOf(closure);
    if (!prototype || !family || typeof family === "function" || !Object.hasOwn(family, "prototype")) return;
    if (opaque.isOpaque(prototype) || getPrototypeOf(prototype) !== family.prototype) refuse("a generator function");
    writer.treatAsOrdinary(prototype);
  }

  function buildClosureEntry(closure, source, { items, isClass }) {
    const accessor = functions.getAccessor(closure);
    if ((items.length || isClass) && !accessor) refuse("a function whose variables are out of reach");
    if (functions.getOrigin(closure)?.instanceFields && mayReturnAnother(getPrototypeOf(closure))) {
      refuse("a class that may give private fields to other objects");
    }
    const values = items.length ? read(accessor) : [];
    // These must exist before the function can.
    for (const [index, { kind }] of items.entries()) if (kind === "this" || kind === "class") encode(values[index]);
    closures.set(closure, { accessor, items, values });
    // A class's own line is its constructor's, but its accessor is on its first.
    const position = stacks.getLocation(isClass ? accessor : closure);
    const accessorSource = items.length && !isClass ? functions.getSource(accessor) : null;
    return ["closure", encode(source), encode(accessorSource), position && [encode(position[0]), position[1]]];
  }

  // The classes that give private fields to objects with this prototype, parents first.
  function getPrivateClasses(prototype) {
    if (!privateClasses.has(prototype)) {
      const owner = functions.getOrigin(prototype)?.owner;
      const inherited = getPrivateClasses(getPrototypeOf(prototype));
      privateClasses.set(prototype, functions.getOrigin(owner)?.instanceFields ? [...inherited, owner] : inherited);
    }
    return privateClasses.get(prototype);
  }

  return {
    // The entry of a function, or of a class's prototype.
    buildEntry(value) {
      const origin = functions.getOrigin(value);
      if (origin?.owner) return ["prototype", encode(origin.owner)];
      checkGenerator(value);
      if (origin?.holder) return ["member", encode(origin.holder), encode(origin.key), origin.field];
      const bound = opaque.getBoundParts(value);
      if (bound) return ["bound", [bound.target, ...bound.args].map((part) => encode(part))];
      const source = functions.getSource(value);
      const mark = getMark(source);
      if (mark) return buildClosureEntry(value, source, mark);
      if (origin?.isTopLevel) return ["function", source, origin.baseName ?? null];
      if (NATIVE.test(source)) refuse("a function that the engine made, such as a promise's resolve");
      return refuse(`a ${source.startsWith("class") ? "class" : "function"} that cannot be rebuilt from its text`);
    },

    // [class, values] for each class that has given the object private fields.
    readPrivateFields(object) {
      const found = [];
      for (const type of getPrivateClasses(getPrototypeOf(object))) {
        const values = read(functions.getOrigin(type).instanceFields, object);
        if (values) found.push([encode(type), values]);
      }
      return found;
    },

    addContents(value, contents) {
      const closure = closures.get(value);
      if (!closure) return;
      contents.captured = closure.codes = closure.values.map((item) => encode(item));
      const staticFields = functions.getOrigin(value)?.staticFields;
      if (staticFields) contents.statics = read(staticFields, value).map((item) => encode(item));
    },

    // Adds an entry for each variable. To find the closures that share one, it is set to a probe and then reset.
    identifyVariables() {
      const sharing = [...closures.values()].filter(({ items }) => items.some(({ kind }) => kind === "variable"));
      const probes = new Map();
      try {
        for (const { accessor, items, codes } of sharing) {
          const values = accessor();
          items.forEach(({ kind }, index) => {
            if (kind !== "variable") return;
            if (!probes.has(values[index])) {
              values[index] = {};
              probes.set(values[index], writer.add(["variable", codes[index]]));
            }
            codes[index] = probes.get(values[index]);
          });
          accessor(values);
        }
      } finally {
        for (let cursor = 0; cursor < sharing.length; cursor++) sharing[cursor].accessor(sharing[cursor].values);
      }
    },
  };
};
