// Turns a text into sort keys: strings that order under `<` as the texts do in English. There is one key for each level
// of difference: the letters, then their accents, then their case.

const table = require("cldr/collation-table");

const splitWords = (text) => text.trim().split(/\s+/);
const ASCII = splitWords(table.ASCII).map(Number);
const ZERO = ASCII[0x30];
const FIRST_SYMBOL = ASCII[0x60];
// Text with no character from here on is in normal form, and in reading order.
const FIRST_MARK = 0x300;
const FROM_FIRST_MARK = /[^\0-\u02ff]/;
// These Thai and Lao vowels are written before the consonant that they follow.
const LEADING_VOWEL = /([\u0e40-\u0e44\u0ec0-\u0ec4])([\u0e01-\u0e2e\u0e81-\u0eae])/g;

// An element is [letter, accent, form]: three weights, of which an accent has no letter.
const NO_ACCENT = 1;
const PLAIN = 1;
const COMPATIBILITY = 2;
const UPPER = 0x400;
// Characters outside the table sort after it, by code point, as pairs of weights that no letter has.
const HAN = 0xe000;
const UNLISTED = 0xe200;
const LOW_BITS = 0xf000;

// The table's ranges of code points, listed under each block that they touch, so that none has to be expanded.
// A range has a `position` and a `step` for its next code points, or else is a variant, with a `spelling`.
// A position is a rank among the letters, a negated rank among the marks, or 0 for what is ignored.
const BLOCK_BITS = 7;
const blocks = [];

/** Adds `range` to `blocks`, with the bounds that `text` starts with. Returns the number of its code points. */
function addRange(text, range) {
  const hyphen = text.indexOf("-");
  range.first = Number.parseInt(text, 16);
  range.last = hyphen < 0 ? range.first : Number.parseInt(text.slice(hyphen + 1), 16);
  for (let block = range.first >> BLOCK_BITS; block <= range.last >> BLOCK_BITS; block++) {
    blocks[block] ??= [];
    blocks[block].push(range);
  }
  return range.last - range.first + 1;
}

function readTable() {
  for (const entry of splitWords(table.VARIANTS)) {
    const equals = entry.indexOf("=");
    addRange(entry.slice(0, equals), { spelling: entry.slice(equals + 1) });
  }
  for (const [list, step] of [
    [table.LETTERS, 1],
    [table.MARKS, -1],
    [table.IGNORED, 0],
  ]) {
    let position = step;
    for (const text of splitWords(list)) position += step * addRange(text, { position, step });
  }
}

function findRange(point) {
  if (point < ASCII.length) return { first: point, position: ASCII[point], step: 0 };
  if (blocks.length === 0) readTable();
  return blocks[point >> BLOCK_BITS]?.findLast(({ first, last }) => first <= point && point <= last);
}

const getCodePoints = (text) => Array.from(text, (character) => character.codePointAt(0));
const normalizeText = (points, change) =>
  points
    .flatMap((point) => computeWeights(point).elements)
    .map(([letter, accent, form]) => [letter, accent, form + change]);

function findElements(point) {
  const character = String.fromCodePoint(point);
  const lower = character.toLowerCase();
  const form = lower === character ? PLAIN : PLAIN + UPPER;
  const range = findRange(point);
  if (range?.spelling) {
    const [spelling, rank] = range.spelling.split("/");
    const points = spelling.split("+").map((hex) => Number.parseInt(hex, 16) + point - range.first);
    return normalizeText(points, Number(rank) + form - PLAIN);
  }
  if (range) {
    const position = range.position + range.step * (point - range.first);
    return position === 0 ? [] : [position > 0 ? [position, NO_ACCENT, form] : [0, 1 - position, PLAIN]];
  }
  for (const [simpler, change] of [
    [character.normalize("NFD"), 0],
    [character.normalize("NFKD"), COMPATIBILITY],
    [lower, UPPER],
  ]) {
    if (simpler !== character) return normalizeText(getCodePoints(simpler), change);
  }
  const high = (/\p{Unified_Ideograph}/u.test(character) ? HAN : UNLISTED) + (point >> 12);
  return [high, LOW_BITS + (point & 0xfff)].map((letter) => [letter, NO_ACCENT, PLAIN]);
}

const weight = String.fromCharCode;
const isPunctuation = (letter) => letter > 0 && letter < FIRST_SYMBOL;
const known = [];

/** Returns what the keys need to know of a character. */
function computeWeights(point) {
  if (!known[point]) {
    const elements = findElements(point);
    const letters = elements.map(([letter]) => letter).filter(Boolean);
    known[point] = {
      elements,
      letters: weight(...letters),
      lettersWithoutPunctuation: weight(...letters.filter((letter) => !isPunctuation(letter))),
      isDigit: /\p{Nd}/u.test(String.fromCodePoint(point)),
    };
  }
  return known[point];
}

const toReadingOrder = (text) => (FROM_FIRST_MARK.test(text) ? text.normalize().replace(LEADING_VOWEL, "$2$1") : text);

/** Returns the key of a number, from that of its digits. Its length comes first, since a longer number is a larger one. */
const buildNumberKey = (digits) => weight(ZERO, 0, digits.length >> 16, digits.length) + digits;

// Code point below FIRST_MARK -> its letters, once known.
const latinLetters = Array.from({ length: FIRST_MARK });

function cacheLatinLetters(point) {
  latinLetters[point] = computeWeights(point).letters;
  return latinLetters[point];
}

/** Returns the letter key of `text` under the default settings, or undefined if it has a character from FIRST_MARK on. */
function buildLatinKey(text) {
  let key = "";
  for (let i = 0, length = text.length; i < length; i++) {
    const point = text.charCodeAt(i);
    if (point >= FIRST_MARK) return undefined;
    key += latinLetters[point] ?? cacheLatinLetters(point);
  }
  return key;
}

/** Returns the key that orders texts by their letters. */
exports.buildLetterKey = (original, { numeric, ignorePunctuation }) => {
  const latinKey = numeric || ignorePunctuation ? undefined : buildLatinKey(original);
  if (latinKey !== undefined) return latinKey;
  const text = toReadingOrder(original);
  let key = "";
  let digits = null;
  for (let i = 0; i < text.length; i++) {
    const point = text.codePointAt(i);
    if (point > 0xffff) i++;
    const character = known[point] ?? computeWeights(point);
    if (numeric && character.isDigit) {
      if (digits) digits += character.letters;
      else digits = character.letters === weight(ZERO) ? "" : character.letters;
      continue;
    }
    if (digits !== null) key += buildNumberKey(digits);
    digits = null;
    key += ignorePunctuation ? character.lettersWithoutPunctuation : character.letters;
  }
  return digits === null ? key : key + buildNumberKey(digits);
};

/** Returns the key that orders texts with the same letters: their accents and their case, as far as `sensitivity` looks. */
exports.buildDetailKey = (text, { numeric, ignorePunctuation, sensitivity, caseFirst }) => {
  const flip = caseFirst === "upper" ? UPPER : 0;
  let [accents, forms, skipping, inNumber] = ["", "", false, false];
  for (const character of toReadingOrder(text)) {
    const { elements, isDigit } = computeWeights(character.codePointAt(0));
    // A number counts as one letter, whatever its length.
    if (inNumber && isDigit) continue;
    inNumber = numeric && isDigit;
    for (const [letter, accent, form] of elements) {
      // An accent is ignored with the punctuation that it sits on.
      if (letter > 0) skipping = ignorePunctuation && isPunctuation(letter);
      if (skipping) continue;
      if (sensitivity !== "case") accents += weight(accent);
      if (sensitivity === "variant") forms += weight(letter > 0 ? form ^ flip : form);
      else if (sensitivity === "case" && letter > 0) forms += weight((form & UPPER) ^ flip);
    }
  }
  return `${accents}\0${forms}`;
};
