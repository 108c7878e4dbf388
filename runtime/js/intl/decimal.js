// Rounds numbers as decimal text, so that 1.005 rounds up as it reads and a BigInt loses no digit.
// A decimal is { negative, digits, point }, worth 0.digits × 10^point. Its digits neither start nor end with a zero.

const { readChoice, readInteger } = require("intl/options");

const NUMERAL = /^\s*[+-]?[\d.]+(?:e[+-]?\d+)?\s*$/i;
const INCREMENTS = "1 2 5 10 20 25 50 100 200 250 500 1000 2000 2500 5000".split(" ");

// Whether to round away from zero: always, for the plain modes, and on a tie, for those that start with "half".
const AWAY = {
  ceil: (negative) => !negative,
  floor: (negative) => negative,
  expand: () => true,
  trunc: () => false,
};
const TIES = {
  halfCeil: AWAY.ceil,
  halfFloor: AWAY.floor,
  halfExpand: AWAY.expand,
  halfTrunc: AWAY.trunc,
  halfEven: (_negative, odd) => odd,
};
const MODES = [...Object.keys(AWAY), ...Object.keys(TIES)];

function createDecimal(negative, text, point) {
  let [start, end] = [0, text.length];
  while (text[start] === "0") start++;
  while (end > start && text[end - 1] === "0") end--;
  return { negative, digits: text.slice(start, end), point: start < end ? point - start : 1 };
}

/** A number, BigInt or numeric string as a decimal; NaN and the infinities stay numbers. */
exports.toDecimal = (value) => {
  const number = Number(value);
  if (typeof value !== "bigint" && !Number.isFinite(number)) return number;
  if (number === 0) return createDecimal(1 / number < 0, "", 0);
  const isExact = typeof value === "bigint" || (typeof value === "string" && NUMERAL.test(value));
  const [mantissa, exponent] = `${isExact ? value : number}`.trim().toLowerCase().split("e");
  const [whole, fraction] = mantissa.slice(mantissa[0] === "-" || mantissa[0] === "+" ? 1 : 0).split(".");
  return createDecimal(number < 0, whole + (fraction ?? ""), whole.length + Number(exponent ?? 0));
};

/** `number` × 10^power. */
exports.shift = (number, power) => (number.digits && power ? { ...number, point: number.point + power } : number);

/** `number` rounded to a multiple of `increment` × 10^-places. */
function roundAt(number, positions, mode, increment) {
  const { negative, digits, point } = number;
  const kept = point + positions;
  if (digits === "" || (kept >= digits.length && increment === 1)) return number;
  // The number is (whole + rest) units of 10^-places, where 0 <= rest < 1 and `unit` stands for 1.
  const unit = 10n ** BigInt(Math.max(digits.length - kept, 0));
  const scaled = BigInt(digits.padEnd(kept, "0"));
  const step = unit * BigInt(increment);
  const [steps, rest] = [scaled / step, scaled % step];
  let away = rest > 0n;
  if (mode in AWAY) away &&= AWAY[mode](negative);
  else away = 2n * rest === step ? TIES[mode](negative, steps % 2n === 1n) : 2n * rest > step;
  const text = `${(away ? steps + 1n : steps) * BigInt(increment)}`;
  return createDecimal(negative, text, text.length - positions);
}

/** Returns the digit options of a NumberFormat or PluralRules, given the fraction digits that its style has by default. */
exports.resolveDigits = (options, defaultLeast, defaultMost, compact) => {
  const increment = Number(readChoice(options, "roundingIncrement", INCREMENTS, 1));
  let priority = readChoice(options, "roundingPriority", ["auto", "morePrecision", "lessPrecision"], "auto");
  let minimum = readInteger(options, "minimumFractionDigits", 0, 100);
  let maximum = readInteger(options, "maximumFractionDigits", 0, 100);
  let minimumDigits = readInteger(options, "minimumSignificantDigits", 1, 21);
  let maximumDigits = readInteger(options, "maximumSignificantDigits", minimumDigits ?? 1, 21);
  const significant = minimumDigits !== undefined || maximumDigits !== undefined;
  if (compact && priority === "auto" && !significant && minimum === undefined && maximum === undefined) {
    [minimum, maximum, minimumDigits, maximumDigits, priority] = [0, 0, 1, 2, "morePrecision"];
  }
  if (significant || priority !== "auto") [minimumDigits, maximumDigits] = [minimumDigits ?? 1, maximumDigits ?? 21];
  if (significant && priority === "auto") [minimum, maximum] = [];
  else {
    minimum ??= Math.min(defaultLeast, maximum ?? defaultLeast);
    maximum ??= Math.max(increment === 1 ? defaultMost : defaultLeast, minimum);
    if (minimum > maximum) throw new RangeError("maximumFractionDigits must be at least minimumFractionDigits.");
  }
  if (increment !== 1 && (minimumDigits !== undefined || minimum !== maximum)) {
    throw new RangeError("roundingIncrement needs equal minimumFractionDigits and maximumFractionDigits.");
  }
  return {
    minimumIntegerDigits: readInteger(options, "minimumIntegerDigits", 1, 21, 1),
    minimumFractionDigits: minimum,
    maximumFractionDigits: maximum,
    minimumSignificantDigits: minimumDigits,
    maximumSignificantDigits: maximumDigits,
    roundingMode: readChoice(options, "roundingMode", MODES, "halfExpand"),
    roundingIncrement: increment,
    roundingPriority: priority,
    trailingZeroDisplay: readChoice(options, "trailingZeroDisplay", ["auto", "stripIfInteger"], "auto"),
  };
};

/** `number` under the digit options in `settings`: the rounded decimal, and its `whole` and `fraction` digits. */
exports.round = (number, settings) => {
  const { maximumFractionDigits, maximumSignificantDigits, roundingPriority } = settings;
  const bySignificant = ({ point }) =>
    roundingPriority === "auto"
      ? maximumSignificantDigits !== undefined
      : maximumSignificantDigits - point >= maximumFractionDigits === (roundingPriority === "morePrecision");
  const positions = bySignificant(number) ? maximumSignificantDigits - number.point : maximumFractionDigits;
  const rounded = roundAt(number, positions, settings.roundingMode, settings.roundingIncrement);
  const { digits, point } = rounded;
  const whole = point > 0 ? digits.slice(0, point).padEnd(point, "0") : "0";
  let fraction = point >= 0 ? digits.slice(point) : "0".repeat(-point) + digits;
  if (fraction || settings.trailingZeroDisplay === "auto") {
    const minimum = bySignificant(digits ? rounded : number)
      ? settings.minimumSignificantDigits - point
      : settings.minimumFractionDigits;
    fraction = fraction.padEnd(minimum, "0");
  }
  return { rounded, whole: whole.padStart(settings.minimumIntegerDigits, "0"), fraction };
};
