// A cell's top-level declarations, which are properties of the global object. See transpile/cell/declarations.py.
const { isProxy } = require("state/opaque");
const globals = require("core/globals");
const safe = require("core/safe");
const version = require("core/version");

const { isArray } = Array;
const { asIntN } = BigInt;
const { getPrototypeOf } = Object;
const getTime = safe.uncurryThis(Date.prototype.getTime);
// How much of each end of a long string goes into its fingerprint.
const FINGERPRINT_CHARS = 500;

// The names that the running cell declared, as keys.
const declared = safe.map();
// Name -> the descriptor that it had, if any, while its initialiser has yet to give it a value.
const uninitialised = safe.map();
// Our globals that the running cell declared as its own.
const hidden = safe.list();
// The variables that the cell's last statement declared, or null.
let finalNames = null;

function bind(name, value) {
  safe.define(globalThis, name, { value, writable: true, enumerable: true, configurable: true });
}

// Returns the name's descriptor so far.
function claim(name) {
  const own = safe.getDescriptor(globalThis, name);
  if (own && !own.configurable) throw new SyntaxError(`${name} cannot be redeclared. Choose another name.`);
  if (own && !own.enumerable && globals.isUntouched(name)) hidden.push(name);
  declared.set(name, true);
  return own;
}

// The earlier value stays until the initialiser has run, so one that fails loses nothing. A new name is undefined.
function hoist(...names) {
  for (let index = 0; index < names.length; index++) bind(names[index], claim(names[index])?.value);
}

// The same, except that a new name cannot be read before it has a value.
function declare(...names) {
  for (let index = 0; index < names.length; index++) {
    const name = names[index];
    const own = claim(name);
    if (own && "value" in own) bind(name, own.value);
    else if (!uninitialised.has(name)) defineUninitialised(name, own);
  }
}

function defineUninitialised(name, own) {
  uninitialised.set(name, own);
  const refuse = () => {
    throw new ReferenceError(`${name} is used in its own first declaration, before it has a value`);
  };
  const set = (value) => {
    uninitialised.delete(name);
    bind(name, value);
  };
  safe.define(globalThis, name, { get: own?.get ?? refuse, set, enumerable: true, configurable: true });
}

exports.helpers = {
  let: hoist,
  declare,
  endsWith(...names) {
    finalNames = names;
  },
  const(...names) {
    for (let index = 0; index < names.length; index++) safe.define(globalThis, names[index], { writable: false });
  },
};

exports.takeFinalNames = () => {
  const names = finalNames;
  finalNames = null;
  return names;
};

// Declares a name that cannot be assigned, with a descriptor's value or getter.
exports.declareImport = (name, { get, value }) => {
  claim(name);
  const binding = get ? { get, set: undefined } : { value, writable: false };
  safe.define(globalThis, name, { ...binding, enumerable: true, configurable: true });
};

// Ends the cell's declarations: one whose initialiser failed is undone. Adds to `notes` what the model should know.
exports.finish = (notes) => {
  if (uninitialised.size) {
    uninitialised.forEach((own, name) => {
      if (own) safe.define(globalThis, name, own);
      else delete globalThis[name];
    });
    uninitialised.clear();
  }
  if (hidden.length) {
    notes.push(`This cell hid ${hidden.join(", ")}. The original is still jsrepl.${hidden.join(", jsrepl.")}.`);
    hidden.length = 0;
  }
};

function computeFingerprint(value) {
  if (typeof value === "number" || typeof value === "boolean") return value;
  if (version.runtime >= 2) {
    if (typeof value === "string") {
      const ends = () =>
        `${safe.slice(value, 0, FINGERPRINT_CHARS)}${value.length}${safe.slice(value, -FINGERPRINT_CHARS)}`;
      return value.length > 2 * FINGERPRINT_CHARS ? ends() : value;
    }
    if (typeof value === "bigint") return `${asIntN(64, value)}`;
    if (typeof value === "object" && value && !isProxy(value) && getPrototypeOf(value) === Date.prototype) {
      try {
        return getTime(value);
      } catch {
        // It only inherits from Date.prototype.
      }
    }
  }
  return typeof value === "object" && !isProxy(value) && isArray(value) ? `[${value.length}]` : typeof value;
}

// Returns a cheap fingerprint of what the cell's variables hold, so that a replay that computes something else is noticed.
exports.takeFingerprint = () => {
  if (!declared.size) return "";
  const fingerprints = safe.list();
  declared.forEach(
    (_, name) => void fingerprints.push(computeFingerprint(safe.getDescriptor(globalThis, name)?.value)),
  );
  declared.clear();
  return fingerprints.join();
};
