// Buffer's readX and writeX methods. A value that does not fit its type, or an offset past the end, is an error.

const { checkRange } = require("web/web-class");

const methods = {};

function createViewAt(buffer, offset, size) {
  checkRange("offset", offset, 0, buffer.length - size);
  return new DataView(buffer.buffer, buffer.byteOffset + offset, size);
}

/** Adds the methods for `name`. `fixedSize` is in bytes; without one, the caller gives it. */
function add(name, fixedSize, get, set) {
  for (const order of fixedSize === 1 ? [""] : ["LE", "BE"]) {
    const pair = {
      read(offset = 0, size = undefined) {
        return get(createViewAt(this, offset, fixedSize ?? size), order === "LE");
      },
      write(value, offset = 0, size = undefined) {
        set(createViewAt(this, offset, fixedSize ?? size), order === "LE", value);
        return offset + (fixedSize ?? size);
      },
    };
    for (const [verb, value] of Object.entries(pair))
      methods[verb + name + order] = { value, configurable: true, writable: true };
  }
}

function addInteger(name, size) {
  const signed = !name.includes("U");
  const get = (view, littleEndian) => {
    let value = 0n;
    for (let i = 0, last = view.byteLength - 1; i <= last; i++) {
      value = (value << 8n) | BigInt(view.getUint8(littleEndian ? last - i : i));
    }
    if (signed) value = BigInt.asIntN(8 * view.byteLength, value);
    return size === 8 ? value : Number(value);
  };
  const set = (view, littleEndian, value) => {
    const span = 1n << BigInt(8 * view.byteLength);
    const minimum = signed ? -span / 2n : 0n;
    let rest = BigInt(size === 8 ? value : Math.trunc(value) || 0);
    checkRange("value", rest, minimum, minimum + span - 1n);
    for (let i = 0, last = view.byteLength - 1; i <= last; i++, rest >>= 8n) {
      view.setUint8(littleEndian ? i : last - i, Number(rest & 255n));
    }
  };
  add(name, size, get, set);
}

for (const name of ["Int", "UInt", "Uint"]) {
  addInteger(name, undefined);
  for (const size of [1, 2, 4]) addInteger(name + 8 * size, size);
  addInteger(`Big${name}64`, 8);
}

for (const [name, size] of Object.entries({ Float: 4, Double: 8 })) {
  const get = (view, littleEndian) => view[`getFloat${8 * size}`](0, littleEndian);
  add(name, size, get, (view, littleEndian, value) => view[`setFloat${8 * size}`](0, value, littleEndian));
}

exports.numberMethods = methods;
