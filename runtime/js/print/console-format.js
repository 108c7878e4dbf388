// Turns the arguments of one console call into its text, as Node's util.format does, within a limit.

const { inspect } = require("print/inspect");
const { formatPrimitive } = require("print/inspect-shapes");
const { isObject } = require("print/kinds");
const { truncate } = require("print/text");

const PLACEHOLDER = /%[sdifjoOc%]/g;
const MIN_ARGUMENT_CHARS = 60;

const isTemplate = (args) => args.length > 1 && typeof args[0] === "string" && args[0].includes("%");
const formatPlain = (value, capacity) =>
  typeof value === "string" ? truncate(value, capacity) : inspect(value, capacity);

function hasOwnStringForm(value) {
  if (typeof value === "function") return true;
  if (typeof value !== "object" || value === null || typeof value.toString !== "function") return false;
  return !Function.prototype.toString.call(value.toString).includes("[native code]");
}

function formatNumeric(convert) {
  return (value) => {
    if (typeof value === "symbol") return "NaN";
    return formatPrimitive(typeof value === "bigint" && convert !== Number.parseFloat ? value : convert(value));
  };
}

function formatJson(value, capacity) {
  try {
    return truncate(String(JSON.stringify(value)), capacity);
  } catch (error) {
    if (error instanceof TypeError && error.message.includes("circular")) return "[Circular]";
    throw error;
  }
}

const CONVERSIONS = {
  "%s": (value, capacity) => formatPlain(hasOwnStringForm(value) ? String(value) : value, capacity),
  "%d": formatNumeric(Number),
  "%i": formatNumeric(Number.parseInt),
  "%f": formatNumeric(Number.parseFloat),
  "%j": formatJson,
  "%o": inspect,
  "%O": inspect,
  "%c": () => "",
};

/** Returns the text of `args`, when `convert(conversion, value)` gives that of each. */
function assemble(args, convert) {
  let next = 1;
  const fill = (placeholder) => {
    if (placeholder === "%%") return "%";
    return next < args.length ? convert(CONVERSIONS[placeholder], args[next++]) : placeholder;
  };
  const parts = [isTemplate(args) ? args[0].replace(PLACEHOLDER, fill) : convert(formatPlain, args[0])];
  while (next < args.length) parts.push(convert(formatPlain, args[next++]));
  return parts.join(" ");
}

/** Small arguments whole, and equal parts of what is left for the others. */
function formatWithSharedLimit(args, limit) {
  let remaining = limit;
  let large = 0;
  for (const value of args) {
    const { length } = formatPlain(value, 4 * MIN_ARGUMENT_CHARS);
    if (length < MIN_ARGUMENT_CHARS) remaining -= length;
    else large++;
    remaining--;
  }
  const share = Math.max(Math.floor(remaining / Math.max(large, 1)), MIN_ARGUMENT_CHARS);
  return truncate(
    assemble(args, (conversion, value) => conversion(value, share)),
    limit,
  );
}

/** Returns the text of a call with placeholders, or undefined if it is too long. */
function fillTemplate(args, limit) {
  let remaining = limit;
  const text = assemble(args, (conversion, value) => {
    const part = remaining < 0 ? "" : conversion(value, limit);
    remaining -= part.length;
    return part;
  });
  return remaining >= 0 && text.length <= limit ? text : undefined;
}

exports.format = (args, limit) => {
  if (isTemplate(args)) return fillTemplate(args, limit) ?? formatWithSharedLimit(args, limit);
  // Nearly every call is a few strings and numbers, so those are joined with no further call.
  let line = "";
  for (let i = 0; i < args.length; i++) {
    let part = args[i];
    if (typeof part !== "string" && (typeof part !== "number" || part === 0)) {
      part = isObject(part) ? inspect(part, limit) : formatPrimitive(part);
    }
    line = i === 0 ? `${part}` : `${line} ${part}`;
    if (line.length > limit) return formatWithSharedLimit(args, limit);
  }
  return line;
};
