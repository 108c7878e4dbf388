// Handles the host's queries about the session's variables, for the check before a cell runs. It runs no getter, trap
// or patched method of the session, so it changes nothing and needs no record.
const calls = require("host/calls");
const globals = require("core/globals");
const opaque = require("state/opaque");
const safe = require("core/safe");

const { getOwnPropertyNames, getPrototypeOf } = Object;
const { isArray } = Array;
const { isView } = ArrayBuffer;
const { parse } = JSON;

const forEachOfMap = safe.uncurryThis(Map.prototype.forEach);
const forEachOfSet = safe.uncurryThis(Set.prototype.forEach);
const { prototype: mapPrototype } = Map;
const { prototype: setPrototype } = Set;

const ELEMENT = "[]";
const ITERATED_VALUE = "values()[]";
// Past this many values, or this much code, the result is unknown.
const MAX_VISITS = 500_000;
const MAX_CODE = 200_000;
const MAX_KEYS = 200;
// Collecting keys, and searching for functions, looks at this many members of each object.
const SAMPLE_SIZE = 50;
const MAX_SEARCHED = 5000;
// As the text of code, this reads as able to do anything.
const UNKNOWN_CODE = "globalThis tools Reflect";
const SKIPPED_BUILT_INS = [Object, Array, Function, Map, Set, Date, RegExp, Error, Promise];

const isObject = (value) => typeof value === "object" && value !== null;

function every(items, test, limit = Infinity) {
  for (let index = 0; index < items.length && index < limit; index++)
    if (test(items[index], index) === false) return false;
  return true;
}

function filterItems(items, test) {
  const kept = safe.list();
  every(items, (item) => void (test(item) && kept.push(item)));
  return kept;
}

// The items that `step` gives of a Map or a Set, or undefined for any other object. A Map's entry is `[value]`.
function listItems(value, step) {
  const prototype = getPrototypeOf(value);
  const items = safe.list();
  try {
    if (prototype === setPrototype) forEachOfSet(value, (item) => items.push(item));
    else if (prototype !== mapPrototype) return undefined;
    else forEachOfMap(value, (item, key) => items.push(step !== ELEMENT ? item : isObject(key) ? false : [item]));
  } catch {
    return undefined; // It only inherits from one.
  }
  return items;
}

// The keys of the objects that `path` leads to, if there are some and none has the path's last key. It looks at
// `width` elements of each array.
function findActualKeys(path, budget, width) {
  const found = Object.create(null);
  let objectCount = 0;

  function note(key) {
    found[key] = true;
  }
  function memberLacksKey(container, key, depth) {
    const own = safe.getDescriptor(container, key);
    return --budget.visits > 0 && (own === undefined || ("value" in own && lacks(own.value, depth + 1)));
  }
  function lacks(value, depth) {
    if (value === null || value === undefined) return true;
    if (!isObject(value) || opaque.isProxy(value)) return false;
    const step = path[depth];
    const items = isArray(value) ? value : listItems(value, step);
    if (items) {
      if (step !== ELEMENT && step !== ITERATED_VALUE) return false;
      for (let index = 0; index < items.length && index < width; index++)
        if (!memberLacksKey(items, index, depth)) return false;
      return true;
    }
    // `Object.groupBy` returns an object with no prototype.
    if ((getPrototypeOf(value) ?? Object.prototype) !== Object.prototype || step === ITERATED_VALUE) return false;
    if (step === ELEMENT) return every(getOwnPropertyNames(value), (key) => memberLacksKey(value, key, depth));
    if (depth < path.length - 1) return memberLacksKey(value, step, depth);
    if (step in value) return false;
    if (objectCount++ < SAMPLE_SIZE) every(getOwnPropertyNames(value), note, MAX_KEYS);
    return true;
  }

  return memberLacksKey(globalThis, path[0], 0) ? getOwnPropertyNames(found) : [];
}

// The text of every function that these globals hold or lead to, by a member, a prototype or a name in their text.
function collectSource(names) {
  const seen = safe.map();
  const pending = safe.list();
  const words = /[\w$]+/g;
  let code = "";

  function add(value) {
    if ((!isObject(value) && typeof value !== "function") || seen.has(value)) return;
    seen.set(value, true);
    pending.push(value);
  }
  function addMember(container, key) {
    const own = safe.getDescriptor(container, key);
    if (own) every([own.value, own.get, own.set], add);
  }
  function addGlobal(name) {
    if (!globals.isUntouched(name)) addMember(globalThis, name);
  }

  every(SKIPPED_BUILT_INS, (builtIn) => seen.set(builtIn, true).set(builtIn.prototype, true));
  every(names, addGlobal);
  for (let index = 0; index < pending.length && index < MAX_SEARCHED; index++) {
    const value = pending[index];
    if (value === globalThis || opaque.isProxy(value)) return UNKNOWN_CODE;
    if (typeof value === "function") {
      const text = calls.getHostFunctionName(value) ?? safe.sourceOf(value);
      code += `${text}\n`;
      if (code.length > MAX_CODE) return UNKNOWN_CODE;
      for (let word = safe.exec(words, text); word; word = safe.exec(words, text)) addGlobal(word[0]);
    }
    add(getPrototypeOf(value));
    if (isArray(value))
      for (let position = 0; position < SAMPLE_SIZE && position < value.length; position++) addMember(value, position);
    else if (!isView(value)) every(getOwnPropertyNames(value), (key) => addMember(value, key), SAMPLE_SIZE);
  }
  return code;
}

exports.inspectGlobals = (query) => {
  const { names, reads, inFull } = parse(query);
  const budget = { visits: MAX_VISITS };
  const keys = safe.list();
  every(reads, (path) => keys.push(findActualKeys(path, budget, inFull ? Infinity : SAMPLE_SIZE)));
  return safe.json([
    filterItems(names, (name) => !(name in globalThis) || globals.isStub(safe.getDescriptor(globalThis, name)?.value)),
    inFull ? filterItems(names, (name) => !globals.isUntouched(name)) : [],
    keys,
    inFull ? collectSource(names) : "",
    inFull ? getOwnPropertyNames(globalThis) : [],
  ]);
};
