// Intl.Collator and localeCompare, for en-US. A sort compares each text many times, so its keys are kept while it runs.

const { buildDetailKey, buildLetterKey } = require("intl/collation-keys");
const { readChoice, defineIntlClass, resolveLocale } = require("intl/options");

// The keys kept at one time count against the cell's memory. This is their limit, in characters.
const CACHE_SIZE = 4_000_000;
const ENTRY_COST = 40;
// Texts longer than this are first compared by their starts alone, which nearly always decide.
const LONG_TEXT_CHARS = 200;
const PREFIX_CHARS = 60;
// Digits, accents and most of what is not Latin may combine with the character before them.
const MAY_JOIN = /\d|[^\0-\u02ff]/;
const NO_OPTIONS = {};

// Settings, as text -> the Comparator for them.
const comparators = new Map();
let cached = 0;

function clearKeyCache() {
  for (const comparator of comparators.values()) comparator.clearKeys();
  cached = 0;
}

function cacheKey(cache, text, key) {
  if (cached === 0) queueMicrotask(clearKeyCache);
  cached += key.length + ENTRY_COST;
  cache[text] = key;
  if (cached > CACHE_SIZE) clearKeyCache();
  return key;
}

/** Returns the start of a long text, less anything at its end whose weight depends on what follows. */
function getPrefix(text) {
  let end = PREFIX_CHARS;
  while (end > 0 && MAY_JOIN.test(text[end])) end--;
  return text.slice(0, end);
}

const sign = (x, y) => (x < y ? -1 : Number(x > y));

class Comparator {
  constructor(settings) {
    this.settings = settings;
    this.clearKeys();
    // The keys of a sort are soon all known, and then two look-ups decide nearly every comparison.
    this.compare = (a, b) => {
      const x = this.letters[a];
      const y = this.letters[b];
      if (x === undefined || y === undefined || x === y) return this.compareInFull(`${a}`, `${b}`);
      return x < y ? -1 : 1;
    };
  }

  // Text -> key. The engine finds a property faster than an entry of a Map.
  clearKeys() {
    this.letters = { __proto__: null };
    this.starts = { __proto__: null };
    this.details = { __proto__: null };
  }

  getLetterKey(text) {
    return this.letters[text] ?? cacheKey(this.letters, text, buildLetterKey(text, this.settings));
  }

  getPrefixKey(text) {
    if (text.length <= LONG_TEXT_CHARS) return this.getLetterKey(text);
    return this.starts[text] ?? cacheKey(this.starts, text, buildLetterKey(getPrefix(text), this.settings));
  }

  getDetailKey(text) {
    return this.details[text] ?? cacheKey(this.details, text, buildDetailKey(text, this.settings));
  }

  compareInFull(a, b) {
    if (a === b) return 0;
    if (a.length > LONG_TEXT_CHARS || b.length > LONG_TEXT_CHARS) {
      const x = this.getPrefixKey(a);
      const y = this.getPrefixKey(b);
      if (!x.startsWith(y) && !y.startsWith(x)) return sign(x, y);
    }
    const byLetters = sign(this.getLetterKey(a), this.getLetterKey(b));
    return byLetters || this.settings.sensitivity === "base"
      ? byLetters
      : sign(this.getDetailKey(a), this.getDetailKey(b));
  }
}

function resolve(locales, options = {}) {
  return {
    locale: resolveLocale(locales, "or compare with < and > for code point order"),
    usage: readChoice(options, "usage", ["sort", "search"], "sort"),
    sensitivity: readChoice(options, "sensitivity", ["base", "accent", "case", "variant"], "variant"),
    ignorePunctuation: Boolean(options.ignorePunctuation),
    collation: readChoice(options, "collation", ["default"], "default"),
    numeric: Boolean(options.numeric),
    caseFirst: readChoice(options, "caseFirst", ["upper", "lower", "false"], "false"),
  };
}

function getComparator(settings) {
  const name = Object.values(settings).join();
  if (!comparators.has(name)) comparators.set(name, new Comparator(settings));
  return comparators.get(name).compare;
}

// Each collator has a function of its own, so that compaction can tell whose it is.
function getBoundCompare(settings) {
  const compare = getComparator(settings);
  return (a, b) => compare(a, b);
}

exports.Collator = defineIntlClass("Collator", resolve, {}, { compare: getBoundCompare });

const compareByDefault = getComparator(resolve());
exports.compareByDefault = compareByDefault;
// A comparator passes equal options in a new object on every call, so the last ones are recognised by their values.
let last = { compare: compareByDefault };

function compareWith(locales, options = NO_OPTIONS) {
  const { usage, sensitivity, ignorePunctuation, collation, numeric, caseFirst } = options;
  const same =
    locales === last.locales &&
    numeric === last.numeric &&
    sensitivity === last.sensitivity &&
    caseFirst === last.caseFirst &&
    ignorePunctuation === last.ignorePunctuation &&
    usage === last.usage &&
    collation === last.collation;
  if (!same || typeof locales === "object") {
    const compare = getComparator(resolve(locales, options));
    last = { locales, usage, sensitivity, ignorePunctuation, collation, numeric, caseFirst, compare };
  }
  return last.compare;
}

exports.localeCompare = function (other, locales, options) {
  if (locales === undefined && options === undefined) return compareByDefault(this, other);
  return compareWith(locales, options)(this, other);
};
