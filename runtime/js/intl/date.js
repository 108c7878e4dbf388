// Intl.DateTimeFormat and the toLocale*String methods of dates, with the patterns of en-US.
// A pattern is a list of literal texts and field names; the settings say how wide each field is.

const {
  readChoice,
  defineFormatClass,
  readInteger,
  memoize,
  resolveLocale,
  getLocaleRow,
  joinParts,
  createUnsupportedError,
} = require("intl/options");
const version = require("core/version");
const zoneNames = require("time/zone-names");
const zones = require("time/zones");

const MONTHS = "January February March April May June July August September October November December".split(" ");
const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const ERAS = { long: ["Before Christ", "Anno Domini"], short: ["BC", "AD"], narrow: ["B", "A"] };
const UTC = /^(?:Etc\/)?(?:UTC|UCT|GMT(?:[+-]?0)?|Universal|Zulu|Greenwich)$/i;
const HOUR_CYCLE_EXTENSION = /^(.+)-u-hc-(h11|h12|h23|h24)$/;

const NUMERIC = ["numeric", "2-digit"];
const WORDS = ["long", "short", "narrow"];
const WIDTHS = {
  weekday: WORDS,
  era: WORDS,
  year: NUMERIC,
  month: [...NUMERIC, ...WORDS],
  day: NUMERIC,
  hour: NUMERIC,
  minute: NUMERIC,
  second: NUMERIC,
  timeZoneName: zoneNames.WIDTHS,
};
const DATE_FIELDS = ["weekday", "year", "month", "day"];
const TIME_FIELDS = ["hour", "minute", "second", "fractionalSecondDigits"];

const DEFAULT_DATE = { year: "numeric", month: "numeric", day: "numeric" };
const DEFAULT_TIME = { hour: "numeric", minute: "numeric", second: "numeric" };
const DATE_STYLES = {
  full: { ...DEFAULT_DATE, weekday: "long", month: "long" },
  long: { ...DEFAULT_DATE, month: "long" },
  medium: { ...DEFAULT_DATE, month: "short" },
  short: { ...DEFAULT_DATE, year: "2-digit" },
};
const TIME_STYLES = {
  full: { ...DEFAULT_TIME, timeZoneName: "long" },
  long: { ...DEFAULT_TIME, timeZoneName: "short" },
  medium: DEFAULT_TIME,
  short: { hour: "numeric", minute: "2-digit" },
};
const STYLES = Object.keys(DATE_STYLES);

// The fields asked for -> the pattern, and another for a month in words where that differs. English has no others.
const PATTERNS = {
  "": [""],
  weekday: ["weekday"],
  year: ["year"],
  month: ["month"],
  day: ["day"],
  "weekday day": ["day weekday"],
  "year month": ["month/year", "month year"],
  "month day": ["month/day", "month day"],
  "year month day": ["month/day/year", "month day, year"],
  "weekday month day": ["weekday, month/day", "weekday, month day"],
  "weekday year month day": ["weekday, month/day/year", "weekday, month day, year"],
  hour: ["hour"],
  minute: ["minute"],
  second: ["second"],
  fractionalSecondDigits: ["fractionalSecond"],
  "hour minute": ["hour:minute"],
  "minute second": ["minute:second"],
  "hour minute second": ["hour:minute:second"],
  "minute second fractionalSecondDigits": ["minute:second.fractionalSecond"],
  "hour minute second fractionalSecondDigits": ["hour:minute:second.fractionalSecond"],
};

const hasAny = (fields, names) => names.some((name) => fields[name] !== undefined);
const hasNumericDate = ({ weekday, year, month, day }) => !weekday && year && NUMERIC.includes(month) && day;
const createCombinationError = (names) =>
  createUnsupportedError(
    `The combination of ${names.join(", ")}`,
    "Add the fields between them, or format each on its own.",
  );

function getPattern(fields, names) {
  const asked = names.filter((name) => fields[name] !== undefined);
  const patterns = PATTERNS[asked.join(" ")];
  if (!patterns) throw createCombinationError(asked);
  return patterns.at(WORDS.includes(fields.month) ? -1 : 0);
}

/** Literal texts and field names by turns. Sets the widths in `fields` to those of the pattern. */
function buildEnglishPattern(fields, twelveHour, isIso) {
  if (twelveHour === false) fields.hour = "2-digit";
  if (fields.minute && (fields.hour || fields.second)) fields.minute = "2-digit";
  if (fields.second) fields.second = fields.minute ? "2-digit" : "numeric";
  else if (fields.minute && !fields.hour) fields.minute = "numeric";

  let date = getPattern(fields, DATE_FIELDS);
  let time = getPattern(fields, TIME_FIELDS);
  if (fields.era && !fields.year) throw createUnsupportedError("era without year", 'Add year: "numeric".');
  if (isIso) {
    fields.month = fields.day = "2-digit";
    // The calendar has no names for its eras, which leaves only the space.
    date = `${fields.era ? " " : ""}year-month-day`;
  } else if (fields.era) date += " era";
  if (fields.timeZoneName && time === "hour" && !twelveHour) throw createCombinationError(["hour", "timeZoneName"]);
  if (twelveHour) time += " dayPeriod";
  if (fields.timeZoneName) time += time ? " timeZoneName" : "timeZoneName";
  const isDayAndClock = date === "weekday" && /^hour(?!$)(?::minute)?(?::second)?(?: dayPeriod)?$/.test(time);
  const joiner = isDayAndClock ? " " : fields.month === "long" ? " at " : ", ";
  return (date && time ? date + joiner + time : date + time).split(/([a-zA-Z]{3,})/);
}

function readFields(options) {
  const fields = {};
  for (const name in WIDTHS) {
    if (options[name] !== undefined) fields[name] = readChoice(options, name, WIDTHS[name]);
  }
  const digits = readInteger(options, "fractionalSecondDigits", 1, 3);
  if (digits) fields.fractionalSecondDigits = digits;
  if (options.dayPeriod !== undefined) throw createUnsupportedError("dayPeriod", "Use hour12: true for AM and PM.");
  return fields;
}

/** Returns the settings of a format. `kind` is "date", "time" or "both" in a toLocale*String method, and else undefined. */
function resolve(locales, options = {}, kind = undefined) {
  const instead =
    "or toISOString().slice(0, 10) for YYYY-MM-DD, or join getUTCDate() and the like in the order you want";
  const extension = version.runtime >= 3 && typeof locales === "string" ? HOUR_CYCLE_EXTENSION.exec(locales) : null;
  const locale = resolveLocale(extension?.[1] ?? locales, instead, true);
  const row = getLocaleRow(locale);
  const zone = options.timeZone === undefined || UTC.test(options.timeZone) ? undefined : `${options.timeZone}`;
  if (zone !== undefined && version.runtime < 2) {
    throw createUnsupportedError(
      `The time zone "${options.timeZone}"`,
      `Use "UTC", after adding the zone's offset to the date.`,
    );
  }
  const dateStyle = readChoice(options, "dateStyle", STYLES);
  const timeStyle = readChoice(options, "timeStyle", STYLES);
  const styled = dateStyle || timeStyle;
  const fields = readFields(options);
  if (styled) {
    const [clash] = Object.keys(fields);
    if (clash) throw new TypeError(`${clash} cannot be combined with dateStyle or timeStyle. Use one or the other.`);
    if ((kind === "date" && timeStyle) || (kind === "time" && dateStyle)) {
      throw new TypeError("Only toLocaleString takes both dateStyle and timeStyle.");
    }
    Object.assign(fields, DATE_STYLES[dateStyle], TIME_STYLES[timeStyle]);
  } else if (!((kind !== "time" && hasAny(fields, DATE_FIELDS)) || (kind !== "date" && hasAny(fields, TIME_FIELDS)))) {
    Object.assign(fields, kind !== "time" && DEFAULT_DATE, (kind === "time" || kind === "both") && DEFAULT_TIME);
  }

  let hourCycle = readChoice(
    options,
    "hourCycle",
    ["h11", "h12", "h23", "h24"],
    extension?.[2] ?? row?.hourCycle ?? "h12",
  );
  if (options.hour12 !== undefined) hourCycle = options.hour12 ? "h12" : "h23";
  const hour12 = fields.hour && hourCycle <= "h12";
  const isIso = version.runtime >= 3 && options.calendar === "iso8601" && !row && !styled && hasNumericDate(fields);
  const pattern = row
    ? require("intl/date-patterns").findNumericPattern(row, fields, { locale, dateStyle, timeStyle }, hourCycle)
    : buildEnglishPattern(fields, hour12, isIso);
  if (zone !== undefined && fields.timeZoneName === "long") {
    throw createUnsupportedError(
      "The long name of a time zone",
      'Use timeStyle: "long", or timeZoneName: "short" or "longOffset".',
    );
  }

  const resolved = {
    // The tag keeps its extension unless an option overrides it.
    locale: extension?.[2] === hourCycle ? `${locale}-u-hc-${hourCycle}` : locale,
    calendar: isIso ? "iso8601" : readChoice(options, "calendar", ["gregory"], "gregory"),
    numberingSystem: readChoice(options, "numberingSystem", ["latn"], "latn"),
    timeZone: "UTC",
    ...(fields.hour && { hourCycle, hour12 }),
    ...(styled ? { ...(dateStyle && { dateStyle }), ...(timeStyle && { timeStyle }) } : fields),
  };
  return { resolved, fields, hourCycle, pattern, zone, dayPeriods: row?.dayPeriods ?? ["AM", "PM"] };
}

// Settings outlive a step, and what is looked up belongs to one step's record. So a zone is looked up at each use.
function getZone({ zone }) {
  if (zone === undefined) return undefined;
  const spelling = zones.getCanonicalName(zone);
  if (spelling) return spelling;
  throw new RangeError(
    `There is no time zone "${zone.slice(0, 60)}". Use an IANA name, such as "America/Los_Angeles", "Asia/Kolkata" or "UTC".`,
  );
}

const padDigits = (number, width) => (width === "2-digit" ? `${number % 100}`.padStart(2, "0") : `${number}`);
const getWord = (name, width) => (width === "long" ? name : name.slice(0, width === "short" ? 3 : 1));
const HOURS = {
  h11: (hour) => hour % 12,
  h12: (hour) => hour % 12 || 12,
  h23: (hour) => hour,
  h24: (hour) => hour || 24,
};

const FIELD_TEXTS = {
  weekday: (date, width) => getWord(WEEKDAYS[date.getUTCDay()], width),
  era: (date, width) => ERAS[width][date.getUTCFullYear() > 0 ? 1 : 0],
  year: (date, width) => padDigits(Math.max(date.getUTCFullYear(), 1 - date.getUTCFullYear()), width),
  month: (date, width) =>
    WORDS.includes(width) ? getWord(MONTHS[date.getUTCMonth()], width) : padDigits(date.getUTCMonth() + 1, width),
  day: (date, width) => padDigits(date.getUTCDate(), width),
  hour: (date, width, { hourCycle }) => padDigits(HOURS[hourCycle](date.getUTCHours()), width),
  minute: (date, width) => padDigits(date.getUTCMinutes(), width),
  second: (date, width) => padDigits(date.getUTCSeconds(), width),
  fractionalSecond: (date, _width, { fields }) =>
    `${date.getUTCMilliseconds()}`.padStart(3, "0").slice(0, fields.fractionalSecondDigits),
  dayPeriod: (date, _width, { dayPeriods }) => dayPeriods[date.getUTCHours() < 12 ? 0 : 1],
  timeZoneName: (_date, width, _settings, period) => zoneNames.formatZoneName(width, period),
};

function write(add, settings, time = require("host/entropy").now()) {
  const date = new Date(Number(time));
  const zone = getZone(settings);
  const period = zone && !Number.isNaN(date.getTime()) && zones.getPeriodAt(zone, date.getTime());
  // From here on, the date's UTC fields are those of the zone's clocks.
  if (period) date.setTime(date.getTime() + 1000 * period.offset);
  if (Number.isNaN(date.getTime())) throw new RangeError("Invalid time value. Pass a valid Date or a timestamp.");
  const { pattern, fields } = settings;
  for (let i = 1; i < pattern.length; i += 2) {
    add("literal", pattern[i - 1]);
    add(pattern[i], FIELD_TEXTS[pattern[i]](date, fields[pattern[i]], settings, period));
  }
  add("literal", pattern[pattern.length - 1]);
}

const getFormatSettings = memoize(resolve);

function resolveFormat(locales, options) {
  const settings = getFormatSettings(locales, options);
  getZone(settings);
  return settings;
}

exports.DateTimeFormat = defineFormatClass("DateTimeFormat", resolveFormat, write, {
  resolvedOptions: (settings) => ({ ...settings.resolved, timeZone: getZone(settings) ?? "UTC" }),
});

function createLocaleStringMethod(kind) {
  const getSettings = memoize((locales, options) => resolve(locales, options, kind));
  return function (locales, options) {
    const time = Date.prototype.getTime.call(this);
    return Number.isNaN(time) ? "Invalid Date" : joinParts((add) => write(add, getSettings(locales, options), time));
  };
}

exports.toLocaleString = createLocaleStringMethod("both");
exports.toLocaleDateString = createLocaleStringMethod("date");
exports.toLocaleTimeString = createLocaleStringMethod("time");
