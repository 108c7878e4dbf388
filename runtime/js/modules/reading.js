// The first phase of an import: finds and reads the module and all that it imports. Nothing runs, and nothing is kept.
// A path is a `readFile`, with that function's permissions. Any other name is one of the host's libraries.
const { getHostFunction } = require("host/calls");
const globals = require("core/globals");

const CODE = /\.(?:[cm]?[jt]s|json)$/i;
const IMPLIED_ENDINGS = [".ts", ".js", "/index.ts", "/index.js", ".json"];
const MISSING = ["ENOENT", "EISDIR", "ENOTDIR"];

// Why an import failed, other than by what a module threw.
class ImportFailure {
  constructor(message, name = "Error", code) {
    Object.assign(this, { message, name, code });
  }
}
exports.ImportFailure = ImportFailure;

const isPath = (specifier) => /^(?:\/|\.\.?(?:\/|$))/.test(specifier);
const getDirectory = (path) => path.slice(0, path.lastIndexOf("/"));
exports.getDirectory = getDirectory;

function resolvePath(specifier, directory) {
  const parts = [];
  for (const part of (specifier.startsWith("/") ? specifier : `${directory}/${specifier}`).split("/")) {
    if (part !== ".." && part !== "." && part) parts.push(part);
    else if (part === ".." && !parts.pop())
      throw new ImportFailure(`Cannot import "${specifier}": it is above the root.`);
  }
  return `/${parts.join("/")}`;
}

// TypeScript projects write "./a.js" for a.ts, or leave the ending out.
function listCandidates(path) {
  if (!CODE.test(path)) return IMPLIED_ENDINGS.map((ending) => (path + ending).replace("//", "/"));
  return path.endsWith("js") ? [path, `${path.slice(0, -2)}ts`] : [path];
}

async function callHost(name, ...args) {
  try {
    return await getHostFunction(name)(...args);
  } catch (error) {
    throw new ImportFailure(error.message, error.name, error.code);
  }
}

function unpack(answer) {
  const end = answer.indexOf("\n");
  return { facts: JSON.parse(answer.slice(0, end)), script: answer.slice(end + 1) };
}

// One import's reading. `loaded` holds the modules of earlier imports, which need not be compiled again if unchanged.
// A source is { name, version, facts, script, links }. An unchanged one has no script. `links` maps each specifier to a
// module's name, or to { failure }, which is thrown only when the module is needed: a `require` may never run.
exports.Reading = class Reading {
  sources = new Map();
  #loaded;
  #reads = new Map();

  constructor(loaded) {
    this.#loaded = loaded;
  }

  // Reads the whole graph, and returns the name of the module that `specifier` stands for in the module `importer`.
  async read(specifier, importer) {
    const source = await this.#find(specifier, importer);
    if (!this.sources.has(source.name)) {
      this.sources.set(source.name, source);
      const { requests } = source.facts;
      const names = await Promise.all(requests.map((request) => this.#link(request, source)));
      source.links = new Map(requests.map((request, index) => [request, names[index]]));
    }
    return source.name;
  }

  async #link(specifier, source) {
    try {
      return await this.read(specifier, source.name);
    } catch (failure) {
      if (!(failure instanceof ImportFailure)) throw failure;
      return { failure: { ...failure, message: `${failure.message}\n    imported by ${source.name}` } };
    }
  }

  // Fetches the script of a source that has none because it is unchanged, as it must run again.
  async complete(source) {
    const again = isPath(source.name) ? this.#compile(source.name, source.version) : this.#library(source.name, null);
    source.script = (await again).script;
  }

  #once(name, read) {
    if (!this.#reads.has(name)) this.#reads.set(name, read());
    return this.#reads.get(name);
  }

  async #find(specifier, importer) {
    if (!isPath(specifier)) return this.#once(specifier, () => this.#library(specifier, this.#loaded.get(specifier)));
    if (importer && !isPath(importer)) {
      throw new ImportFailure(`The host's module "${importer}" needs "${specifier}", so it is no single-file build.`);
    }
    if (!globals.getOriginal("readFile")) {
      throw new ImportFailure(`Cannot import "${specifier}": this REPL has no readFile, and so no files.`);
    }
    const directory = specifier.startsWith("/")
      ? ""
      : importer
        ? getDirectory(importer)
        : await callHost("jsrepl.importBase");
    if (directory === null)
      throw new ImportFailure(`Cannot import "${specifier}": this code lies outside the root folder.`);
    const path = resolvePath(specifier, directory);
    for (const name of listCandidates(path)) {
      try {
        return await this.#once(name, () => this.#file(name));
      } catch (failure) {
        if (!MISSING.includes(failure?.code)) throw failure;
      }
    }
    const advice = /\.\w+$/.test(path) && !CODE.test(path) ? " Only code and JSON can be imported: use readFile." : "";
    const what = CODE.test(path) ? `file ${path}` : `.ts, .js or .json file for ${path}`;
    throw new ImportFailure(
      `Cannot import "${specifier}": there is no ${what}.${advice}`,
      "Error",
      "ERR_MODULE_NOT_FOUND",
    );
  }

  async #library(name, loaded) {
    const answer = await callHost("jsrepl.module", name, loaded?.version);
    if (answer === null) return { name, version: loaded.version, facts: loaded.facts };
    const { facts, script } = unpack(answer);
    return { name, version: facts.version, facts, script };
  }

  // A file's version is its text.
  async #file(name) {
    const text = await callHost("readFile", name);
    const loaded = this.#loaded.get(name);
    return loaded?.version === text ? { name, version: text, facts: loaded.facts } : this.#compile(name, text);
  }

  async #compile(name, text) {
    if (/\.json$/i.test(name)) return { name, version: text, facts: { kind: "json", requests: [] }, script: text };
    return { name, version: text, ...unpack(await callHost("jsrepl.compile", name, text)) };
  }
};
