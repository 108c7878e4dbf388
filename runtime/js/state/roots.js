// State that the guest's own files keep between cells, and that a snapshot must therefore hold beside the globals.

const roots = new Map();

// `save` returns a value that compaction can capture, or undefined for none, and `load` takes it. Snapshots store `name`.
exports.keep = (name, save, load) => roots.set(name, { save, load });
exports.saved = () => [...roots].map(([name, { save }]) => [name, save()]).filter(([, value]) => value !== undefined);
exports.load = (name, value) => roots.get(name).load(value);
