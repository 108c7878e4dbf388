"""Computes what was called when QuickJS says only "not a function".

The position that it gives is that of the last name or operator that it evaluated before the call. In `f(g(x))` that is
`x`, whichever of `f` and `g` is at fault, so there may be several answers.
"""

import re

from tree_sitter import Node

from jsrepl.transpile.parse.nodes import FUNCTIONS, get_field
from jsrepl.transpile.parse.unit import Unit

_CALLEE_FIELDS = {"call_expression": "function", "new_expression": "constructor"}
_SURELY_A_FUNCTION = re.compile(
    r"console\.(log|error|warn)|JSON\.(parse|stringify)|Object\.(keys|values|entries|fromEntries)|Array\.from"
    r"|Promise\.all(Settled)?|Math\.(max|min|round|floor|abs)|String|Number|Map|Set|Date|Error|tools\.\w+"
)
_ARGUMENTS = re.compile(r"\([^()]+\)")
_MAX_CHARS = 60


def find_callees(unit: Unit, offset: int) -> list[str]:
    """Returns the text of each callee that may have failed with this position, innermost first."""
    found = []
    node = unit.get_node_at(offset)
    while (parent := node.parent) and not node.type.endswith(("statement", "declarator")):
        # The engine notes the position of the `x` of `x => …` before it sees that a function starts there.
        if (parent.type in FUNCTIONS and parent.start_byte != offset) or _evaluates_more(unit, parent, node):
            break
        if callee := parent.child_by_field_name(_CALLEE_FIELDS.get(parent.type, "none")):
            found.append(_shorten_callee(unit.get_text(callee).decode(errors="replace")))
        node = parent
    return [callee for callee in found if not _SURELY_A_FUNCTION.fullmatch(callee)] or found


def find_method_receiver(unit: Unit, offset: int, method: str, line: int) -> str | None:
    """Returns the text of the receiver in the innermost call of `method` that holds `offset`, if that spans `line`."""
    node: Node | None = unit.get_node_at(offset)
    while node and not node.type.endswith(("statement", "declarator")):
        callee = node.child_by_field_name("function") if node.type == "call_expression" else None
        name = callee and callee.child_by_field_name("property")
        if callee and name and unit.get_text(name) == method.encode():
            is_on_line = node.start_point.row < line <= node.end_point.row + 1
            receiver = unit.get_text(get_field(callee, "object")).decode(errors="replace")
            return _shorten_callee(receiver) if is_on_line else None
        node = node.parent
    return None


def _evaluates_more(unit: Unit, parent: Node, child: Node) -> bool:
    """Returns whether `parent` continues, after `child`, to something that has a position of its own."""
    if parent.type in FUNCTIONS:
        return False
    if parent.type == "member_expression":
        is_constructor = parent.parent is not None and parent.parent.type == "new_expression"
        return child == parent.children[0] and not is_constructor
    pending = [node for node in parent.children if node.start_byte >= child.end_byte]
    while pending:
        node = pending.pop()
        if node.type == "identifier" and not unit.is_erased(*node.byte_range):
            return True
        if node.type not in FUNCTIONS:
            pending += node.named_children
    return False


def _shorten_callee(callee: str) -> str:
    text = re.sub(r"\s*\n\s*", "", callee[-10 * _MAX_CHARS :]).removeprefix("await ")
    text = _ARGUMENTS.sub("(…)", text)
    return text if len(text) <= _MAX_CHARS else "…" + text[-_MAX_CHARS:]
