"""Lowers the members of an enum to statements. objects.py puts the function around them.

    A, B = 5, C = "c"
    E[E["A"] = 0] = "A"; E[E["B"] = 5] = "B"; E["C"] = "c";

As under tsc, a value maps back to its name unless it is a string that can be told from the source.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from jsrepl.transpile.parse.nodes import find_token, get_field, get_named_children
from jsrepl.transpile.parse.unit import Unit

_INTEGER = re.compile(rb"-?(?:0|[1-9]\d{0,14})")
_NAMES_AND_NUMBERS = ("identifier", "member_expression", "subscript_expression", "number")
# The parser sees `!=` for `&&` and `||`.
_CHOICES = ("!=", "??")


def _get_name_node(member: Node) -> Node:
    return get_field(member, "name") if member.type == "enum_assignment" else member


def _format_member_key(unit: Unit, member: Node) -> bytes:
    """Returns the member's name as a string literal."""
    name = _get_name_node(member)
    if name.type == "computed_property_name":
        name = get_named_children(name)[0]
    if name.type not in ("property_identifier", "string", "template_string") or unit.has_line_break(*name.byte_range):
        raise unit.create_error(name, "An enum member is named by an identifier or a string")
    return b'"%b"' % unit.get_text(name) if name.type == "property_identifier" else unit.get_text(name)


def get_member_names(unit: Unit, body: Node) -> list[bytes]:
    """Returns the names of an enum's members, without quotes."""
    return [_format_member_key(unit, member)[1:-1] for member in get_named_children(body)]


def _iterate_summands(expression: Node) -> Iterator[Node]:
    """Yields the operands of `a + (b + c)`, or else the expression itself."""
    pending = [expression]
    while pending:
        node = pending.pop()
        if node.type == "parenthesized_expression" or (node.type == "binary_expression" and find_token(node, "+")):
            pending += get_named_children(node)
        else:
            yield node


def _is_string_expression(value: Node) -> bool:
    return any(node.type in ("string", "template_string") for node in _iterate_summands(value))


def _may_be_constant(value: Node) -> bool:
    """Returns whether tsc might work it out.

    It looks into names and arithmetic, and not into a call, a cast or a choice.
    """
    return all(
        node.type in _NAMES_AND_NUMBERS or (node.type == "binary_expression" and node.children[1].type not in _CHOICES)
        for node in _iterate_summands(value)
    )


def lower_members(unit: Unit, body: Node, owner: bytes) -> None:
    """Turns each member into a statement that sets it on `holder`."""
    following: int | bytes | None = 0
    for child in body.children[1:-1]:
        if child.is_extra:
            continue
        if child.type == ",":
            unit.erase(child)
            continue
        key = _format_member_key(unit, child)
        slot = b"%b[%b]" % (owner, key)
        unit.erase(_get_name_node(child))
        value = child.child_by_field_name("value")
        if value is None:
            if following is None:
                raise unit.create_error(child, "An enum member after a string member needs a value: add `= …`")
            text = b"%d" % following if isinstance(following, int) else following
            unit.wrap(child, b"%b[%b = %b] = %b;" % (owner, slot, text, key))
        elif _is_string_expression(value):
            unit.wrap(child, slot, b";")
            following = None
            continue
        elif _INTEGER.fullmatch(text := unit.get_text(value)) or not _may_be_constant(value):
            unit.wrap(child, b"%b[%b" % (owner, slot), b"] = %b;" % key)
        else:
            unit.wrap(child, slot, b'; if (typeof %b !== "string") %b[%b] = %b;' % (slot, owner, slot, key))
        following = int(text) + 1 if _INTEGER.fullmatch(text) else slot + b" + 1"
