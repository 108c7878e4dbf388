// Computes a zone's changes of offset from the database's text, as zic(8) does. The text has three kinds of line:
//     R u 2007 ma - Mar Su>=8 2 1 D            a rule: name, first and last year, month, day, time, saving, letter
//     Z America/New_York -4:56:2 - LMT 1883    a zone, and on this and the next lines its eras: offset, rules, name, end
//     L America/New_York US/Eastern            another name for a zone
// All times and offsets here are in seconds. Only time/zones may call this, since the results must be journalled.

const { text } = require("time/zone-source");

const MONTHS = "January February March April May June July August September October November December".split(" ");
const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const DAY = 86400;
const lowerCased = text.toLowerCase();

const findNameIndex = (names, prefix) => names.findIndex((name) => name.startsWith(prefix));
const getLineAt = (index) => text.slice(text.lastIndexOf("\n", index) + 1, text.indexOf("\n", index + 1));

function* findOffsets(haystack, needle) {
  for (let index = haystack.indexOf(needle); index >= 0; index = haystack.indexOf(needle, index + 1)) yield index;
}

/** "-4:56:2", with or without a letter after it. */
function parseSeconds(time) {
  const [hours, minutes = 0, seconds = 0] = time.match(/\d+/g);
  return (time[0] === "-" ? -1 : 1) * (hours * 3600 + minutes * 60 + Number(seconds));
}

/** Returns a function from a year to a moment on some clock. `day` is "15", "lastSu", "Su>=8" or "F<=1". */
function computeMoment(monthName = "Ja", day = "1", time = "0") {
  const month = findNameIndex(MONTHS, monthName);
  const [, last, weekdayName, relation, date] = /^(last)?([A-Za-z]*)([<>]=)?(\d*)$/.exec(day);
  const weekday = weekdayName ? findNameIndex(WEEKDAYS, weekdayName) : -1;
  const seconds = parseSeconds(time);
  return (year) => {
    let days = (last ? Date.UTC(year, month + 1, 0) : Date.UTC(year, month, date)) / 1000 / DAY;
    if (weekday >= 0) {
      // 1 January 1970 was a Thursday.
      const ahead = (((weekday - days - 4) % 7) + 7) % 7;
      days += relation === ">=" || ahead === 0 ? ahead : ahead - 7;
    }
    return { local: days * DAY + seconds, clock: time.at(-1) };
  };
}

/** A moment is on the wall clock, unless it is marked "s" for standard time or "u" for UTC. */
const toUtc = ({ local, clock }, standard, saving) =>
  local - (clock === "u" ? 0 : clock === "s" ? standard : standard + saving);

/** Returns each time that one of the rules called `name` takes effect, in order. */
function listOccurrences(name, lastYear) {
  const found = [];
  for (const index of findOffsets(text, `\nR ${name} `)) {
    const [, , from, to, , month, day, time, amount, letter] = getLineAt(index + 1).split(" ");
    const moment = computeMoment(month, day, time);
    const effect = { saving: parseSeconds(amount), letter: letter === "-" ? "" : letter };
    const end = Math.min(to[0] === "o" ? from : to[0] === "m" ? lastYear : to, lastYear);
    for (let year = Number(from); year <= end; year++) found.push({ moment: moment(year), effect });
  }
  return found.sort((a, b) => a.moment.local - b.moment.local);
}

/** `format` is "E%sT", "GMT/BST", or a name as it stands. */
function formatAbbreviation(format, { saving, letter }) {
  const [standard, summer = standard] = format.replace("%s", letter).split("/");
  return saving ? summer : standard;
}

/** Returns the fields of each of a zone's eras. All but the last have an end. */
function readEras(zone) {
  const eras = [];
  for (let index = text.indexOf(`\nZ ${zone} `) + 1; !eras.length || eras.at(-1).length > 3; ) {
    const line = getLineAt(index);
    eras.push(line.split(" ").slice(eras.length ? 0 : 2));
    index += line.length + 1;
  }
  return eras;
}

/** [the name in the database's own case, the zone that it stands for], or undefined if there is no such name. */
exports.find = (name) => {
  if (!/^[\w+/-]+$/.test(name)) return undefined;
  const index = lowerCased.indexOf(`\nz ${name.toLowerCase()} `);
  if (index >= 0) return Array(2).fill(getLineAt(index + 1).split(" ")[1]);
  for (const index of findOffsets(lowerCased, ` ${name.toLowerCase()}\n`)) {
    const [kind, target, link] = getLineAt(index).split(" ");
    if (kind === "L") return [link, exports.find(target)[1]];
  }
  return undefined;
};

/** Returns the zone's periods through `lastYear`, in order, each `{ start, offset, name }`. The first starts at -Infinity. */
exports.computePeriods = (zone, lastYear) => {
  const periods = [];
  function begin(start, offset, name) {
    // A change of zone and of season at the same reading of the clock are one change.
    const [before, latest] = periods.slice(-2);
    if (latest && start + latest.offset <= latest.start + before.offset) Object.assign(latest, { offset, name });
    else periods.push({ start, offset, name });
  }

  let start = -Infinity;
  for (const [offset, rules, format, endYear, ...endInYear] of readEras(zone)) {
    const standard = parseSeconds(offset);
    const end = endYear ? computeMoment(...endInYear)(endYear) : { local: Infinity };
    const isAmount = /^-?\d/.test(rules);
    const changes = isAmount || rules === "-" ? [] : listOccurrences(rules, endYear ? Number(endYear) : lastYear);
    let effect = changes.find((change) => !change.effect.saving)?.effect ?? { saving: 0, letter: "" };
    if (isAmount) effect = { saving: parseSeconds(rules), letter: "" };
    for (const change of changes) {
      const index = toUtc(change.moment, standard, effect.saving);
      if (index >= toUtc(end, standard, effect.saving)) break;
      if (index > start) {
        begin(start, standard + effect.saving, formatAbbreviation(format, effect));
        start = index;
      }
      effect = change.effect;
    }
    begin(start, standard + effect.saving, formatAbbreviation(format, effect));
    start = toUtc(end, standard, effect.saving);
  }
  return periods;
};
