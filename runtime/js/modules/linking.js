// Connects a module's imports to other modules' exports, and builds the object that `import * as` gives.
//
// A module is plain data, so that compaction can capture it: { name, version, facts, links, state, … }. The `facts` come
// from transpile/modules/. An ES module has `getters` for its own exports and `imports` for its code to read. A CommonJS or
// JSON module has `commonJs.exports`.
const { ImportFailure } = require("modules/reading");

const { defineProperty, hasOwn, keys } = Object;
// An export that is only a type: importing it is valid, and binds nothing.
const TYPE = { value: undefined };
const MAX_NAMES_LISTED = 30;

function readCommonJsExport(module, name) {
  const exported = module.commonJs.exports;
  const members = Object(exported);
  // What a bundler made of an ES module has its own default.
  if (name === "default") return { value: members.__esModule && name in members ? members.default : exported };
  return name in members && (hasOwn(members, name) || !(name in Function.prototype)) ? { value: members[name] } : null;
}

// { get } for a binding that may yet change, else { value }. Null if there is no such export.
function findExport(module, name, seen = new Set()) {
  if (module.failure) return null;
  if (name === null) return { value: getNamespace(module) };
  if (module.commonJs) return readCommonJsExport(module, name);
  const visit = `${module.name}\0${name}`;
  if (seen.has(visit)) return null;
  seen.add(visit);
  const { reexports, stars, live, types } = module.facts;
  const get = module.getters[name];
  if (get) return module.state === "done" && !hasOwn(live, name) ? { value: get() } : { get };
  if (hasOwn(reexports, name)) return findExport(module.links.get(reexports[name][0]), reexports[name][1], seen);
  for (const specifier of name === "default" ? [] : stars) {
    const found = findExport(module.links.get(specifier), name, seen);
    if (found) return found;
  }
  return types.includes(name) ? TYPE : null;
}

// Each exported name -> the module that exports it by name, which is another one where there is an `export *`.
function findExporters(module, found = new Map(), seen = new Set()) {
  if (module.failure || seen.has(module)) return found;
  const isStarred = seen.size > 0;
  seen.add(module);
  const { commonJs, getters, facts } = module;
  const members = facts.kind === "commonjs" ? keys(Object(commonJs.exports)) : [];
  for (const name of commonJs ? ["default", ...members] : [...keys(getters), ...keys(facts.reexports)]) {
    if (!found.has(name) && !(isStarred && name === "default")) found.set(name, module);
  }
  for (const specifier of facts.stars ?? []) findExporters(module.links.get(specifier), found, seen);
  return found;
}

// The binding for an import, or null for a type. Throws if there is no such export.
function resolveImport(module, name, importer) {
  const found = findExport(module, name);
  if (found) return found === TYPE ? null : found;
  const names = [...findExporters(module).keys()].filter((other) => other !== name);
  const listed = names.slice(0, MAX_NAMES_LISTED).join(", ") + (names.length > MAX_NAMES_LISTED ? ", …" : "");
  const isEmpty = names.length === (module.commonJs ? 1 : 0) && module.facts.kind !== "json";
  const advice = isEmpty ? "Put `export` before each declaration that is to be imported." : `It exports: ${listed}.`;
  const position = importer ? `\n    imported by ${importer.name}` : "";
  throw new ImportFailure(`${module.name} has no export "${name}". ${advice}${position}`, "SyntaxError");
}
exports.resolveImport = resolveImport;

function bind(object, name, { get, value }) {
  const binding = get ? { get } : { value, writable: false };
  defineProperty(object, name, { ...binding, enumerable: true, configurable: true });
}

// In a cycle, a module's functions may be called before it runs, so its imports are bound early, as far as they can be.
exports.bindImportsEarly = (module) => {
  for (const [local, specifier, name] of module.facts.imports) {
    const found = findExport(module.links.get(specifier), name);
    if (found) bind(module.imports, local, found);
  }
};

exports.bindImports = (module) => {
  for (const [local, specifier, name] of module.facts.imports) {
    bind(module.imports, local, resolveImport(module.links.get(specifier), name, module) ?? TYPE);
  }
  for (const [specifier, name] of Object.values(module.facts.reexports))
    resolveImport(module.links.get(specifier), name, module);
};

function getNamespace(module) {
  if (!module.namespace) {
    module.namespace = defineProperty(Object.create(null), Symbol.toStringTag, { value: "Module" });
    fillNamespace(module);
  }
  return module.namespace;
}
exports.getNamespace = getNamespace;

// Done again once the module has run, since a cycle may have needed the object before that.
function fillNamespace(module) {
  if (!module.namespace) return;
  const exporters = findExporters(module);
  for (const name of [...exporters.keys()].sort()) {
    const found = findExport(exporters.get(name), name);
    if (found && found !== TYPE) bind(module.namespace, name, found);
  }
  if (module.state === "done") Object.freeze(module.namespace);
}
exports.fillNamespace = fillNamespace;
