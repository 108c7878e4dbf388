// Values to and from the host's exact JSON, which has NaN, Infinity, integers of any size, and bytes as base64 between
// two U+0001 characters. runtime/tools/exact_json.py is its other end.
const { getCellKey } = require("host/entropy");
const version = require("core/version");

const BYTES_MARK = "\x01";
const LONG_INTEGER = /([:,[ \n\t\r])(-?\d{16,})(?![\d.eE])/g;
const STRING_OR_INEXACT = /"[^"\\]*(?:\\.[^"\\]*)*"|NaN|-?Infinity|-?\d[\d.eE+-]{15,}/g;

function convertMap(map) {
  const keysAreSimple = [...map.keys()].every((key) => typeof key === "string" || typeof key === "number");
  const object = keysAreSimple && Object.fromEntries(map);
  return object && Object.keys(object).length === map.size ? object : [...map];
}

function toPlainData(value) {
  if (value instanceof Map) return convertMap(value);
  if (value instanceof Set) return [...value];
  if (value instanceof ArrayBuffer) return [...new Uint8Array(value)];
  if (value instanceof DataView) return [...new Uint8Array(value.buffer, value.byteOffset, value.byteLength)];
  if (ArrayBuffer.isView(value)) return [...value];
  if (value instanceof Error) return { name: value.name, message: value.message, ...value };
  if (value instanceof RegExp) return String(value);
  if (value instanceof Promise) throw new TypeError("it holds a promise; await that first");
  // JSON would give {} for `map.keys()` or a generator, and reading one here would use it up.
  if (value instanceof Iterator) throw new TypeError("it holds an iterator; spread that first, as in [...map.keys()]");
  if (Symbol.asyncIterator in value && "next" in value) {
    throw new TypeError("it holds an async iterator; read that first with await Array.fromAsync(...)");
  }
  return value;
}

function getBytes(value) {
  if (value instanceof Uint8Array) return value;
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  return value instanceof DataView ? new Uint8Array(value.buffer, value.byteOffset, value.byteLength) : undefined;
}

const { toBase64 } = Uint8Array.prototype;
const { fromBase64 } = Uint8Array;
let writingBytes = false;
// While this holds, a Buffer's toJSON leaves it as it is.
exports.isWritingBytes = () => writingBytes;

function write(root, isStrict) {
  // Tokens pass through JSON.stringify as strings that start with the cell's secret, which no data can.
  const mark = `token:${getCellKey()}:`;
  const { getPrototypeOf, prototype: objectPrototype } = Object;
  const tokens = [];
  const createPlaceholder = (token) => mark + (tokens.push(token) - 1);
  function replacer(key, value) {
    const type = typeof value;
    if (type === "object") {
      if (value === null) {
        if (isStrict && this[key] instanceof Date) throw new TypeError(`\`${key}\` is an Invalid Date`);
        return value;
      }
      if (getPrototypeOf(value) === objectPrototype) return value;
      const bytes = writingBytes && getBytes(value);
      return bytes ? createPlaceholder(BYTES_MARK + toBase64.call(bytes) + BYTES_MARK) : toPlainData(value);
    }
    if (type === "number" ? value - value !== 0 : type === "bigint") return createPlaceholder(`${value}`);
    if (type === "function" && isStrict) throw new TypeError("it holds a function, which only this cell can run");
    return value;
  }
  const outer = writingBytes;
  // Runtime 1 sent bytes as lists of numbers, and a stored cell must ask for just what it asked for then.
  writingBytes = version.runtime >= 2;
  try {
    const json = JSON.stringify(root, replacer);
    return tokens.length ? json.replace(new RegExp(`"${mark}(\\d+)"`, "g"), (_, index) => tokens[index]) : json;
  } finally {
    writingBytes = outer;
  }
}

// The cell's value, which may be an object with methods: those are left out.
exports.stringify = (value) => write(value, false);
// A call's arguments. A tool must not run without something that the code gave it.
exports.stringifyArguments = (args) => write(args, version.runtime >= 2);

// Each token that JSON lacks is read as a tiny number, counted from the cell's secret, and then swapped for its value.
// The result is not sound if `replaceTokens` took some text inside a string for a token.
function read(text, replaceTokens) {
  const { MIN_VALUE } = Number;
  const first = parseInt(getCellKey().slice(0, 12), 16) + 1;
  const values = [];
  const createPlaceholder = (value) => ` ${(first + values.push(value) - 1) * MIN_VALUE}`;
  const number = (token) => {
    if (!/\d/.test(token)) return createPlaceholder(Number(token));
    return /[.eE]/.test(token) || Number.isSafeInteger(+token) ? token : createPlaceholder(BigInt(token));
  };
  const pieces = text.split(BYTES_MARK);
  const json = pieces
    .map((piece, index) => (index % 2 ? createPlaceholder(fromBase64(piece)) : replaceTokens(piece, number)))
    .join("");
  const root = [JSON.parse(json)];
  const [minimum, maximum] = [first * MIN_VALUE, (first + values.length - 1) * MIN_VALUE];
  let missing = values.length;
  for (const containers = [root]; missing && containers.length; ) {
    const container = containers.pop();
    for (const key of Array.isArray(container) ? container.keys() : Object.keys(container)) {
      const member = container[key];
      if (typeof member === "object") {
        if (member) containers.push(member);
      } else if (typeof member === "number" && member <= maximum && member >= minimum) {
        container[key] = values[member / MIN_VALUE - first];
        missing--;
      }
    }
  }
  return { value: root[0], isValid: !missing };
}

// Telling strings from the rest takes several times as long as parsing, and is seldom needed.
const replaceAnywhere = (json, number) =>
  ` ${json}`
    .replace(LONG_INTEGER, (_, before, token) => before + number(token))
    .replaceAll("-Infinity", number)
    .replaceAll("Infinity", number)
    .replaceAll("NaN", number);
const replaceOutsideStrings = (json, number) =>
  json.replace(STRING_OR_INEXACT, (token) => (token[0] === '"' ? token : number(token)));

// An integer that a Number would round arrives as a BigInt, and bytes as a Uint8Array.
exports.parseExactly = (text) => {
  const quick = read(text, replaceAnywhere);
  return quick.isValid ? quick.value : read(text, replaceOutsideStrings).value;
};
