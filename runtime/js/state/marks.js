// Reads the comments that transpile/cell/marks.py leaves in the text of a function or a class.

const ON_A_CLASS = /^class\/\*\$:([cr])([^*]*)\*\//;
// It follows the first parenthesis, or an arrow's bare parameter, so it is never that of a function within.
const ON_A_FUNCTION = /^(?!class\b(?!\s*\())(?:[^(=/]|\/\*(?!\$:)[^*]*\*\/)*\(?\/\*\$:([edm])([^*]*)\*\//i;
const ITEM = /^(#?)([^:]+)(?::(\d+))?$/;

// `form` is e for an expression, d for a declaration, m for an object's method, c for a class, and r for a class whose
// constructor may return something. `items` are what it captures, in the order of its accessor.
exports.parseMark = (source) => {
  const [, letter, listed] = ON_A_CLASS.exec(source) ?? ON_A_FUNCTION.exec(source) ?? [];
  if (!letter) return null;
  const items = listed.split(" ").slice(1);
  const form = letter.toLowerCase();
  return {
    form,
    isClass: form === "c" || form === "r",
    isStrict: form === letter,
    items: items.map((item) => {
      const [, hash, name, depth] = ITEM.exec(item);
      const kind = hash ? "class" : depth ? "variable" : name === "this" ? "this" : "constant";
      return { kind, name, depth: Number(depth) };
    }),
  };
};

// Returns a class's text with its dormant code uncommented. The dormant code of nested classes has other numbers.
exports.activateDormantCode = (source) => {
  const [, number] = /^class\/\*\$:[^*]*\*\/\/\*\$#(\d+) \*\//.exec(source);
  return source.replace(new RegExp(`/\\*\\$#${number} (.*?)\\*/`, "g"), "$1");
};
