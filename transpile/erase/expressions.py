"""Erases the types inside expressions, keeping the same grouping and the same ends of statements.

    f<T>(a!) + <T>b + (c as T)          a + b as T * c          <T>{ a: 1 }
    f   (a ) +    b + (c     )         (a + b     ) * c        (   { a: 1 })

Where the grammar may read `<`, `as` or a line break otherwise than tsc, a visitor records the offset for repair/.
"""

import re
from collections.abc import Sequence

from tree_sitter import Node

from jsrepl.transpile.parse.grammar import get_field_id, get_kind_id
from jsrepl.transpile.parse.lexer import GAP, Lexer
from jsrepl.transpile.parse.nodes import ASSERTIONS, find_token, get_code_end, get_named_children
from jsrepl.transpile.parse.type_syntax import may_follow_type_arguments
from jsrepl.transpile.parse.unit import Unit

_LINE_END = rb"[ \t\r]*(?=\n|/[/*])" + GAP
_THEN_OPENER = re.compile(_LINE_END + rb"[(\[`]", re.DOTALL)
_THEN_OPENER_OR_SIGN = re.compile(_LINE_END + rb"(?:[(\[`/<]|\+(?!\+)|-(?!-))", re.DOTALL)
_PLAIN_COMPARISON = re.compile(rb"=|\s*[\w.]+\s*[;)?!*+-]")
# The grammar also takes `+1`, `typeof f()` and `typeof a?.b` for types.
_NOT_ALWAYS_A_TYPE = re.compile(rb"\+|typeof")
_OPERAND_END = re.compile(rb"\s*[,;)\]}]")

_ANGLE_BRACKETS = ("<", "<<")
_OPERATOR = get_field_id("operator")
_BLOCK = get_kind_id("statement_block")
_OBJECT = get_kind_id("object")
_TIGHTER_THAN_AS = (b"*", b"/", b"%", b"+", b"-", b"<", b">")
_LOOSER_THAN_AS = frozenset(b"== != === !== & | ^ && || ??".split())
_NEEDS_PARENTHESES = ("object", "function_expression", "generator_function", "class")
_STARTS_WITH_OPERAND = ASSERTIONS | {
    "binary_expression",
    "call_expression",
    "instantiation_expression",
    "member_expression",
    "non_null_expression",
    "subscript_expression",
}
# The grammar nests these wrongly around types (`a + f<T>(x)` is a call of `a + f`), so only their order is used.
_UNBRACKETED = _STARTS_WITH_OPERAND | {"await_expression", "type_assertion", "unary_expression", "update_expression"}


def visit_binary(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `f<T>` that was read as two comparisons"""
    operator = node.child_by_field_id(_OPERATOR)
    if operator and operator.type in _ANGLE_BRACKETS and not _PLAIN_COMPARISON.match(unit.masked, operator.end_byte):
        end = unit.types.find_arguments_end(operator.start_byte)
        if end is not None and may_follow_type_arguments(unit.masked, end):
            unit.ambiguous_offsets.append(operator.start_byte)
            return ()
    return node.children


def visit_type_arguments(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `f<T>(a)`, or two comparisons that were read as that"""
    start, end = node.byte_range
    is_type = not _NOT_ALWAYS_A_TYPE.search(unit.masked, start, end) or unit.types.find_arguments_end(start) == end
    if is_type and (unit.masked.startswith(b"(", end) or may_follow_type_arguments(unit.masked, end)):
        unit.erase_span(start, end)
    else:
        unit.comparisons.append(start)
    return ()


def visit_update(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `a++`, then a line that starts with a bracket"""
    end = node.end_byte
    if _THEN_OPENER.match(unit.masked, end) and unit.masked[end - 1] in b"+-":
        _flag_ambiguous_line_end(unit, end)
    return node.children


def _flag_ambiguous_line_end(unit: Unit, end: int) -> None:
    if Lexer(unit.masked, end).on_new_line:
        unit.ambiguous_offsets.append(end)


def visit_parentheses(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `(a: T)`, which only Flow allows"""
    children = node.children
    if len(children) > 3 and (annotation := find_token(node, "type_annotation")):
        raise unit.create_error(annotation, "Unexpected `:`: to assert a type, write `value as Type`")
    return children


def visit_await(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `await a`, which later passes need"""
    unit.awaits.append(node)
    return node.children


def visit_non_null(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `a!`"""
    unit.set_byte(node.end_byte - 1, " ")
    return node.children


def visit_arrow(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `<T>(a): U => b`"""
    unit.functions.append(node)
    children = node.children
    body = children[-1]
    if body.kind_id == _BLOCK and _THEN_OPENER_OR_SIGN.match(unit.masked, body.end_byte):
        _flag_ambiguous_line_end(unit, body.end_byte)
    elif body.kind_id == _OBJECT and len(get_named_children(body)) > 1:
        raise unit.create_error(body, "After `=>`, a `{` starts a block: to return an object, write `=> ({ … })`")
    if len(children) > 3 and unit.has_line_break(node.start_byte, body.start_byte):
        _keep_arrow_head_together(unit, node)
    return children


def _keep_arrow_head_together(unit: Unit, arrow: Node) -> None:
    """Moves an arrow's parentheses.

    No line may end between `async` or `return` and `(`, nor between `)` and `=>`: move the parentheses.
    """
    parameters = arrow.child_by_field_name("parameters")
    if parameters is None:
        return
    start, end = parameters.byte_range
    generics = arrow.child_by_field_name("type_parameters")
    if generics and unit.has_line_break(generics.start_byte, start):
        unit.set_byte(start, " ")
        unit.wrap(generics, b"(")
    fingerprint = find_token(arrow, "=>")
    if fingerprint and unit.has_line_break(end, fingerprint.start_byte):
        unit.set_byte(end - 1, " ")
        unit.wrap(fingerprint, b")")


def visit_angle_assertion(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `<T>a`"""
    types, operand = get_named_children(node)
    unit.erase(types)
    first = operand
    while first.type in _STARTS_WITH_OPERAND and first.children[0].type != "super":
        first = first.children[0]
    # Bare, these would start a block or a declaration, and a line break would end a `return`.
    if first.type in _NEEDS_PARENTHESES or unit.has_line_break(node.start_byte, operand.start_byte):
        unit.wrap_span(node.start_byte, get_code_end(first), b"(", b")")
    return (operand,)


def visit_assertion(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `a as T` and `a satisfies T`"""
    children = node.children
    operand, written = children[0], children[-1]
    start, end = written.byte_range
    unit.erase_span(operand.end_byte, end)
    if not _OPERAND_END.match(unit.masked, end) or unit.masked.find(b"\n", start, end) >= 0:
        after = Lexer(unit.masked, end)
        if unit.types.find_type_end(start) not in (end, None) or (
            after.on_new_line and after.token[:1] in (b"(", b"[", b"`")
        ):
            unit.ambiguous_offsets.append(start)
        elif after.token in _TIGHTER_THAN_AS and node.id not in unit.regrouped:
            _regroup(unit, node)
    return (operand,)


def _regroup(unit: Unit, assertion: Node) -> None:
    """Parenthesizes assertions.

    `a + b as T * c` means `(a + b) * c`. Put in the parentheses for a whole chain of operators concurrently.
    """
    top = assertion
    while (parent := top.parent) and parent.type in _UNBRACKETED and top != parent.child_by_field_name("index"):
        top = parent
    start = None
    has_operator = False
    pending: list[tuple[Node, Node | None]] = [(top, None)]
    while pending:
        node, parent = pending.pop()
        if node.type in _UNBRACKETED:
            children = node.children[:1] if node.type == "subscript_expression" else node.children
            pending += [(child, node) for child in reversed(children) if not child.is_extra]
            continue
        assert parent is not None
        start = node.start_byte if start is None else start
        if parent.type == "binary_expression" and not node.is_named:
            has_operator = unit.get_text(node) not in _LOOSER_THAN_AS
            start = start if has_operator else None
        elif node.type in ("as", "satisfies"):
            unit.regrouped.add(parent.id)
            if has_operator and Lexer(unit.masked, parent.end_byte).token in _TIGHTER_THAN_AS:
                unit.wrap_span(start, parent.end_byte, b"(", b")")
                has_operator = False
                if start == top.start_byte:
                    _end_previous_statement(unit, top)


def _end_previous_statement(unit: Unit, node: Node) -> None:
    """Inserts a semicolon where needed. A `(` put at the start of a statement must not call the line before."""
    while (parent := node.parent) and parent.start_byte == node.start_byte and node.type != "expression_statement":
        node = parent
    if parent and parent.type in ("program", "statement_block", "switch_case", "switch_default"):
        before = node.prev_sibling
        while before and before.is_extra:
            before = before.prev_sibling
        if before:
            unit.wrap_span(-1, get_code_end(before), b"", b";")
