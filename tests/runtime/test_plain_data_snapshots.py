"""Snapshots of large plain data, in which a few objects only resemble the others."""

import pytest

from jsrepl.runtime import ReplSession
from support.journals import force_compaction, get_record_kinds, restore_session

BUILD_ROWS = """
let seed = %d;
const pick = (items) => items[(seed = (seed * 48271) %% 2147483647) %% items.length];
const redefine = (descriptor) => (object, key) => Object.defineProperty(object, key, descriptor);
const changes = [
  redefine({ writable: false }),
  redefine({ enumerable: false }),
  redefine({ configurable: false }),
  redefine({ get() { throw new Error("the getter ran") } }),
  redefine({ get: undefined }),
  (object, key) => delete object[key],
  (object, key) => { const value = object[key]; delete object[key]; object[key] = value },
  (object, key) => { object[key] = pick([-0, NaN, Infinity, undefined, null, 1n, "0", rows, pick(rows), console]) },
  (object) => { object[pick(["extra", 9, Symbol.for("key")])] = 1 },
  (object) => Object.defineProperty(object, "hidden", { value: 1 }),
  (object) => pick([Object.freeze, Object.seal, Object.preventExtensions])(object),
  (object) => Object.defineProperty(object, "length", { writable: false }),
  (object) => Array.isArray(object) || Object.setPrototypeOf(object, null),
];
const rows = Array.from({ length: 200 }, (_, id) => (
  { id, zero: 0, name: `n${id %% 90}`, flag: pick([true, false, null]), pair: [id, 0.5] }
));
// The last row is changed too, since no later row overwrites what was read of it.
for (const row of rows.filter((_, index) => index %% 4 === 3)) {
  const object = pick([row, row, row.pair]);
  pick(changes)(object, pick(Object.keys(object)));
}
const aliases = rows.toReversed();
const notes = new WeakMap(rows.map((row, index) => [row, index]));
"""
DESCRIBE_ROWS = """(() => {
  const ids = new Map([[console, "console"], [Object.prototype, "Object"], [Array.prototype, "Array"]]);
  const describe = (value) => {
    if (Object.is(value, -0)) return "-0";
    if (typeof value !== "object" || value === null) return `${typeof value} ${String(value)}`;
    if (ids.has(value)) return ids.get(value);
    ids.set(value, ids.size);
    const properties = Reflect.ownKeys(value).map((key) =>
      [String(key), Object.entries(Object.getOwnPropertyDescriptor(value, key)).map((entry) => entry.map(describe))]);
    return [describe(Object.getPrototypeOf(value)), Object.isExtensible(value), notes.get(value), properties];
  };
  return JSON.stringify(describe([rows, aliases]));
})()"""


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_irregular_rows_are_restored_exactly(seed):
    with ReplSession() as live, ReplSession() as compacted:
        with force_compaction(always=False):
            live.eval(BUILD_ROWS % seed)
            expected = live.eval(DESCRIBE_ROWS).value
        assert "boolean false" in expected
        with force_compaction():
            compacted.eval(BUILD_ROWS % seed)
        assert get_record_kinds(compacted) == ["base"]
        with restore_session(compacted) as restored:
            assert restored.eval(DESCRIBE_ROWS).value == expected


def test_aliases_survive_earlier_object_maps():
    """A failed capture and `structuredClone` each leave an index in the objects that they visit."""
    with ReplSession() as session, force_compaction():
        session.eval(
            "const rows = Array.from({ length: 50 }, (_, id) => ({ id })); structuredClone(rows.toReversed());"
            "let blocker = rows.values()"
        )
        assert get_record_kinds(session) == ["cell"]
        session.eval("blocker = null; rows.shift(); Object.freeze(rows[3]); const reversed = rows.toReversed()")
        assert get_record_kinds(session) == ["base"]
        check = "rows.every((row, index) => row.id === index + 1 && row === reversed[48 - index])"
        assert session.eval(check).value is True
