// Evaluates all guest code, and loads the other files under runtime/js/ on first use. Each file sees the built-ins as they
// were at start-up, so a cell that declares its own `Map` or `JSON` cannot break them.

// What transpiled code calls. It is in scope for all code, yet no property of the global object. core/main fills it.
const $repl = Object.create(null);

(() => {
  // biome-ignore lint/security/noGlobalEval: running code is the job
  const globalEval = globalThis.eval;
  const builtins = Object.create(null);
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    if (name !== "eval" && name !== "undefined") builtins[name] = globalThis[name];
  }
  const header = `"use strict"; (function (require, exports, {${Object.keys(builtins)}}) {`;
  const sources = Object.create(null);
  const loaded = Object.create(null);
  loaded["core/loader"] = { evaluate: globalEval, helpers: $repl };

  function require(name) {
    if (!(name in loaded)) {
      const exports = {};
      globalEval(`${header}${sources[name]}\n})`)(require, exports, builtins);
      loaded[name] = exports;
    }
    return loaded[name];
  }

  return (name, source) => {
    if (source === undefined) return require(name).entry;
    sources[name] = source;
  };
})();
