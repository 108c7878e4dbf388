// Prints a value in full, and stops as soon as the text is certain not to fit.

const { arrange, arrangeCompactly, formatStringLiteral } = require("print/inspect-layout");
const { formatLabel, formatPrimitive, formatProperty, describeShape } = require("print/inspect-shapes");
const { CUSTOM_INSPECT, isObject } = require("print/kinds");
const { isProxy } = require("state/opaque");
const { quote } = require("print/text");

const { getOwnPropertyDescriptor, getOwnPropertySymbols, getPrototypeOf, keys: stringKeys } = Object;
const { isArray } = Array;
const objectPrototype = Object.prototype;
const arrayPrototype = Array.prototype;

const TOO_LONG = Symbol("too long");
const PLAIN_OBJECT = { base: "", open: "{", close: "}", list: false };
const PLAIN_ARRAY = { base: "", open: "[", close: "]", list: true };
// No line holds more levels than this, so an ancestor that far up is certain to pay for two indented lines.
const MAX_LEVELS_IN_A_LINE = 17;
// Listing the entries of an object larger than this is worth doing only once.
const MAX_PLAIN_ENTRIES = 100;
// The WASM build, known by its lack of Atomics, dies of a stack overflow where the native one throws.
const MAX_DEPTH = globalThis.Atomics ? Infinity : 80;

const formatCompactLabel = (key) => formatLabel(key).trimEnd();
const isStackOverflow = (error) => error instanceof RangeError && error.message.includes("call stack");

function isRevoked(proxy) {
  try {
    isArray(proxy);
    return false;
  } catch {
    return true;
  }
}

exports.Printer = class Printer {
  /** With `isCompact`, a value is one line with no spaces between its entries, so plain data is no longer than as JSON. */
  constructor(limit, isCompact = false) {
    this.limit = limit;
    this.isCompact = isCompact;
    this.separatorLength = isCompact ? 1 : 2;
    this.formatKey = isCompact ? formatCompactLabel : formatLabel;
    this.arrange = isCompact ? arrangeCompactly : arrange;
    // The objects being printed, outermost first. Their number is the depth.
    this.path = [];
    this.labels = { __proto__: null };
    this.remaining = 0;
    this.startDepth = 0;
    this.lastDepth = 0;
    this.cycles = null;
    this.largeShapes = null;
  }

  /** Returns what `print` returns, or undefined when that takes more than `capacity`, or more stack than there is. */
  runWithinCapacity(capacity, print) {
    const depth = this.path.length;
    this.startDepth = depth;
    this.remaining = capacity;
    try {
      const text = print();
      return text.length <= capacity ? text : undefined;
    } catch (error) {
      if (error !== TOO_LONG && !isStackOverflow(error)) throw error;
      this.path.length = depth;
    }
  }

  /** Returns the full text of `value`, or undefined if it does not fit in `capacity`. */
  tryFormatValue(value, capacity) {
    return this.runWithinCapacity(capacity, () => this.formatValue(value));
  }

  /** Returns the full text of `value`. Call it inside `runWithinCapacity`. */
  formatValue(value) {
    const before = this.remaining;
    let text;
    if (typeof value === "string") {
      if (value.length > before) throw TOO_LONG;
      text = value.length <= 16 || this.isCompact ? quote(value) : formatStringLiteral(value, this.path.length);
    } else if (typeof value === "number" && value !== 0) text = `${value}`;
    else text = isObject(value) ? this.formatObject(value) : formatPrimitive(value);
    this.remaining = before - text.length;
    if (text.length > before) throw TOO_LONG;
    return text;
  }

  formatObject(object) {
    const { path } = this;
    if (path.includes(object)) return this.formatCircular(object);
    const depth = path.length;
    const isIndented = !this.isCompact && depth - this.startDepth > MAX_LEVELS_IN_A_LINE;
    if (isIndented) this.remaining -= 4 * (depth - MAX_LEVELS_IN_A_LINE);
    if (this.remaining < 0 || depth > MAX_DEPTH) throw TOO_LONG;
    if (isProxy(object) && isRevoked(object)) return "<Revoked Proxy>";
    const plain = this.formatPlainData(object);
    if (plain !== undefined) return plain;

    const print = (value) => this.formatValue(value);
    const custom = this.formatCustom(object, print);
    if (custom !== undefined) return custom;
    const shape = this.describe(object);
    const { size } = shape;
    if ((1 + this.separatorLength) * size + shape.base.length > this.remaining) throw TOO_LONG;
    if (size === 0) return shape.base ? this.indentLines(shape.base) : shape.open + shape.close;
    const entries = [];
    this.lastDepth = depth;
    path.push(object);
    for (let i = 0; i < size; i++) {
      const before = this.remaining;
      entries[i] = shape.entry(i, print, this.formatKey);
      this.remaining = before - entries[i].length - this.separatorLength;
    }
    path.pop();
    return this.arrange(this.positionShape(shape, object, shape.base), object, entries, depth, this.lastDepth - depth);
  }

  /** Returns the text of a small object or array such as JSON gives, else undefined. Most are, so they go without a Shape. */
  formatPlainData(object) {
    const prototype = getPrototypeOf(object);
    const list = prototype === arrayPrototype && isArray(object);
    if (list ? object.length > MAX_PLAIN_ENTRIES : prototype !== objectPrototype || this.largeShapes?.has(object))
      return;
    if (getOwnPropertySymbols(object).length > 0) return;
    const keys = stringKeys(object);
    const size = keys.length;
    if (list && (size !== object.length || (size > 0 && keys[size - 1] !== `${size - 1}`))) return;
    if (size === 0) return list ? "[]" : "{}";
    if (size > MAX_PLAIN_ENTRIES) return void this.describe(object, keys);

    const { path, labels } = this;
    const depth = path.length;
    const entries = [];
    this.lastDepth = depth;
    path.push(object);
    for (let i = 0; i < size; i++) {
      const key = keys[i];
      this.remaining -= list ? this.separatorLength : key.length + 2 * this.separatorLength;
      if (this.remaining < 0) throw TOO_LONG;
      const descriptor = getOwnPropertyDescriptor(object, key);
      const value = descriptor?.value;
      const text = value === undefined ? formatProperty(descriptor, formatPrimitive) : this.formatValue(value);
      if (!list) labels[key] ??= this.formatKey(key);
      entries[i] = list ? text : labels[key] + text;
    }
    path.pop();
    const shape = list ? PLAIN_ARRAY : PLAIN_OBJECT;
    return this.arrange(
      this.cycles ? this.positionShape(shape, object, "") : shape,
      object,
      entries,
      depth,
      this.lastDepth - depth,
    );
  }

  describe(object, keys) {
    // An entry takes at least two characters, so no more than this many are ever read from each end.
    const shape =
      this.largeShapes?.get(object) ?? describeShape(object, Math.ceil(this.limit / 3) + MAX_PLAIN_ENTRIES, keys);
    if (shape.size > MAX_PLAIN_ENTRIES) {
      this.largeShapes ??= new Map();
      this.largeShapes.set(object, shape);
    }
    return shape;
  }

  formatCircular(object) {
    this.cycles ??= new Map();
    if (!this.cycles.has(object)) this.cycles.set(object, this.cycles.size + 1);
    return `[Circular *${this.cycles.get(object)}]`;
  }

  indentLines(text) {
    return text.replaceAll("\n", `\n${"  ".repeat(this.path.length)}`);
  }

  /** `shape` with `base` for the current depth: indented, and marked if something inside refers back to `object`. */
  positionShape(shape, object, base) {
    const mark = this.cycles?.has(object) ? `<ref *${this.cycles.get(object)}>` : "";
    if (mark === "" && base === "") return shape;
    return { __proto__: shape, base: `${mark}${mark && base && " "}${this.indentLines(base)}` };
  }

  /** Returns the text that `object` chooses for itself, if it does. */
  formatCustom(object, print) {
    const custom = object[CUSTOM_INSPECT];
    if (typeof custom !== "function" || object.constructor?.prototype === object) return;
    const options = { depth: null, colors: false, stylize: (text) => text };
    const chosen = custom.call(object, Infinity, options, (value) =>
      require("print/inspect").inspect(value, this.limit),
    );
    if (chosen !== object) return isObject(chosen) ? print(chosen) : this.indentLines(String(chosen));
  }
};
