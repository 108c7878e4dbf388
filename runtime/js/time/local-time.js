// Turns the arguments of `new Date` into a time, with local time being UTC.
// A worker process sets TZ, so QuickJS does that by itself. On a thread of the host, and on Windows, QuickJS has the
// host's zone, and the worker calls `entry` to replace it with UTC. Cells stored with runtime 1 had the host's.

const version = require("core/version");

const { parse, UTC, prototype } = Date;
// These need no further check: QuickJS gives them the right value, or none.
const ISO_OR_US_DAY =
  /^(?:\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])|(?:0?[1-9]|1[0-2])\/(?:0?[1-9]|[12]\d|3[01])\/\d+)(?: [\d:.]+)?$/;
const ISO = /^(?:\d{4}|[+-]\d{6})(?:-\d\d){0,2}(?:(T[\d:.,]+)(.*))?$/;

let hasHostZone = false;

/** Returns the same date, marked as UTC unless it has a zone. Outside the ISO form, a later zone overrides an earlier one. */
function markAsUtc(text) {
  const iso = ISO.exec(text);
  if (!iso) return `UTC ${text}`;
  return iso[1] && !iso[2] ? `${text}Z` : text;
}

function parseText(text) {
  if (version.runtime < 2) return parse(text);
  const isSound = (text[10] === "T" && text[4] === "-") || ISO_OR_US_DAY.test(text);
  const sound = isSound ? text : require("time/date-text").normalizeDateText(text);
  return parse(hasHostZone ? markAsUtc(sound) : sound);
}

exports.parse = { parse: (text) => parseText(`${text}`) }.parse;

/** Returns what to hand QuickJS instead of the one argument of `new Date`. */
exports.getTimeFromValue = (value) => {
  if (typeof value === "string") return parseText(value);
  // The result of `match` is often passed whole.
  return typeof value === "object" && (Array.isArray(value) || value instanceof String) ? parseText(`${value}`) : value;
};

/** Returns the same for a year, a month and so on. */
exports.getTimeFromFields = (fields) => (hasHostZone && version.runtime >= 2 ? [UTC(...fields)] : fields);

exports.entry = () => {
  hasHostZone = true;
  const { getTime, getUTCFullYear, setUTCFullYear, toUTCString } = prototype;
  const createFormatter = (form) =>
    function () {
      return toUTCString.call(this).replace(/^(\w+), (\d+) (\w+) (\S+) (\S+) GMT$/, form);
    };
  const inUtc = {
    toString: createFormatter("$1 $3 $2 $4 $5 GMT+0000"),
    toDateString: createFormatter("$1 $3 $2 $4"),
    toTimeString: createFormatter("$5 GMT+0000"),
    getDay: prototype.getUTCDay,
    getTimezoneOffset() {
      return Number.isNaN(getTime.call(this)) ? NaN : 0;
    },
    getYear() {
      return getUTCFullYear.call(this) - 1900;
    },
    setYear(supplied) {
      const year = Math.trunc(supplied);
      return setUTCFullYear.call(this, year >= 0 && year <= 99 ? year + 1900 : year);
    },
  };
  for (const field of ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"]) {
    for (const verb of ["get", "set"]) inUtc[verb + field] = prototype[`${verb}UTC${field}`];
  }
  for (const [name, utc] of Object.entries(inUtc)) {
    const local = prototype[name];
    const { [name]: method } = {
      [name](...args) {
        return Reflect.apply(version.runtime >= 2 ? utc : local, this, args);
      },
    };
    prototype[name] = Object.defineProperty(method, "length", { value: local.length });
  }
};
