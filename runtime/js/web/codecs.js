// Converts between text and bytes. Large inputs go through the engine's native functions a chunk at a time,
// because a loop over bytes in JavaScript is many times slower and one big intermediate string could exhaust the heap.

const CHUNK = 0x6000;
const BEYOND_LATIN1 = /[\u0100-\uffff]/;

const convertBinaryToBytes = (binary) => Uint8Array.fromBase64(btoa(binary));
const convertBytesToBinary = (bytes) => atob(bytes.toBase64());
const isContinuation = (byte) => (byte & 0xc0) === 0x80;

/** Returns the results of `convert(start, end)` over `length` items, where `boundary(end)` may move an end back. */
function convertInChunks(length, convert, boundary = (end) => end) {
  const parts = [];
  for (let start = 0; start < length; ) {
    const end = start + CHUNK < length ? boundary(start + CHUNK) : length;
    parts.push(convert(start, end));
    start = end;
  }
  return parts;
}

function concatBytes(parts, length = parts.reduce((sum, part) => sum + part.length, 0)) {
  const bytes = new Uint8Array(length);
  for (let i = 0, offset = 0; i < parts.length && offset < length; offset += parts[i++].length) {
    bytes.set(offset + parts[i].length > length ? parts[i].subarray(0, length - offset) : parts[i], offset);
  }
  return bytes;
}

const encodeUtf8Chunk = (text) => Uint8Array.fromBase64(btoa(unescape(encodeURI(text.toWellFormed()))));

function encodeUtf8(text) {
  if (text.length <= CHUNK) return encodeUtf8Chunk(text);
  const convert = (start, end) => encodeUtf8Chunk(text.slice(start, end));
  return concatBytes(
    convertInChunks(text.length, convert, (end) => (text.codePointAt(end - 1) > 0xffff ? end - 1 : end)),
  );
}

/** Returns the text of a chunk that is not valid UTF-8. The longest start of a character that goes wrong is one error. */
function decodeMalformedUtf8(bytes) {
  const points = [];
  for (let i = 0; i < bytes.length; ) {
    const lead = bytes[i++];
    if (lead < 0xc2 || lead > 0xf4) {
      points.push(lead < 0x80 ? lead : 0xfffd);
      continue;
    }
    let needed = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    let point = lead & (0x3f >> needed);
    // These bounds on the second byte rule out overlong forms, surrogates and what lies past U+10FFFF.
    let minimum = lead === 0xe0 ? 0xa0 : lead === 0xf0 ? 0x90 : 0x80;
    let maximum = lead === 0xed ? 0x9f : lead === 0xf4 ? 0x8f : 0xbf;
    for (; needed > 0 && bytes[i] >= minimum && bytes[i] <= maximum; needed--) {
      point = (point << 6) | (bytes[i++] & 0x3f);
      minimum = 0x80;
      maximum = 0xbf;
    }
    points.push(needed > 0 ? 0xfffd : point);
  }
  return String.fromCodePoint.apply(null, points);
}

function decodeUtf8Chunk(chunk, fatal) {
  try {
    return decodeURIComponent(escape(atob(chunk.toBase64())));
  } catch (error) {
    if (fatal || !(error instanceof URIError)) throw error;
    return decodeMalformedUtf8(chunk);
  }
}

/** Returns the text of UTF-8 `bytes`. Each malformed sequence gives U+FFFD, or a URIError if `fatal`. */
function decodeUtf8(bytes, fatal = false) {
  if (bytes.length <= CHUNK) return decodeUtf8Chunk(bytes, fatal);
  const convert = (start, end) => decodeUtf8Chunk(bytes.subarray(start, end), fatal);
  return convertInChunks(bytes.length, convert, (end) => end - countIncompleteUtf8(bytes, end)).join("");
}

/** Returns how many of the bytes before `end` begin a character that they do not finish. */
function countIncompleteUtf8(bytes, end) {
  for (let back = 1; back <= 3 && back <= end; back++) {
    const byte = bytes[end - back];
    if (!isContinuation(byte)) return byte >= 0xc2 && byte <= 0xf4 && Math.clz32(~byte << 24) > back ? back : 0;
  }
  return 0;
}

function toCodeUnits(text, Units) {
  const units = new Units(text.length);
  for (let i = 0; i < text.length; i++) units[i] = text.charCodeAt(i);
  return new Uint8Array(units.buffer);
}

const encodeLatin1 = (text) => (BEYOND_LATIN1.test(text) ? toCodeUnits(text, Uint8Array) : convertBinaryToBytes(text));

/** Returns the text of `bytes` with their top bits cleared, four at a time. */
function decodeAscii(bytes) {
  const words = new Int32Array(concatBytes([bytes], (bytes.length + 3) & ~3).buffer);
  for (let i = 0; i < words.length; i++) words[i] &= 0x7f7f7f7f;
  return convertBytesToBinary(new Uint8Array(words.buffer, 0, bytes.length));
}

function decodeUtf16(bytes) {
  const units = new Uint16Array(bytes.length >> 1);
  new Uint8Array(units.buffer).set(bytes.subarray(0, units.byteLength));
  return convertInChunks(units.length, (start, end) =>
    String.fromCharCode.apply(null, units.subarray(start, end)),
  ).join("");
}

/** Returns the result of the strict native `parse`, tried again on `repair(text)` if it refuses the text. */
function createLenientDecoder(parse, repair) {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      return parse(repair(text));
    }
  };
}

const parseHex = createLenientDecoder(Uint8Array.fromHex, (text) => {
  const stray = text.search(/[^\da-f]/i);
  return text.slice(0, (stray < 0 ? text.length : stray) & ~1);
});

const parseBase64 = createLenientDecoder(Uint8Array.fromBase64, (text) => {
  const standard = text.split("=", 1)[0].replaceAll("-", "+").replaceAll("_", "/");
  const digits = standard.replace(/[^A-Za-z\d+/]+/g, "");
  return digits.length % 4 === 1 ? digits.slice(0, -1) : digits;
});

// `encode` gives the bytes that a text stands for, and `decode` the text for some bytes.
exports.codecs = {
  __proto__: null,
  utf8: { encode: encodeUtf8, decode: decodeUtf8 },
  utf16le: { encode: (text) => toCodeUnits(text, Uint16Array), decode: decodeUtf16 },
  latin1: { encode: encodeLatin1, decode: convertBytesToBinary },
  ascii: { encode: encodeLatin1, decode: decodeAscii },
  hex: { encode: parseHex, decode: (bytes) => bytes.toHex() },
  base64: { encode: parseBase64, decode: (bytes) => bytes.toBase64() },
  base64url: { encode: parseBase64, decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }) },
};

exports.concatBytes = concatBytes;
exports.countIncompleteUtf8 = countIncompleteUtf8;
