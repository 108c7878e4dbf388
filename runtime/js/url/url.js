// The URL class. As the standard asks, a setter ignores a value that it cannot use; only `href` throws.

const parser = require("url/parser");
const { encode } = require("url/percent");
const { URLSearchParams, attach } = require("url/search-params");
const { truncate } = require("print/text");
const { registerSerializable, registerPart } = require("state/library-state");
const { createCodedError, publish } = require("web/web-class");

const { serializeHost, isSpecial, parse, serializePath, setHost, setPort, normalizeSlashes } = parser;

const toSettingText = (value) => parser.removeBreaks(`${value}`);
const takesCredentials = (url) => url.host && url.scheme !== "file";
const hasCredentialsOrPort = (url) => url.username || url.password || url.port;

function tryParse(input, base) {
  if (base === undefined) return parse(`${input}`);
  const baseRecord = parse(`${base}`);
  return baseRecord && parse(`${input}`, baseRecord);
}

function parseOrThrow(input, base) {
  const url = tryParse(input, base);
  if (url) return url;
  const against = base === undefined ? "" : ` against the base ${JSON.stringify(truncate(`${base}`, 200))}`;
  const error = createCodedError(
    TypeError,
    "ERR_INVALID_URL",
    `Invalid URL: ${JSON.stringify(truncate(`${input}`, 200))}${against}`,
  );
  throw Object.defineProperty(error, "input", { value: `${input}` });
}

function getOrigin(url) {
  if (url.scheme === "blob") {
    const inner = parse(serializePath(url));
    return /^https?$/.test(inner?.scheme) ? getOrigin(inner) : "null";
  }
  return isSpecial(url) && url.scheme !== "file" ? `${url.scheme}://${serializeHost(url)}` : "null";
}

function setLeadingPort(url, text) {
  const digits = /^\d+/.exec(text);
  if (digits) setPort(url, digits[0]);
}

function setHostAndPort(url, value, portAllowed) {
  if (typeof url.path === "string") return;
  const text = normalizeSlashes(url, toSettingText(value)).split(/[/?#]/, 1)[0];
  const [host, port] = url.scheme === "file" ? [text, null] : parser.splitPort(text);
  if (port !== null && !portAllowed) return;
  if (host === "" && (port !== null || hasCredentialsOrPort(url))) return;
  if (setHost(url, host) && port) setLeadingPort(url, port);
}

/** Spaces at the very end of a URL would not survive parsing it again. */
function trimOpaquePath(url) {
  if (typeof url.path === "string" && url.query === null && url.fragment === null) url.path = url.path.trimEnd();
}

let serializeExactly;

class URL {
  #url;
  #params;
  // The query is written from the params only when it is read, so that many appends take linear time.
  #paramsChanged = false;

  constructor(input, base = undefined) {
    this.#url = parseOrThrow(input, base);
  }

  static {
    // A few URLs that setters can make would read differently when parsed again.
    serializeExactly = (url) => {
      const record = url.#withQuery();
      const href = parser.serialize(record);
      return JSON.stringify(parse(href)) === JSON.stringify(record) ? href : undefined;
    };
  }

  static canParse(input, base = undefined) {
    return tryParse(input, base) !== undefined;
  }

  static parse(input, base = undefined) {
    return URL.canParse(input, base) ? new URL(input, base) : null;
  }

  #withQuery() {
    if (this.#paramsChanged) {
      this.#url.query = this.#params.toString() || null;
      trimOpaquePath(this.#url);
    }
    this.#paramsChanged = false;
    return this.#url;
  }

  #refreshParams() {
    this.#paramsChanged = false;
    if (!this.#params) return;
    attach(this.#params, this.#url.query ?? "", () => {
      this.#paramsChanged = true;
    });
  }

  get href() {
    return parser.serialize(this.#withQuery());
  }

  set href(value) {
    this.#url = parseOrThrow(value);
    this.#refreshParams();
  }

  get origin() {
    return getOrigin(this.#url);
  }

  get protocol() {
    return `${this.#url.scheme}:`;
  }

  set protocol(value) {
    const url = this.#url;
    const scheme = /^[a-z][a-z\d+.-]*(?=:|$)/i.exec(toSettingText(value))?.[0].toLowerCase();
    if (!scheme || isSpecial({ scheme }) !== isSpecial(url)) return;
    if ((scheme === "file" && hasCredentialsOrPort(url)) || (url.scheme === "file" && url.host === "")) return;
    url.scheme = scheme;
    setPort(url, url.port);
  }

  get username() {
    return this.#url.username;
  }

  set username(value) {
    if (takesCredentials(this.#url)) this.#url.username = encode.userinfo(`${value}`);
  }

  get password() {
    return this.#url.password;
  }

  set password(value) {
    if (takesCredentials(this.#url)) this.#url.password = encode.userinfo(`${value}`);
  }

  get host() {
    return serializeHost(this.#url);
  }

  set host(value) {
    setHostAndPort(this.#url, value, true);
  }

  get hostname() {
    return this.#url.host ?? "";
  }

  set hostname(value) {
    setHostAndPort(this.#url, value, false);
  }

  get port() {
    return this.#url.port;
  }

  set port(value) {
    if (!takesCredentials(this.#url)) return;
    if (`${value}` === "") this.#url.port = "";
    else setLeadingPort(this.#url, toSettingText(value));
  }

  get pathname() {
    return serializePath(this.#url);
  }

  set pathname(value) {
    const url = this.#url;
    if (typeof url.path === "string") return;
    const text = normalizeSlashes(url, toSettingText(value));
    url.path = [];
    if (text !== "" || isSpecial(url) || url.host === null) parser.followPath(url, text.replace(/^\//, ""));
  }

  get search() {
    const { query } = this.#withQuery();
    return query ? `?${query}` : "";
  }

  set search(value) {
    const url = this.#url;
    url.query = `${value}` === "" ? null : parser.encodeQuery(url, toSettingText(`${value}`.replace(/^\?/, "")));
    trimOpaquePath(url);
    this.#refreshParams();
  }

  get searchParams() {
    if (!this.#params) {
      this.#params = registerPart(new URLSearchParams(), this, "searchParams");
      this.#refreshParams();
    }
    return this.#params;
  }

  get hash() {
    return this.#url.fragment ? `#${this.#url.fragment}` : "";
  }

  set hash(value) {
    const url = this.#withQuery();
    url.fragment = `${value}` === "" ? null : encode.fragment(toSettingText(`${value}`.replace(/^#/, "")));
    trimOpaquePath(url);
  }

  toString() {
    return this.href;
  }

  toJSON() {
    return this.href;
  }
}

const PRINTED = "href origin protocol username password host hostname port pathname search searchParams hash";
exports.URL = publish(URL, PRINTED.split(" "));
registerSerializable("URL", URL, { save: serializeExactly, load: (href) => new URL(href) });
