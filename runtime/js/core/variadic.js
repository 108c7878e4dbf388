// Calls a variadic built-in with any number of arguments, a chunk at a time. See transpile/cell/spreads.py.
const safe = require("core/safe");

const { apply } = Reflect;
const { isArray } = Array;
const slice = safe.uncurryThis(Array.prototype.slice);
// Arguments are copied to the stack, so a chunk is well below the engine's limit.
const CHUNK_LENGTH = 8192;

function callWithArray(method, receiver, args) {
  const combine = args.length > CHUNK_LENGTH && combiners.get(method);
  if (!combine) return apply(method, receiver, args);
  const chunks = [];
  for (let start = 0; start < args.length; start += CHUNK_LENGTH) chunks.push(slice(args, start, start + CHUNK_LENGTH));
  return combine(chunks, (chunk, target = receiver) => apply(method, target, chunk));
}

const findExtreme = (chunks, call) => call(chunks.map((chunk) => call(chunk)));
const joinResults = (chunks, call) => chunks.map((chunk) => call(chunk)).join("");

// A built-in -> a function that gives its result from the chunks of its arguments.
const combiners = safe
  .map()
  .set(Math.max, findExtreme)
  .set(Math.min, findExtreme)
  .set(String.fromCharCode, joinResults)
  .set(String.fromCodePoint, joinResults)
  .set(Array.prototype.push, (chunks, call) => chunks.reduce((_, chunk) => call(chunk), 0))
  .set(Array.prototype.unshift, (chunks, call) => chunks.reduceRight((_, chunk) => call(chunk), 0))
  .set(Array.prototype.concat, (chunks, call) => chunks.reduce((joined, chunk) => call(chunk, joined), undefined));
const functionApply = Function.prototype.apply;

// This is on `$repl`. It returns an object whose method `name` takes the arguments of `receiver[name]` as one array.
exports.helpers = {
  variadic(receiver, name) {
    // With no method to call, the cell's own code throws, or ends its optional chain.
    if (receiver === undefined || receiver === null) return receiver;
    const method = receiver[name];
    if (typeof method !== "function") return { [name]: undefined };
    return {
      [name]: (args) =>
        method === functionApply && combiners.has(receiver) && (isArray(args[1]) || ArrayBuffer.isView(args[1]))
          ? callWithArray(receiver, args[0], args[1])
          : callWithArray(method, receiver, args),
    };
  },
};
