// Rebuilds the plain objects and arrays that capture-plain.js serialized.
const { evaluate } = require("core/loader");

// For this many objects, compiling a literal with their keys is quicker than setting each key.
const MIN_COMPILED_COUNT = 32;

const toPoolIndex = (code) => ~(code >> 1);

function toPoolIndexes(packed) {
  if (Array.isArray(packed)) return packed.map(toPoolIndex);
  const positions = [];
  for (let index = 0, first = toPoolIndex(packed.first); index < packed.count; index++)
    positions[index] = first + index;
  return positions;
}

// Puts each object at its index in `pool`. Returns a function that links them up, once everything else exists.
exports.makePlainData = (blocks, pool, keyLists) => {
  const compiled = new Map();
  const unlinked = [];

  function firstValues([kind, values]) {
    if (!Array.isArray(values)) return pool.slice(toPoolIndex(values.first), toPoolIndex(values.first) + values.count);
    if (kind === "strings")
      for (let position = 0; position < values.length; position++) values[position] = pool[~(values[position] >> 1)];
    return values;
  }

  function maker(keys) {
    const names = keys.map((_, index) => `c${index}`);
    const fields = keys.map((key, index) => `${JSON.stringify(key)}:c${index}[i]`);
    return evaluate(`(pool,places,[${names}])=>{for(let i=0;i<places.length;i++)pool[places[i]]={${fields}}}`);
  }

  function makeObjects(keys, positions, columns) {
    if (positions.length >= MIN_COMPILED_COUNT) {
      if (!compiled.has(keys)) compiled.set(keys, maker(keys));
      return compiled.get(keys)(pool, positions, columns);
    }
    for (let position = 0; position < positions.length; position++) {
      const object = {};
      for (let index = 0; index < keys.length; index++) object[keys[index]] = columns[index][position];
      pool[positions[position]] = object;
    }
  }

  function makeArrays(lengths, positions, items) {
    for (let position = 0, start = 0; position < positions.length; start += lengths[position++]) {
      pool[positions[position]] = items.slice(start, start + lengths[position]);
    }
  }

  for (const { of, keys, lengths, columns } of blocks) {
    const positions = toPoolIndexes(of);
    if (lengths) makeArrays(lengths, positions, firstValues(columns[0]));
    else makeObjects(keyLists[keys], positions, columns.map(firstValues));
    columns.forEach(([kind, codes], index) => {
      if (kind === "values") unlinked.push({ places: positions, codes, key: keyLists[keys]?.[index] });
    });
  }

  return (decode) => {
    for (const { places: positions, codes, key } of unlinked) {
      const values = Array.isArray(codes) ? codes.map(decode) : firstValues(["values", codes]);
      for (let position = 0, next = 0; position < positions.length; position++) {
        const object = pool[positions[position]];
        if (key !== undefined) object[key] = values[position];
        else for (let index = 0; index < object.length; index++) object[index] = values[next++];
      }
    }
    unlinked.length = 0;
  };
};
