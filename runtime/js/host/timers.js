// Timers. The host keeps the clock and says which one fires, so their order is in the journal and replay never sleeps.
const safe = require("core/safe");

const { apply } = Reflect;
const { trunc } = Math;
// Ids never repeat across cells, so clearing a stale one does nothing.
const IDS_PER_CELL = 2 ** 26;
const MAX_DELAY = 2 ** 31 - 1;
const CLEARED = -1;
// An endless timer is dropped once the cell has its value.
const ONCE = { repeats: false, endless: false };
const REPEATED = { repeats: true, endless: true };
const BACKGROUND_TIMER = { repeats: false, endless: true };

const active = safe.map();
// Id, delay, id, delay, ... since the last report.
let changes = safe.list();
let firstId = 0;
let count = 0;
let open = false;
let settled = false;
let onUncaught;

function requireFunction(callback) {
  if (typeof callback !== "function") {
    throw new TypeError("The callback must be a function. To wait, write: await new Promise(r => setTimeout(r, ms))");
  }
}

function add(callback, delay, args, { repeats, endless }) {
  requireFunction(callback);
  const ms = +delay >= 1 && +delay <= MAX_DELAY ? trunc(delay) : 1;
  const id = ++count;
  if (open && !(endless && settled)) {
    active.set(id, { callback, args, ms, repeats, endless });
    changes.push(id, ms);
  }
  return firstId + id;
}

function remove(id) {
  if (active.delete(id)) changes.push(id, CLEARED);
}

function runCallback(callback, args) {
  try {
    apply(callback, undefined, args);
  } catch (error) {
    onUncaught(error);
  }
}

exports.setTimeout = (callback, delay, ...args) => add(callback, delay, args, ONCE);
exports.setInterval = (callback, delay, ...args) => add(callback, delay, args, REPEATED);
exports.setImmediate = (callback, ...args) => add(callback, 1, args, ONCE);
exports.setBackgroundTimeout = (callback, delay) => add(callback, delay, [], BACKGROUND_TIMER);
exports.clear = (id) => remove(id - firstId);
exports.queueMicrotask = (callback) => {
  requireFunction(callback);
  queueMicrotask(() => runCallback(callback, []));
};

exports.fire = (id) => {
  const timer = active.get(id);
  // An earlier timer of the same step may have cleared it.
  if (!timer) return;
  if (timer.repeats) changes.push(id, timer.ms);
  else active.delete(id);
  runCallback(timer.callback, timer.args);
};

exports.open = (cellNumber, uncaught) => {
  firstId = (cellNumber - 1) * IDS_PER_CELL;
  count = 0;
  open = true;
  settled = false;
  onUncaught = uncaught;
};

// Once the cell has its value, nothing that would keep it running for ever may remain.
exports.dropEndless = () => {
  settled = true;
  if (active.size) active.forEach((timer, id) => void (timer.endless && remove(id)));
};

exports.close = () => {
  const cancelled = active.size;
  open = false;
  active.clear();
  return cancelled;
};

exports.isIdle = () => active.size === 0;

exports.takeChanges = () => {
  if (!changes.length) return undefined;
  const taken = changes;
  changes = safe.list();
  return taken;
};
