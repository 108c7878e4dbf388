// Describes a value's type in TypeScript's notation, from a sample of its contents. It runs no getter and no trap.

const { formatLabel, getClassName } = require("print/inspect-shapes");
const { isProxy } = require("state/opaque");
const { pluralize } = require("print/text");
const safe = require("core/safe");

const { getPrototypeOf, keys: stringKeys } = Object;
const { isArray } = Array;

const MAX_CHARS = 300;
const MAX_DEPTH = 3;
const MAX_KEYS = 20;
const SAMPLE_LENGTH = 5;

function formatMemberType(container, key, depth) {
  const descriptor = safe.getDescriptor(container, key);
  return descriptor?.get ? "unknown" : formatType(descriptor?.value, depth);
}

function formatArrayType(array, depth) {
  if (array.length === 0) return "[]";
  if (depth === 0) return "unknown[]";
  const sampleLength = Math.min(array.length, SAMPLE_LENGTH);
  const types = new Set(Array.from({ length: sampleLength }, (_, index) => formatMemberType(array, index, depth - 1)));
  const union = [...types].join(" | ");
  return types.size > 1 ? `(${union})[]` : `${union}[]`;
}

function formatObjectType(object, depth) {
  if (depth === 0) return "object";
  const keys = stringKeys(object);
  const members = keys.slice(0, MAX_KEYS).map((key) => formatLabel(key) + formatMemberType(object, key, depth - 1));
  if (keys.length > MAX_KEYS) members.push("...");
  return members.length ? `{ ${members.join(", ")} }` : "{}";
}

function formatType(value, depth) {
  if (value === null) return "null";
  if (typeof value !== "object") return typeof value;
  if (isProxy(value)) return "Proxy";
  if (isArray(value)) return formatArrayType(value, depth);
  const prototype = getPrototypeOf(value);
  return prototype === null || prototype === Object.prototype ? formatObjectType(value, depth) : getClassName(value);
}

/** Returns the type of `value`, as deep as fits in MAX_CHARS, and the length of an array or a string. */
exports.describeType = (value) => {
  let depth = MAX_DEPTH;
  let type = formatType(value, depth);
  while (type.length > MAX_CHARS && depth > 0) type = formatType(value, --depth);
  if (typeof value === "string") return `${type} (${pluralize(value.length, "character")})`;
  return !isProxy(value) && isArray(value) && value.length ? `${type} (${pluralize(value.length, "item")})` : type;
};
