// Text for the model, as [start, characters left out, end]. Memory follows the limit, however much a cell prints.
const safe = require("core/safe");
const { inspect } = require("print/inspect");
const { hasGap } = require("print/text");

let limit = 0;
let capturing = true;
let head = "";
let skipped = 0;
let tail = "";
let changed = false;

function write(line) {
  if (!capturing) return;
  changed = true;
  tail += `${line}\n`;
  if (tail.length > 8 * limit) trim();
}

function trim() {
  const [start, missing, end] = getExcerpt(tail, limit);
  if (!missing) return;
  if (head) skipped += start.length;
  else head = start;
  skipped += missing;
  tail = end;
}

function getExcerpt(text, size) {
  if (text.length <= 2 * size) return ["", 0, text];
  return [safe.slice(text, 0, size), text.length - 2 * size, safe.slice(text, -size)];
}

const { console, reset } = require("print/console").createConsole(write, () => limit);
exports.console = console;

exports.start = (maxChars, captureConsole) => {
  limit = maxChars;
  capturing = captureConsole;
  head = tail = "";
  skipped = 0;
  changed = false;
  reset();
};

exports.takeIfChanged = () => {
  if (!changed) return undefined;
  changed = false;
  trim();
  return [head, skipped, tail];
};

// Returns whether the reply lacks part of the console's output, or of `valueExcerpt` if there is one.
exports.isTruncated = (valueExcerpt) => {
  // The host drops the output's last newline.
  if (skipped || tail.length > limit + 1 || hasGap(tail)) return true;
  return (
    valueExcerpt !== undefined && (valueExcerpt[1] > 0 || valueExcerpt[2].length > limit || hasGap(valueExcerpt[2]))
  );
};

exports.show = (value, size) => getExcerpt(typeof value === "string" ? value : `${inspect(value, size)}`, size);
