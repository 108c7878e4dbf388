"""A cell may patch any built-in. That may spoil its own code, or what is printed, but the REPL continues."""

import pytest

# Replaces every method and getter that a global leads to. `undo` needs no built-in.
PATCH_ALL = """
const undo = ((replacement) => {
  const { defineProperty, getOwnPropertyDescriptor, getPrototypeOf } = Object;
  const types = [Object, Function, Array, String, Number, Boolean, Symbol, RegExp, Map, Set, WeakMap, WeakSet, Promise,
    Error, Date, ArrayBuffer, Uint8Array, Iterator];
  const iterators = [[].values(), new Map().keys(), new Set().keys(), ""[Symbol.iterator]()].map(getPrototypeOf);
  const owners = [JSON, Math, Reflect, ...types, ...types.map((type) => type.prototype), ...iterators];
  const changes = owners.flatMap((owner) =>
    Reflect.ownKeys(owner).flatMap((key) => {
      const before = { __proto__: null, ...getOwnPropertyDescriptor(owner, key) };
      const after = before.get ? { get: replacement } : typeof before.value === "function" && { value: replacement };
      return before.configurable && after && key !== "constructor" ? [{ owner, key, before, after }] : [];
    }));
  const apply = (which) => {
    for (let i = 0; i < changes.length; i++) defineProperty(changes[i].owner, changes[i].key, changes[i][which]);
  };
  apply("after");
  return () => apply("before");
})(%s);
"""
POLLUTE = """
const names = "toJSON get set value writable apply has ownKeys error text cause frames result".split(" ");
for (const name of names) Object.prototype[name] = Array.prototype[name] = String.prototype[name] = %s;
const undo = () => names.forEach((name) => [Object, Array, String].forEach((type) => delete type.prototype[name]));
"""
CELLS = [
    "const n = 6; let list = [n]; var v = Date.now() + Math.random()",
    "class A {} function f() { return this }",
    "console.log('a', { b: [1] }); console.log('x'.repeat(99999)); ({ list })",
    "await tools.echo({ value: 1 })",
    "await tools.missing()",
    "await new Promise((wake) => { setInterval(() => {}, 1); setTimeout(wake, 2) }); setTimeout(() => {}, 9999)",
    "(async () => { throw new RangeError('lost') })(); new Promise((_, reject) => reject(1)); 0",
    "const task = 1, URL = 2, broken = null.x",
    "throw { code: 1 }",
]


@pytest.mark.parametrize("patch", [PATCH_ALL, POLLUTE], ids=["replaced", "added"])
@pytest.mark.parametrize(
    "replacement", ["function () { throw 1 }", "function () {}", "function () { return Symbol.iterator }"]
)
def test_no_patched_built_in_stops_the_repl(open_session, patch, replacement):
    session = open_session(tools={"echo": lambda value: value})
    for code in [patch % replacement, *CELLS]:
        result = session.eval(code)
        assert not result.rolled_back, (code, result.reply)
    assert session.eval("'still ' + 'here'").text == "still here"
    assert session.eval("undo(); [n, await tools.echo({ value: 2 })]").reply == "<result>[ 6, 2 ]</result>"


def test_a_to_json_on_arrays_changes_nothing_of_ours(open_session):
    session = open_session(tools={"echo": lambda value: value})
    assert session.eval("Array.prototype.toJSON = () => 'x'; 1").reply == "<result>1</result>"
    assert session.eval("await tools.echo({ value: 2 })").value == 2
