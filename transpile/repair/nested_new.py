"""Puts parentheses into a `new` of a `new`, where QuickJS would give the inner one every list of arguments.

new new Factory(1)(2)
new (new Factory(1))(2)
"""

from jsrepl.transpile.parse.unit import Unit

_CHAIN = ("call_expression", "member_expression", "non_null_expression", "subscript_expression")


def group_inner_news(unit: Unit, outer: int, inner: list[int]) -> None:
    """Parenthesizes inner `new` expressions.

    The offsets are those of each `new`. The parser saw only the outer one, so later arguments look like calls.
    """
    node = unit.get_node_at(outer).parent
    ends: list[int] = []
    while node is not None and len(ends) <= len(inner):
        if node.child_by_field_name("arguments"):
            ends.append(node.end_byte)
        parent = node.parent
        node = parent if parent and parent.type in _CHAIN and parent.start_byte == outer else None
    for start, end in zip(reversed(inner), ends[:-1], strict=False):
        unit.wrap_span(start, end, b"(", b")")
