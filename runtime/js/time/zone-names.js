// What en-US calls a zone at some moment, for each `timeZoneName`. `period` is from time/zones, and absent for UTC.

const UTC_NAMES = { short: "UTC", long: "Coordinated Universal Time", shortOffset: "GMT+0", longOffset: "GMT+00:00" };
// The abbreviations that en-US uses, and their offsets in hours. The same letters elsewhere stand for other zones.
const AMERICAN = { AST: -4, ADT: -3, EST: -5, EDT: -4, CST: -6, CDT: -5, MST: -7, MDT: -6, PST: -8, PDT: -7 };
Object.assign(AMERICAN, { AKST: -9, AKDT: -8, HST: -10, HDT: -9, GMT: 0 });

const padTwoDigits = (number) => `${number}`.padStart(2, "0");

function formatOffset(offset, isLong) {
  const size = Math.abs(offset);
  const [hours, minutes, seconds] = [Math.floor(size / 3600), Math.floor(size / 60) % 60, size % 60];
  const rest =
    (isLong || minutes || seconds ? `:${padTwoDigits(minutes)}` : "") + (seconds ? `:${padTwoDigits(seconds)}` : "");
  return `GMT${offset < 0 ? "-" : "+"}${isLong ? padTwoDigits(hours) : hours}${rest}`;
}

exports.WIDTHS = Object.keys(UTC_NAMES);

exports.formatZoneName = (width, period) => {
  if (!period) return UTC_NAMES[width];
  const { name, offset } = period;
  return width === "short" && AMERICAN[name] * 3600 === offset ? name : formatOffset(offset, width === "longOffset");
};
