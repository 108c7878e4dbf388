"""Turns a cell's imports into calls of the guest's loader, which declares the names as globals.

    import a, { b as c } from "m"       await $repl.importNames("m",{"a":"default","c":"b"});
    import * as all from "m"            await $repl.importNames("m",{"all":null});
    import("m")                         $repl.import("m")

An import runs where it stands, so a cell can write a file and then import it. It is hoisted if a name is used above it.
"""

import json
import re

from tree_sitter import Node

from jsrepl.transpile.cell.import_clauses import Import, read_imports, redirect_dynamic_imports
from jsrepl.transpile.erase.scopes import find_references
from jsrepl.transpile.parse.unit import Unit

_WORD = re.compile(rb"[\w$\x80-\xff]+")


def lower_cell_imports(unit: Unit, statements: list[Node]) -> tuple[list[str], bytes]:
    """Returns the names that the imports declare, and what must run before the cell's first statement."""
    if metas := redirect_dynamic_imports(unit, b"$repl"):
        raise unit.create_error(metas[0], "A cell has no `import.meta`: write the path itself")
    imports = read_imports(unit, statements)
    first_use: dict[str, int] = {}
    for node in find_references(unit, unit.root).nodes if imports else ():
        name = unit.get_text(node).decode(errors="replace")
        first_use[name] = min(node.start_byte, first_use.get(name, node.start_byte))
    for found in imports:
        unit.erase_statement(found.statement)
    mentioned = _find_mentions(unit, imports)
    declared: list[str] = []
    hoisted = b""
    for statement, specifier, names in imports:
        # As in tsc, a name that is used only as a type vanishes. One that is not used at all is for a later cell.
        expected = {local: name for local, name in names.items() if local in first_use or local not in mentioned}
        if names and not expected:
            continue
        declared += expected
        call = b"await $repl.importNames(%b);" % json.dumps([specifier, expected], separators=(",", ":"))[1:-1].encode()
        if any(first_use.get(local, statement.end_byte) < statement.start_byte for local in expected):
            hoisted += call
        else:
            unit.wrap(statement, b";" + call)
    return declared, hoisted


def _find_mentions(unit: Unit, imports: list[Import]) -> set[str]:
    """Returns the imported names that stand in a type, or as a variable's name, outside the import statements."""
    names = {name.encode() for found in imports for name in found.names}
    rest = bytearray(unit.source)
    for start, end in (found.statement.byte_range for found in imports):
        rest[start:end] = unit.blanks[start:end]
    return {
        word[0].decode()
        for word in (_WORD.finditer(bytes(rest)) if names else ())
        if word[0] in names and (unit.is_erased(*word.span()) or unit.get_node_at(word.start()).type == "identifier")
    }
