// Intl.NumberFormat and the toLocaleString of numbers.

const { resolveDigits, round, shift, toDecimal } = require("intl/decimal");
const { getNumberForms } = require("intl/number-forms");
const {
  readChoice,
  defineFormatClass,
  memoize,
  resolveLocale,
  joinParts,
  createUnsupportedError,
} = require("intl/options");
const version = require("core/version");

const WIDTHS = ["long", "short", "narrow"];
const COMPACT_WORDS = ["", " thousand", " million", " billion", " trillion"];

function resolveCurrency(options) {
  if (options.currency === undefined) throw new TypeError('style: "currency" needs a code, such as currency: "USD".');
  const currency = `${options.currency}`.toUpperCase();
  if (!/^[A-Z]{3}$/.test(currency)) throw new RangeError('A currency is a three-letter code, such as "USD".');
  const currencyDisplay = readChoice(options, "currencyDisplay", ["symbol", "narrowSymbol", "code", "name"], "symbol");
  if (currencyDisplay === "name" && !require("cldr/currencies").NAMES[currency]) {
    throw createUnsupportedError(`The name of ${currency}`, 'Use currencyDisplay: "code" or "symbol".');
  }
  const currencySign = readChoice(options, "currencySign", ["standard", "accounting"], "standard");
  return { currency, currencyDisplay, currencySign };
}

function resolveUnit(options) {
  const { unit } = options;
  if (unit === undefined) throw new TypeError('style: "unit" needs a unit, such as unit: "kilometer".');
  if (!require("cldr/units").UNITS[unit]) {
    throw createUnsupportedError(`The unit "${unit}"`, "Format the number alone and add the unit yourself.");
  }
  return { unit: `${unit}`, unitDisplay: readChoice(options, "unitDisplay", WIDTHS, "short") };
}

function resolveGrouping(options, fallback) {
  const { useGrouping } = options;
  if (useGrouping === undefined || useGrouping === "true" || useGrouping === "false") return fallback;
  if (useGrouping === true) return "always";
  return useGrouping ? readChoice(options, "useGrouping", ["auto", "always", "min2"]) : false;
}

function refuseWords(locale, { currencyDisplay, compactDisplay }, style, compact) {
  const refuse = (what) => {
    throw createUnsupportedError(
      `${what} in ${locale}`,
      'Use "en-US", or format the number alone and add the rest yourself.',
    );
  };
  if (style === "unit") refuse("A unit");
  if (style === "currency" && currencyDisplay === "name") refuse("The name of a currency");
  if (compact && compactDisplay === "long") refuse('compactDisplay: "long"');
  if (compact && style !== "decimal") refuse(`A compact ${style}`);
}

function resolve(locales, options = {}) {
  const locale = resolveLocale(locales, "and swap the separators yourself if you need others", true);
  const style = readChoice(options, "style", ["decimal", "percent", "currency", "unit"], "decimal");
  const notation = readChoice(options, "notation", ["standard", "compact", "scientific", "engineering"], "standard");
  const compact = notation === "compact";
  const measure = style === "currency" ? resolveCurrency(options) : style === "unit" ? resolveUnit(options) : undefined;
  if (!getNumberForms(locale).isEnglish) refuseWords(locale, options, style, compact);
  let [minimum, maximum] = [0, style === "percent" ? 0 : 3];
  if (style === "currency" && (notation === "standard" || version.runtime < 3)) {
    minimum = Number(require("cldr/currencies").FRACTION_DIGITS.get(measure.currency) ?? 2);
    maximum = minimum;
  }
  return {
    locale,
    numberingSystem: readChoice(options, "numberingSystem", ["latn"], "latn"),
    style,
    ...measure,
    ...resolveDigits(options, minimum, maximum, compact),
    useGrouping: resolveGrouping(options, compact ? "min2" : "auto"),
    notation,
    compactDisplay: compact ? readChoice(options, "compactDisplay", ["short", "long"], "short") : undefined,
    signDisplay: readChoice(options, "signDisplay", ["auto", "always", "exceptZero", "negative", "never"], "auto"),
  };
}

const findCompactForm = ({ compact }, magnitude) => compact[Math.min(Math.max(magnitude, 0), compact.length - 1)];

/** Returns the power of ten that `notation` takes out of a number whose first digit stands for 10^magnitude. */
function computeExponent({ notation }, forms, magnitude) {
  if (notation === "scientific") return magnitude;
  if (notation === "engineering") return 3 * Math.floor(magnitude / 3);
  return notation === "compact" ? findCompactForm(forms, magnitude).exponent : 0;
}

/** Returns the result of `round` and its `exponent`, which rounding may raise: 999,999 is 1M. */
function scale(number, settings, forms) {
  const exponent = computeExponent(settings, forms, number.point - 1);
  const scaled = round(shift(number, -exponent), settings);
  const rounded = shift(scaled.rounded, exponent);
  const raised = rounded.digits !== "" && computeExponent(settings, forms, rounded.point - 1) !== exponent;
  return raised ? scale(rounded, settings, forms) : Object.assign(scaled, { exponent });
}

function getSign(display, negative, zero) {
  if (display === "never" || (zero && (display === "exceptZero" || display === "negative"))) return "";
  if (negative) return "-";
  return display === "always" || display === "exceptZero" ? "+" : "";
}

function writeDigits(add, { whole, fraction, exponent }, settings, forms, hasSymbol) {
  const { useGrouping, notation, compactDisplay, currencySign, signDisplay } = settings;
  const leastGrouped = useGrouping === "auto" ? forms.leastGrouped : useGrouping === "min2" ? 5 : 4;
  // Accounts are in thousands even in India.
  const size = currencySign === "accounting" && signDisplay !== "never" ? 3 : forms.laterGroups;
  let end = useGrouping && whole.length >= leastGrouped ? (whole.length - 3) % size || size : whole.length;
  add("integer", whole.slice(0, end));
  while (end < whole.length) {
    const start = end;
    end += whole.length - start === 3 ? 3 : size;
    add("group", forms.group);
    add("integer", whole.slice(start, end));
  }
  if (fraction) {
    add("decimal", forms.decimal);
    add("fraction", fraction);
  }
  if (notation === "compact") {
    const isLong = compactDisplay === "long" && !hasSymbol;
    const suffix = isLong
      ? COMPACT_WORDS[exponent / 3]
      : forms.compact.find((form) => form.exponent === exponent).suffix;
    writeSpaced(add, "compact", suffix);
  } else if (notation !== "standard") {
    add("exponentSeparator", forms.exponent);
    if (exponent < 0) add("exponentMinusSign", forms.minus);
    add("exponentInteger", `${Math.abs(exponent)}`);
  }
}

function writeSpaced(add, type, text) {
  const word = text.trimStart();
  if (word !== text) add("literal", text[0]);
  add(type, word);
}

function getCurrencySymbol({ currency, currencyDisplay }, forms) {
  const { NARROW_SYMBOLS, SYMBOLS } = require("cldr/currencies");
  if (currencyDisplay === "code") return currency;
  const narrow = currencyDisplay === "narrowSymbol" ? NARROW_SYMBOLS.get(currency) : undefined;
  return forms[currencyDisplay].get(currency) ?? narrow ?? SYMBOLS.get(currency) ?? currency;
}

/** Returns the word that follows the number, from a text of the form "singular|plural". */
function writeWord(add, type, forms, scaled) {
  const singular = scaled && Number(scaled.whole) === 1 && !scaled.fraction && !scaled.exponent;
  writeSpaced(add, type, forms.split("|").at(singular ? 0 : -1));
}

/** Calls `add(type, text)` for each part of `value` as formatted under `settings`. */
function write(add, settings, value) {
  const { style, currencyDisplay } = settings;
  const forms = getNumberForms(settings.locale);
  const number = toDecimal(value);
  const scaled = typeof number === "object" && scale(shift(number, style === "percent" ? 2 : 0), settings, forms);
  const zero = scaled ? scaled.rounded.digits === "" : Number.isNaN(number);
  const sign = getSign(settings.signDisplay, scaled ? number.negative : number < 0, zero);
  const symbol = style === "currency" && currencyDisplay !== "name" ? getCurrencySymbol(settings, forms) : "";
  const abbreviated = settings.notation === "compact" && scaled.exponent > 0;
  const usesParentheses = sign === "-" && settings.currencySign === "accounting" && !abbreviated;
  const form = symbol ? forms[usesParentheses ? "accounting" : "currency"] : style === "percent" ? forms.percent : "-#";

  for (let i = 0; i < form.length; i++) {
    const mark = form[i];
    if (mark === "-") {
      if (sign) add(sign === "-" ? "minusSign" : "plusSign", sign === "-" ? forms.minus : sign);
    } else if (mark === "#") {
      if (scaled) writeDigits(add, scaled, settings, forms, symbol !== "");
      else add(zero ? "nan" : "infinity", zero ? "NaN" : "∞");
    } else if (mark === "¤") {
      add("currency", symbol);
      if (form[i + 1] === "#" && scaled && !/\p{S}$/u.test(symbol)) add("literal", "\xa0");
    } else add(mark !== "%" ? "literal" : settings.notation === "compact" ? "unit" : "percentSign", mark);
  }

  if (style === "unit") {
    writeWord(add, "unit", require("cldr/units").UNITS[settings.unit][WIDTHS.indexOf(settings.unitDisplay)], scaled);
  } else if (currencyDisplay === "name") {
    add("literal", " ");
    writeWord(add, "currency", require("cldr/currencies").NAMES[settings.currency], scaled);
  }
}

const getSettings = memoize(resolve);

exports.NumberFormat = defineFormatClass("NumberFormat", getSettings, write);

const createLocaleStringMethod = (unbox) =>
  function (locales, options) {
    return joinParts((add) => write(add, getSettings(locales, options), unbox.call(this)));
  };

exports.numberToLocaleString = createLocaleStringMethod(Number.prototype.valueOf);
exports.bigIntToLocaleString = createLocaleStringMethod(BigInt.prototype.valueOf);
