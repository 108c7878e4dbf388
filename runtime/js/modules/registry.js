// The modules that have been imported, and the helpers that transpiled imports call. The rest is loaded on first use.

// Name -> module: see modules/linking.
exports.modules = new Map();
require("state/roots").keep(
  "modules",
  () => exports.modules,
  (saved) => {
    exports.modules = saved;
  },
);

const getLoader = () => require("modules/loading");

exports.helpers = {
  import: (specifier) => getLoader().import(specifier, null),
  importNames: (specifier, names) => getLoader().importNames(specifier, names),
  inModule: (module) => ({ import: (specifier) => getLoader().import(specifier, module) }),
  require: (module, specifier) => getLoader().require(module, specifier),
};
