// URLSearchParams: an ordered list of name-value pairs, which tells the URL that owns it when it changes.

const { CUSTOM_INSPECT, isObject } = require("print/kinds");
const { splitAt } = require("url/parser");
const { decode, encode } = require("url/percent");
const { registerSerializable } = require("state/library-state");
const { createCodedError, publish } = require("web/web-class");

const toText = (value) => `${value}`.toWellFormed();

function parseQuery(query) {
  const fields = query.replaceAll("+", " ").split("&").filter(Boolean);
  return fields.map((field) => splitAt(field, "=").map((part) => decode(part ?? "")));
}

function toPair(item) {
  const pair = isObject(item) && item[Symbol.iterator] ? [...item] : [];
  if (pair.length !== 2)
    throw createCodedError(TypeError, "ERR_INVALID_TUPLE", "Each query pair must be [name, value].");
  return pair.map(toText);
}

function createPair(method, args) {
  if (args.length < 2) throw createCodedError(TypeError, "ERR_MISSING_ARGS", `${method} needs a name and a value.`);
  return [toText(args[0]), toText(args[1])];
}

function createMatcher(name, value) {
  const [expectedName, expectedValue] = [toText(name), toText(value)];
  return (pair) => pair[0] === expectedName && (value === undefined || pair[1] === expectedValue);
}

let getPairs;

class URLSearchParams {
  #pairs;
  #onChange;

  constructor(init = "") {
    if (isObject(init)) this.#pairs = Array.from(init[Symbol.iterator] ? init : Object.entries(init), toPair);
    else this.#pairs = parseQuery(toText(init).replace(/^\?/, ""));
  }

  static {
    /** Makes `params` hold the pairs of `query`, and call `onChange` after each later change. */
    exports.attach = (params, query, onChange) => {
      params.#pairs = parseQuery(query);
      params.#onChange = onChange;
      return params;
    };
    getPairs = (params) => params.#pairs;
  }

  get size() {
    return this.#pairs.length;
  }

  get(name) {
    return this.#pairs.find(createMatcher(name))?.[1] ?? null;
  }

  getAll(name) {
    return this.#pairs.filter(createMatcher(name)).map((pair) => pair[1]);
  }

  has(name, value) {
    return this.#pairs.some(createMatcher(name, value));
  }

  append(...args) {
    this.#pairs.push(createPair("append", args));
    this.#onChange?.();
  }

  set(...args) {
    const pair = createPair("set", args);
    const first = this.#pairs.findIndex(createMatcher(pair[0]));
    if (first >= 0) this.delete(pair[0]);
    this.#pairs.splice(first < 0 ? this.size : first, 0, pair);
    this.#onChange?.();
  }

  delete(name, value) {
    const matches = createMatcher(name, value);
    this.#pairs = this.#pairs.filter((pair) => !matches(pair));
    this.#onChange?.();
  }

  sort() {
    this.#pairs.sort(([a], [b]) => (a < b ? -1 : Number(a > b)));
    this.#onChange?.();
  }

  *entries() {
    // By index, so that changes made during the loop are seen.
    for (let i = 0; i < this.#pairs.length; i++) yield [...this.#pairs[i]];
  }

  keys() {
    return this.entries().map((pair) => pair[0]);
  }

  values() {
    return this.entries().map((pair) => pair[1]);
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  forEach(visit, thisArg) {
    for (const [name, value] of this) visit.call(thisArg, value, name, this);
  }

  toString() {
    return this.#pairs.map((pair) => `${encode.form(pair[0])}=${encode.form(pair[1])}`).join("&");
  }

  [CUSTOM_INSPECT](_depth, _options, inspect) {
    const entries = this.#pairs.map((pair) => `${inspect(pair[0])} => ${inspect(pair[1])}`);
    const line = entries.join(", ");
    if (line.length > 80) return `URLSearchParams {\n  ${entries.join(",\n  ")} }`;
    return `URLSearchParams {${line && ` ${line} `}}`;
  }
}

exports.URLSearchParams = publish(URLSearchParams);
registerSerializable("URLSearchParams", URLSearchParams, {
  save: getPairs,
  load: (pairs) => new URLSearchParams(pairs),
});
