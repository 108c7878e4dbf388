// Tells built-in objects apart by their internal slots, which a borrowed prototype or a toStringTag cannot fake.

const getAccessor = (object, name) => Object.getOwnPropertyDescriptor(object, name).get;
const typedArrayTag = getAccessor(Object.getPrototypeOf(Uint8Array.prototype), Symbol.toStringTag);

// Each probe throws unless its receiver has the slots of that kind.
const PROBES = [
  [Map, getAccessor(Map.prototype, "size")],
  [Set, getAccessor(Set.prototype, "size")],
  [Date, Date.prototype.getTime],
  [RegExp, getAccessor(RegExp.prototype, "source")],
  [ArrayBuffer, getAccessor(ArrayBuffer.prototype, "byteLength")],
  [SharedArrayBuffer, getAccessor(SharedArrayBuffer.prototype, "byteLength")],
  [WeakMap, WeakMap.prototype.has],
  [WeakSet, WeakSet.prototype.has],
  [DOMException, getAccessor(DOMException.prototype, "code")],
  ...[Number, String, Boolean, BigInt, Symbol].map((type) => [type, type.prototype.valueOf]),
];

/** "Array", "Function", "TypedArray", "DataView", "Error", "Promise", a name from PROBES, or else "Object". */
exports.getKind = (object) => {
  if (typeof object === "function") return "Function";
  if (Array.isArray(object)) return "Array";
  if (ArrayBuffer.isView(object)) return typedArrayTag.call(object) ? "TypedArray" : "DataView";
  if (Error.isError(object)) return "Error";
  for (let i = 0; i < PROBES.length; i++) {
    if (!(object instanceof PROBES[i][0])) continue;
    try {
      PROBES[i][1].call(object);
      return PROBES[i][0].name;
    } catch {
      return "Object";
    }
  }
  return object instanceof Promise ? "Promise" : "Object";
};

exports.isObject = (value) => (typeof value === "object" ? value !== null : typeof value === "function");

/** Returns the primitive inside a Number, String, Boolean, BigInt or Symbol object. */
exports.unbox = (object, kind) => PROBES.find(([type]) => type.name === kind)[1].call(object);

/** Returns the bytes of a buffer or a view, not copied; undefined for anything else. */
exports.getBytes = (source) => {
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (source instanceof ArrayBuffer || source instanceof SharedArrayBuffer) return new Uint8Array(source);
};

/** The key of the method by which an object chooses how it prints. */
exports.CUSTOM_INSPECT = Symbol.for("nodejs.util.inspect.custom");
