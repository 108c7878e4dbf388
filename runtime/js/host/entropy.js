// The clock, random numbers and facts from outside, such as a zone's rules. All that varies between runs passes through
// here, so that the journal can replay it.

const safe = require("core/safe");
const localTime = require("time/local-time");

const realNow = Date.now;
const { construct } = Reflect;

// Clock readings are run-length coded: [milliseconds since the run before, times read, ...], from zero in each step.
// Each fact that was looked up stands among them, as one string.
let readings = safe.list();
let latest = 0;
let replayed = null;
let replayedAt = 0;
const facts = safe.map();

function takeReplayedReading() {
  // Reading past the record is a divergence, which the host sees in the readings. Real time keeps a wait finite.
  if (typeof replayed[replayedAt] !== "number") return realNow();
  const time = latest + replayed[replayedAt];
  replayed[replayedAt] = 0;
  if (--replayed[replayedAt + 1] === 0) replayedAt += 2;
  return time;
}

// The readings of the failed cell whose calls this cell reuses: [milliseconds, times read, ...].
let inherited = null;
let inheritedAt = 0;

function takeInheritedReading() {
  const time = inherited[inheritedAt];
  if (--inherited[inheritedAt + 1] === 0) inheritedAt += 2;
  if (inheritedAt >= inherited.length) inherited = null;
  return time;
}

function now() {
  // Taken in a replay too, so that a resumed cell continues from the same reading.
  const inheritedTime = inherited && takeInheritedReading();
  const time = replayed ? takeReplayedReading() : (inheritedTime ?? realNow());
  if (time === latest && typeof readings[readings.length - 1] === "number") {
    readings[readings.length - 1]++;
  } else {
    readings.push(time - latest, 1);
    latest = time;
  }
  return time;
}

exports.now = now;

/** `read` of the text that `find` gives, or that it gave when this step was live. A step asks each `question` once. */
exports.lookUp = (question, find, read = String) => {
  let fact = facts.get(question);
  if (fact === undefined) {
    const text = typeof replayed?.[replayedAt] === "string" ? replayed[replayedAt++] : find();
    readings.push(text);
    fact = read(text);
    facts.set(question, fact);
  }
  return fact;
};

exports.replayClock = (recorded) => {
  replayed = recorded;
  replayedAt = 0;
};
exports.takeReadings = () => {
  replayed = null;
  if (!readings.length) return undefined;
  const taken = readings;
  readings = safe.list();
  latest = 0;
  facts.clear();
  return taken;
};

// Marsaglia's xorshift128. Stored journals depend on this exact sequence.
let key = "";
// The cell's seed, until it is parsed into the four words. Few cells need them.
let unparsedSeed = null;
let x = 0;
let y = 0;
let z = 0;
let w = 1;

// The state of `crypto`'s generator. It restarts with each cell, even if the seed is inherited.
exports.cryptoStream = null;
const MAX_UUIDS = 50000;
const uuids = safe.map();

exports.noteUuid = (uuid) => {
  if (uuids.size < MAX_UUIDS) uuids.set(uuid, true);
  return uuid;
};

/** Returns the UUIDs in `text` that this cell generated, or undefined if it generated none. */
exports.findUuids = (text) => {
  if (!uuids.size) return undefined;
  const found = safe.list();
  for (let at = safe.indexOf(text, "-4", 13); at >= 0; at = safe.indexOf(text, "-4", at + 2)) {
    const candidate = safe.slice(text, at - 13, at + 23);
    if (uuids.has(candidate)) found.push(candidate);
  }
  return found;
};

exports.reseed = (seed, clock) => {
  inherited = clock?.length ? clock : null;
  inheritedAt = 0;
  exports.cryptoStream = null;
  if (uuids.size) uuids.clear();
  key = safe.slice(seed, 0, 64);
  unparsedSeed = seed;
};
exports.getCellKey = () => key;

function parseSeed() {
  const word = (index) => parseInt(safe.slice(unparsedSeed, 64 + index * 8, 72 + index * 8), 16) | 0;
  x = word(0);
  y = word(1);
  z = word(2);
  w = word(3) | 1;
  unparsedSeed = null;
}

exports.random = () => {
  if (unparsedSeed !== null) parseSeed();
  const t = x ^ (x << 11);
  x = y;
  y = z;
  z = w;
  w = z ^ (z >>> 19) ^ t ^ (t >>> 8);
  return w / 4294967296 + 0.5 + (t & 0x1fffff) / 9007199254740992;
};

function JournalledDate(...args) {
  if (!new.target) return new Date(now()).toString();
  if (args.length > 1) return construct(Date, localTime.getTimeFromFields(args), new.target);
  const time = args.length ? args[0] : now();
  const value = typeof time === "number" ? time : localTime.getTimeFromValue(time);
  return new.target === JournalledDate ? new Date(value) : construct(Date, [value], new.target);
}
Object.defineProperties(JournalledDate, Object.getOwnPropertyDescriptors(Date));
JournalledDate.now = now;
JournalledDate.parse = localTime.parse;
Date.prototype.constructor = JournalledDate;
exports.Date = JournalledDate;

exports.performance = { timeOrigin: 0, now };

// When the collector runs is not replayable, so nothing weakly held is ever seen to go.
// biome-ignore-start lint/suspicious/noShadowRestrictedNames: these take the place of the built-ins
exports.WeakRef = class WeakRef {
  #target;
  constructor(target) {
    new WeakSet().add(target);
    this.#target = target;
  }
  deref() {
    return this.#target;
  }
};
exports.FinalizationRegistry = class FinalizationRegistry {
  register() {}
  unregister() {
    return false;
  }
};
// biome-ignore-end lint/suspicious/noShadowRestrictedNames: end of the replacements
