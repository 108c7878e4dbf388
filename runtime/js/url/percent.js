// Percent-encoding, with the URL Standard's set of characters for each part of a URL.

const version = require("core/version");

const escapeAscii = (character) => `%${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;

/** Returns an encoder of controls, all that is not ASCII, and the characters of the regex class `also`. */
function createEncoder(also) {
  const unsafe = new RegExp(`[^\\0-\\x7f]+|[\\0-\\x1f\\x7f${also}]`, "g");
  const encode = (found) => (found > "\x7f" ? encodeURIComponent(found.toWellFormed()) : escapeAscii(found));
  return (text) => text.replace(unsafe, encode);
}

const QUERY = ' "#<>';
const PATH = `${QUERY}?\`{}`;
const encodePath = createEncoder(`${PATH}^`);
const encodePathBeforeRuntime3 = createEncoder(PATH);

exports.encode = {
  opaque: createEncoder(""),
  fragment: createEncoder(' "<>`'),
  query: createEncoder(QUERY),
  specialQuery: createEncoder(`${QUERY}'`),
  path: (text) => (version.runtime >= 3 ? encodePath : encodePathBeforeRuntime3)(text),
  userinfo: createEncoder(`${PATH}/:;=@[\\\\\\]^|`),
  form: (text) =>
    encodeURIComponent(text)
      .replace(/[!'()~]/g, escapeAscii)
      .replaceAll("%20", "+"),
};

/** `text` with its escapes decoded. A stray % stays, and bytes that are not UTF-8 give U+FFFD. */
exports.decode = (text) => {
  if (!text.includes("%")) return text;
  try {
    return decodeURIComponent(text);
  } catch {
    const { utf8 } = require("web/codecs").codecs;
    return text.replace(/(?:%[\da-f]{2})+/gi, (run) => utf8.decode(Uint8Array.fromHex(run.replaceAll("%", ""))));
  }
};
