// Writes a state's JSON text in segments, one for each variable and table, with tabs between them. The host stores a large
// segment once for as long as its text stays the same: see runtime/journal/snapshot.py.

const MIN_LARGE_CHARS = 32_000;

// The variables that had a large segment in the snapshot that this worker was restored from, in that snapshot's order.
let largeNames = [];

exports.setLargeNames = (names) => {
  largeNames = names;
};

// A segment's codes depend on all that was written before it, so small variables, which change often, come last.
exports.sortLargeFirst = (names) => [...new Set([...largeNames.filter((name) => names.includes(name)), ...names])];

// `tables` has lists that only grow, by key.
exports.createSegments = (tables) => {
  const keys = Object.keys(tables);
  const segments = [];

  // Ends the segment of the variable `name` in each table.
  const end = (name) => segments.push({ name, ends: keys.map((key) => tables[key].length) });

  // Returns the JSON text of `state` with the tables added.
  function stringify(state) {
    end("");
    const large = new Set();
    const fragments = [];
    keys.forEach((key, index) => {
      fragments.push(`${index ? "," : "{"}"${key}":[`);
      let start = 0;
      for (const segment of segments) {
        const items = tables[key].slice(start, segment.ends[index]);
        if (!items.length) continue;
        const text = JSON.stringify(items).slice(1, -1);
        if (text.length >= MIN_LARGE_CHARS) large.add(segment);
        fragments.push(start ? "," : "", text);
        start += items.length;
      }
      fragments.push("]");
    });
    const names = segments.filter((segment) => large.has(segment)).map(({ name }) => name);
    fragments.push(`,${JSON.stringify({ ...state, large: names }).slice(1)}`);
    return fragments.join("\t");
  }

  return { end, stringify };
};
