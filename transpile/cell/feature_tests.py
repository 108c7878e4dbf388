"""Makes an unavailable tool or global read as `undefined`, so that code can test for it.

    if (tools.archive) …          if ($repl.listed(tools).archive) …
    const f = tools[name]         const f = $repl.listed(tools)[name]
    tools.archive?.()             $repl.listed(tools).archive?.()
    typeof fetch                  typeof $repl.listed(fetch)
    tools.archive()               unchanged: any name can be called, and the host answers with the closest one

`$repl.listed` gives back a `tools` or a `fetch` of the cell's own as it is.
"""

import re

from tree_sitter import Node

from jsrepl.transpile.cell.hidden import wrap_hidden
from jsrepl.transpile.parse.nodes import ASSERTIONS, find_token
from jsrepl.transpile.parse.unit import Unit

_NOT_PLAINLY_CALLED = re.compile(rb"tools(?![\w$]|\.[\w$]++[(<])")
# These exist only to say what to use instead.
_TYPEOF_A_STUB = re.compile(rb"(?<=typeof )(?:fetch|require)(?![\w$.(])")
_READS = frozenset({"member_expression", "subscript_expression"})
_AROUND = ASSERTIONS | {"parenthesized_expression", "non_null_expression"}
# Finding a node's parent is slow, and a chain may be of any length.
_MAX_CHAIN = 8


def mark_feature_tests(unit: Unit) -> None:
    """Wraps each `tools` from which a member is read that is not called at once, and each stub under `typeof`."""
    tested = [*filter(_may_be_tested, unit.find_tokens(_NOT_PLAINLY_CALLED, unit.root))]
    if b"typeof" in unit.source:
        tested += unit.find_tokens(_TYPEOF_A_STUB, unit.root)
    for node in tested:
        if node.type == "identifier":
            wrap_hidden(unit, *node.byte_range, b"$repl.listed(", b")")


def _may_be_tested(node: Node) -> bool:
    is_read = False
    for _ in range(_MAX_CHAIN):
        parent = node.parent
        if parent is None:
            break
        if parent.type in _READS and parent.children[0] == node:
            is_read = True
        elif parent.type == "call_expression":
            return is_read and find_token(parent, "?.") is not None
        elif parent.type not in _AROUND:
            return is_read and parent.type not in ("arguments", "decorator", "new_expression")
        node = parent
    return False
