// Node's Buffer: a Uint8Array that converts to and from text, and reads and writes numbers.

const { numberMethods } = require("web/buffer-numbers");
const { codecs, concatBytes, countIncompleteUtf8 } = require("web/codecs");
const { formatHexBytes } = require("print/inspect-shapes");
const { CUSTOM_INSPECT, getBytes } = require("print/kinds");
const { checkRange, createCodedError, createTypeError } = require("web/web-class");

const BYTES_PRINTED = 50;
const ALIASES = { __proto__: null, binary: "latin1", ucs2: "utf16le", "ucs-2": "utf16le" };

function findCodec(encoding) {
  const name = `${encoding}`.toLowerCase();
  return codecs[ALIASES[name] ?? name.replace("utf-", "utf")];
}

function getCodec(encoding) {
  const codec = findCodec(encoding || "utf8");
  if (codec) return codec;
  const message = `Unknown encoding: ${encoding}. Use one of ${Object.keys(codecs).join(", ")}.`;
  throw createCodedError(TypeError, "ERR_UNKNOWN_ENCODING", message);
}

function checkBytes(what, value) {
  if (!(value instanceof Uint8Array)) throw createTypeError(what, "a Buffer or a Uint8Array", value);
  return value;
}

/** Returns the bytes of what is searched for or filled with. */
function toPattern(value, encoding) {
  if (typeof value === "string") return getCodec(encoding).encode(value);
  return value instanceof Uint8Array ? value : Uint8Array.of(value);
}

function search(buffer, value, offset, encoding, step) {
  const pattern = toPattern(value, typeof offset === "string" ? offset : encoding);
  let index = Math.trunc(offset);
  if (Number.isNaN(index)) index = step > 0 ? 0 : buffer.length;
  else if (index < 0) index += buffer.length;
  index = step > 0 ? Math.max(index, 0) : Math.min(index, buffer.length);
  if (pattern.length === 0) return Math.min(Math.max(index, 0), buffer.length);
  const findByte = step > 0 ? Uint8Array.prototype.indexOf : Uint8Array.prototype.lastIndexOf;
  for (; index >= 0; index += step) {
    index = findByte.call(buffer, pattern[0], index);
    let matched = 1;
    while (matched < pattern.length && buffer[index + matched] === pattern[matched]) matched++;
    if (index < 0 || matched === pattern.length) return index;
  }
  return -1;
}

class Buffer extends Uint8Array {
  constructor(source, encodingOrOffset, length) {
    if (typeof source === "string") super(getCodec(encodingOrOffset).encode(source).buffer);
    else super(source, encodingOrOffset, length);
  }

  static from(source, encodingOrOffset, length) {
    // `texts.map(Buffer.from)` passes an index where the encoding goes.
    if (typeof source === "string") return new Buffer(source, typeof encodingOrOffset === "string" && encodingOrOffset);
    if (source?.type === "Buffer" && Array.isArray(source.data)) return new Buffer(source.data);
    if (source instanceof String) return Buffer.from(`${source}`, encodingOrOffset);
    if (getBytes(source) || (typeof source === "object" && source?.length !== undefined)) {
      return new Buffer(source, encodingOrOffset, length);
    }
    throw createTypeError("The first argument of Buffer.from", "a string, an array of bytes or an ArrayBuffer", source);
  }

  static alloc(size, fill, encoding) {
    if (typeof size !== "number") throw createTypeError("The size", "a number", size);
    checkRange("size", size, 0, 2 ** 31 - 1);
    return fill === undefined ? new Buffer(size) : new Buffer(size).fill(fill, 0, size, encoding);
  }

  static allocUnsafe(size) {
    return Buffer.alloc(size);
  }

  static concat(parts, length) {
    if (!Array.isArray(parts)) throw createTypeError("The first argument of Buffer.concat", "an array", parts);
    for (const part of parts) checkBytes("Each part", part);
    return new Buffer(concatBytes(parts, length).buffer);
  }

  static byteLength(source, encoding) {
    const bytes = typeof source === "string" ? (findCodec(encoding) ?? codecs.utf8).encode(source) : getBytes(source);
    if (!bytes) throw createTypeError("The first argument of Buffer.byteLength", "a string or bytes", source);
    return bytes.length;
  }

  static compare(a, b) {
    const shared = Math.min(checkBytes("What is compared", a).length, checkBytes("What is compared", b).length);
    // Hex digits sort as their bytes do, and the engine compares strings natively.
    for (let start = 0; start <= shared; start += 4096) {
      const left = a.subarray(start, start + 4096).toHex();
      const right = b.subarray(start, start + 4096).toHex();
      if (left !== right) return left < right ? -1 : 1;
    }
    return 0;
  }

  static isBuffer(value) {
    return value instanceof Buffer;
  }

  static isEncoding(encoding) {
    return typeof encoding === "string" && findCodec(encoding) !== undefined;
  }

  toString(encoding, start = 0, end = this.length) {
    const bytes = getBytes(this).subarray(Math.max(start, 0), Math.max(end, 0));
    return getCodec(encoding).decode(bytes);
  }

  toLocaleString(encoding, start, end) {
    return this.toString(encoding, start, end);
  }

  toJSON() {
    if (require("host/data").isWritingBytes()) return this;
    return { type: "Buffer", data: Array.from(this) };
  }

  /** write(text[, offset[, length]][, encoding]) */
  write(text, ...rest) {
    if (typeof text !== "string") throw createTypeError("What is written", "a string", text);
    const codec = getCodec(typeof rest.at(-1) === "string" && rest.pop());
    const [offset = 0, length = this.length] = rest;
    checkRange("offset", offset, 0, this.length);
    const bytes = codec.encode(text);
    let count = Math.min(bytes.length, length, this.length - offset);
    if (codec === codecs.utf8) count -= countIncompleteUtf8(bytes, count);
    if (codec === codecs.utf16le) count &= ~1;
    this.set(bytes.subarray(0, count), offset);
    return count;
  }

  /** fill(value[, start[, end]][, encoding]) */
  fill(value, ...rest) {
    const pattern = toPattern(value, typeof rest.at(-1) === "string" && rest.pop());
    const span = getBytes(this).subarray(rest[0], rest[1]);
    if (pattern.length <= 1) span.fill(pattern[0]);
    else {
      span.set(pattern.subarray(0, span.length));
      for (let filled = pattern.length; filled < span.length; filled *= 2) span.copyWithin(filled, 0, filled);
    }
    return this;
  }

  copy(target, targetStart = 0, start = 0, end = this.length) {
    checkRange("start", Math.min(start, targetStart, end), 0, this.length);
    const capacity = Math.max(checkBytes("The target", target).length - targetStart, 0);
    const bytes = this.subarray(start, Math.min(end, start + capacity));
    if (bytes.length > 0) target.set(bytes, targetStart);
    return bytes.length;
  }

  slice(start, end) {
    return this.subarray(start, end);
  }

  equals(other) {
    return Buffer.compare(this, other) === 0;
  }

  compare(other, otherStart, otherEnd, start, end) {
    return Buffer.compare(
      this.subarray(start, end),
      checkBytes("What is compared", other).subarray(otherStart, otherEnd),
    );
  }

  indexOf(value, offset, encoding) {
    return search(this, value, offset, encoding, 1);
  }

  lastIndexOf(value, offset, encoding) {
    return search(this, value, offset, encoding, -1);
  }

  includes(value, offset, encoding) {
    return this.indexOf(value, offset, encoding) >= 0;
  }

  [CUSTOM_INSPECT]() {
    return `<Buffer ${formatHexBytes(this, BYTES_PRINTED)}>`;
  }
}

Object.defineProperties(Buffer.prototype, numberMethods);

exports.Buffer = Buffer;
