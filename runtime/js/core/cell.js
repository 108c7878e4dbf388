// The life of one cell in the guest. It is started and run; it *settles* when it has its value or its error; it *finishes*
// once no call or timer is left to wait for. After each step the host gets a report.
const calls = require("host/calls");
const data = require("host/data");
const declarations = require("core/declarations");
const entropy = require("host/entropy");
const errors = require("failures/errors");
const globals = require("core/globals");
const memory = require("failures/memory");
const output = require("host/output");
const rejections = require("failures/rejections");
const safe = require("core/safe");
const stacks = require("failures/stacks");
const stringCalls = require("failures/string-calls");
const timers = require("host/timers");
const version = require("core/version");
const { describeType } = require("print/type-text");
const { helpers } = require("core/loader");
const { isProxy } = require("state/opaque");

const { apply, set } = Reflect;
// A cell must leave this much free, or the next one could not even be compiled to free the rest.
const HEADROOM_BYTES = 160 * 1024;
const MAX_NOTES = 5;
const MAX_DESCRIBED_REJECTIONS = 10;
const REJECTION_CHARS = 1000;
const NEVER_CALLED =
  "The cell's value is a function that was not called. To run code, write it at the top level, where await works.";
const formatTruncationNote = (limit) =>
  `Truncated to ${limit} characters. To read the rest, keep the value in a variable and print parts of it, ` +
  "as in x.slice(20, 40), or only the fields that you need.";

let options;
let number = 0;
let running = false;
// Null, then { threw, value }.
let settled = null;
let result = null;
const notes = safe.list();
let attachment = null;
let kept;

exports.start = (cellNumber, startOptions) => {
  options = startOptions;
  number = cellNumber;
  version.runtime = options.runtime;
  // Cell 0 is the warm-up, which must leave nothing behind.
  if (number) globals.matchRuntime();
  if (version.runtime >= 3) stringCalls.startRecording();
  running = true;
  settled = result = null;
  kept = undefined;
  notes.length = 0;
  entropy.reseed(options.seed, safe.getDescriptor(options, "clock")?.value);
  output.start(options.limit, options.console);
  memory.start();
  rejections.start();
  calls.open();
  timers.open(number, reportUncaught);
};

function settle(threw, value) {
  if (threw) memory.noteCaught(value);
  if (settled) return;
  settled = { threw, value };
  timers.dropEndless();
}

function addNote(text) {
  if (notes.length < MAX_NOTES) notes.push(text);
}
exports.addNote = addNote;

function reportUncaught(error) {
  if (errors.isOutOfMemory(error)) throw error;
  if (settled) addNote(`A callback threw after the cell had its value: ${errors.summarize(error)}`);
  else settle(true, error);
}

exports.run = (script) => {
  // A cell that a callback's error ended may be resumed by a later one.
  const own = options;
  const onValue = (value) => own === options && settle(false, value);
  const onError = (error) => own === options && settle(true, error);
  try {
    const self = options.runtime >= 2 ? globalThis : undefined;
    rejections.observe(apply(stacks.evaluateCell(number, script), self, [helpers]), onValue, onError);
  } catch (error) {
    onError(error);
  }
};

const isAnonymousFunction = (value) =>
  typeof value === "function" && !isProxy(value) && safe.getDescriptor(value, "name")?.value === "";

function describe({ threw, value }) {
  if (threw) return { error: errors.describe(value, options.limit, rejections.getSite(value)) };
  try {
    return { text: output.show(value, options.limit) };
  } catch (error) {
    return { error: errors.describe(error, options.limit) };
  }
}

// Returns the notes that are no warning. `text` is the excerpt of the cell's value, if it has one.
function buildHints(text) {
  const hints = safe.list();
  const declared = declarations.takeFinalNames();
  try {
    if (declared && !settled.threw) hints.push(describeVariables(declared));
    if (output.isTruncated(text)) hints.push(formatTruncationNote(options.limit));
  } catch (error) {
    // The cell may have patched a built-in that these need.
    if (errors.isOutOfMemory(error)) throw error;
  }
  return hints;
}

function describeVariables(names) {
  const describeVariable = (name) => `${name}: ${describeType(safe.getDescriptor(globalThis, name)?.value)}`;
  return `Declared ${names.map(describeVariable).join("; ")}`;
}

function finish() {
  running = false;
  const { threw, value } = settled;
  const cancelled = timers.close();
  if (cancelled) {
    notes.push(`${cancelled} pending timer(s) were cancelled when the cell ended. Await a timer to wait for it.`);
  }
  if (!threw && isAnonymousFunction(value)) notes.push(NEVER_CALLED);
  calls.close();
  declarations.finish(notes);
  const description = describe(settled);
  const hints = version.runtime >= 3 ? buildHints(description.text) : undefined;
  result = { ...description, threw, notes, hints, variables: declarations.takeFingerprint() };
  if (options.keep && !threw) kept = value;
  if (typeof options.keep === "string" && !threw) set(globalThis, options.keep, value);
  settled = { threw };
  requireHeadroom();
}

function requireHeadroom() {
  new ArrayBuffer(HEADROOM_BYTES);
}

// QuickJS frees cycles when a new object finds the heap half as large again as the last collection left it, a mark that
// may lie beyond the limit. Garbage that reaches past the mark, in pages never touched, brings it back down.
exports.collectGarbage = (paddingBytes) => {
  let padding = { self: null, bytes: null };
  padding.self = padding;
  padding.bytes = new ArrayBuffer(paddingBytes);
  padding = null;
  new ArrayBuffer(0);
};

exports.requireHeadroom = requireHeadroom;
exports.finish = finish;

// The last event of each step. Its result tells the worker whether a cell is unfinished.
exports.conclude = () => {
  memory.abortIfOutOfMemory();
  rejections.observeKnown();
  if (running && settled && calls.isIdle() && timers.isIdle()) finish();
  return running ? "running" : "idle";
};

exports.getLastValue = () => kept;
exports.keep = (value) => {
  kept = value;
};
exports.send = (text) => {
  attachment = text;
};
exports.sendValue = () => {
  try {
    attachment = data.stringify(safe.withoutToJson([kept]));
  } catch (error) {
    attachment = safe.json({ error: errors.summarize(error) });
  }
};

function takeUnhandledIfChanged() {
  const entries = rejections.takeIfChanged();
  if (!entries) return undefined;
  const first = safe.list();
  for (let index = 0; index < entries.length && index < MAX_DESCRIBED_REJECTIONS; index++) {
    first.push(errors.describe(entries[index].reason, REJECTION_CHARS, entries[index].site));
  }
  return { count: entries.length, first };
}

// One line of JSON, then a line for each call's arguments, then the attachment. The host parses each on its own.
exports.report = () => {
  const unhandled = takeUnhandledIfChanged();
  if (!running) stringCalls.stopRecording();
  const argumentLines = calls.takeArgumentLines();
  // Most steps only request a call, so empty fields are omitted.
  const fields = safe.json({
    unhandled,
    uuids: entropy.findUuids(argumentLines),
    losers: settled ? calls.takeLosers() : undefined,
    timers: timers.takeChanges(),
    clock: entropy.takeReadings(),
    output: output.takeIfChanged(),
    settled: settled ? true : undefined,
    strayNull: memory.hasUnexplainedNull() || undefined,
    result: result ?? undefined,
  });
  const rest = fields === "{}" ? "}" : `,${safe.slice(fields, 1)}`;
  const text = `{"calls":[${calls.takeNames()}]${rest}${argumentLines}`;
  const last = attachment;
  result = attachment = null;
  return last === null ? text : `${text}\n${last}`;
};
