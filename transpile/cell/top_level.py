"""Marks the functions of a cell in which only top-level ones could be kept, which spares closures.py a second parse.

    function f(a) {}              function f(/*$:e*/a) {}
    const o = { f: x => x }       const o = { f: x/*$:e*/ => x }
    rows.map(x => x + 1)          unchanged: it is hardly ever kept

Top-level names are globals, so such a function captures nothing, and its mark does not depend on any other pass.
"""

import re

from tree_sitter import Node

from jsrepl.transpile.cell.bindings import CLASSES, Scope, find_captures
from jsrepl.transpile.cell.closures import BLOCKS, is_transient_callback
from jsrepl.transpile.cell.declarations import is_using
from jsrepl.transpile.cell.marks import LOOKS_LIKE_A_MARK, find_mark_offset, mark_class, mark_function
from jsrepl.transpile.parse.nodes import FUNCTIONS, get_field, get_named_children
from jsrepl.transpile.parse.unit import Unit

_SCOPES = BLOCKS | FUNCTIONS | CLASSES
_NO_LOCALS = Scope(None, {})
# With these, a class is lowered, or its members get dormant code, which must go around their final text.
_REWRITES_MEMBERS = re.compile(rb"[@#]|accessor|static")
# Finding a node's parent is slow, and data may nest to any depth.
_MAX_DEPTH = 8


def mark_top_level(unit: Unit, statements: list[Node]) -> bool:
    """Marks all that could be kept, and returns True. If that takes closures.py, it edits nothing and returns False."""
    if unit.declared_objects or unit.helpers:
        return False
    if not unit.functions:
        return True
    code = bytes(unit.output)
    if b"\\u" in code or LOOKS_LIKE_A_MARK.search(code):
        return False
    if b"using" in unit.source and any(is_using(unit, statement) for statement in statements):
        return False
    retained = []
    for node in unit.functions:
        ancestor = node.parent
        assert ancestor is not None
        if node.type in FUNCTIONS and ancestor.type == "arguments" and is_transient_callback(code, ancestor):
            continue
        if not (_is_top_level(ancestor) and _is_unedited(unit, node) and find_captures(node, _NO_LOCALS, code) == []):
            return False
        retained.append(node)
    for node in retained:
        if node.type in CLASSES:
            mark_class(unit, node, [])
        else:
            mark_function(unit, node, b"m" if node.type == "method_definition" else b"e", [])
    return True


def _is_top_level(ancestor: Node) -> bool:
    for _ in range(_MAX_DEPTH):
        if ancestor.type in _SCOPES:
            return False
        if (parent := ancestor.parent) is None:
            return True
        ancestor = parent
    return False


def _is_unedited(unit: Unit, node: Node) -> bool:
    """Returns whether the parts that marking looks at are in the script as they are in the tree."""
    if node.type in CLASSES:
        return not _REWRITES_MEMBERS.search(unit.source, *node.byte_range) and not any(
            unit.is_erased(*member.byte_range) for member in get_named_children(get_field(node, "body"))
        )
    if node.type == "method_definition" and get_field(node, "name").type == "computed_property_name":
        return False
    end = find_mark_offset(node)
    return not unit.is_erased(end - 1, end)
