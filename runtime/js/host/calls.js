// Host calls: a call becomes a request in the step's report, and its promise settles when a later step brings the answer.
const data = require("host/data");
const errors = require("failures/errors");
const rejections = require("failures/rejections");
const safe = require("core/safe");
const version = require("core/version");

const { assign, freeze } = Object;
const newPromise = Promise.withResolvers.bind(Promise);

const functions = safe.map();
const functionNames = safe.map();
// Call id -> { promise, resolve, reject, error }.
const pending = safe.map();
let open = false;
let lastId = 0;
// The step's requests, as they stand in the report: quoted names with commas between, and a line for each one's arguments.
let names = "";
let argumentLines = "";

function request(name, quotedName, args) {
  const call = newPromise();
  rejections.registerPromise(call.promise);
  // Made here so that a failure points at the line of the call.
  call.error = new Error();
  try {
    if (!open) throw new Error("the cell has ended");
    while (args.length && args[args.length - 1] === undefined) args.length--;
    if (name === "writeRows" && version.runtime >= 3) require("host/rows").tagDates(args);
    const line = `\n${data.stringifyArguments(safe.withoutToJson(args))}`;
    argumentLines += line;
    names += names ? `,${quotedName}` : quotedName;
    pending.set(++lastId, call);
  } catch (error) {
    if (errors.isOutOfMemory(error)) throw error;
    fail(call, { name: "TypeError", message: `${name} takes JSON data only: ${errors.summarize(error)}` });
  }
  return call.promise;
}

function fail({ promise, reject, error }, { name, message, ...properties }) {
  safe.define(error, "name", { value: name, writable: true, configurable: true });
  safe.define(error, "message", { value: message, writable: true, configurable: true });
  reject(assign(error, properties));
  rejections.noteRejected(promise, error);
}

function take(id) {
  const call = pending.get(id);
  pending.delete(id);
  return call;
}

// The one function that stands for `name`, such as "tools.search" or "readFile".
exports.getHostFunction = (name) => {
  let hostFunction = functions.get(name);
  if (!hostFunction) {
    const quotedName = safe.json(name);
    hostFunction = (...args) => request(name, quotedName, args);
    safe.define(hostFunction, "name", { value: safe.slice(name, safe.indexOf(name, ".") + 1) });
    functions.set(name, freeze(hostFunction));
    functionNames.set(hostFunction, name);
  }
  return hostFunction;
};
exports.getHostFunctionName = (value) => functionNames.get(value);

exports.resolve = (id, value) => take(id).resolve(value);
exports.reject = (id, fields) => fail(take(id), fields);
exports.isIdle = () => pending.size === 0;

exports.takeNames = () => {
  const taken = names;
  names = "";
  return taken;
};
exports.takeArgumentLines = () => {
  const taken = argumentLines;
  argumentLines = "";
  return taken;
};

exports.open = () => {
  open = true;
  lastId = 0;
};
exports.close = () => {
  open = false;
  // Only calls that lost a race can be left. Their promises never settle, so their code makes no further call.
  if (pending.size) pending.clear();
  hasNewLosers = false;
};

let hasNewLosers = false;

// A call that nothing waits for was in no race. Any other may be behind one of the promises that lost.
rejections.onRaceSettled(() => {
  pending.forEach((call) => {
    if (rejections.isHandled(call.promise)) call.hasLost = hasNewLosers = true;
  });
});

/** Returns the ids of the open calls that lost a race, or undefined if there is no new one. */
exports.takeLosers = () => {
  if (!hasNewLosers) return undefined;
  hasNewLosers = false;
  const ids = safe.list();
  pending.forEach((call, id) => {
    if (call.hasLost === true) ids.push(id);
  });
  return ids;
};
