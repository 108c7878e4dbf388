"""Erases the imports and exports of types, and a cell's `export` keywords. Later passes lower what is left.

import type { A } from "a"          ;
import { b, type C } from "b"       import { b,        } from "b"
export const d = 1                         const d = 1              (in a cell)
"""

from collections.abc import Sequence

from tree_sitter import Node

from jsrepl.transpile.parse.lexer import Lexer
from jsrepl.transpile.parse.nodes import TYPE_DECLARATIONS, find_token, get_named_children
from jsrepl.transpile.parse.unit import Unit

_NO_REEXPORTS = "A cell exports nothing: write `import` in place of `export`"
_COMMONJS = "`import … = require(…)` and `export =` need CommonJS: use `import … from` and `export default`"


def visit_import(unit: Unit, node: Node) -> Sequence[Node]:
    if find_token(node, "type"):
        unit.erase_statement(node)
    elif not unit.is_cell:
        if find_token(node, "import_require_clause"):
            raise unit.create_error(node, _COMMONJS)
        clause = find_token(node, "import_clause")
        _erase_type_specifiers(unit, clause and find_token(clause, "named_imports"))
    return ()


def visit_export(unit: Unit, node: Node) -> Sequence[Node]:
    inner = node.child_by_field_name("declaration") or node.child_by_field_name("value")
    if inner is not None and inner.type not in TYPE_DECLARATIONS:
        if unit.is_cell:
            erase_export_keywords(unit, node)
        return (inner,)
    # The original is read because a repair hides the `type` of `export type *`.
    keyword = Lexer(unit.source, node.start_byte).peek().token
    if inner is not None or keyword in (b"type", b"as"):
        unit.erase_statement(node)
    elif keyword == b"=":
        raise unit.create_error(node, "A cell exports nothing: remove `export =`" if unit.is_cell else _COMMONJS)
    elif not unit.is_cell:
        _erase_type_specifiers(unit, find_token(node, "export_clause"))
    elif node.child_by_field_name("source") and _has_values(find_token(node, "export_clause")):
        raise unit.create_error(node, _NO_REEXPORTS)
    else:
        unit.erase_statement(node)
    return ()


def erase_export_keywords(unit: Unit, statement: Node) -> None:
    for child in statement.children:
        if child.type in ("export", "default"):
            unit.erase(child)


def _has_values(specifiers: Node | None) -> bool:
    return specifiers is None or not all(find_token(specifier, "type") for specifier in get_named_children(specifiers))


def _erase_type_specifiers(unit: Unit, specifiers: Node | None) -> None:
    for specifier in get_named_children(specifiers) if specifiers else ():
        if find_token(specifier, "type"):
            after = Lexer(unit.masked, specifier.end_byte)
            unit.erase_span(specifier.start_byte, after.end if after.token == b"," else specifier.end_byte)
