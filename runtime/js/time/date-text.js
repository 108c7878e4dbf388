// Mends the errors in how QuickJS reads a date that is not in the ISO form.
// It takes any number that cannot be a day for the year, and lets the last such number win, so that "2024-00-10" and
// "10/32/2024" give dates. It takes "12:30 AM" for midday, and "12:00 PM" for the next day. And in "10:30-05:00", as
// Python and PostgreSQL write it, it takes the offset for the time.

const OTHER_WHITESPACE = /[\t\n\r\xa0\u202f]/g;
const HOUR_12 = /(?<![\d:])12(?=:[\d:.]+ *[ap]m)/i;
const CLOCK_AND_ZONE = /(:[\d.]+)([-z])/i;
const COMMENT = /\([^)]*\)?/g;
const CLOCK = /\d+:\d+(?::\d+(?:[.,]\d+)?)?/;
// After a time or the name of UTC, a sign starts an offset.
const OFFSET = /(@\s*(?:[ap]m\s*)?|(?:gmt|utc?|z)\s*)[+-](\d\d?):?(\d*)/i;
const MONTH = /jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec/i;

const isYear = (digits) => digits < 1 || digits > 31;

function isInRange(text) {
  let date = text.replace(COMMENT, " ").replace(CLOCK, "@");
  const offset = OFFSET.exec(date);
  if (offset) {
    if (offset[2] > 23 || offset[3] > 59) return false;
    date = date.replace(OFFSET, " ");
  }
  const numbers = date.match(/\d+/g) ?? [];
  if (numbers.filter(isYear).length > 1) return false;
  return numbers.length < 3 || !isYear(numbers[1]) || MONTH.test(date);
}

/** Returns a text that QuickJS reads as Node reads `text`. */
exports.normalizeDateText = (text) =>
  isInRange(text) ? text.replace(OTHER_WHITESPACE, " ").replace(HOUR_12, "0").replace(CLOCK_AND_ZONE, "$1 $2") : "";
