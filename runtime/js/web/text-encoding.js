// TextEncoder and TextDecoder, for UTF-8, UTF-16 and Windows-1252. Any other encoding is refused by name.

const { codecs, concatBytes, countIncompleteUtf8 } = require("web/codecs");
const { getBytes } = require("print/kinds");
const { registerSerializable } = require("state/library-state");
const { createCodedError, publish, createTypeError } = require("web/web-class");

class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(text = "") {
    return codecs.utf8.encode(`${text}`);
  }

  encodeInto(text, target) {
    if (!(target instanceof Uint8Array)) throw createTypeError("The target of encodeInto", "a Uint8Array", target);
    const bytes = codecs.utf8.encode(`${text}`.slice(0, target.length + 1)).subarray(0, target.length);
    const whole = bytes.subarray(0, bytes.length - countIncompleteUtf8(bytes, bytes.length));
    target.set(whole);
    return { read: codecs.utf8.decode(whole).length, written: whole.length };
  }
}

const WINDOWS_1252 = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";

function createUtf16Decoder(name, bigEndian) {
  const endsInLead = (bytes, end) => end >= 2 && (bytes[end - (bigEndian ? 2 : 1)] & 0xfc) === 0xd8;
  const unfinished = (bytes, end) => (end % 2) + (endsInLead(bytes, end & ~1) ? 2 : 0);
  function decode(bytes, fatal) {
    const whole = bytes.subarray(0, bytes.length - unfinished(bytes, bytes.length));
    const text = codecs.utf16le.decode(bigEndian ? whole.map((_, i) => whole[i ^ 1]) : whole);
    const truncated = whole.length < bytes.length;
    if (fatal && (truncated || !text.isWellFormed())) throw new URIError();
    return text.toWellFormed() + (truncated ? "\ufffd" : "");
  }
  return { name, decode, unfinished };
}

// The labels of each encoding. `decode(bytes, fatal)` throws a URIError for malformed bytes if `fatal`.
const ENCODINGS = [
  [/^(?:utf-?8|unicode-1-1-utf-8)$/, { name: "utf-8", decode: codecs.utf8.decode, unfinished: countIncompleteUtf8 }],
  [/^(?:utf-16(?:le)?|ucs-2)$/, createUtf16Decoder("utf-16le", false)],
  [/^utf-16be$/, createUtf16Decoder("utf-16be", true)],
  [
    /^(?:(?:windows-|cp)1252|l(?:atin)?1|iso[-_]?8859-1|(?:us-)?ascii)$/,
    {
      name: "windows-1252",
      decode: (bytes) =>
        codecs.latin1.decode(bytes).replace(/[\x80-\x9f]/g, (c) => WINDOWS_1252[c.charCodeAt(0) - 128]),
      unfinished: () => 0,
    },
  ],
];

let decoderState;

class TextDecoder {
  #encoding;
  #fatal;
  #ignoreBOM;
  #pending = null;
  #atStart = true;

  constructor(label = "utf-8", options = undefined) {
    this.#encoding = ENCODINGS.find(([labels]) => labels.test(`${label}`.trim().toLowerCase()))?.[1];
    if (!this.#encoding) {
      const message = `The "${label}" encoding is not supported. Use utf-8, utf-16le, utf-16be or windows-1252.`;
      throw createCodedError(RangeError, "ERR_ENCODING_NOT_SUPPORTED", message);
    }
    this.#fatal = Boolean(options?.fatal);
    this.#ignoreBOM = Boolean(options?.ignoreBOM);
  }

  static {
    decoderState = {
      save: (it) => [it.#encoding.name, it.#fatal, it.#ignoreBOM, it.#atStart, it.#pending && [...it.#pending]],
      load([label, fatal, ignoreBOM, atStart, pending]) {
        const decoder = new TextDecoder(label, { fatal, ignoreBOM });
        decoder.#atStart = atStart;
        decoder.#pending = pending && new Uint8Array(pending);
        return decoder;
      },
    };
  }

  get encoding() {
    return this.#encoding.name;
  }

  get fatal() {
    return this.#fatal;
  }

  get ignoreBOM() {
    return this.#ignoreBOM;
  }

  decode(input = new Uint8Array(), options = undefined) {
    let bytes = getBytes(input);
    if (!bytes) throw createTypeError("The input of decode", "an ArrayBuffer, a typed array or a DataView", input);
    if (this.#pending) bytes = concatBytes([this.#pending, bytes]);
    const end = bytes.length - (options?.stream ? this.#encoding.unfinished(bytes, bytes.length) : 0);
    const dropBOM = this.#atStart && !this.#ignoreBOM;
    this.#pending = end < bytes.length ? bytes.slice(end) : null;
    this.#atStart = !options?.stream || (this.#atStart && end === 0);
    try {
      const text = this.#encoding.decode(end < bytes.length ? bytes.subarray(0, end) : bytes, this.#fatal);
      return dropBOM && text[0] === "\ufeff" ? text.slice(1) : text;
    } catch (error) {
      if (!(error instanceof URIError)) throw error;
      throw createCodedError(TypeError, "ERR_ENCODING_INVALID_ENCODED_DATA", `The data is not valid ${this.encoding}.`);
    }
  }
}

exports.TextEncoder = publish(TextEncoder, ["encoding"]);
exports.TextDecoder = publish(TextDecoder, ["encoding", "fatal", "ignoreBOM"]);
registerSerializable("TextEncoder", TextEncoder, { save: () => [], load: () => new TextEncoder() });
registerSerializable("TextDecoder", TextDecoder, decoderState);
