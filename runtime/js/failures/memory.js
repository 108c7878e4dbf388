// Notices a cell that ran out of memory and caught the error. How far it got depends on the heap's exact layout, which no
// replay repeats, so it is stopped like a cell that did not catch it. runtime/cells/out_of_memory.py is the host's half.
//
// With no memory left for an error, QuickJS throws null. So a null that no code is known to have thrown also indicates it.
const { isOutOfMemory } = require("failures/errors");
const version = require("core/version");

// If this much cannot be had, a null is surely the engine's.
const PROBE_BYTES = 4096;

let isExhausted = false;
let nullWasThrown = false;
let hasUnexplainedNull = false;

exports.start = () => {
  isExhausted = nullWasThrown = hasUnexplainedNull = false;
};

// Code threw this on purpose.
exports.noteThrown = (value) => {
  if (value === null) nullWasThrown = true;
};

// This reached a `catch`, a rejection handler or the end of the cell.
function noteCaught(value) {
  if (version.runtime < 2) return;
  if (value !== null) {
    isExhausted ||= isOutOfMemory(value);
  } else if (!nullWasThrown) {
    hasUnexplainedNull = true;
    try {
      new ArrayBuffer(PROBE_BYTES);
    } catch {
      isExhausted = true;
    }
  }
}

// The worker takes a null that nothing caught for a full heap.
function abortIfOutOfMemory() {
  if (isExhausted) throw null;
}

exports.noteCaught = noteCaught;
exports.abortIfOutOfMemory = abortIfOutOfMemory;
exports.hasUnexplainedNull = () => hasUnexplainedNull;

// What each `catch` clause calls first: see transpile/cell/catches.py.
exports.helpers = {
  caught(value) {
    noteCaught(value);
    abortIfOutOfMemory();
  },
};
