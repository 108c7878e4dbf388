"""Cells give the values that tsc 5.9.3 and Node gave. The cells in corners.json are model-written."""

import json
from pathlib import Path

import pytest

from jsrepl.transpile import strip_types, transpile

SHARED = json.loads((Path(__file__).parents[2] / "fixtures/cases/typescript.json").read_text("utf-8"))
CORNERS = json.loads(Path(__file__).with_name("corners.json").read_text("utf-8"))

# The grammar fails on this, so whatever follows it goes through the repair pass.
NEEDS_REPAIR = "let in_use = 1\nin_use;\n"


@pytest.mark.parametrize("case", SHARED + CORNERS, ids=lambda case: case.get("name") or case["code"][:50])
def test_cell_keeps_its_value_and_its_lines(case, run):
    code = case["code"]
    assert run(code) == case["expect"]
    assert strip_types(code).count("\n") - code.count("\n") in (0, 2 * ("@" in code))
    assert transpile(code).count("\n") == code.count("\n") + 1


@pytest.mark.slow
@pytest.mark.parametrize("case", SHARED + CORNERS, ids=lambda case: case.get("name") or case["code"][:50])
def test_repairs_and_trailing_comments_change_nothing(case, run):
    code = case["code"]
    if "`" not in code and "\\\n" not in code:
        code = code.replace("\r", "").replace("\n", " // why;\r\n")
    assert run(f"{NEEDS_REPAIR}{code} // end") == case["expect"]


def test_types_become_spaces():
    assert strip_types("let n: number = f<T>(x!) as N;") == "let n         = f   (x )     ;"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('import { a, type B } from "m"; import type C from "c";', 'import { a, } from "m"; ;'),
        ('import { unused } from "m";', 'import { unused } from "m";'),
        ('export { type A, b }; export type * from "t";', "export { b }; ;"),
        ("export interface I {}\nexport const a: I = {};", "; export const a = {};"),
        ("export default abstract class A {}", "export default class A {}"),
        ("export enum E { E }", 'export var E; (function (E) { E[E["E"] = 0] = "E"; })(E || (E = {}));'),
    ],
)
def test_a_module_keeps_its_imports_and_exports_of_values(source, expected):
    assert strip_types(source).split() == expected.split()


@pytest.mark.parametrize(
    "source",
    [
        "#!/usr/bin/env node\nimport a from 'a'\nexport default await import('b')\n",
        "class A { *items() {} static async *[Symbol.asyncIterator]() {} get ['a']() {} }",
        "const f = () => {}\n[1].map(f)\nlet i = 0\ni++\n(i)",
        "f(i < n, i > -1); i < xs.length && xs[i] > -1; i < unique.length",
        "let\nx = new\nA() // why\r\nusing r = open()",
    ],
)
def test_plain_javascript_is_unchanged(source):
    assert strip_types(source) == source
