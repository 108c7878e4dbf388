// The `crypto` global. Its random bytes are the ChaCha20 stream (RFC 8439) of the running cell's secret key,
// so they cannot be guessed, yet come out the same when the cell is replayed.

const entropy = require("host/entropy");
const { getBytes } = require("print/kinds");
const { subtle } = require("web/subtle");
const { publish } = require("web/web-class");
const version = require("core/version");

const MAX_BYTES = 65536;
const CONSTANTS = [0x61707865, 0x3320646e, 0x79622d32, 0x6b206574];
const COUNTER = 12;
const HASHING = 'write Buffer.from(await crypto.subtle.digest("SHA-256", Buffer.from(text))).toString("hex")';

function quarterRound(words, i, j, k, l) {
  let a = (words[i] + words[j]) | 0;
  let d = words[l] ^ a;
  d = (d << 16) | (d >>> 16);
  let c = (words[k] + d) | 0;
  let b = words[j] ^ c;
  b = (b << 12) | (b >>> 20);
  a = (a + b) | 0;
  d ^= a;
  d = (d << 8) | (d >>> 24);
  c = (c + d) | 0;
  b ^= c;
  words[i] = a;
  words[j] = (b << 7) | (b >>> 25);
  words[k] = c;
  words[l] = d;
}

/** Returns a function that fills its argument with the next bytes of the stream for `key`, 64 hex digits. */
function createStream(key) {
  const state = new Int32Array(16);
  state.set(CONSTANTS);
  state.set(new Int32Array(Uint8Array.fromHex(key).buffer), CONSTANTS.length);
  const words = new Int32Array(16);
  const block = new Uint8Array(words.buffer);
  let used = block.length;

  function nextBlock() {
    words.set(state);
    for (let round = 0; round < 10; round++) {
      for (let i = 0; i < 4; i++) quarterRound(words, i, 4 + i, 8 + i, 12 + i);
      for (let i = 0; i < 4; i++) quarterRound(words, i, 4 + ((i + 1) & 3), 8 + ((i + 2) & 3), 12 + ((i + 3) & 3));
    }
    for (let i = 0; i < 16; i++) words[i] += state[i];
    state[COUNTER]++;
    used = 0;
  }

  return (bytes) => {
    for (let filled = 0; filled < bytes.length; ) {
      if (used === block.length) nextBlock();
      const part = block.subarray(used, used + bytes.length - filled);
      bytes.set(part, filled);
      filled += part.length;
      used += part.length;
    }
    return bytes;
  };
}

function fillRandom(bytes) {
  entropy.cryptoStream ??= createStream(entropy.getCellKey());
  return entropy.cryptoStream(bytes);
}

class Crypto {
  getRandomValues(array) {
    const isView = ArrayBuffer.isView(array);
    if (!isView || !/int/i.test(array[Symbol.toStringTag])) {
      const message = "getRandomValues needs an integer typed array, such as a Uint8Array.";
      throw isView || version.runtime < 3 ? new DOMException(message, "TypeMismatchError") : new TypeError(message);
    }
    if (array.byteLength > MAX_BYTES) {
      throw new DOMException(`getRandomValues fills at most ${MAX_BYTES} bytes a call.`, "QuotaExceededError");
    }
    fillRandom(getBytes(array));
    return array;
  }

  randomUUID() {
    const bytes = fillRandom(new Uint8Array(16));
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    const hex = bytes.toHex();
    const uuid = `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20)}`;
    return entropy.noteUuid(uuid);
  }
}

for (const name of ["subtle", "createHash", "createHmac", "randomBytes", "randomInt"]) {
  Object.defineProperty(Crypto.prototype, name, {
    get() {
      if (version.runtime >= 2 && name === "subtle") return subtle;
      const hashing = version.runtime >= 2 ? HASHING : "write the function in JavaScript or call a tool";
      throw new RangeError(
        `crypto.${name} is not supported. There are crypto.randomUUID() and crypto.getRandomValues(array); ` +
          `for a hash, ${hashing}.`,
      );
    },
  });
}

// A property as well, so that compaction finds a path to it.
Object.defineProperty(Crypto, "subtle", { value: subtle });

exports.crypto = new (publish(Crypto))();
