// The guest's entry point. The worker hands in each event of a step, and lets microtasks run after each.
const calls = require("host/calls");
const cell = require("core/cell");
const data = require("host/data");
const entropy = require("host/entropy");
const globals = require("core/globals");
const globalsInspector = require("core/inspect-globals");
const rejections = require("failures/rejections");
const timers = require("host/timers");

const { parse } = JSON;

// `$repl`. Stored scripts call these, so none may ever be removed or change its meaning.
Object.freeze(
  Object.assign(require("core/loader").helpers, {
    ...require("core/declarations").helpers,
    ...require("core/globals").helpers,
    ...require("core/variadic").helpers,
    ...require("failures/memory").helpers,
    ...rejections.helpers,
    ...require("modules/registry").helpers,
    ...require("state/functions").helpers,
    ...require("state/templates").helpers,
  }),
);
rejections.install();
require("state/source-text").install();
globals.install();
require("state/intrinsics").recordIntrinsics();

const operations = {
  api: (_, names) => globals.setHostFunctions(parse(names)),
  clock: (_, readings) => entropy.replayClock(parse(readings)),
  start: (number, options) => cell.start(number, parse(options)),
  run: (_, script) => cell.run(script),
  text: (id, text) => calls.resolve(id, text),
  json: (id, json) => calls.resolve(id, parse(json)),
  exact: (id, json) => calls.resolve(id, data.parseExactly(json)),
  rows: (id, packed) => calls.resolve(id, require("host/rows").unpack(packed)),
  error: (id, fields) => calls.reject(id, parse(fields)),
  timer: timers.fire,
  finish: cell.finish,
  conclude: cell.conclude,
  value: cell.sendValue,
  capture: (milliseconds, memoryLimit) =>
    require("state/capture").capture(cell.getLastValue(), milliseconds, cell.send, Number(memoryLimit)),
  restore: (_, state) => cell.keep(require("state/restore").restore(state)),
  inspect: (_, query) => cell.send(globalsInspector.inspectGlobals(query)),
  fits: cell.requireHeadroom,
  collect: cell.collectGarbage,
  report: cell.report,
};

exports.entry = (operation, id, payload) => operations[operation](id, payload);
