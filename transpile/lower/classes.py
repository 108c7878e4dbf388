"""Erases a class's types and modifiers, and lowers its parameter properties.

    abstract class A<T> implements I { abstract m(): T; constructor(private a: T) {} }
             class A                 { a; ;             constructor(        a   ) { this.a = a;} }

It keeps the members that tsc keeps when it targets current JavaScript, so fields are defined and not assigned.
"""

__lazy_modules__ = ["jsrepl.transpile.lower.decorators"]

import re
from collections.abc import Sequence

from tree_sitter import Node

from jsrepl.transpile.lower.decorators import lower_class
from jsrepl.transpile.lower.members import Member
from jsrepl.transpile.parse.lexer import Lexer
from jsrepl.transpile.parse.nodes import find_token, get_field, get_named_children
from jsrepl.transpile.parse.unit import Unit

_TYPE_MODIFIERS = frozenset({"accessibility_modifier", "override_modifier", "readonly"})
_TYPE_MEMBERS = frozenset({"method_signature", "abstract_method_signature", "index_signature"})
_NAMES = frozenset({"property_identifier", "private_property_identifier", "string", "number", "computed_property_name"})
_AT_LINE_END = re.compile(rb"[ \t\r]*[\n/]")
_CONSTRUCTOR_NAMES = (b"constructor", b'"constructor"', b"'constructor'")


def visit_class(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `class A<T> extends B<T> implements I {…}`"""
    unit.functions.append(node)
    below: list[Node] = []
    for child in node.children:
        kind = child.type
        if kind == "abstract":
            _erase_modifier(unit, child)
        elif kind == "type_parameters":
            below.append(child)
        elif kind == "class_heritage":
            below += _visit_heritage(unit, child)
    body = get_field(node, "body")
    members = []
    decorators: list[Node] = []
    may_need_lowering = unit.has_at_sign
    for child in body.named_children:
        kind = child.type
        if kind in ("method_definition", "public_field_definition"):
            member = Member(child, decorators, "method" if kind == "method_definition" else "field")
            decorators = []
            if _erase_member_types(unit, member, below):
                members.append(member)
                may_need_lowering |= member.kind == "accessor"
        elif kind == "decorator":
            decorators.append(child)
        elif kind in _TYPE_MEMBERS:
            unit.erase_statement(child)
        else:
            below.append(child)
    if may_need_lowering:
        below += lower_class(unit, node, members)
    for member in members:
        if member.kind == "method" and not member.is_static and unit.get_text(member.name) in _CONSTRUCTOR_NAMES:
            _lower_parameter_properties(unit, node, member.node)
    return below


def _erase_modifier(unit: Unit, modifier: Node) -> None:
    start, end = modifier.byte_range
    if _AT_LINE_END.match(unit.masked, end) and Lexer(unit.masked, end).on_new_line:
        # There it is a name.
        unit.ambiguous_offsets.append(start)
    unit.erase_span(start, end)


def _visit_heritage(unit: Unit, heritage: Node) -> list[Node]:
    """Visits `extends B<T> implements I`"""
    below = []
    for clause in get_named_children(heritage):
        for part in get_named_children(clause) if clause.type == "extends_clause" else [clause]:
            if part.type in ("type_arguments", "implements_clause"):
                unit.erase(part)
            else:
                below.append(part)
    return below


def _erase_member_types(unit: Unit, member: Member, below: list[Node]) -> bool:
    """Erases a member's modifiers and marks. False when all of it goes, because it only declares a type."""
    node = member.node
    children = node.children
    index = 0
    while (kind := (child := children[index]).type) not in _NAMES:
        index += 1
        if kind in _TYPE_MODIFIERS or kind == "accessor":
            _erase_modifier(unit, child)
            if unit.get_text(child) == b"accessor":
                member.kind = "accessor"
        elif kind in ("abstract", "declare"):
            _erase_modifier(unit, child)
            unit.erase_statement(node)
            return False
        elif kind == "decorator":
            member.decorators.append(child)
        else:
            member.is_static |= kind.startswith("static")
            if kind.endswith(("get", "set")):
                member.kind = kind[-3:] + "ter"
    member.name = child
    if index and member.kind != "accessor" and not member.decorators and _continues_expression(unit, member):
        unit.set_byte(node.start_byte, ";")
    for mark in children[index + 1 :]:
        if not mark.is_extra:
            if mark.type in ("?", "!"):
                unit.erase(mark)
            break
    below += children[index:]
    # With its type gone, a bare field named `get` or `static` would become a modifier of the next member.
    is_bare = member.kind == "field" and children[-1].type in ("type_annotation", "?", "!") and not member.decorators
    if is_bare and not unit.source.startswith(b";", node.end_byte):
        unit.wrap(node, b"", b";")
    return True


def _continues_expression(unit: Unit, member: Member) -> bool:
    """Returns whether the member, without its modifiers, could be read as continuing the field before it."""
    head = bytes(unit.output[member.node.start_byte : member.name.end_byte])
    return head.startswith(b" ") and Lexer(head).token in (b"[", b"*", b"in", b"instanceof")


def _lower_parameter_properties(unit: Unit, class_: Node, constructor: Node) -> None:
    """Lowers `constructor(private a: T)`"""
    names = []
    for parameter in get_field(constructor, "parameters").named_children:
        modifiers = [child for child in parameter.children if child.type in _TYPE_MODIFIERS]
        if not modifiers:
            continue
        name = get_field(parameter, "pattern")
        if name.type != "identifier":
            raise unit.create_error(
                name, "A parameter property needs a plain name: assign to `this` in the body instead"
            )
        names.append(unit.get_text(name))
        unit.erase_span(modifiers[0].start_byte, modifiers[-1].end_byte)
    if not names:
        return
    unit.wrap(get_field(class_, "body").children[0], b"", b"".join(b" %b;" % name for name in names))
    assignments = b"".join(b" this.%b = %b;" % (name, name) for name in names)
    block = get_field(constructor, "body")
    if call := _find_super_call(block):
        # This goes outside whatever a later pass wraps around the call.
        unit.wrap_span(-1, call.end_byte, b"", b";" + assignments)
    elif (heritage := find_token(class_, "class_heritage")) and find_token(heritage, "extends_clause"):
        raise unit.create_error(
            constructor, "With parameter properties, `super(…)` must be a statement of the constructor"
        )
    else:
        unit.wrap(block.children[0], b"", assignments)


def _find_super_call(block: Node) -> Node | None:
    pending = get_named_children(block)[::-1]
    while pending:
        statement = pending.pop()
        if statement.type == "try_statement":
            pending += reversed(get_named_children(get_field(statement, "body")))
        elif statement.type == "expression_statement":
            call = statement.children[0]
            if call.type == "call_expression" and call.children[0].type == "super":
                return call
    return None
