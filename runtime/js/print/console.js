// The guest's console. Each call writes one string of bounded length, and all levels go to the same stream.

const safe = require("core/safe");
const { format } = require("print/console-format");
const { inspect } = require("print/inspect");
const { truncate } = require("print/text");

function formatDuration(ms) {
  if (ms < 1000) return `${Number(ms.toFixed(3))}ms`;
  return `${(ms / 1000).toFixed(3)}s`;
}

exports.createConsole = (write, getLimit) => {
  const counts = safe.map();
  const timers = safe.map();
  let indent = "";

  function emit(text) {
    write(indent ? truncate(indent + text.replaceAll("\n", `\n${indent}`), getLimit()) : text);
  }

  function print(...args) {
    const text = format(args, getLimit());
    if (indent === "") write(text);
    else emit(text);
  }

  function printWithPrefix(prefix, args) {
    if (args.length === 0) print(prefix);
    else if (typeof args[0] === "string") print(`${prefix}: ${args[0]}`, ...args.slice(1));
    else print(`${prefix}:`, ...args);
  }

  function printTime(method, label, args) {
    if (timers.has(label))
      print("%s: %s", label, formatDuration(require("host/entropy").now() - timers.get(label)), ...args);
    else print(`Warning: No such label '${label}' for console.${method}()`);
  }

  function group(...args) {
    if (args.length > 0) print(...args);
    indent += "  ";
  }

  const console = {
    log: print,
    info: print,
    warn: print,
    error: print,
    debug: print,
    dirxml: print,
    group,
    groupCollapsed: group,
    groupEnd() {
      indent = indent.slice(2);
    },
    trace(...args) {
      printWithPrefix("Trace", args);
    },
    assert(condition, ...args) {
      if (!condition) printWithPrefix("Assertion failed", args);
    },
    dir(value) {
      emit(inspect(value, getLimit()));
    },
    table(data, columns) {
      if (typeof data !== "object" || data === null) print(data);
      else emit(require("print/console-table").formatTable(data, columns, getLimit()));
    },
    count(label = "default") {
      const count = (counts.get(`${label}`) ?? 0) + 1;
      counts.set(`${label}`, count);
      print(`${label}: ${count}`);
    },
    countReset(label = "default") {
      counts.delete(`${label}`);
    },
    time(label = "default") {
      if (timers.has(`${label}`)) print(`Warning: Label '${label}' already exists for console.time()`);
      else timers.set(`${label}`, require("host/entropy").now());
    },
    timeLog(label = "default", ...args) {
      printTime("timeLog", `${label}`, args);
    },
    timeEnd(label = "default") {
      printTime("timeEnd", `${label}`, []);
      timers.delete(`${label}`);
    },
    // What was written has left the guest, so there is nothing to clear.
    clear() {},
  };

  function reset() {
    counts.clear();
    timers.clear();
    indent = "";
  }

  return { console, reset };
};
