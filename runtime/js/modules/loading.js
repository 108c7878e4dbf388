// `import`, `import()` and a module's `require`. An import reads its whole graph, links what is new, and runs that.
//
// A module runs once, and later imports share it, until its text or that of something it imports changes. Then the next
// import makes a new one, and values that came from the old one keep it. A module that failed is forgotten.
// Its `state` goes from "linked" through "running" to "done" or "failed".
const cell = require("core/cell");
const declarations = require("core/declarations");
const linking = require("modules/linking");
const registry = require("modules/registry");
const rejections = require("failures/rejections");
const stacks = require("failures/stacks");
const { ImportFailure, Reading, getDirectory } = require("modules/reading");

// The sources that need a new module: those that changed, and all that import one.
function findOutdated(sources) {
  const stale = new Set();
  const importers = new Map([...sources.keys()].map((name) => [name, []]));
  for (const source of sources.values()) {
    const loaded = registry.modules.get(source.name);
    if (loaded?.version !== source.version) stale.add(source);
    for (const [specifier, name] of source.links) {
      importers.get(name)?.push(source);
      const linked = loaded?.links.get(specifier);
      if (typeof name === "string" ? linked !== registry.modules.get(name) : !linked?.failure) stale.add(source);
    }
  }
  for (const source of stale) for (const importer of importers.get(source.name)) stale.add(importer);
  return [...stale];
}

function instantiate({ name, version, facts, script }) {
  const module = { name, version, facts, links: new Map(), state: "linked" };
  if (facts.kind === "json") {
    try {
      return Object.assign(module, { commonJs: { exports: JSON.parse(script) }, state: "done" });
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw new ImportFailure(`${name} is not valid JSON: ${error.message}`, "SyntaxError");
    }
  }
  const make = stacks.evaluateModule(name, script);
  if (facts.kind === "commonjs") return Object.assign(module, { commonJs: { exports: {} }, body: make(module) });
  module.meta = name.startsWith("/")
    ? { url: `file://${name}`, filename: name, dirname: getDirectory(name) || "/" }
    : {};
  module.imports = Object.create(null);
  module.body = make(module, module.imports);
  module.body.next();
  return module;
}

// Synchronous, so that imports that run concurrently never make two modules of one text.
function link(stale) {
  const fresh = new Map(stale.map((source) => [source.name, instantiate(source)]));
  for (const { name, links } of stale) {
    for (const [specifier, target] of links) {
      fresh
        .get(name)
        .links.set(specifier, target.failure ? target : (fresh.get(target) ?? registry.modules.get(target)));
    }
  }
  for (const module of fresh.values()) {
    const earlier = registry.modules.get(module.name);
    if (module.facts.version && earlier && earlier.version !== module.version) {
      cell.addNote(
        `The host has a new version of "${module.name}". What was imported or made before keeps the old one.`,
      );
    }
    registry.modules.set(module.name, module);
    if (module.imports) linking.bindImportsEarly(module);
  }
}

function succeed(module) {
  module.state = "done";
  module.body = module.running = undefined;
  linking.fillNamespace(module);
}

function fail(module, error) {
  module.state = "failed";
  module.body = module.running = undefined;
  module.error = error instanceof ImportFailure ? toError(error, new Error()) : error;
  if (registry.modules.get(module.name) === module) registry.modules.delete(module.name);
  throw error;
}

// Returns a promise if the module has top-level await.
function runBody(module) {
  if (module.commonJs) {
    const { commonJs } = module;
    Reflect.apply(module.body, commonJs.exports, [commonJs, commonJs.exports]);
    return undefined;
  }
  linking.bindImports(module);
  const step = module.body.next();
  return module.facts.kind === "async" ? step : undefined;
}

// Runs a module after those that it imports. Returns a promise only if it must wait for a top-level await.
function run(module) {
  if (module.failure) throw Object.assign(new ImportFailure(), module.failure);
  if (module.state === "failed") throw module.error;
  // In a cycle, a module that is still running its imports has no promise yet, and is not waited for.
  if (module.state !== "linked") return module.running;
  module.state = "running";
  try {
    const waits = module.commonJs ? [] : [...module.links.values()].map(run).filter(Boolean);
    const running = waits.length ? Promise.all(waits).then(() => runBody(module)) : runBody(module);
    if (!running) return succeed(module);
    module.running = running.then(
      () => succeed(module),
      (error) => fail(module, error),
    );
    return module.running;
  } catch (error) {
    fail(module, error);
  }
}

// What never ran because an import failed is forgotten too: half a module cannot be captured.
function forgetUnfinished(stale) {
  for (const { name } of stale) {
    const module = registry.modules.get(name);
    if (module?.state === "linked" && !module.commonJs) registry.modules.delete(name);
  }
}

async function load(specifier, importer) {
  const reading = new Reading(registry.modules);
  const name = await reading.read(specifier, importer?.name);
  let stale = findOutdated(reading.sources);
  while (stale.some(({ script }) => script === undefined)) {
    await Promise.all(stale.map((source) => source.script ?? reading.complete(source)));
    stale = findOutdated(reading.sources);
  }
  link(stale);
  const module = registry.modules.get(name);
  try {
    await run(module);
  } catch (error) {
    forgetUnfinished(stale);
    throw error;
  }
  return module;
}

function toError({ name, message, code }, site) {
  const hidden = (value) => ({ value, writable: true, configurable: true });
  if (code) Object.defineProperty(site, "code", hidden(code));
  return Object.defineProperties(site, { name: hidden(name), message: hidden(message) });
}

function runImport(specifier, importer, use) {
  // Made here so that a failure points at the line of the import.
  const site = new Error();
  const attempt = async () => {
    try {
      return use(await load(`${specifier}`, importer));
    } catch (error) {
      throw error instanceof ImportFailure ? toError(error, site) : error;
    }
  };
  return rejections.helpers.made(attempt());
}

exports.import = (specifier, importer) => runImport(specifier, importer, linking.getNamespace);

// A cell's import statement. `names` maps each local name to an export's, or to null for the whole module.
exports.importNames = (specifier, names) =>
  runImport(specifier, null, (module) => {
    const bindings = Object.entries(names).map(([local, name]) => [local, linking.resolveImport(module, name)]);
    for (const [local, binding] of bindings) if (binding) declarations.declareImport(local, binding);
  });

exports.require = (importer, specifier) => {
  const module = importer.links.get(specifier);
  try {
    if (!module)
      throw new ImportFailure(`require takes only a string literal. For "${specifier}", use await import().`);
    if (run(module)) throw new ImportFailure(`${module.name} has top-level await, so load it with import.`);
  } catch (error) {
    throw error instanceof ImportFailure ? toError(error, new Error()) : error;
  }
  return module.commonJs ? module.commonJs.exports : linking.getNamespace(module);
};
