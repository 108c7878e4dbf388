// Makes `fn.toString()` give a function as it was written, less its types, so that it can be read or saved to a file.
// The transpiler puts what it inserts between /*$<*/ and /*$>*/. Text after the `<` is what the insertion replaced.
const { define } = require("core/safe");
const { MARK, getSource } = require("state/functions");

// A function may end inside the marks, before the closing one, and there another pass may have put marks of its own.
const INSERTED = /\/\*\$<([^*]*)\*\/.*?(?:\/\*\$>\*\/|$)|\/\*\$>\*\//gs;

exports.install = () => {
  const methods = {
    toString() {
      return this === methods.toString ? original : getSource(this).replace(MARK, "").replace(INSERTED, "$1");
    },
  };
  // Libraries compare this text with another function's, to tell whether that one is built in.
  const original = getSource(Function.prototype.toString);
  define(Function.prototype, "toString", { value: methods.toString });
};
