// Prints a value that is longer than its capacity: every list and string keeps its two ends and counts what is omitted,
// and small entries are never dropped in favour of a large one.

const { arrange, arrangeOnePerLine, buildRows } = require("print/inspect-layout");
const { formatPrimitive } = require("print/inspect-shapes");
const { isObject } = require("print/kinds");
const { truncate, splitEnds, formatGap, quote } = require("print/text");

// An entry no longer than this is shown whole or not at all.
const MAX_SMALL_ENTRY_CHARS = 240;
// The smallest capacity at which a truncated value is still informative.
const MIN_CAPACITY = 48;
// Up to this many entries all get a share of the capacity; among more, those at the ends come first.
const MAX_SHARING_ENTRIES = 24;
// Bounds the recursion, whatever the capacity.
const MAX_DEPTH = 32;

function truncateString(text, capacity) {
  // Escapes make a literal longer than its text, by an amount that only trying shows.
  for (let keep = Math.min(capacity - 30, text.length - 1); keep > 0; ) {
    const [head, missing, tail] = splitEnds(text, keep);
    const literal = `${quote(head)} ${missing} ${quote(tail)}`;
    if (literal.length <= capacity) return literal;
    keep = Math.floor((keep * capacity) / literal.length) - 1;
  }
  return formatGap(text.length, "character");
}

function formatSmallEntry(printer, shape, index, capacity) {
  return printer.runWithinCapacity(Math.min(capacity, MAX_SMALL_ENTRY_CHARS), () =>
    shape.entry(index, (value) => printer.formatValue(value)),
  );
}

/** Entry `index` of `shape` in about `capacity`. */
function truncateEntry(printer, shape, index, capacity) {
  // Printing nothing for its values shows what its key takes, and how many values share the rest.
  let values = 0;
  const frame = shape.entry(index, () => {
    values++;
    return "";
  });
  let remaining = capacity - frame.length;
  const text = shape.entry(index, (value) => {
    const part = formatWithinLimit(printer, value, Math.max(Math.floor(remaining / values--), MIN_CAPACITY));
    remaining -= part.length;
    return part;
  });
  return truncate(text, Math.max(capacity, 2 * MIN_CAPACITY));
}

/** Every entry of `shape`, the large ones sharing what the small leave of `capacity`; undefined if that is too little. */
function formatAllEntries(printer, shape, capacity, overhead) {
  if (shape.size > MAX_SHARING_ENTRIES) return;
  const small = Array.from({ length: shape.size }, (_, index) => formatSmallEntry(printer, shape, index, capacity));
  let remaining = small.reduce((left, text) => left - (text?.length ?? 0) - overhead, capacity);
  let large = small.filter((text) => text === undefined).length;
  if (remaining < large * MIN_CAPACITY) return;
  const entries = small.map((text, index) => {
    if (text !== undefined) return text;
    const part = truncateEntry(printer, shape, index, Math.floor(remaining / large--));
    remaining -= part.length;
    return part;
  });
  const middle = Math.ceil(entries.length / 2);
  return [entries.slice(0, middle), entries.slice(middle)];
}

/** As many entries from the start and from the end of `shape` as fill `capacity`. */
function formatOuterEntries(printer, shape, capacity, overhead) {
  const sides = [[], []];
  for (let taken = 0, remaining = capacity; taken < shape.size && remaining > 0; taken++) {
    const index = taken % 2 ? shape.size - 1 - (taken >> 1) : taken >> 1;
    let text = formatSmallEntry(printer, shape, index, remaining);
    if (text === undefined) {
      // The first and the last entry are shown if at all possible; a later one only if its share is large enough.
      const share = Math.floor(remaining / (taken === 1 ? 2 : 3)) - overhead;
      if (share < (taken < 2 ? MIN_CAPACITY : MAX_SMALL_ENTRY_CHARS)) break;
      text = truncateEntry(printer, shape, index, share);
    }
    sides[taken % 2].push(text);
    // Short entries of a list share their lines.
    remaining -= text.length + (shape.list && text.length < 24 ? 2 : overhead);
  }
  return [sides[0], sides[1].reverse()];
}

function truncateObject(printer, object, capacity) {
  const { path } = printer;
  if (path.includes(object)) return printer.formatCircular(object);
  const custom = printer.formatCustom(object, (chosen) => truncateValue(printer, chosen, capacity));
  if (custom !== undefined) return truncate(custom, capacity);
  const shape = printer.describe(object);
  const { size } = shape;
  if (size === 0)
    return truncate(printer.indentLines(truncate(shape.base || shape.open + shape.close, capacity)), capacity);

  const depth = path.length;
  const base = truncate(shape.base, Math.max(capacity >> 1, MIN_CAPACITY));
  const overhead = 2 * depth + 4;
  const inner = depth < MAX_DEPTH ? capacity - base.length - shape.open.length - overhead - "<ref *1> ".length : 0;
  path.push(object);
  const [head, tail] =
    formatAllEntries(printer, shape, inner, overhead) ??
    formatOuterEntries(printer, shape, inner - overhead - formatGap(size, shape.noun).length, overhead);
  path.pop();

  const here = printer.positionShape(shape, object, base);
  for (;;) {
    const displayed = head.length + tail.length;
    const missing = formatGap(size - displayed, shape.noun);
    if (displayed === 0) return `${here.base && `${here.base} `}${shape.open} ${missing} ${shape.close}`;
    const rows = (entries) => buildRows(shape, object, entries, depth);
    const text =
      displayed === size
        ? arrange(here, object, head.concat(tail), depth, 0)
        : arrangeOnePerLine(here, [...rows(head), missing, ...rows(tail)], depth);
    if (text.length <= capacity) return text;
    // Padding in a grid is known only now. Give up entries from the middle in proportion.
    const keep = Math.floor((displayed * capacity) / text.length);
    head.splice(Math.ceil(keep / 2));
    tail.splice(0, tail.length - Math.floor(keep / 2));
  }
}

function truncateValue(printer, value, capacity) {
  if (typeof value === "string") return truncateString(value, capacity);
  return isObject(value) ? truncateObject(printer, value, capacity) : truncate(formatPrimitive(value), capacity);
}

/** `value` in about `capacity`: whole if it fits. */
function formatWithinLimit(printer, value, capacity) {
  return printer.tryFormatValue(value, capacity) ?? truncateValue(printer, value, capacity);
}

exports.MIN_CAPACITY = MIN_CAPACITY;
exports.truncateValue = truncateValue;
