// What the web classes have in common: how they name themselves, print and refuse bad arguments.

const { CUSTOM_INSPECT } = require("print/kinds");

const defineHidden = (object, key, value) =>
  Object.defineProperty(object, key, { value, configurable: true, writable: true });

exports.defineHidden = defineHidden;

/** Sets the toStringTag of `type` and, if `fields` are given, makes it print as those properties. */
exports.publish = (type, fields, tag = type.name) => {
  defineHidden(type.prototype, Symbol.toStringTag, tag);
  if (fields) {
    defineHidden(type.prototype, CUSTOM_INSPECT, function () {
      const View = defineHidden(class {}, "name", this.constructor.name);
      return Object.assign(new View(), Object.fromEntries(fields.map((field) => [field, this[field]])));
    });
  }
  return type;
};

/** Returns an error with one of Node's codes, which callers test for. */
exports.createCodedError = (type, code, message) => Object.assign(new type(message), { code });

/** Returns the error for an argument of the wrong kind. */
exports.createTypeError = (what, expected, value) => {
  const supplied = require("print/inspect").inspect(value, 60);
  return exports.createCodedError(TypeError, "ERR_INVALID_ARG_TYPE", `${what} must be ${expected}, not ${supplied}.`);
};

exports.checkRange = (what, value, minimum, maximum) => {
  if (value >= minimum && value <= maximum) return;
  throw exports.createCodedError(
    RangeError,
    "ERR_OUT_OF_RANGE",
    `The ${what} must be from ${minimum} to ${maximum}, not ${value}.`,
  );
};
