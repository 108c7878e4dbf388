// What the guest offers beyond QuickJS's own built-ins, and the file that holds each. Nothing here is loaded until used.

// Global name -> the file that exports it under that name.
exports.globals = {
  AbortController: "web/abort",
  AbortSignal: "web/abort",
  Buffer: "web/buffer",
  Event: "web/event-target",
  EventTarget: "web/event-target",
  Intl: "intl/namespace",
  TextDecoder: "web/text-encoding",
  TextEncoder: "web/text-encoding",
  URL: "url/url",
  URLSearchParams: "url/search-params",
  crypto: "web/crypto",
  display: "host/display",
  structuredClone: "web/structured-clone",
};

// [object, method name, file, exported function]. The function is called with the method's `this` and up to three
// arguments. A fifth entry names a quicker function of `this` and the first argument, for calls that have no other.
exports.methods = [
  [Array.prototype, "toLocaleString", "intl/methods", "listToLocaleString"],
  [Object.getPrototypeOf(Uint8Array.prototype), "toLocaleString", "intl/methods", "listToLocaleString"],
  [BigInt.prototype, "toLocaleString", "intl/number", "bigIntToLocaleString"],
  [Number.prototype, "toLocaleString", "intl/number", "numberToLocaleString"],
  [Date.prototype, "toLocaleString", "intl/date", "toLocaleString"],
  [Date.prototype, "toLocaleDateString", "intl/date", "toLocaleDateString"],
  [Date.prototype, "toLocaleTimeString", "intl/date", "toLocaleTimeString"],
  [String.prototype, "localeCompare", "intl/collator", "localeCompare", "compareByDefault"],
  [String.prototype, "toLocaleLowerCase", "intl/methods", "toLocaleLowerCase"],
  [String.prototype, "toLocaleUpperCase", "intl/methods", "toLocaleUpperCase"],
];
