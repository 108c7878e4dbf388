// Evaluates cells and modules so that a stack frame tells where it came from, and keeps our own frames out of stacks.
//
// `eval` takes no file name. So a script is evaluated below a run of blank lines that gives it line numbers of its own.
// A cell that defines no function needs none: its only frame is its wrapper's, which is named after the cell.
const { evaluate } = require("core/loader");
const safe = require("core/safe");
const version = require("core/version");

// No file of ours is this long.
const FIRST_LINE = 2000;
// The number of the cell that stands for functions that compaction rebuilt. They have no position, so they share lines.
const EARLIER_CELL = 0;
const SHARED_LINES = 200;
const MAX_FRAMES = 64;
// As the engine writes a frame, or as `formatStackLines` did before compaction.
const ENGINE_FRAME = /^ {4}at (?:(.*) \()?<input>:(\d+):(\d+)\)?$/;
const PORTABLE_FRAME = /^ {4}at (?:(.*?) \()?(?:cell (\d+):(\d+):(\d+)|(.+):(\d+))\)?$/;
const WRAPPER_NAME = /^<cell (\d+)>$/;
const MAY_DEFINE_FUNCTION = /=>|function|class|\)\s*[{/]/g;
const WRAPPER_HEAD = "(async function ($repl) {".length;
const LINE_ENDS = ["\n", "\r", "\u2028", "\u2029"];

const repeat = safe.uncurryThis(String.prototype.repeat);
const lineNumber = safe.getDescriptor(Function.prototype, "lineNumber")?.get;

// { origin, offset, firstLine }, by rising offset. An origin is a cell's number or a module's name.
const ranges = safe.list();
ranges.push({ origin: EARLIER_CELL, offset: FIRST_LINE, firstLine: 1 });
let usedLines = FIRST_LINE + SHARED_LINES;

function countLines(script) {
  let count = 1;
  for (let kind = 0; kind < LINE_ENDS.length; kind++) {
    const end = LINE_ENDS[kind];
    for (let index = safe.indexOf(script, end); index >= 0; index = safe.indexOf(script, end, index + 1)) count++;
  }
  return count;
}

function evaluateAs(origin, script, firstLine = 1) {
  const offset = usedLines;
  ranges.push({ origin, offset, firstLine });
  usedLines += countLines(script);
  return evaluate(repeat("\n", offset) + script);
}

exports.evaluateModule = evaluateAs;

exports.evaluateCell = (number, script) => {
  MAY_DEFINE_FUNCTION.lastIndex = WRAPPER_HEAD;
  // The engine counts the columns of its first line differently, and runtime 1 never used that line.
  if (version.runtime >= 2 && !safe.exec(MAY_DEFINE_FUNCTION, script)) {
    try {
      return safe.define(evaluate(script), "name", { value: `<cell ${number}>` });
    } catch {
      // A syntax error has no wrapper's frame. It is thrown again below, on lines that identify its cell.
    }
  }
  return evaluateAs(number, script);
};

const findLineRange = (line) => ranges.findLast(({ offset }) => offset < line);

// [module, line] of a function that a module defined, else null.
exports.getLocation = (fn) => {
  const line = lineNumber && Reflect.apply(lineNumber, fn, []);
  const range = findLineRange(line);
  return typeof range?.origin === "string" ? [range.origin, line - range.offset + range.firstLine - 1] : null;
};

// Evaluates the text of functions that compaction rebuilds. A function that begins on one of `startLines` can then be
// given its original location again.
exports.evaluateEarlier = (script, startLines = []) => {
  if (!startLines.length && countLines(script) <= SHARED_LINES) return evaluate(repeat("\n", FIRST_LINE) + script);
  const offset = usedLines - 1;
  const created = evaluateAs(EARLIER_CELL, script);
  for (const line of startLines) ranges.push({ origin: EARLIER_CELL, offset: offset + line, firstLine: 1 });
  return created;
};

// `position` is what `getLocation` gave for the function before it was rebuilt.
exports.setLocation = (fn, [origin, line]) => {
  const now = Reflect.apply(lineNumber, fn, []);
  const range = findLineRange(now);
  Object.assign(range, { origin, firstLine: line - (now - range.offset) + 1 });
};

const stackProperty = safe.getDescriptor(Error.prototype, "stack");
const readStack = stackProperty?.get
  ? safe.uncurryThis(stackProperty.get)
  : (error) => safe.getDescriptor(error, "stack")?.value;
const restoredStacks = safe.weakMap();
const readEngineStack = (error) => restoredStacks.get(error) ?? readStack(error);

function readPortableFrame(text) {
  const { 1: name = "", 2: cell, 3: line, 4: column, 5: module, 6: moduleLine } = safe.exec(PORTABLE_FRAME, text) ?? {};
  if (cell) return [name, +cell, +line, +column];
  return module ? [name, module, +moduleLine, 0] : null;
}

function readEngineFrame(text) {
  const { 1: name = "", 2: line, 3: column } = safe.exec(ENGINE_FRAME, text) ?? {};
  const cell = safe.exec(WRAPPER_NAME, name)?.[1];
  if (cell) return ["", +cell, +line, +column];
  const range = findLineRange(line);
  if (!range) return null;
  const shownName = name[0] === "<" ? "" : safe.slice(name, 0, 100);
  return [shownName, range.origin, line - range.offset + range.firstLine - 1, +column];
}

// A frame for each line of the stack, or null for one that is not in a cell or a module.
function parseAllFrames(error) {
  const stack = readEngineStack(error);
  const read = restoredStacks.has(error) ? readPortableFrame : readEngineFrame;
  const found = safe.list();
  for (let start = 0; typeof stack === "string" && start < stack.length && found.length < MAX_FRAMES; ) {
    const end = safe.indexOf(stack, "\n", start) + 1 || stack.length + 1;
    found.push(read(safe.slice(stack, start, end - 1)));
    start = end;
  }
  return found;
}

// [function name, origin, line, column], innermost first.
function frames(error) {
  const found = safe.list();
  parseAllFrames(error).forEach((frame) => void (frame && found.push(frame)));
  return found;
}
exports.frames = frames;

// Whether the error arose in a built-in, or in a file of ours, and not in the code of a cell or a module.
exports.isFromBuiltIn = (error) => !parseAllFrames(error)[0];

function formatStackLines(error) {
  return frames(error).map(([name, origin, line, column]) => {
    const position = typeof origin === "string" ? `${origin}:${line}` : `cell ${origin}:${line}:${column}`;
    return name ? `    at ${name} (${position})` : `    at ${position}`;
  });
}

// As in Node, `stack` starts with the error itself.
if (stackProperty?.get) {
  safe.define(Error.prototype, "stack", {
    get() {
      const stack = readEngineStack(this);
      if (typeof stack !== "string" || (stack && !stack.startsWith("    at "))) return stack;
      return [Error.prototype.toString.call(this), ...formatStackLines(this)].join("\n");
    },
  });
}

// An error's frames in a form that means the same in another worker, and an error that has such frames.
exports.buildPortableStack = (error) => {
  const stack = readEngineStack(error);
  return typeof stack === "string" && stack.startsWith("    at ") ? formatStackLines(error).join("\n") : stack;
};
exports.withStack = (stack) => {
  const error = new Error();
  restoredStacks.set(error, stack ?? "");
  return error;
};
