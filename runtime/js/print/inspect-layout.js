// Arranges printed entries as Node does: on one line, in columns, or one to a line.

const { quote, measureWidth } = require("print/text");

const LINE_WIDTH = 80;
const MAX_COLUMNS = 12;
// A value with more levels than this inside it never continues one line.
const MAX_INLINE_LEVELS = 2;

/** A string literal at `depth`. A long one is continued after each of its newlines. */
exports.formatStringLiteral = (text, depth) => {
  if (text.length <= 16 || text.length <= LINE_WIDTH - 4 - 2 * depth || !text.includes("\n")) return quote(text);
  return text
    .match(/[^\n]*\n|[^\n]+/g)
    .map(quote)
    .join(` +\n${"  ".repeat(depth + 1)}`);
};

/** Many short entries as the rows of a roughly square grid; any others as they are. */
function buildGridRows(entries, depth, alignRight) {
  const count = entries.length;
  const widths = [];
  let total = 0;
  let cell = 0;
  for (let i = 0; i < count; i++) {
    const size = measureWidth(entries[i]) + 2;
    if (size * 3 + 2 * depth >= LINE_WIDTH) return entries;
    if (size > cell) cell = size;
    total += size;
    widths[i] = size;
  }
  if (total / cell <= 5 && cell > 8) return entries;
  const typical = Math.max(cell - 3 - Math.sqrt(cell - total / count), 1);
  const square = Math.round(Math.sqrt(2.5 * typical * count) / typical);
  const columns = Math.min(square, Math.floor((LINE_WIDTH - 2 * depth) / cell), MAX_COLUMNS);
  if (columns <= 1) return entries;

  const columnWidths = new Array(columns).fill(0);
  for (let i = 0; i < count; i++) {
    if (widths[i] > columnWidths[i % columns]) columnWidths[i % columns] = widths[i];
  }
  const rows = [];
  for (let start = 0; start < count; start += columns) {
    const last = Math.min(start + columns, count) - 1;
    let row = "";
    for (let i = start; i <= last; i++) {
      const padding = " ".repeat(columnWidths[i - start] - widths[i]);
      if (alignRight) row += i < last ? `${padding}${entries[i]}, ` : padding + entries[i];
      else row += i < last ? `${entries[i]}, ${padding}` : entries[i];
    }
    rows.push(row);
  }
  return rows;
}

function startsWithNumbers(list, count) {
  for (let i = 0; i < count; i++) {
    const type = typeof Object.getOwnPropertyDescriptor(list, i)?.value;
    if (type !== "number" && type !== "bigint") return false;
  }
  return true;
}

/** `entries` as they go between the brackets of `shape`: as grid rows where it is a list that suits them. */
exports.buildRows = (shape, object, entries, depth) =>
  shape.list && entries.length > 6 ? buildGridRows(entries, depth, startsWithNumbers(object, entries.length)) : entries;

exports.arrangeOnePerLine = (shape, rows, depth) => {
  const newline = `\n${"  ".repeat(depth)}`;
  return `${shape.base && `${shape.base} `}${shape.open}${newline}  ${rows.join(`,${newline}  `)}${newline}${shape.close}`;
};

/** Returns the whole text of `shape`. `levels` is how far below it the last object printed lies. */
exports.arrange = (shape, object, entries, depth, levels) => {
  const rows = shape.list ? exports.buildRows(shape, object, entries, depth) : entries;
  if (rows === entries && levels <= MAX_INLINE_LEVELS && entries.length < LINE_WIDTH) {
    const { base, open } = shape;
    const inner = entries.join(", ");
    if (inner.length + base.length + open.length + 2 * depth + 12 <= LINE_WIDTH) {
      const line = `${base && `${base} `}${open} ${inner} ${shape.close}`;
      if (!line.includes("\n")) return line;
    }
  }
  return exports.arrangeOnePerLine(shape, rows, depth);
};

exports.arrangeCompactly = ({ base, open, close }, _object, entries) =>
  `${base && `${base} `}${open}${entries.join(",")}${close}`;
