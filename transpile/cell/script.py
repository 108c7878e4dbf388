"""Turns a cell into its script: one expression, a strict async function that resolves to the cell's value.

    const a: number = 1; a + 1

    (async function ($repl) {"use strict";$repl:{$repl.declare("a");(a = 1);$repl.const("a");; return (a + 1)
    ;break $repl}})

`$repl` holds the guest's helpers (runtime/js/core/main.js). Journals store scripts, so a helper stays permanently.
"""

__lazy_modules__ = ["hashlib", "jsrepl.transpile.cell.imports"]

import hashlib
import re

from jsrepl.transpile.cell.awaits import check_awaits
from jsrepl.transpile.cell.closures import register_closures
from jsrepl.transpile.cell.completion import VALUE, capture_value
from jsrepl.transpile.cell.declarations import Globals
from jsrepl.transpile.cell.imports import lower_cell_imports
from jsrepl.transpile.cell.instrumentation import instrument_code
from jsrepl.transpile.cell.top_level import mark_top_level
from jsrepl.transpile.errors import locate_offset
from jsrepl.transpile.parse.nodes import get_named_children
from jsrepl.transpile.parse.unit import Unit
from jsrepl.transpile.reading import read_unit

_RESERVED = re.compile(rb"\$repl(?:\$[\w$]*)?")


class CompiledCell:
    """A transpiled cell: its `script`, and the top-level `names` that it declares, in order."""

    def __init__(self, unit: Unit, names: list[str], *, is_marked: bool) -> None:
        script = unit.render()
        self._closures = None if is_marked else register_closures(script)
        self.script = self._closures.render() if self._closures else script
        self.names = names
        self.unit = unit

    def to_source_column(self, line: int, column: int) -> int:
        """Returns the column in the source of a position that QuickJS, which counts bytes, reports in the script."""
        return locate_offset(self.unit.source, self.to_source_offset(line, column))[1]

    def to_source_offset(self, line: int, column: int) -> int:
        """Returns the same position, as a byte offset in the source."""
        lines = self.script.encode().splitlines(keepends=True)
        if not 1 <= line <= len(lines):
            return 0
        offset = sum(map(len, lines[: line - 1])) + min(max(column - 1, 0), len(lines[line - 1].rstrip(b"\r\n")))
        return self.unit.to_source_offset(self._closures.to_source_offset(offset) if self._closures else offset)


def compile_cell(source: str) -> CompiledCell:
    """Transpiles a REPL cell, keeping what is needed to report errors against its source. Raises TranspileError."""
    unit = read_unit(source, is_cell=True)
    label = _create_label(unit)
    statements = get_named_children(unit.root)
    if unit.awaits:
        check_awaits(unit)
    imported: list[str] = []
    hoisted_imports = b""
    if b"import" in unit.source:
        imported, hoisted_imports = lower_cell_imports(unit, statements)
    instrument_code(unit)
    is_marked = mark_top_level(unit, statements)
    declared = Globals(unit, statements)
    stores_value = capture_value(unit, statements)
    before = b'(async function ($repl) {"use strict";%b%b%b:{%b' % (
        unit.helpers,
        b"let %b;" % VALUE if stores_value else b"",
        label,
        declared.build_prologue() + hoisted_imports,
    )
    after = b"\n;%bbreak %b}%b})" % (declared.build_epilogue(), label, b"return " + VALUE if stores_value else b"")
    unit.wrap_span(0, len(unit.source), before if unit.source else before + after, after if unit.source else b"")
    return CompiledCell(unit, list(dict.fromkeys([*imported, *map(bytes.decode, declared.names)])), is_marked=is_marked)


def transpile(source: str) -> str:
    """Turns a REPL cell into the script that the runtime evaluates. Raises TranspileError."""
    return compile_cell(source).script


def _create_label(unit: Unit) -> bytes:
    """Returns a label for the cell's block that the source cannot spell.

    The script ends by breaking out of that block. Should QuickJS ever read a source as closing the block early, the
    `break` is a syntax error and nothing runs.
    """
    if b"$repl" not in unit.source and b"\\u" not in unit.source:
        return b"$repl"
    for node in unit.find_tokens(_RESERVED, unit.root):
        if node.type.startswith(("identifier", "shorthand", "type_identifier")):
            raise unit.create_error(
                node, f"`{unit.get_text(node).decode()}` is reserved for the REPL: choose another name"
            )
    return b"$repl$" + hashlib.sha256(unit.source).hexdigest()[:24].encode()
