"""Gives each tagged template in a function an id, by which its strings array keeps its identity across compaction.

    () => sql`a ${b}`         () => sql(...$repl.template("id")`a ${b}`)

Compaction compiles a function's text again, and the engine then creates a new array. The other half is
runtime/js/state/templates.js.
"""

__lazy_modules__ = ["hashlib"]

import hashlib
import re

from tree_sitter import Node

from jsrepl.transpile.cell.bindings import CLASSES
from jsrepl.transpile.cell.hidden import follows_new, wrap_hidden
from jsrepl.transpile.parse.nodes import FUNCTIONS, get_field
from jsrepl.transpile.parse.unit import Unit

# A template after an operator or an opening bracket has no tag.
_BACKTICK = re.compile(rb"`(?<![(\[,=:+?]`)(?<![,=:+?] `)")
_COMPILED_AGAIN = FUNCTIONS | CLASSES


def mark_tagged_templates(unit: Unit) -> None:
    digest = b""
    for match in _BACKTICK.finditer(unit.output):
        template = unit.root.named_descendant_for_byte_range(*match.span())
        if not template or template.type != "template_string" or template.start_byte != match.start():
            continue
        call = template.parent
        if call and call.type == "call_expression" and _needs_id(unit, call, template):
            digest = digest or hashlib.sha256(unit.source).hexdigest()[:16].encode()
            before = b'(...$repl.template("%b-%d")' % (digest, template.start_byte)
            wrap_hidden(unit, *template.byte_range, before, b")")


def _needs_id(unit: Unit, call: Node, template: Node) -> bool:
    tag = get_field(call, "function")
    # `String.raw` does not retain the array. After `new`, the parentheses would be the constructor's arguments.
    if (
        tag == template
        or unit.get_text(tag) == b"String.raw"
        or tag.type == "new_expression"
        or follows_new(unit, call)
    ):
        return False
    ancestor: Node | None = unit.root
    while ancestor and ancestor != call and ancestor.type not in _COMPILED_AGAIN:
        ancestor = ancestor.child_with_descendant(call)
    return ancestor != call
