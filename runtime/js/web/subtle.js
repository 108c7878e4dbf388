// crypto.subtle, which has `digest` only. The host does the hashing, many times faster than JavaScript could.
// Digests that are asked for together travel as one call, so a cell can hash more rows than it may make calls.

const { getHostFunction } = require("host/calls");
const { made: created } = require("failures/rejections").helpers;
const { getBytes } = require("print/kinds");
const { publish, createTypeError } = require("web/web-class");

const ALGORITHMS = ["SHA-1", "SHA-256", "SHA-384", "SHA-512"];
const OTHER_METHODS =
  "decrypt deriveBits deriveKey encrypt exportKey generateKey importKey sign unwrapKey verify wrapKey";

let batch = null;

async function send(names, inputs) {
  await null;
  batch = null;
  return (await getHostFunction("jsrepl.digest")(names, inputs)).split(" ");
}

class SubtleCrypto {
  // So that a failure is reported when nothing awaits it.
  digest(algorithm, data) {
    return created(SubtleCrypto.#digest(algorithm, data));
  }

  static async #digest(algorithm, data) {
    const name = `${algorithm?.name ?? algorithm}`.toUpperCase();
    if (!ALGORITHMS.includes(name)) {
      throw new DOMException(`There is no digest "${name}". Use ${ALGORITHMS.join(", ")}.`, "NotSupportedError");
    }
    const bytes = getBytes(data);
    if (!bytes) throw createTypeError("The data to digest", "bytes, such as new TextEncoder().encode(text)", data);
    if (!batch) {
      const [names, inputs] = [[], []];
      batch = { names, inputs, digests: send(names, inputs) };
    }
    const { names, inputs, digests } = batch;
    const index = inputs.push(new Uint8Array(bytes)) - 1;
    names.push(name);
    return Uint8Array.fromHex((await digests)[index]).buffer;
  }
}

for (const name of OTHER_METHODS.split(" ")) {
  Object.defineProperty(SubtleCrypto.prototype, name, {
    value() {
      throw new RangeError(`crypto.subtle.${name} is not supported. There is only digest; for the rest, call a tool.`);
    },
  });
}

exports.subtle = new (publish(SubtleCrypto))();
