// Serializes plain objects and arrays, which are most of a large state. Those with the same keys are stored together,
// a column for each key: that is small, and quick to read back.
const { createObjectMap } = require("core/object-map");
const { dataLike: dataLikeIntrinsics } = require("state/intrinsics");
const { isOpaque } = require("state/opaque");

const { getOwnPropertyDescriptor, getPrototypeOf, isExtensible, prototype: objectPrototype } = Object;
const { isArray, prototype: arrayPrototype } = Array;
const { isFinite: isFiniteNumber } = Number;
const { ownKeys } = Reflect;

// An object with more keys is a dictionary, whose keys no other object is likely to share.
const MAX_COLUMNS = 100;
// The private fields of an object map outlast a capture that fails, so they may take only this share of the memory limit.
const MAX_FIELD_SHARE = 1 / 16;

// The most that a private field adds to an object: its list of 16-byte properties grows by half.
const estimateFieldBytes = (keyCount) => 8 * keyCount + 16;

// The engine builds each descriptor a key at a time, which is quicker while an object of each layout on the way is alive.
exports.layouts = [
  { value: 0 },
  { value: 0, writable: 0 },
  { value: 0, writable: 0, enumerable: 0 },
  getOwnPropertyDescriptor([0], 0),
];

const isKeywordOrFinite = (value) => value === true || value === false || value === null || isFiniteNumber(value);

// Whether JSON gives each value back, and it has no identity. A column of one type is checked by built-ins, which is quicker.
function areLiterals(values) {
  if (!values.every(isFiniteNumber) && !values.every(isKeywordOrFinite)) return false;
  for (let index = values.indexOf(0); index >= 0; index = values.indexOf(0, index + 1)) {
    if (1 / values[index] < 0) return false;
  }
  return true;
}

// A list that falls in steps of two, as the codes of new strings and objects do, is stored as its start and length.
function packColumn(codes) {
  const first = codes[0];
  if (codes.length < 4 || !(first < 0 && first & 1)) return codes;
  for (let index = 1; index < codes.length; index++) if (codes[index] !== first - 2 * index) return codes;
  return { first, count: codes.length };
}

// Appends the items of `array` to `items`. Returns false unless it has an ordinary item at each index, and nothing else.
function appendItems(array, items) {
  const keys = ownKeys(array);
  const count = array.length;
  if (keys.length !== count + 1 || keys[count] !== "length") return false;
  const start = items.length;
  for (let index = 0; index < count; index++) {
    const descriptor = getOwnPropertyDescriptor(array, index);
    if (!(descriptor.writable && descriptor.enumerable && descriptor.configurable)) return false;
    items[start + index] = descriptor.value;
  }
  return getOwnPropertyDescriptor(array, "length").writable;
}

// Sets index `row` of each of the shape's columns. Returns false unless `keys` are the shape's, and all are ordinary.
function copyRow(object, keys, shape, row) {
  const { keys: expectedKeys, columns } = shape;
  for (let index = 0, count = keys.length; index < count; index++) {
    const key = keys[index];
    if (key !== expectedKeys[index]) return false;
    const descriptor = getOwnPropertyDescriptor(object, key);
    if (!(descriptor.writable && descriptor.enumerable && descriptor.configurable)) return false;
    columns[index][row] = descriptor.value;
  }
  return true;
}

exports.createPlainEncoder = (writer, memoryLimit) => {
  const blocks = [];
  const { get: getCode, set: setCode, getKeys: getObjects } = createObjectMap(memoryLimit * MAX_FIELD_SHARE);
  // A shape is a list of keys, with the codes and the values of the objects that have it and are yet to be written.
  // The values are read when an object is claimed, while it is in the processor's cache.
  const shapes = new Map();
  const arrays = { codes: [], columns: [[]], lengths: [], fieldBytes: estimateFieldBytes(1) };
  let waiting = [];
  const latest = [];

  function getShape(keys) {
    if (keys.length > MAX_COLUMNS || typeof keys.at(-1) === "symbol" || keys.includes("__proto__")) return null;
    const keyList = writer.getKeyListIndex(keys);
    if (!shapes.has(keyList)) {
      const fieldBytes = estimateFieldBytes(keys.length);
      shapes.set(keyList, { keys, keyList, fieldBytes, codes: [], columns: keys.map(() => []) });
    }
    return shapes.get(keyList);
  }

  function readObject(object) {
    const keys = ownKeys(object);
    // Finding a shape by its keys is slow, and the last one of this size is nearly always right.
    let shape = latest[keys.length];
    if (shape && copyRow(object, keys, shape, shape.codes.length)) return shape;
    shape = getShape(keys);
    if (!shape || !copyRow(object, keys, shape, shape.codes.length)) return null;
    latest[keys.length] = shape;
    return shape;
  }

  function readArray(array) {
    const items = arrays.columns[0];
    const itemCount = items.length;
    if (!appendItems(array, items)) {
      items.length = itemCount;
      return null;
    }
    arrays.lengths.push(array.length);
    return arrays;
  }

  function column(values) {
    if (areLiterals(values)) return ["literals", values];
    const { encode, encodeString } = writer;
    const count = values.length;
    let kind = "strings";
    for (let index = 0; index < count; index++) {
      const value = values[index];
      if (typeof value === "string") values[index] = encodeString(value);
      else {
        kind = "values";
        values[index] = encode(value);
      }
    }
    return [kind, packColumn(values)];
  }

  function clear(shape) {
    shape.codes = [];
    shape.columns = shape.columns.map(() => []);
    shape.lengths &&= [];
  }

  function write(shape) {
    const { codes, columns, lengths, keyList } = shape;
    clear(shape);
    // An object that was not claimed may have left a part of a row.
    if (!lengths) for (const values of columns) values.length = codes.length;
    blocks.push({ of: packColumn(codes), keys: keyList, lengths, columns: columns.map(column) });
  }

  return {
    blocks,
    getCode,
    getObjects,
    // Takes the object on under `code`, if it is plain.
    claim(object, code) {
      if (isOpaque(object) || dataLikeIntrinsics.has(object) || !isExtensible(object)) return false;
      const prototype = getPrototypeOf(object);
      const shape = isArray(object)
        ? prototype === arrayPrototype && readArray(object)
        : prototype === objectPrototype && readObject(object);
      if (!shape) return false;
      if (shape.codes.push(code) === 1) waiting.push(shape);
      setCode(object, code, shape.fieldBytes);
      return true;
    },
    // Writes what has been claimed, which may claim more. False if there was nothing.
    flush() {
      const batch = waiting;
      waiting = [];
      batch.forEach(write);
      return batch.length > 0;
    },
    forget() {
      [arrays, ...shapes.values()].forEach(clear);
      waiting = [];
    },
  };
};
