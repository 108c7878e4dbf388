// The guest's part of readRows and writeRows. runtime/builtins/rows/packing.py describes the format of readRows' result.
const { addNote } = require("core/cell");
const { parseExactly } = require("host/data");
const { getCellKey } = require("host/entropy");
const { define, indexOf, parse, slice, split } = require("core/safe");

// A loop over files or pages must leave room in the reply for the cell's other notes.
const MAX_NOTES_PER_CELL = 3;
const MORE_NOTES = "readRows has more notes, which may name skipped lines. To see them, read 3 files per cell.";
let noted = { cellKey: null };

function addHeaderNote(note) {
  if (noted.cellKey !== getCellKey()) noted = { cellKey: getCellKey(), count: 0, last: "" };
  if (note !== noted.last && noted.count++ <= MAX_NOTES_PER_CELL) {
    addNote(noted.count > MAX_NOTES_PER_CELL ? MORE_NOTES : note);
  }
  noted.last = note;
}

const unpackColumn = (column) => (typeof column === "string" ? split(slice(column, 1), column[0]) : column);

// Adds one block's rows, a column at a time.
function addBlock(rows, names, blank, columns) {
  const first = rows.length;
  for (let at = 0; at < names.length; at++) {
    const name = names[at];
    const { picks } = columns[at];
    const values = unpackColumn(picks ? columns[at].values : columns[at]);
    const count = (picks ?? values).length;
    if (at === 0) for (let i = 0; i < count; i++) rows[first + i] = { ...blank };
    if (picks) for (let i = 0; i < count; i++) rows[first + i][name] = values[picks[i]];
    else for (let i = 0; i < count; i++) rows[first + i][name] = values[i];
  }
}

exports.unpack = (packed) => {
  let start = 0;
  function nextLine() {
    const end = indexOf(packed, "\n", start);
    const line = slice(packed, start, end < 0 ? packed.length : end);
    start += line.length + 1;
    return parse(line);
  }

  const head = nextLine();
  const hasNote = packed[0] === "{";
  if (hasNote) addHeaderNote(head.note);
  const names = hasNote ? head.names : head;
  if (names === null) return parseExactly(slice(packed, start));
  // Each row starts as a copy of this, in which even `__proto__` is a property like any other.
  const blank = {};
  for (let at = 0; at < names.length; at++) define(blank, names[at], { value: null, enumerable: true });
  const rows = [];
  while (start < packed.length) addBlock(rows, names, blank, nextLine());
  return rows;
};

const isValidDate = (cell) => cell instanceof Date && !Number.isNaN(cell.getTime());
const tagCell = (cell) => (isValidDate(cell) ? { $jsreplDate: cell.toISOString() } : cell);
const mapValues = (object, convert) =>
  Object.fromEntries((object instanceof Map ? [...object] : Object.entries(object)).map(([k, v]) => [k, convert(v)]));
const isRecord = (value) => typeof value === "object" && value !== null && !("toJSON" in value);

function tagRow(row) {
  if (Array.isArray(row)) return row.map(tagCell);
  const hasDate = isRecord(row) && (row instanceof Map ? [...row.values()] : Object.values(row)).some(isValidDate);
  return hasDate ? mapValues(row, tagCell) : row;
}

const isList = (value) => Array.isArray(value) || value instanceof Set;
const tagRows = (rows) => (isList(rows) ? Array.from(rows, tagRow) : rows);

/** Tags each Date cell in writeRows' `args` for a workbook, since JSON would make it a string. writing.py reads the tag. */
exports.tagDates = (args) => {
  const [path, rows] = args;
  if (typeof path !== "string" || !/\.xlsx$/i.test(path) || !isRecord(rows)) return;
  if (isList(rows)) args[1] = tagRows(rows);
  else if (rows instanceof Map || Object.values(rows).some(isList)) args[1] = mapValues(rows, tagRows);
};
