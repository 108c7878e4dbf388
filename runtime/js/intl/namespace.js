// The Intl namespace. The members that we lack are there too, and say what to write instead.

const version = require("core/version");
const { createUnsupportedError } = require("intl/options");
const { defineHidden } = require("web/web-class");

// Member -> what to write instead.
const MISSING = {
  DisplayNames: "Write the names that you need in an object.",
  DurationFormat: "Divide the duration into units yourself.",
  Locale: 'Pass the string "en-US".',
  Segmenter: "Use [...text] for code points, or text.match(/\\p{L}+/gu) for words.",
  getCanonicalLocales: 'Pass a tag such as "en-US" as it is.',
  supportedValuesOf: 'Any currency code and any IANA time zone, such as "Europe/Paris", can be passed as it is.',
};
// A stored cell may have kept the message.
const MISSING_IN_RUNTIME_1 = {
  getCanonicalLocales: 'The only locale is "en-US".',
  supportedValuesOf: 'The only locale is "en-US", and the only time zone "UTC".',
};

const members = {
  Collator: require("intl/collator").Collator,
  DateTimeFormat: require("intl/date").DateTimeFormat,
  NumberFormat: require("intl/number").NumberFormat,
  ...require("intl/words"),
  [Symbol.toStringTag]: "Intl",
};
for (const [name, instead] of Object.entries(MISSING)) {
  members[name] = function refuse() {
    throw createUnsupportedError(`Intl.${name}`, (version.runtime < 2 && MISSING_IN_RUNTIME_1[name]) || instead);
  };
}

exports.Intl = {};
for (const key of Reflect.ownKeys(members)) defineHidden(exports.Intl, key, members[key]);
