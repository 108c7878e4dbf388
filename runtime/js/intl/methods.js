// The locale methods that need no data of their own.

const { resolveLocale } = require("intl/options");

exports.listToLocaleString = function (locales, options) {
  return Array.from(this, (item) => item?.toLocaleString(locales, options) ?? "").join(",");
};

const createCaseMethod = (change) =>
  function (locales) {
    resolveLocale(locales, `or call ${change.name}()`);
    return change.call(this);
  };

exports.toLocaleLowerCase = createCaseMethod(String.prototype.toLowerCase);
exports.toLocaleUpperCase = createCaseMethod(String.prototype.toUpperCase);
