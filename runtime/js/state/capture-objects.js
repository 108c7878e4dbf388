// Serializes the objects that are neither plain data nor functions, and the properties of any object.
const stacks = require("failures/stacks");
const globals = require("core/globals");
const rejections = require("failures/rejections");
const intrinsics = require("state/intrinsics");
const library = require("state/library-state");
const opaque = require("state/opaque");
const templates = require("state/templates");

const { getOwnPropertyDescriptor, getPrototypeOf, isExtensible } = Object;
const { apply, ownKeys } = Reflect;
const TypedArray = getPrototypeOf(Uint8Array);
const StrongRef = globals.getOriginal("WeakRef");
const BOXES = [Number, String, Boolean, BigInt, Symbol];
// The only way to find the named properties of a typed array is to list all its keys, which makes a string for each index.
// The list fits in a capture's memory if `memoryLimit` is at least this many bytes per index.
const LIMIT_BYTES_PER_INDEX = 32;
// The speed of listing them, which the deadline cannot interrupt.
const INDEXES_PER_MILLISECOND = 10_000;

// Reads an internal slot through the built-in getter, which throws for an object of another kind.
const slot = (type, name, object) => apply(getOwnPropertyDescriptor(type.prototype, name).get, object, []);

// What to call an object that cannot be captured, from its built-in prototype.
function getName(ancestor) {
  const tag = ancestor && getOwnPropertyDescriptor(ancestor, Symbol.toStringTag)?.value;
  if (/Generator/.test(tag)) return "a generator";
  return /Iterator/.test(tag) || Iterator.prototype === ancestor ? "an iterator" : `${tag ?? "an"} object`;
}

exports.createObjectEncoder = (writer, memoryLimit) => {
  const { encode, refuse } = writer;
  const ancestors = new Map();
  const weakCollections = [];
  let promises = [];

  function findBuiltInAncestor(prototype) {
    if (prototype === null || intrinsics.has(prototype)) return prototype;
    if (!ancestors.has(prototype)) {
      if (opaque.isOpaque(prototype)) refuse("an object with an unusual prototype");
      ancestors.set(prototype, findBuiltInAncestor(getPrototypeOf(prototype)));
    }
    return ancestors.get(prototype);
  }

  // Only for such an object do the built-in methods run none of the cell's code.
  function bare(object, type, ownCount) {
    const isBare = getPrototypeOf(object) === type.prototype && ownKeys(object).length === ownCount;
    return isBare ? object : refuse(`a subclassed or extended ${type.name}`);
  }

  function buildViewEntry(view) {
    const name = slot(TypedArray, Symbol.toStringTag, view);
    const [type, size] = name ? [TypedArray, "length"] : [DataView, "byteLength"];
    const [buffer, offset, length] = ["buffer", "byteOffset", size].map((item) => slot(type, item, view));
    if (name && length > memoryLimit / LIMIT_BYTES_PER_INDEX) refuse(`a typed array of ${length} items`);
    if (name) writer.checkTime(length / INDEXES_PER_MILLISECOND);
    return ["view", name ?? "DataView", encode(buffer), offset, length];
  }

  function buildEntry(value) {
    if (Array.isArray(value)) return ["array", value.length];
    const ancestor = findBuiltInAncestor(getPrototypeOf(value));
    if (ancestor === Object.prototype || (ancestor === null && !JSON.isRawJSON?.(value))) return ["object"];
    if (ancestor === Map.prototype) return ["map"];
    if (ancestor === Set.prototype) return ["set"];
    if (ancestor === WeakMap.prototype) return ["weak map"];
    if (ancestor === WeakSet.prototype) return ["weak set"];
    if (ancestor === StrongRef.prototype) return ["weak ref", encode(apply(StrongRef.prototype.deref, value, []))];
    if (ancestor === Promise.prototype) return bare(value, Promise, 0) && ["promise"];
    if (ancestor === Date.prototype) return ["date", encode(apply(Date.prototype.getTime, value, []))];
    if (ancestor === RegExp.prototype) {
      return ["regexp", slot(RegExp, "source", value), new RegExp(bare(value, RegExp, 1)).flags];
    }
    if (ancestor === ArrayBuffer.prototype) {
      if (slot(ArrayBuffer, "resizable", value) || value.immutable) refuse("a resizable or immutable ArrayBuffer");
      return ["buffer", new Uint8Array(value).toBase64()];
    }
    if (ArrayBuffer.isView(value)) return buildViewEntry(value);
    const box = BOXES.find((type) => type.prototype === ancestor);
    if (box) return ["boxed", encode(apply(box.prototype.valueOf, value, []))];
    const own = library.findClass(ancestor);
    if (own) {
      const data = own.save(value);
      return data === undefined ? refuse(`${own.name} that is in use`) : ["library", own.name, data];
    }
    const isErrorType = ancestor === Error.prototype || (ancestor && getPrototypeOf(ancestor) === Error.prototype);
    if (!isErrorType || ancestor === globals.getOriginal("DOMException")?.prototype) refuse(getName(ancestor));
    return Error.isError(value) ? ["error", encode(stacks.buildPortableStack(value))] : ["object"];
  }

  function describe(object, key) {
    const { value, get, set, writable, enumerable, configurable } = getOwnPropertyDescriptor(object, key);
    const flags = (writable ? 1 : 0) | (enumerable ? 2 : 0) | (configurable ? 4 : 0);
    return writable === undefined
      ? [encode(key), flags, encode(get), encode(set)]
      : [encode(key), flags, encode(value)];
  }

  // The values of `keys`, if all are ordinary: the common case, which is stored without descriptors.
  function encodeOrdinaryValues(object, keys) {
    const values = [];
    for (let at = 0; at < keys.length; at++) {
      const key = keys[at];
      const descriptor = getOwnPropertyDescriptor(object, key);
      if (!(descriptor.writable && descriptor.enumerable && descriptor.configurable)) return null;
      if (typeof key !== "string" || key === "__proto__") return null;
      values[at] = encode(descriptor.value);
    }
    return values;
  }

  function addContents(object, [kind, length], contents) {
    contents.prototype = encode(getPrototypeOf(object));
    if (!isExtensible(object)) contents.sealed = true;
    let keys = ownKeys(object);
    if (kind === "object") {
      const values = encodeOrdinaryValues(object, keys);
      if (values) return Object.assign(contents, { keys: writer.getKeyListIndex(keys), values });
      if (getOwnPropertyDescriptor(object, "callee")?.enumerable === false) refuse("an arguments object");
    } else if (kind === "array") {
      // Unless it is registered, a rebuilt function would give another array for the same template.
      const isTemplate = getOwnPropertyDescriptor(object, "raw")?.enumerable === false;
      if (isTemplate && !templates.isRegistered(object)) refuse("the strings of a tagged template");
      const values = keys[length] === "length" && encodeOrdinaryValues(object, keys.slice(0, length));
      if (values) {
        contents.values = values;
        keys = keys.slice(length);
      }
    } else if (kind === "view" && length !== "DataView") {
      keys = keys.slice(slot(TypedArray, "length", object));
    } else if (kind === "map" || kind === "set") {
      const values = [];
      const add = (value, key) => (kind === "map" ? values.push(encode(key), encode(value)) : values.push(encode(key)));
      apply((kind === "map" ? Map : Set).prototype.forEach, object, [add]);
      contents.values = values;
    } else if (kind === "weak map" || kind === "weak set") {
      contents.values = [];
      weakCollections.push({ object, isMap: kind === "weak map", values: contents.values, found: new Set() });
    } else if (kind === "promise") {
      promises.push({ object, contents });
    } else if (kind === "library") {
      for (const part of library.getParts(object)) encode(part);
    }
    contents.properties = keys.map((key) => describe(object, key));
  }

  // A promise's state can be read only through a callback. A pending one stays pending, since its resolvers cannot be captured.
  async function readPromises() {
    const batch = promises;
    promises = [];
    for (const item of batch) {
      const note = (state) => (value) => Object.assign(item, { state, value });
      rejections.observe(item.object, note("fulfilled"), note("rejected"));
    }
    await null;
    for (const { state, value, contents } of batch) {
      if (state) contents[state] = encode(value);
      // Resolving with it again would call `then`.
      if (state === "fulfilled" && Object(value) === value && (opaque.isOpaque(value) || "then" in value)) {
        refuse("a promise of something like a promise");
      }
    }
  }

  // A weak collection cannot be listed, but an entry matters only if its key can be reached. False if none was new.
  function readWeakCollections(reachable) {
    let isNew = false;
    for (const { object, isMap, values, found } of weakCollections) {
      const has = (isMap ? WeakMap : WeakSet).prototype.has.bind(object);
      for (const key of reachable) {
        if (!has(key) || found.has(key)) continue;
        found.add(key);
        values.push(encode(key));
        if (isMap) values.push(encode(apply(WeakMap.prototype.get, object, [key])));
        isNew = true;
      }
      writer.checkTime();
    }
    return isNew;
  }

  return {
    buildEntry,
    describe,
    addContents,
    readPromises,
    readWeakCollections,
    hasUnreadPromises: () => promises.length > 0,
    hasWeakCollections: () => weakCollections.length > 0,
  };
};
