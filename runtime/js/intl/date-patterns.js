// The pattern of an all-numeric date in a locale of cldr/locale-table.
// A row lists its `patterns`, such as "{dd}.{M}.{y}", where a doubled letter is a field of two digits. `date` and each hour
// cycle then have a character for each choice of widths, and for the short and the medium style, that indexes that list.

const { createUnsupportedError } = require("intl/options");

const WIDTHS = [undefined, "numeric", "2-digit"];
const STYLES = ["short", "medium"];
const FIELDS = { y: "year", M: "month", d: "day", h: "hour", m: "minute", s: "second", a: "dayPeriod" };

function find(row, list, names, fields, style) {
  const widths = names.map((name) => WIDTHS.indexOf(fields[name]));
  if (style ? !STYLES.includes(style) : widths.includes(-1)) return undefined;
  const index = style ? 27 + STYLES.indexOf(style) : 9 * widths[0] + 3 * widths[1] + widths[2];
  return index === 0 ? "" : row.patterns.split("|")[list.charCodeAt(index) - 48] || undefined;
}

/** Literal texts and field names by turns. Sets the widths in `fields` to those of the pattern. */
exports.findNumericPattern = (row, fields, { locale, dateStyle, timeStyle }, hourCycle) => {
  const date = find(row, row.date, ["year", "month", "day"], fields, dateStyle);
  const time = find(row, row[hourCycle], ["hour", "minute", "second"], fields, timeStyle);
  const hasWords = fields.weekday || fields.era || fields.timeZoneName;
  if (date === undefined || time === undefined || hasWords || (fields.fractionalSecondDigits && !fields.second)) {
    throw createUnsupportedError(
      `This format of a date in ${locale}`,
      'It has dates and times in numbers only, with no field left out between two others. For words, use "en-US".',
    );
  }
  const joiner = date && time ? row.joiners[STYLES.indexOf(dateStyle) + 1] : "";
  const pattern = (date + joiner + time).split(/\{(\w+)\}/);
  for (let i = 1; i < pattern.length; i += 2) {
    const name = FIELDS[pattern[i][0]];
    if (name !== "dayPeriod") fields[name] = WIDTHS[pattern[i].length];
    pattern[i] = name;
  }
  if (fields.fractionalSecondDigits) pattern.splice(pattern.indexOf("second") + 1, 0, row.decimal, "fractionalSecond");
  return pattern;
};
