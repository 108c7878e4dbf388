// Describes a thrown value for the report: its type, message, cause, properties and frames.
const { show } = require("host/output");
const safe = require("core/safe");
const stacks = require("failures/stacks");
const stringCalls = require("failures/string-calls");

const SUMMARY_CHARS = 300;
// The reply's list of calls says whether a failed call `ran`.
const SHOWN_ELSEWHERE = ["name", "message", "stack", "cause", "errors", "ran"];
const UNREADABLE = "The cell threw a value that throws again when it is read.";

const { isError } = Error;
const { getPrototypeOf, hasOwn } = Object;

const isOutOfMemory = (error) =>
  isError(error) &&
  getPrototypeOf(error) === InternalError.prototype &&
  typeof error.message === "string" &&
  safe.indexOf(error.message, "out of memory") === 0;
exports.isOutOfMemory = isOutOfMemory;

function getErrorType(error) {
  // `class HttpError extends Error {}` keeps the name "Error".
  const name = error.name === "Error" ? error.constructor?.name : error.name;
  return typeof name === "string" && name ? safe.slice(name, 0, 100) : "Error";
}

// Such as an HTTP error's `status`. They are copied with their descriptors, so that no getter runs.
function formatProperties(error) {
  const keys = Object.keys(error).filter((key) => !SHOWN_ELSEWHERE.includes(key));
  if (!keys.length) return undefined;
  const properties = {};
  for (const key of keys) safe.define(properties, key, safe.getDescriptor(error, key));
  return show(properties, SUMMARY_CHARS);
}

function describeError(error, limit) {
  // What Promise.any throws has no message: all that it says is in `errors`.
  const isAggregate = error instanceof AggregateError;
  const reason = isAggregate ? error.errors : error.cause;
  const message = isAggregate && !error.message ? "All promises were rejected" : error.message;
  const frames = stacks.frames(error);
  return {
    type: getErrorType(error),
    message: show(message, limit),
    cause: reason === undefined ? undefined : show(reason, SUMMARY_CHARS),
    properties: formatProperties(error),
    frames,
    inBuiltIn: message === "not a function" && stacks.isFromBuiltIn(error),
    stringCall: message === "not a function" ? stringCalls.describeCall(frames[0]) : undefined,
  };
}

// `site` is an Error whose frames stand in when the thrown value has none.
function describe(thrown, limit, site) {
  if (isOutOfMemory(thrown)) throw thrown;
  try {
    const described =
      thrown instanceof Error ? describeError(thrown, limit) : { type: "Error", message: show(thrown, limit) };
    if (site && !(hasOwn(described, "frames") && described.frames.length)) described.frames = stacks.frames(site);
    return described;
  } catch (error) {
    if (isOutOfMemory(error)) throw error;
    // The cell may have patched a built-in that the above needs.
    const message = isError(thrown) && safe.getDescriptor(thrown, "message")?.value;
    return {
      type: "Error",
      message: ["", 0, typeof message === "string" ? safe.slice(message, 0, limit) : UNREADABLE],
    };
  }
}

exports.describe = describe;
exports.summarize = (thrown) => {
  const { type, message } = describe(thrown, SUMMARY_CHARS);
  return `${type}: ${message[1] ? `${message[0]}…` : message[2]}`;
};
