// Parses and writes URLs by the WHATWG URL Standard. A record is
// { scheme, username, password, host, port, path, query, fragment }: an absent host, query or fragment is null, an
// absent or default port is "", and the path is an array of segments, or a string where it is opaque (mailto:a@b).

const { parseHost } = require("url/host");
const { encode } = require("url/percent");

const DEFAULT_PORTS = { __proto__: null, http: "80", https: "443", ws: "80", wss: "443", ftp: "21", file: "" };
const SCHEME = /^[a-z][a-z\d+.-]*:/i;
const STARTS_WITH_DRIVE = /^[a-z][:|](?:\/|$)/i;
const DRIVE = /^[a-z]:$/i;
const DOT_SEGMENT = /^(?:\.|%2e)(\.|%2e)?$/i;

// An http or https URL that parsing would not change, as most are: its scheme, domain, path, query and fragment.
const CANONICAL_URL =
  /^(https?):\/\/((?:[a-z\d-]+\.)*[a-z][a-z\d-]*)(?:\/([\w!$-;=@~]*))?(?:\?([\w!$-&(-;=?@~]*))?(?:#([\w!#-;=?@~]*))?$/;
// The engine keeps a backtracking entry for each character.
const MAX_CANONICAL_LENGTH = 2000;
const ESCAPED_DOT = /\/%2e/i;

const isSpecial = (url) => url.scheme in DEFAULT_PORTS;
const removeBreaks = (text) => text.replace(/[\t\n\r]/g, "");
const normalizeSlashes = (url, text) => (isSpecial(url) ? text.replaceAll("\\", "/") : text);
const encodeQuery = (url, text) => (isSpecial(url) ? encode.specialQuery : encode.query)(text);

/** `text` before the first `mark`, and after it or null. */
function splitAt(text, mark) {
  const index = text.indexOf(mark);
  return index < 0 ? [text, null] : [text.slice(0, index), text.slice(index + 1)];
}

function dropLastSegment({ scheme, path }) {
  if (!(scheme === "file" && path.length === 1 && DRIVE.test(path[0]))) path.pop();
}

/** Walks from the path of `url` along `text`, which has no slash before its first segment. */
function followPath(url, text) {
  const { path } = url;
  const segments = encode.path(text).split("/");
  for (let i = 0; i < segments.length; i++) {
    const segment = segments[i];
    const dots = segment[0] === "." || segment[0] === "%" ? DOT_SEGMENT.exec(segment) : null;
    if (dots) {
      if (dots[1]) dropLastSegment(url);
      if (i === segments.length - 1) path.push("");
    } else if (url.scheme === "file" && path.length === 0 && STARTS_WITH_DRIVE.test(segment))
      path.push(`${segment[0]}:`);
    else path.push(segment);
  }
}

/** Returns the host and the port, or null, in `text`. A colon inside brackets belongs to the host. */
function splitPort(text) {
  const index = text.indexOf(":", text[0] === "[" ? text.indexOf("]") : 0);
  return index < 0 ? [text, null] : [text.slice(0, index), text.slice(index + 1)];
}

/** Returns whether `text` was valid, and changes nothing if not. So do the next setters. */
function setPort(url, text) {
  if (!/^\d*$/.test(text) || Number(text) > 65535) return false;
  const port = text && `${Number(text)}`;
  url.port = port === DEFAULT_PORTS[url.scheme] ? "" : port;
  return true;
}

function setHost(url, text) {
  const isFile = url.scheme === "file";
  const host = isFile && text === "" ? "" : parseHost(text, isSpecial(url));
  if (host === undefined) return false;
  url.host = isFile && host === "localhost" ? "" : host;
  return true;
}

function setAuthority(url, text) {
  if (url.scheme === "file") return setHost(url, text);
  const index = text.lastIndexOf("@");
  if (index >= 0) {
    const [username, password] = splitAt(text.slice(0, index), ":");
    url.username = encode.userinfo(username);
    url.password = encode.userinfo(password ?? "");
  }
  const [host, port] = splitPort(text.slice(index + 1));
  return (host !== "" || text === "") && setHost(url, host) && (port === null || setPort(url, port));
}

/** Reads `text`, an authority and then a path. */
function setFromAuthority(url, text) {
  if (url.scheme === "file" && STARTS_WITH_DRIVE.test(text)) return setFromAuthority(url, `/${text}`);
  const [authority, path] = splitAt(text, "/");
  if (path !== null || isSpecial(url)) followPath(url, path ?? "");
  return setAuthority(url, authority);
}

/** Reads `text`, a path alone, against `base`. */
function setFromBase(url, text, base) {
  const { username, password, host, port } = base;
  Object.assign(url, { username, password, host, port });
  const rooted = text[0] === "/";
  const path = rooted ? text.slice(1) : text;
  const namesDrive = url.scheme === "file" && STARTS_WITH_DRIVE.test(path);
  if (!rooted && !namesDrive) url.path = [...base.path];
  if (rooted && !namesDrive && url.scheme === "file" && DRIVE.test(base.path[0])) url.path = [base.path[0]];
  if (text === "") {
    url.query ??= base.query;
    return;
  }
  if (!rooted) dropLastSegment(url);
  followPath(url, path);
}

function trimControls(text) {
  let [start, end] = [0, text.length];
  while (start < end && text[start] <= " ") start++;
  while (start < end && text[end - 1] <= " ") end--;
  return text.slice(start, end);
}

/** Returns the record for `input` if it is already in its canonical form, which takes one match; else undefined. */
function parseCanonical(input) {
  const match = input.length <= MAX_CANONICAL_LENGTH && CANONICAL_URL.exec(input);
  if (!match || input.includes("/.") || (input.includes("%") && ESCAPED_DOT.test(input))) return;
  const { 1: scheme, 2: host, 3: path = "", 4: query = null, 5: fragment = null } = match;
  return { scheme, username: "", password: "", host, port: "", path: path.split("/"), query, fragment };
}

/** Returns the record for `input`, read against the record `base` if there is one; undefined if it is not a URL. */
function parse(input, base) {
  const canonical = parseCanonical(input);
  if (canonical) return canonical;
  const [beforeFragment, fragment] = splitAt(removeBreaks(trimControls(input)), "#");
  const [beforeQuery, query] = splitAt(beforeFragment, "?");
  const prefix = SCHEME.exec(beforeQuery)?.[0] ?? "";
  const scheme = prefix ? prefix.slice(0, -1).toLowerCase() : base?.scheme;
  if (!scheme) return;
  const url = { scheme, username: "", password: "", host: null, port: "", path: [], query: null, fragment: null };
  if (query !== null) url.query = encodeQuery(url, query);
  if (fragment !== null) url.fragment = encode.fragment(fragment);
  const rest = normalizeSlashes(url, beforeQuery.slice(prefix.length));
  const special = isSpecial(url);
  const relative = !prefix || (special && base?.scheme === scheme);

  if (relative && typeof base.path === "string") {
    return beforeFragment === "" && fragment !== null ? { ...base, fragment: url.fragment } : undefined;
  }
  if (relative && !rest.startsWith("//")) setFromBase(url, rest, base);
  else if (special && scheme !== "file") return setFromAuthority(url, rest.replace(/^\/+/, "")) ? url : undefined;
  else if (rest.startsWith("//")) return setFromAuthority(url, rest.slice(2)) ? url : undefined;
  else if (special || rest[0] === "/") {
    if (special) url.host = "";
    followPath(url, rest.replace(/^\//, ""));
  } else url.path = encode.opaque(rest);
  return url;
}

const serializePath = ({ path }) => (typeof path === "string" ? path : path.length > 0 ? `/${path.join("/")}` : "");
const serializeHost = ({ host, port }) => (host ?? "") + (port && `:${port}`);

function serialize(url) {
  const { username, password, query, fragment } = url;
  const path = serializePath(url);
  const credentials = username || password ? `${username}${password && `:${password}`}@` : "";
  // Without a host, "/." keeps a path that starts with two slashes from reading as one.
  const authority = url.host !== null ? `//${credentials}${serializeHost(url)}` : path.startsWith("//") ? "/." : "";
  return `${url.scheme}:${authority}${path}${query === null ? "" : `?${query}`}${fragment === null ? "" : `#${fragment}`}`;
}

Object.assign(exports, { parse, serialize, serializePath, serializeHost, isSpecial, splitAt, splitPort });
Object.assign(exports, { setHost, setPort, followPath, encodeQuery, removeBreaks, normalizeSlashes });
