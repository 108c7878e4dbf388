// Draws console.table as Node does. A table that is too long loses its middle rows, and only the rows shown are read.

const { inspect } = require("print/inspect");
const { formatProperty } = require("print/inspect-shapes");
const { isObject, getKind } = require("print/kinds");
const { truncate, formatGap, measureWidth } = require("print/text");

const VALUES = Symbol("Values");

/** Returns the title of the index column, the number of rows, and `row(i)`: [index, the object or primitive in that row]. */
function getRows(data) {
  const kind = getKind(data);
  if (kind === "Map" || kind === "Set") {
    const members = [...data];
    const cells = (member) => (kind === "Map" ? { Key: member[0], Values: member[1] } : { Values: member });
    return ["(iteration index)", members.length, (i) => [i, cells(members[i])]];
  }
  if (kind === "Array" || kind === "TypedArray") return ["(index)", data.length, (i) => [i, data[i]]];
  const keys = Object.keys(data);
  return ["(index)", keys.length, (i) => [keys[i], data[keys[i]]]];
}

/** Column -> text, for one row. */
function getCells(value, columns, limit) {
  const print = (cell) => inspect(cell, limit).replace(/\n\s*/g, " ");
  if (!isObject(value)) return new Map([[VALUES, print(value)]]);
  const cells = new Map();
  let spare = limit;
  for (const key of columns ?? Object.keys(value)) {
    const descriptor = Object.getOwnPropertyDescriptor(value, key);
    cells.set(key, descriptor ? formatProperty(descriptor, print) : "");
    spare -= cells.get(key).length + 3;
    if (spare < 0) break;
  }
  return cells;
}

function formatGrid(indexTitle, columns, head, tail, missing) {
  // An object orders the columns as Node does: integer names first, then the others in the order of first occurrence, then VALUES.
  const order = { __proto__: null };
  for (const key of columns) order[key] = true;
  const keys = Reflect.ownKeys(order);
  const texts = ([index, cells]) => [`${index}`, ...keys.map((key) => cells.get(key) ?? "")];
  const titles = [indexTitle, ...keys.map((key) => (key === VALUES ? "Values" : key))];
  const grid = [titles, ...head.map(texts), ...tail.map(texts)];
  const widths = titles.map((_, i) => grid.reduce((maximum, row) => Math.max(maximum, measureWidth(row[i])), 0));
  const rule = (start, middle, end) => start + widths.map((size) => "─".repeat(size + 2)).join(middle) + end;
  const lines = grid.map(
    (row) => `│ ${row.map((text, i) => text + " ".repeat(widths[i] - measureWidth(text))).join(" │ ")} │`,
  );
  if (missing > 0) lines.splice(1 + head.length, 0, formatGap(missing, "row"));
  return [rule("┌", "┬", "┐"), lines[0], rule("├", "┼", "┤"), ...lines.slice(1), rule("└", "┴", "┘")].join("\n");
}

exports.formatTable = (data, only, limit) => {
  if (only !== undefined && !Array.isArray(only)) {
    throw new TypeError('The second argument of console.table must be an array of column names, such as ["id"].');
  }
  const [indexTitle, count, row] = getRows(data);
  const columns = indexTitle === "(index)" ? only?.map(String) : undefined;
  const widths = new Map();
  const sides = [[], []];
  let lineLength = indexTitle.length + 5;
  let taken = 0;
  for (; taken < count; taken++) {
    const [index, value] = row(taken % 2 ? count - 1 - (taken >> 1) : taken >> 1);
    const cells = getCells(value, columns, limit);
    for (const [key, text] of cells) {
      const before = widths.get(key) ?? 0;
      widths.set(key, Math.max(before, text.length + 3, (key === VALUES ? "Values" : key).length + 3));
      lineLength += widths.get(key) - before;
    }
    if ((taken + 5) * lineLength + (taken + 1 < count ? formatGap(count, "row").length : 0) > limit + 1) break;
    sides[taken % 2].push([index, cells]);
  }
  // Rows too wide for the first and the last to fit read better as a list.
  if (taken < Math.min(count, 2)) return inspect(data, limit);
  const [head, tail] = [sides[0], sides[1].reverse()];
  const columnNames = [...head, ...tail].flatMap(([, cells]) => [...cells.keys()]);
  return truncate(formatGrid(indexTitle, columnNames, head, tail, count - taken), limit);
};
