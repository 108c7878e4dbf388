// A short-lived map whose keys are objects. QuickJS hashes addresses badly, so a large Map of objects is mostly collisions.
// Here each key holds its own index, in a private field. So only one such map may be in use at a time.
const { FieldTarget } = require("core/safe");

const { isExtensible } = Object;

// A field is never removed. This is the sum of the `fieldBytes` of those that were added.
let totalFieldBytes = 0;

class IndexField extends FieldTarget {
  #index;

  // The map is made in here, where its functions can use the field without another call.
  static createMap(maxTotalFieldBytes) {
    const keys = [];
    const values = [];
    // For the keys that take no field.
    const overflow = new Map();
    return {
      // The index may be from an earlier map.
      get: (key) => (#index in key && keys[key.#index] === key ? values[key.#index] : overflow.get(key)),
      set(key, value, fieldBytes = 0) {
        if (!(#index in key)) {
          if (!isExtensible(key) || totalFieldBytes + fieldBytes > maxTotalFieldBytes)
            return void overflow.set(key, value);
          totalFieldBytes += fieldBytes;
          new IndexField(key);
        }
        const index = keys.length;
        key.#index = index;
        keys[index] = key;
        values[index] = value;
      },
      getKeys: () => [...keys, ...overflow.keys()],
    };
  }
}

/**
 * Returns a map with `get(key)`, `set(key, value, fieldBytes)` for a key that it does not have, and `getKeys()`.
 * `fieldBytes` is the most that a field adds to the size of `key`. Beyond `maxTotalFieldBytes`, no key is given one.
 */
exports.createObjectMap = (maxTotalFieldBytes = Infinity) => IndexField.createMap(maxTotalFieldBytes);
