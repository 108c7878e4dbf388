// Measures, quotes and truncates text for printing. Truncation keeps both ends, counts the rest and splits no character.

const NOT_LATIN = /[^ -~\xa0-\u02ff]/;
const ZERO_WIDTH = /[\p{Cc}\p{Cf}\p{Me}\p{Mn}]/gu;
const DOUBLE_WIDTH =
  /[\u1100-\u115f\u2e80-\u303e\u3041-\u4dbf\u4e00-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff01-\uff60\uffe0-\uffe6\u{20000}-\u{3fffd}\p{Emoji_Presentation}]/gu;

/** Returns the number of terminal columns that `text` fills. */
exports.measureWidth = (text) => {
  if (!NOT_LATIN.test(text)) return text.length;
  return [...text.normalize().replace(ZERO_WIDTH, "").replace(DOUBLE_WIDTH, "..")].length;
};

const MAY_NEED_ESCAPE = /[^ -&(-[\]-~\xa0-\ud7ff\ue000-\uffff]/;
const NEEDS_ESCAPE = /[\p{Cc}\p{Cs}\\']/gu;
const SHORT_ESCAPES = { "\n": "\\n", "\t": "\\t", "\r": "\\r", "\b": "\\b", "\f": "\\f", "\\": "\\\\" };

function escapeCharacter(character) {
  const hex = character.charCodeAt(0).toString(16);
  return SHORT_ESCAPES[character] ?? (hex.length > 2 ? `\\u${hex}` : `\\x${hex.toUpperCase().padStart(2, "0")}`);
}

/** `text` as a literal, in the first kind of quotes that needs no escapes. */
exports.quote = (text) => {
  if (!MAY_NEED_ESCAPE.test(text)) return `'${text}'`;
  let mark = "'";
  if (text.includes("'")) {
    if (!text.includes('"')) mark = '"';
    else if (!text.includes("`") && !/\$\{/.test(text)) mark = "`";
  }
  const apostrophe = mark === "'" ? "\\'" : "'";
  return mark + text.replace(NEEDS_ESCAPE, (found) => (found === "'" ? apostrophe : escapeCharacter(found))) + mark;
};

exports.pluralize = (count, noun) => `${count} ${count === 1 ? noun : `${noun.replace(/y$/, "ie")}s`}`;

/** Returns the marker for `count` omitted items, each called `noun`. */
exports.formatGap = (count, noun) => `... ${exports.pluralize(count, `more ${noun}`)} ...`;

exports.hasGap = (text) => /\.\.\. \d+ more [a-z]+ \.\.\./.test(text);

/** Returns the start and the end of `text`, `keep` code units at most, and the gap between them. */
exports.splitEnds = (text, keep) => {
  const head = text.slice(0, Math.ceil(keep / 2)).replace(/[\ud800-\udbff]$/, "");
  const tail = text.slice(text.length - Math.floor(keep / 2)).replace(/^[\udc00-\udfff]/, "");
  return [head, exports.formatGap(text.length - head.length - tail.length, "character"), tail];
};

/** `text` in at most `limit` code units. */
exports.truncate = (text, limit) => {
  if (text.length <= limit) return text;
  const keep = limit - exports.formatGap(text.length, "character").length - 2;
  return keep < 0 ? "...".slice(0, Math.max(limit, 0)) : exports.splitEnds(text, keep).join(" ");
};
