// The strings array of each tagged template that has run in a function. See transpile/cell/templates.py.
const safe = require("core/safe");

const { keys } = Object;

// A template's id -> the array that it first gave. A rebuilt function has another, which is never used.
const arraysById = { __proto__: null };
const registered = safe.weakSet();

function register(id, strings) {
  arraysById[id] = strings;
  registered.add(strings);
  return strings;
}

require("state/roots").keep(
  "templates",
  () => (keys(arraysById).length ? arraysById : undefined),
  (saved) => keys(saved).forEach((id) => void register(id, saved[id])),
);

exports.isRegistered = (strings) => registered.has(strings);

// This is on `$repl`. The tag that it returns gives the arguments for the code's own tag.
exports.helpers = {
  template:
    (id) =>
    (...args) => {
      args[0] = arraysById[id] ?? register(id, args[0]);
      return args;
    },
};
