// Finds the rejected promises that nothing handled. QuickJS can tell its host, but not on every engine and system.
//
// Handling is seen in one place: `await`, `then` and all that builds on them read the promise's `constructor`, which is a
// getter here. Rejection is seen in two ways.
//
// - A *known* promise is one that we saw being made: by `then`, a static method of Promise, a host call, or a
//   `new Promise` that the transpiler marked. If nothing has handled it when the step ends, we observe it.
// - An async function's promise is *anonymous*: we first meet it if it is handled. So the transpiler has the function say
//   what it throws, and we count, for each such reason, the promises rejected with it less the handled ones.
//
// Observing a promise adds a microtask, which never reorders the others. Anonymous promises are observed only once some
// async function has thrown, so `await` stays cheap. Code that was not transpiled can hide a rejection, but not invent one.
const memory = require("failures/memory");
const safe = require("core/safe");
const version = require("core/version");
const { isProxy } = require("state/opaque");

const { apply, setPrototypeOf } = Reflect;
const { getPrototypeOf, isExtensible } = Object;
const { isArray } = Array;
const { isError } = Error;
const { prototype: promisePrototype, reject: nativeReject } = Promise;
const nativeThen = safe.uncurryThis(promisePrototype.then);
const nativeResolve = safe.uncurryThis(Promise.resolve);
const isAncestorOf = safe.uncurryThis(Object.prototype.isPrototypeOf);
const deref = safe.uncurryThis(WeakRef.prototype.deref);
const RESOLVER_TEXT = safe.sourceOf(Promise.withResolvers().reject);
// How many promises or throw sites to accumulate before processing them.
const BATCH_SIZE = 1024;

// Known promise -> where it was made, until it is handled or observed.
const unobserved = safe.map();
// Known promise -> { reason, site }, while it is rejected and not handled.
const rejected = safe.map();
// Reason -> { reason, site, count } of the anonymous promises rejected with it and not handled.
const escaped = safe.map();
// A thrown value that is no Error, and so has no stack -> an Error made where it was last thrown.
const throwSites = safe.map();
// Weak references to the anonymous promises that are handled and not observed.
let handled = safe.list();
const recentlyHandled = safe.list();
let pruneThreshold = BATCH_SIZE;
// Escapes that are yet to enter `escaped`, and whether there is any, counted or not, that no handled promise accounts for.
let uncounted = 0;
let hasEscapes = false;
// While Promise.all or the like goes through an array. The promises that this makes on the way are never rejected.
let combining = false;
// A combinator handles each promise twice in a row, and one weak reference serves both times.
let lastCombined = null;
let lastReference = null;
let changed = false;
// What the next reading of `constructor` gives without counting as handling, or null.
let untrackedConstructor = null;

// A private field is the cheapest way to mark an object, and no reflection shows it.
class Mark extends safe.FieldTarget {
  #handled;
  constructor(promise, isHandled) {
    super(promise);
    this.#handled = isHandled;
  }
  static isOn(promise) {
    return #handled in promise;
  }
  static isHandled(promise) {
    return promise.#handled;
  }
  // This is on the path of every `await`, so it must be fast.
  static handle(promise) {
    if (#handled in promise) {
      if (promise.#handled) return;
      promise.#handled = true;
      if (!unobserved.delete(promise) && rejected.delete(promise)) changed = true;
    } else if (hasEscapes) {
      if (markHandled(promise)) observeAnonymous(promise);
    } else {
      if (promise !== lastCombined) lastReference = new WeakRef(promise);
      lastCombined = combining ? promise : null;
      if (recentlyHandled.push(lastReference) > BATCH_SIZE) pruneHandled();
    }
  }
}

// The handled promises that are not extensible, and so can take no private field.
const handledWithoutMark = safe.weakSet();

// Marks a promise that has no mark as handled. Returns false if it was known to be.
function markHandled(promise) {
  // Before runtime 4, a promise that is not extensible made this throw.
  if (version.runtime < 4 || isProxy(promise) || isExtensible(promise)) new Mark(promise, true);
  else if (handledWithoutMark.has(promise)) return false;
  else handledWithoutMark.add(promise);
  return true;
}

const isPlainPromise = (value) =>
  typeof value === "object" && value !== null && !isProxy(value) && getPrototypeOf(value) === promisePrototype;

// Before runtime 3, an instance of a subclass was not tracked.
const isPromise = (value) =>
  version.runtime >= 3 ? !isProxy(value) && isAncestorOf(promisePrototype, value) : isPlainPromise(value);

// `then`, without counting as handling. Does nothing for an object that only inherits from Promise.prototype.
function observe(promise, onValue, onError) {
  const prototype = getPrototypeOf(promise);
  // A subclass has its own `constructor`, which `then` would call.
  const isSubclassed = prototype !== promisePrototype && isPromise(promise);
  if (isSubclassed && !setPrototypeOf(promise, promisePrototype)) return;
  // With no constructor, `then` asks for no species, which a cell could have changed.
  untrackedConstructor = undefined;
  try {
    nativeThen(promise, onValue, onError);
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
  } finally {
    untrackedConstructor = null;
    if (isSubclassed) setPrototypeOf(promise, prototype);
  }
}

// Most have been garbage-collected. The others are marked, so that awaiting them again adds nothing.
function pruneHandled() {
  for (let at = 0, reference = null; at < recentlyHandled.length; at++) {
    if (recentlyHandled[at] === reference) continue;
    reference = recentlyHandled[at];
    const promise = deref(reference);
    if (promise && !Mark.isOn(promise) && markHandled(promise)) handled.push(reference);
  }
  recentlyHandled.length = 0;
  if (handled.length > pruneThreshold) {
    const all = handled;
    handled = safe.list();
    for (let at = 0; at < all.length; at++) if (deref(all[at])) handled.push(all[at]);
    pruneThreshold = BATCH_SIZE + 4 * handled.length;
  }
}

function observeAnonymous(promise) {
  observe(promise, undefined, (reason) => {
    const entry = escaped.get(reason);
    if (!entry) return;
    if (--entry.count === 0) escaped.delete(reason);
    hasEscapes = uncounted > 0 || escaped.size > 0;
    changed = true;
  });
}

// An async function's promise is about to be rejected.
function noteEscape(reason, site) {
  pruneHandled();
  for (let at = 0; at < handled.length; at++) {
    const promise = deref(handled[at]);
    if (promise) observeAnonymous(promise);
  }
  handled.length = 0;
  // Counted a microtask later, after the observers of promises that were rejected before and cannot be this one.
  uncounted++;
  hasEscapes = true;
  queueMicrotask(() => {
    uncounted--;
    if (!escaped.has(reason)) escaped.set(reason, { reason, site, count: 0 });
    escaped.get(reason).count++;
    changed = true;
  });
}

const markForwarded = (reason) => noteEscape(reason, throwSites.get(reason));

function noteRejected(promise, reason, site) {
  if (Mark.isHandled(promise)) return;
  rejected.set(promise, { reason, site: throwSites.get(reason) ?? site });
  changed = true;
}

function observeKnown() {
  if (!unobserved.size) return;
  unobserved.forEach((site, promise) => {
    observe(promise, undefined, (reason) => noteRejected(promise, reason, site));
  });
  unobserved.clear();
}

function track(promise, site) {
  if (isPromise(promise) && isExtensible(promise) && !Mark.isOn(promise)) {
    if (unobserved.size >= BATCH_SIZE) observeKnown();
    unobserved.set(new Mark(promise, false), site);
  }
  return promise;
}

function thrown(value) {
  memory.noteThrown(value);
  if (!isError(value)) {
    if (throwSites.size >= BATCH_SIZE) throwSites.clear();
    throwSites.set(value, new Error());
  }
  return value;
}

// The engine's own functions that pass an outcome on to another promise. They never throw.
const isResolver = (handler) => typeof handler === "function" && safe.sourceOf(handler) === RESOLVER_TEXT;

const replace = (owner, name, value) => safe.define(owner, name, { value });

// Replaces a method by a proxy, which keeps its name, length and text.
function intercept(owner, name, behaviour) {
  if (owner[name]) replace(owner, name, new Proxy(owner[name], { __proto__: null, apply: behaviour }));
}

const wrapWithRecording = (handler) => (reason) => {
  memory.noteCaught(reason);
  return handler(reason);
};

// A proxy would be too slow for these two.
const methods = {
  // biome-ignore lint/suspicious/noThenProperty: this is a promise's
  then(onValue, onError) {
    const next = nativeThen(this, onValue, typeof onError === "function" ? wrapWithRecording(onError) : onError);
    if (combining) return next;
    // A subclass has a `constructor` of its own.
    if (!isPlainPromise(this)) Mark.handle(this);
    return isResolver(onError) && isResolver(onValue) ? next : track(next);
  },
  resolve(value) {
    if (combining || typeof value !== "object" || value === null) return nativeResolve(this, value);
    if (this === Promise && isPlainPromise(value)) untrackedConstructor = Promise;
    const promise = nativeResolve(this, value);
    untrackedConstructor = null;
    return promise !== value && "then" in value ? track(promise) : promise;
  },
};

const wrapWithTracking = (method, self, args) => track(apply(method, self, args), new Error());

function combine(combinator, self, args) {
  // Another kind of iterable may run the cell's own code, whose promises must be tracked.
  combining = self === Promise && isArray(args[0]);
  try {
    return wrapWithTracking(combinator, self, args);
  } finally {
    combining = false;
    lastCombined = null;
  }
}

let noteRaceSettled;
exports.onRaceSettled = (callback) => {
  noteRaceSettled = callback;
};

function race(combinator, self, args) {
  const promise = combine(combinator, self, args);
  if (isPlainPromise(promise)) observe(promise, noteRaceSettled, noteRaceSettled);
  return promise;
}

exports.install = () => {
  safe.define(promisePrototype, "constructor", {
    get() {
      if (untrackedConstructor !== null) {
        const value = untrackedConstructor;
        untrackedConstructor = null;
        return value;
      }
      Mark.handle(this);
      return Promise;
    },
    set(value) {
      safe.define(this, "constructor", { value, writable: true, enumerable: true, configurable: true });
    },
  });
  replace(promisePrototype, "then", methods.then);
  replace(Promise, "resolve", methods.resolve);
  for (const name of ["all", "allSettled"]) intercept(Promise, name, combine);
  for (const name of ["any", "race"]) intercept(Promise, name, race);
  intercept(promisePrototype, "finally", wrapWithTracking);
  intercept(Promise, "try", wrapWithTracking);
  intercept(Array, "fromAsync", wrapWithTracking);
  intercept(Promise, "reject", (reject, self, args) => {
    thrown(args[0]);
    return wrapWithTracking(reject, self, args);
  });
  intercept(Promise, "withResolvers", (withResolvers, self, args) => {
    const parts = apply(withResolvers, self, args);
    track(parts.promise, new Error());
    return parts;
  });
};

// What transpiled code calls: see transpile/cell/promises.py.
exports.helpers = {
  thrown,
  made: (value) => (isPromise(value) ? track(value, new Error()) : value),
  // Its `constructor` is read next.
  examined(value) {
    if (isPlainPromise(value) && !safe.getDescriptor(value, "constructor")) untrackedConstructor = Promise;
    return value;
  },
  escaped(reason) {
    memory.noteCaught(reason);
    noteEscape(reason, throwSites.get(reason) ?? new Error());
    return reason;
  },
  returned(value) {
    if (typeof value === "object" && isPromise(value)) observe(value, undefined, markForwarded);
    return value;
  },
};

exports.observe = observe;
exports.observeKnown = observeKnown;

// For a promise whose maker calls `noteRejected` if it rejects it, which saves observing it.
exports.registerPromise = (promise) => new Mark(promise, false);
exports.isHandled = Mark.isHandled;
exports.noteRejected = noteRejected;

// A rejected promise that is never reported.
exports.rejected = (reason) => new Mark(apply(nativeReject, Promise, [reason]), true);

// Each rejection is reported by the cell in which it happened, and by no later one.
exports.start = () => {
  if (rejected.size) rejected.clear();
  if (hasEscapes) escaped.clear();
  hasEscapes = false;
  if (throwSites.size) throwSites.clear();
  changed = false;
};

// An Error made where `value` was last thrown, if it has no stack of its own.
exports.getSite = (value) => throwSites.get(value);

// The { reason, site } of each rejection that is unhandled now, or null if they are as when last taken.
exports.takeIfChanged = () => {
  if (!changed) return null;
  changed = false;
  const entries = safe.list();
  const add = (entry) => void entries.push(entry);
  escaped.forEach(add);
  rejected.forEach(add);
  return entries;
};
