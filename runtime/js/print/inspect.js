// Prints a value as Node's util.inspect does, at any depth and length, in time bounded by the limit.
// A value that is too long in that layout is printed without whitespace. If it is still too long, it loses the middles of
// its longest lists and strings.

const { MIN_CAPACITY, truncateValue } = require("print/inspect-truncated");
const { Printer } = require("print/inspect-complete");
const { truncate } = require("print/text");
const version = require("core/version");

function formatCompactly(value, capacity) {
  if (version.runtime >= 3) return new Printer(capacity, true).tryFormatValue(value, capacity);
}

/** Returns the text of `value` in at most `limit` characters. */
exports.inspect = (value, limit) => {
  const capacity = Math.max(limit, MIN_CAPACITY);
  const printer = new Printer(capacity);
  const complete = printer.tryFormatValue(value, capacity) ?? formatCompactly(value, capacity);
  return truncate(complete ?? truncateValue(printer, value, capacity), limit);
};
