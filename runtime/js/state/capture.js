// Serializes the cells' state exactly, or reports what blocks that. It runs none of their code and changes nothing.
// The format is in docs/journal-format.md, and restore.js reads it.
const calls = require("host/calls");
const globals = require("core/globals");
const safe = require("core/safe");
const version = require("core/version");
const { createFunctionEncoder } = require("state/capture-functions");
const { createObjectEncoder } = require("state/capture-objects");
const { createPlainEncoder } = require("state/capture-plain");
const { createSegments, sortLargeFirst } = require("state/segments");
const functions = require("state/functions");
const intrinsics = require("state/intrinsics");
const library = require("state/library-state");
const opaque = require("state/opaque");
const roots = require("state/roots");

const SMALL_INTEGER = 2 ** 29;
const VALUES_PER_CLOCK_READING = 1024;
const MAX_BLOCKERS = 8;
const TIMEOUT = Symbol("out of time");

class UncapturableError {
  constructor(what) {
    this.what = what;
  }
}

// Returns a writer, which assigns each value a code and holds the tables that the codes index.
function createWriter(deadline, memoryLimit) {
  // Strings and the slots of plain objects are in `pool`, and all else that has an entry is in `table`.
  const pool = [];
  const table = [];
  // The codes of the table's entries.
  const codes = new Map();
  const stringCodes = new Map();
  const keyLists = [];
  const keyListIndexes = new Map();
  const ordinary = new Set();
  let unfilled = [];
  let valuesUntilClockCheck = VALUES_PER_CLOCK_READING;

  const add = (entry) => 2 * table.push(entry) - 1;

  // `milliseconds` is the expected time of work that cannot stop halfway.
  function checkTime(milliseconds = 0) {
    valuesUntilClockCheck = VALUES_PER_CLOCK_READING;
    if (Date.now() + milliseconds > deadline) throw TIMEOUT;
  }

  function encodeString(text) {
    const newCode = -2 * pool.length - 1;
    const code = stringCodes.getOrInsert(text, newCode);
    if (code !== newCode) return code;
    pool.push(text);
    if (--valuesUntilClockCheck < 0) checkTime();
    return code;
  }

  function encode(value) {
    const type = typeof value;
    if (type === "object")
      return value === null ? value : (plain.getCode(value) ?? codes.get(value) ?? encodeNewObject(value));
    if (type === "string") return encodeString(value);
    if (type === "boolean") return value;
    if (type === "number") {
      if (value % 1 !== 0 && Number.isFinite(value)) return value;
      if (value === 0 && 1 / value < 0) return add(["number", "-0"]);
      if (value < SMALL_INTEGER && value > -SMALL_INTEGER) return 2 * value;
    }
    return codes.get(value) ?? encodeNewEntry(value);
  }

  function encodeNewObject(object) {
    const code = -2 * pool.length - 1;
    if (!plain.claim(object, code)) return encodeNewEntry(object);
    pool.push(0);
    if (--valuesUntilClockCheck < 0) checkTime();
    return code;
  }

  function encodeNewEntry(value) {
    if (--valuesUntilClockCheck < 0) checkTime();
    // What an entry is built from comes before it in the table.
    const code = add(buildEntry(value, typeof value));
    // QuickJS gives neighbouring large integers, such as timestamps, the same hash.
    if (!Number.isFinite(value)) codes.set(value, code);
    return code;
  }

  function buildEntry(value, type) {
    if (type === "undefined") return [type];
    if (type === "number" || type === "bigint") return [type, String(value)];
    if (type === "symbol") {
      if (intrinsics.symbols.has(value)) return ["known symbol", intrinsics.symbols.get(value)];
      return [Symbol.keyFor(value) === undefined ? "symbol" : "shared symbol", encode(value.description)];
    }
    if (intrinsics.has(value)) return ["builtin", intrinsics.getPath(value).map((step) => encode(step))];
    if (opaque.isOpaque(value)) {
      const parts = opaque.getProxyParts(value);
      if (parts) return ["proxy", encode(parts[0]), encode(parts[1])];
      writer.refuse(opaque.isProxy(value) ? "a revocable Proxy" : "an object whose prototype was replaced");
    }
    const hostName = type === "function" && calls.getHostFunctionName(value);
    if (hostName) return ["host", hostName];
    const entry = buildMutableEntry(value, type);
    const contents = {};
    if (type === "object") {
      // An object is made with its prototype where it can be, which lets the engine share its layout.
      encode(Object.getPrototypeOf(value));
      const fields = closures.readPrivateFields(value);
      if (fields.length) contents.fields = fields;
    }
    entry.push(contents);
    unfilled.push(value, entry);
    return entry;
  }

  function buildMutableEntry(value, type) {
    const part = library.getOwner(value);
    if (part) return ["part", encode(part.owner), part.key];
    if (type === "function" || functions.getOrigin(value)) return closures.buildEntry(value);
    return ordinary.has(value) ? ["object"] : objects.buildEntry(value);
  }

  function fill() {
    const batch = unfilled;
    unfilled = [];
    for (let at = 0; at < batch.length; at += 2) {
      const entry = batch[at + 1];
      const contents = entry.at(-1);
      objects.addContents(batch[at], entry, contents);
      closures.addContents(batch[at], contents);
      for (const fields of contents.fields ?? []) fields[1] = fields[1].map((value) => encode(value));
    }
    return batch.length > 0;
  }

  // Writes all that can be reached from what has been given a code.
  async function complete() {
    for (;;) {
      while (plain.flush() || fill());
      if (!objects.hasUnreadPromises()) return;
      await objects.readPromises();
    }
  }

  async function completeWeakCollections() {
    if (!objects.hasWeakCollections()) return;
    const provided = [globals.getOriginal("tools"), globalThis].flatMap((container) =>
      Reflect.ownKeys(container).map((key) => Object.getOwnPropertyDescriptor(container, key).value),
    );
    const permanent = [...intrinsics.all(), ...intrinsics.symbols.keys(), ...provided];
    while (objects.readWeakCollections([...permanent, ...codes.keys(), ...plain.getObjects()])) await complete();
  }

  const writer = {
    add,
    encode,
    encodeString,
    checkTime,
    complete,
    completeWeakCollections,
    describe: (object, key) => objects.describe(object, key),
    getKeyListIndex(keys) {
      const text = JSON.stringify(keys);
      if (!keyListIndexes.has(text)) keyListIndexes.set(text, keyLists.push(keys) - 1);
      return keyListIndexes.get(text);
    },
    refuse(what) {
      throw new UncapturableError(what);
    },
    treatAsOrdinary: (object) => ordinary.add(object),
    // After a refusal, so that the search for others can continue.
    discardUnwritten() {
      plain.forget();
      unfilled = [];
    },
    endVariable: (name) => segments.end(name),
    // Returns the JSON text of `state` with the tables.
    finish(state) {
      closures.identifyVariables();
      return segments.stringify({ ...state, keyLists });
    },
  };
  const plain = createPlainEncoder(writer, memoryLimit);
  const segments = createSegments({ pool, blocks: plain.blocks, table });
  const closures = createFunctionEncoder(writer);
  const objects = createObjectEncoder(writer, memoryLimit);
  return writer;
}

// Returns the JSON of the header and, if there are no blockers, a tab and that of the state.
async function capture(lastValue, added, milliseconds, memoryLimit) {
  const writer = createWriter(Date.now() + milliseconds, memoryLimit);
  const blockers = [];

  async function write(name, start) {
    try {
      await start();
      await writer.complete();
    } catch (error) {
      if (error === TIMEOUT || error instanceof InternalError || error === null) throw error;
      blockers.push([name, error instanceof UncapturableError ? error.what : "an object that is not what it seems"]);
      writer.discardUnwritten();
    }
  }

  const names = globals.getChangedNames();
  const deleted = names.filter((name) => !Object.hasOwn(globalThis, name));
  const variables = names.filter((name) => Object.hasOwn(globalThis, name));
  const properties = new Map();
  for (const name of sortLargeFirst(variables)) {
    const label = typeof name === "string" ? name : "";
    await write(label, () => properties.set(name, writer.describe(globalThis, name)));
    writer.endVariable(label);
    if (blockers.length >= MAX_BLOCKERS) break;
  }
  const state = {
    runtime: version.runtime,
    deleted,
    globals: variables.map((name) => properties.get(name)),
    added: [],
  };
  await write("", () => {
    for (const [object, key] of added) state.added.push([writer.encode(object), writer.describe(object, key)]);
    state.roots = roots.saved().map(([name, value]) => [name, writer.encode(value)]);
  });
  await write(null, () => {
    state.last = writer.encode(lastValue);
  });
  if (!blockers.length) await write("", writer.completeWeakCollections);
  // The last value goes with the next cell, so it is not worth naming.
  if (blockers.length) return JSON.stringify({ blockers: blockers.filter(([name]) => name !== null) });
  const declared = names.filter((name) => typeof name === "string" && /^[\p{ID_Continue}$]+$/u.test(name));
  return `${JSON.stringify({ names: declared })}\t${writer.finish(state)}`;
}

// Sends what `capture` returns. It sends nothing if time or memory runs out.
exports.capture = async (lastValue, milliseconds, send, memoryLimit) => {
  try {
    const { added, changed } = intrinsics.findChanges();
    if (changed) send(safe.json({ blockers: [[changed, ""]] }));
    else send(await capture(lastValue, added, milliseconds, memoryLimit));
  } catch {
    send(null);
  }
};
