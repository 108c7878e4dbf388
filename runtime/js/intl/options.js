// Reads the locale and options of an Intl call. What cannot be honoured is refused, never ignored.

const { isObject } = require("print/kinds");
const { registerSerializable, registerPart } = require("state/library-state");
const { defineHidden, publish } = require("web/web-class");
const version = require("core/version");

const MAX_CACHE_ENTRIES = 32;

const formatValue = (value) => require("print/inspect").inspect(value, 60);

/** Returns the error for something that Node does and this library does not. */
function createUnsupportedError(what, instead) {
  return new RangeError(`${what} is not supported in this REPL. ${instead}`);
}

// Numbers and dates also have these, in cldr/locale-table.
const OTHER_LOCALES = "en-GB en-CA en-IN sv-SE de-DE fr-FR es-ES pt-BR ja-JP zh-CN".split(" ");
const ENGLISH_TAGS = ["en-US", "en"];
const ALL_TAGS = [...ENGLISH_TAGS, ...OTHER_LOCALES.flatMap((locale) => [locale, locale.slice(0, 2)])];

const toList = (locales) => (isObject(locales) ? Array.from(locales) : locales === undefined ? [] : [locales]);
const isPlain = (options) =>
  options === undefined || (isObject(options) && Object.getPrototypeOf(options) === Object.prototype);
const getSupportedTags = (hasOthers) => (hasOthers && version.runtime >= 2 ? ALL_TAGS : ENGLISH_TAGS);
// No locale has these tags, so code uses them to ask for the default one.
const isDefaultTag = (tag) => tag === "default" || (tag === "fullwide" && version.runtime >= 3);
const getCanonicalTag = (tag, tags) => tags.find((known) => known.toLowerCase() === `${tag}`.toLowerCase());

/** Returns the first of `locales`, in its usual case. `instead` says how to get the result of one that is not supported. */
exports.resolveLocale = (locales, instead, hasOthers = false) => {
  if (locales === undefined || locales === "en-US") return "en-US";
  const tag = toList(locales).find((candidate) => !isDefaultTag(candidate));
  if (tag === undefined) return "en-US";
  const tags = getSupportedTags(hasOthers);
  const locale = getCanonicalTag(tag, tags);
  if (locale) return locale;
  const others = tags === ALL_TAGS ? ` or one of ${OTHER_LOCALES.join(", ")}` : "";
  throw createUnsupportedError(`The locale ${formatValue(tag)}`, `Use "en-US"${others}, ${instead}.`);
};

/** Returns the row of cldr/locale-table for a resolved locale. American English has none. */
exports.getLocaleRow = (locale) =>
  ENGLISH_TAGS.includes(locale)
    ? undefined
    : require("cldr/locale-table").TABLE[OTHER_LOCALES.find((known) => known.startsWith(locale))];

/** Option `name`, which must be one of `allowed`. */
exports.readChoice = (options, name, allowed, fallback) => {
  const value = options[name];
  if (value === undefined) return fallback;
  if (allowed.includes(`${value}`)) return `${value}`;
  throw createUnsupportedError(
    `${name}: ${formatValue(value)}`,
    `Use ${allowed.map((text) => `"${text}"`).join(", ")} or leave it out.`,
  );
};

exports.readInteger = (options, name, minimum, maximum, fallback) => {
  const value = options[name];
  if (value === undefined) return fallback;
  if (value >= minimum && value <= maximum) return Math.floor(value);
  throw new RangeError(`${name} must be from ${minimum} to ${maximum}, not ${formatValue(value)}.`);
};

/** Collects the `{ type, value }` parts of a formatted text. */
exports.toParts = (write) => {
  const parts = [];
  write((type, value) => {
    if (type === "literal" && parts.at(-1)?.type === type) parts.at(-1).value += value;
    else if (value !== "") parts.push({ type, value });
  });
  return parts;
};

/** Returns the same text as one string. */
exports.joinParts = (write) => {
  let text = "";
  write((_type, value) => {
    text += value;
  });
  return text;
};

/** `resolve`, remembering its results: a loop passes equal options in a new object on every call. */
exports.memoize = (resolve) => {
  const results = new Map();
  return (locales, options) => {
    if (!isPlain(options) || isObject(locales)) return resolve(locales, options);
    let key = `${version.runtime} ${typeof locales} ${locales}`;
    for (const name in options) key += `\0${name}\0${typeof options[name]} ${options[name]}`;
    if (!results.has(key)) {
      if (results.size >= MAX_CACHE_ENTRIES) results.clear();
      results.set(key, resolve(locales, options));
    }
    return results.get(key);
  };
};

const isJsonScalar = (value) =>
  typeof value === "string" || typeof value === "boolean" || value === null || Number.isFinite(value);

/**
 * Returns the class `Intl[name]`, which also works without `new`. `resolve(locales, options)` gives an instance's settings.
 * Each of `methods` is called with those and then the caller's arguments. Each of `bound` makes, from the settings,
 * a method that works when detached from its instance. `hasOthers` says whether it takes the other locales.
 */
exports.defineIntlClass = (name, resolve, methods, bound = {}, hasOthers = false) => {
  const settingsByInstance = new WeakMap();
  const optionsByInstance = new WeakMap();
  const { [name]: type } = {
    [name]: function (locales, options) {
      const instance = new.target ? this : Object.create(type.prototype);
      const copy = isPlain(options) ? { ...options } : undefined;
      settingsByInstance.set(instance, resolve(locales, copy ?? options));
      optionsByInstance.set(instance, copy);
      return instance;
    },
  };
  const resolvedOptions = (settings) =>
    Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined));
  for (const [key, method] of Object.entries({ resolvedOptions, ...methods })) {
    defineHidden(type.prototype, key, function (...args) {
      return method(settingsByInstance.get(this), ...args);
    });
  }
  for (const [key, make] of Object.entries(bound)) {
    const created = new WeakMap();
    Object.defineProperty(type.prototype, key, {
      get() {
        if (!created.has(this)) created.set(this, registerPart(make(settingsByInstance.get(this)), this, key));
        return created.get(this);
      },
    });
  }
  defineHidden(type, "supportedLocalesOf", (locales) =>
    toList(locales).filter((tag) => getCanonicalTag(tag, getSupportedTags(hasOthers))),
  );
  registerSerializable(`Intl.${name}`, publish(type, undefined, `Intl.${name}`), {
    save(instance) {
      const options = optionsByInstance.get(instance);
      const isData = options && Object.values(options).every((value) => value === undefined || isJsonScalar(value));
      const settings = settingsByInstance.get(instance);
      return isData ? [(settings.resolved ?? settings).locale, options] : undefined;
    },
    load: ([locale, options]) => new type(locale, options),
  });
  return type;
};

/** A NumberFormat or DateTimeFormat class, where `write(add, settings, value)` calls `add(type, text)` for each part. */
exports.defineFormatClass = (name, resolve, write, methods) => {
  function formatRange() {
    throw createUnsupportedError("formatRange", "Format the two values and join them yourself.");
  }
  const formatToParts = (settings, value) => exports.toParts((add) => write(add, settings, value));
  const format = (settings) => (value) => exports.joinParts((add) => write(add, settings, value));
  const all = { formatToParts, formatRange, formatRangeToParts: formatRange, ...methods };
  return exports.defineIntlClass(name, resolve, all, { format }, true);
};

exports.createUnsupportedError = createUnsupportedError;
