// What we provide on the global object: timers, `console`, `tools`, `jsrepl`, host functions and the lazy libraries.
const calls = require("host/calls");
const entropy = require("host/entropy");
const intrinsics = require("state/intrinsics");
const library = require("core/library");
const opaque = require("state/opaque");
const safe = require("core/safe");
const timers = require("host/timers");
const version = require("core/version");

const { hasOwn } = Object;
const { ownKeys } = Reflect;
const startsWith = safe.uncurryThis(String.prototype.startsWith);
const TOOL_PREFIX = "tools.";
const ALTERNATIVES = "Use readFile(path) and writeFile(path, text) for files, and tools.* for everything else.";
// Names that the language or a printer looks up on any object. Those of Object.prototype are inherited.
// biome-ignore lint/suspicious/noThenProperty: it is a set of names
const NOT_TOOLS = { then: true, toJSON: true, inspect: true };
// What runtime 1 lacked. A cell that it stored may have tested for such a name, or failed on it.
const NEW_GLOBALS = ["display"];
const NEW_MEMBERS = ["search", "describe"];

// Name -> the descriptor that we gave it.
const provided = safe.map();
const jsrepl = {};
const toolTable = {};
let toolTableIsCurrent = true;
let offered = [];
let hasNewNames = true;
const hostGlobals = safe.list();
// The host functions that a front end adds to `jsrepl`, by property name.
const hostMembers = safe.map();

const createValueDescriptor = (value) => ({ value, writable: true, enumerable: false, configurable: true });

function isUntouched(name) {
  const own = safe.getDescriptor(globalThis, name);
  return provided.has(name) ? intrinsics.isSameDescriptor(own, provided.get(name)) : own === undefined;
}

function provide(name, descriptor) {
  if (isUntouched(name)) safe.define(globalThis, name, descriptor);
  provided.set(name, descriptor);
}

function withdraw(name) {
  if (isUntouched(name)) delete globalThis[name];
  provided.delete(name);
}

function getOriginal(name) {
  const descriptor = provided.get(name);
  return descriptor && (hasOwn(descriptor, "get") ? descriptor.get() : descriptor.value);
}

function defineLazyGlobal(name, file) {
  return {
    get: () => intrinsics.adopt(name, require(file)[name]),
    set: (value) => void safe.define(globalThis, name, { ...createValueDescriptor(value), enumerable: true }),
    enumerable: false,
    configurable: true,
  };
}

function installLazyMethod([owner, name, file, exported, shortcut]) {
  let method;
  let withOneArgument;
  const { [name]: stub } = {
    [name](first, second, third) {
      if (withOneArgument && second === undefined && third === undefined) return withOneArgument(this, first);
      method ??= require(file)[exported];
      if (shortcut) withOneArgument ??= require(file)[shortcut];
      return method.apply(this, [first, second, third]);
    },
  };
  safe.define(owner, name, createValueDescriptor(safe.define(stub, "length", { value: 0 })));
}

const makeReadOnly = (name) => {
  const refuse = () => {
    throw new TypeError(`${name} is read-only. Keep your own functions in a variable.`);
  };
  return {
    set: refuse,
    defineProperty: refuse,
    deleteProperty: refuse,
    setPrototypeOf: refuse,
    preventExtensions: refuse,
  };
};

// Thousands of tools may be on offer, so they are listed only when code asks which there are.
function getListedTools() {
  if (toolTableIsCurrent) return toolTable;
  for (const key of ownKeys(toolTable)) delete toolTable[key];
  for (const name of offered.filter((name) => startsWith(name, TOOL_PREFIX))) {
    const descriptor = { ...createValueDescriptor(calls.getHostFunction(name)), enumerable: true };
    safe.define(toolTable, safe.slice(name, TOOL_PREFIX.length), descriptor);
  }
  toolTableIsCurrent = true;
  return toolTable;
}

const toolTraps = {
  __proto__: null,
  ...makeReadOnly("tools"),
  get: (_, key) => getListedTools()[key],
  has: (_, key) => key in getListedTools(),
  ownKeys: () => ownKeys(getListedTools()),
  getOwnPropertyDescriptor: (_, key) => safe.getDescriptor(getListedTools(), key),
};
const tools = new Proxy(toolTable, {
  __proto__: null,
  ...toolTraps,
  // Any name is callable, so that the host can answer a misspelt one with the right one.
  get: (_, key) =>
    typeof key !== "string" || key in NOT_TOOLS ? getListedTools()[key] : calls.getHostFunction(TOOL_PREFIX + key),
});
const onlyListedTools = new Proxy(toolTable, toolTraps);

const createStub = (name, advice) => () => {
  const reason = version.runtime >= 2 ? advice : "this REPL has no modules and no network.";
  throw new ReferenceError(`${name} is not available: ${reason} ${ALTERNATIVES}`);
};

const stubs = {
  require: createStub("require", 'write import x from "name", or await import("name").'),
  fetch: createStub("fetch", "this REPL has no network."),
};
const isStub = (value) => value === stubs.require || value === stubs.fetch;

// This is on `$repl`. See transpile/cell/feature_tests.py.
exports.helpers = {
  listed(value) {
    if (value === tools) return onlyListedTools;
    return isStub(value) ? undefined : value;
  },
};

exports.install = () => {
  opaque.install();
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    provided.set(name, safe.getDescriptor(globalThis, name));
  }
  Math.random = entropy.random;
  const values = {
    Date: entropy.Date,
    performance: entropy.performance,
    WeakRef: entropy.WeakRef,
    FinalizationRegistry: entropy.FinalizationRegistry,
    console: require("host/output").console,
    setTimeout: timers.setTimeout,
    setInterval: timers.setInterval,
    setImmediate: timers.setImmediate,
    clearTimeout: timers.clear,
    clearInterval: timers.clear,
    clearImmediate: timers.clear,
    queueMicrotask: timers.queueMicrotask,
    ...stubs,
    tools,
  };
  for (const [name, value] of Object.entries(values)) provide(name, createValueDescriptor(value));
  for (const [name, file] of Object.entries(library.globals)) provide(name, defineLazyGlobal(name, file));
  library.methods.forEach(installLazyMethod);

  for (const name of ["result", ...NEW_MEMBERS]) jsrepl[name] = calls.getHostFunction(`jsrepl.${name}`);
  const originals = new Proxy(jsrepl, {
    __proto__: null,
    ...makeReadOnly("jsrepl"),
    get: (own, key) => getOriginal(key) ?? own[key] ?? hostMembers.get(key),
  });
  provide("jsrepl", { value: originals, writable: false, enumerable: false, configurable: false });
  intrinsics.setRoots(provided, [values.tools, originals]);
};

// Shows the running cell the names that its runtime had.
exports.matchRuntime = () => {
  if (hasNewNames === version.runtime >= 2) return;
  hasNewNames = !hasNewNames;
  for (let index = 0; index < NEW_GLOBALS.length; index++) {
    const name = NEW_GLOBALS[index];
    if (hasNewNames) provide(name, defineLazyGlobal(name, library.globals[name]));
    else withdraw(name);
  }
  for (let index = 0; index < NEW_MEMBERS.length; index++) {
    const name = NEW_MEMBERS[index];
    if (hasNewNames) jsrepl[name] = calls.getHostFunction(`jsrepl.${name}`);
    else delete jsrepl[name];
  }
};

exports.setHostFunctions = (names) => {
  offered = names;
  toolTableIsCurrent = false;
  hostGlobals.forEach(withdraw);
  hostGlobals.length = 0;
  hostMembers.clear();
  for (let index = 0; index < names.length; index++) {
    const name = names[index];
    if (startsWith(name, "jsrepl.")) hostMembers.set(safe.slice(name, "jsrepl.".length), calls.getHostFunction(name));
    else if (!startsWith(name, TOOL_PREFIX)) hostGlobals.push(name);
  }
  hostGlobals.forEach((name) => void provide(name, createValueDescriptor(calls.getHostFunction(name))));
};

exports.isUntouched = isUntouched;
exports.isStub = isStub;
exports.getOriginal = getOriginal;
exports.getChangedNames = () =>
  [...new Set([...ownKeys(globalThis), ...provided.keys()])].filter((name) => !isUntouched(name));
