// The separators and forms in which a locale writes numbers. In a form, # is the digits, - the sign and ¤ the currency.

const ENGLISH = {
  group: ",",
  decimal: ".",
  minus: "-",
  exponent: "E",
  // The size of each group of digits but the last, and the fewest digits that are grouped at all.
  laterGroups: 3,
  leastGrouped: 4,
  percent: "-#%",
  currency: "-¤#",
  accounting: "(¤#)",
  // For each power of ten, the power that compact notation takes out, and the form that results.
  compact: "0#|0#|0#|3#K|3#K|3#K|6#M|6#M|6#M|9#B|9#B|9#B|12#T",
  // The currencies whose symbol is not that of en-US, each as its code and then its symbol.
  symbol: "",
  narrowSymbol: "",
};

const parseSymbols = (text) => new Map(text.split("|").map((entry) => [entry.slice(0, 3), entry.slice(3)]));
const byLocale = new Map();

exports.getNumberForms = (locale) => {
  if (!byLocale.has(locale)) {
    const row = require("intl/options").getLocaleRow(locale) ?? ENGLISH;
    byLocale.set(locale, {
      ...row,
      isEnglish: row === ENGLISH,
      compact: row.compact.split("|").map((entry) => ({ exponent: parseInt(entry, 10), suffix: entry.split("#")[1] })),
      symbol: parseSymbols(row.symbol),
      narrowSymbol: parseSymbols(row.narrowSymbol),
    });
  }
  return byLocale.get(locale);
};
