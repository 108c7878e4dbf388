// The script of a cell that a fork server and its workers run before any real one. It uses what most cells use, so that
// those files are loaded and those pages are touched while nobody waits. It must leave nothing behind.
async () => {
  const rows = await globalThis.tools.warmUp({ id: 1 });
  console.log(rows.length, rows);
  return { names: rows.map((row) => `${row.name}`) };
};
