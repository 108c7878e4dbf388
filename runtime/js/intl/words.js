// Intl.PluralRules, ListFormat and RelativeTimeFormat, for en-US.

const { resolveDigits, round, toDecimal } = require("intl/decimal");
const {
  readChoice,
  defineIntlClass,
  toParts,
  resolveLocale,
  joinParts,
  createUnsupportedError,
} = require("intl/options");
const { createTypeError } = require("web/web-class");

const STYLES = ["long", "short", "narrow"];
const getLocale = (locales) => resolveLocale(locales, "or write the other language's words yourself");

function resolvePlural(locales, options = {}) {
  const type = readChoice(options, "type", ["cardinal", "ordinal"], "cardinal");
  const pluralCategories = type === "cardinal" ? ["one", "other"] : ["few", "one", "two", "other"];
  return { locale: getLocale(locales), type, ...resolveDigits(options, 0, 3, false), pluralCategories };
}

function select(settings, value) {
  const number = toDecimal(Number(value));
  if (typeof number === "number") return "other";
  const { whole, fraction } = round(number, settings);
  if (settings.type === "cardinal") return Number(whole) === 1 && fraction === "" ? "one" : "other";
  if (Number(fraction) > 0 || whole.at(-2) === "1") return "other";
  return { 1: "one", 2: "two", 3: "few" }[whole.at(-1)] ?? "other";
}

exports.PluralRules = defineIntlClass("PluralRules", resolvePlural, {
  select,
  selectRange() {
    throw createUnsupportedError("selectRange", 'In English, a range is always "other".');
  },
});

// Type -> the word before the last item, in each of STYLES.
const LAST_WORDS = { conjunction: ["and ", "& ", ""], disjunction: ["or ", "or ", "or "], unit: ["", "", ""] };

function resolveList(locales, options = {}) {
  const type = readChoice(options, "type", Object.keys(LAST_WORDS), "conjunction");
  return { locale: getLocale(locales), type, style: readChoice(options, "style", STYLES, "long") };
}

function writeList(add, { type, style }, list = []) {
  const items = [...list];
  const word = LAST_WORDS[type][STYLES.indexOf(style)];
  const separator = (type === "unit" && style === "narrow") || (word && items.length === 2) ? " " : ", ";
  items.forEach((item, i) => {
    if (typeof item !== "string") throw createTypeError("Each item of a list", "a string", item);
    if (i > 0) add("literal", i === items.length - 1 ? separator + word : separator);
    add("element", item);
  });
}

exports.ListFormat = defineIntlClass("ListFormat", resolveList, {
  format: (settings, list) => joinParts((add) => writeList(add, settings, list)),
  formatToParts: (settings, list) => toParts((add) => writeList(add, settings, list)),
});

// Unit -> its short singular, short plural and narrow forms.
const TIME_UNITS = {
  __proto__: null,
  second: ["sec.", "sec.", "s"],
  minute: ["min.", "min.", "m"],
  hour: ["hr.", "hr.", "h"],
  day: ["day", "days", "d"],
  week: ["wk.", "wk.", "w"],
  month: ["mo.", "mo.", "mo"],
  quarter: ["qtr.", "qtrs.", "q"],
  year: ["yr.", "yr.", "y"],
};

function resolveRelative(locales, options = {}) {
  return {
    locale: getLocale(locales),
    style: readChoice(options, "style", STYLES, "long"),
    numeric: readChoice(options, "numeric", ["always", "auto"], "always"),
    numberingSystem: readChoice(options, "numberingSystem", ["latn"], "latn"),
  };
}

/** "yesterday", "next week" and the like, where English has such a phrase. */
function findPhrase(value, unit, style) {
  if (unit === "day") return ["yesterday", "today", "tomorrow"][value + 1];
  if (unit === "second") return value === 0 ? "now" : undefined;
  if (unit === "minute" || unit === "hour") return value === 0 ? `this ${unit}` : undefined;
  const which = ["last", "this", "next"][value + 1];
  return which && `${which} ${style === "long" ? unit : TIME_UNITS[unit][0]}`;
}

function formatRelative({ style, numeric }, amount, unitName) {
  const value = Number(amount);
  const unit = readChoice({ unit: `${unitName}`.replace(/s$/, "") }, "unit", Object.keys(TIME_UNITS));
  if (!Number.isFinite(value)) throw new RangeError(`A relative time must be a finite number, not ${value}.`);
  const phrase = numeric === "auto" && findPhrase(value, unit, style);
  if (phrase) return phrase;
  const count = require("intl/number").numberToLocaleString.call(Math.abs(value));
  const words = style === "long" ? [unit, `${unit}s`] : TIME_UNITS[unit];
  const span = style === "narrow" ? count + words[2] : `${count} ${words[count === "1" ? 0 : 1]}`;
  return 1 / value < 0 ? `${span} ago` : `in ${span}`;
}

exports.RelativeTimeFormat = defineIntlClass("RelativeTimeFormat", resolveRelative, {
  format: formatRelative,
  formatToParts() {
    throw createUnsupportedError("formatToParts of a relative time", "Use format.");
  },
});
