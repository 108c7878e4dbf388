// Lookups in the time zone database. Each result is journalled, so a cell replays to the same values after the
// database has changed, and a replay does not even read it. docs/journal-format.md describes the results' text.

const { lookUp } = require("host/entropy");

// A result covers this many seconds, a little over a year.
const SPAN = 2 ** 25;
// The calendar repeats every 400 years, and so does every zone from 2100 on.
const CYCLE = 146097 * 86400;
const CYCLE_START = Date.UTC(2100, 0) / 1000;
const NEAR_FUTURE = Date.UTC(2035, 0) / 1000;
const MAX_CACHE_ENTRIES = 16;

const periodCache = new Map();

function getPeriods(name, lastYear) {
  const key = `${name} ${lastYear}`;
  if (!periodCache.has(key)) {
    const rules = require("time/zone-rules");
    if (periodCache.size >= MAX_CACHE_ENTRIES) periodCache.clear();
    periodCache.set(key, rules.computePeriods(rules.find(name)[1], lastYear));
  }
  return periodCache.get(key);
}

/** "offset name", and then "start offset name" for each change within the span. */
function describeSpan(name, from) {
  const periods = getPeriods(name, from < NEAR_FUTURE ? 2037 : 2502);
  let index = 0;
  while (periods[index + 1]?.start <= from) index++;
  let text = `${periods[index].offset} ${periods[index].name}`;
  while (periods[++index]?.start < from + SPAN)
    text += `,${periods[index].start} ${periods[index].offset} ${periods[index].name}`;
  return text;
}

function readSpan(text) {
  return `-Infinity ${text}`.split(",").map((period) => {
    const [start, offset, name] = period.split(" ");
    return { start: Number(start), offset: Number(offset), name };
  });
}

/** Returns the zone's name as the database spells it, or "" if it has no such zone. */
exports.getCanonicalName = (name) => lookUp(`zone ${name}`, () => require("time/zone-rules").find(name)?.[0] ?? "");

/** Returns the `offset` from UTC in seconds, and the abbreviated `name`, that a zone has at a time in milliseconds. */
exports.getPeriodAt = (spelling, milliseconds) => {
  let time = milliseconds / 1000;
  if (time > CYCLE_START) time = CYCLE_START + ((time - CYCLE_START) % CYCLE);
  const span = Math.floor(time / SPAN);
  const periods = lookUp(`span ${span} ${spelling}`, () => describeSpan(spelling, span * SPAN), readSpan);
  let index = periods.length - 1;
  while (periods[index].start > time) index--;
  return periods[index];
};
