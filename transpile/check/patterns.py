"""Analyses assignment targets: the names and patterns of declarations, parameters and assignments."""

from tree_sitter import Node

from jsrepl.transpile.check.abstract_values import AbstractValue, ArrayValue, ObjectLiteral, PromiseValue
from jsrepl.transpile.check.analysis import CONDITIONAL
from jsrepl.transpile.check.containers import copy_record
from jsrepl.transpile.check.walker import GLOBAL_OBJECT, Walker, holds_records
from jsrepl.transpile.parse.nodes import get_field, get_named_children, unwrap_expression

_NAMES = ("identifier", "shorthand_property_identifier_pattern")


def bind_target(walker: Walker, target: Node, value: AbstractValue, *, declares: bool) -> None:
    """Analyses `const target = value`, or `target = value`."""
    kind = target.type
    if kind in _NAMES:
        if declares:
            walker.declare(walker.get_text(target), value)
        else:
            walker.assign(target, value)
    elif kind == "object_pattern":
        _bind_object(walker, target, value, declares)
    elif kind == "array_pattern":
        _bind_array(walker, target, value, declares)
    elif kind in ("assignment_pattern", "object_assignment_pattern"):
        walker.visit_guarded(get_field(target, "right"), CONDITIONAL)
        # The elements of `{ items = [] }` are still those of `items`.
        keeps_elements = holds_records(value) and walker.get_text(get_field(target, "right")) == "[]"
        bind_target(walker, get_field(target, "left"), value if keeps_elements else None, declares=declares)
    elif kind == "rest_pattern":
        bind_target(walker, get_named_children(target)[0], None, declares=declares)
    elif kind == "member_expression":
        _set_property(walker, walker.visit(get_field(target, "object")), walker.get_text(get_field(target, "property")))
    elif kind == "subscript_expression":
        set_subscript(walker, target, value)
    elif kind == "non_null_expression":
        bind_target(walker, target.children[0], value, declares=declares)
    elif (inner := unwrap_expression(target)) != target:
        bind_target(walker, inner, value, declares=declares)
    else:
        walker.visit(target)


def read_key(walker: Walker, key: Node) -> str | None:
    """Returns the name in `{ name: … }` or `{ "name": … }`. Any other key is visited, and returns None."""
    if key.type == "property_identifier":
        name = walker.get_text(key)
        return None if "\\" in name else name
    walker.visit(key)
    return walker.read_string(key)


def _bind_object(walker: Walker, pattern: Node, value: AbstractValue, declares: bool) -> None:
    """Analyses `{ a, b: c, d = 1, ...rest }`. A field that has a default is allowed to be absent."""
    if value == GLOBAL_OBJECT:
        value = None
    for part in get_named_children(pattern):
        target, held = part, None
        if part.type == "pair_pattern":
            target, key = get_field(part, "value"), read_key(walker, get_field(part, "key"))
            if key is not None and target.type != "assignment_pattern":
                held = walker.read_property(value, key, part)
        elif part.type in _NAMES:
            held = walker.read_property(value, walker.get_text(part), part)
        elif type(value) is PromiseValue:
            walker.use_as_data(value, part)
        elif part.type == "rest_pattern":
            target, held = get_named_children(part)[0], copy_record([value])
        elif type(value) is ObjectLiteral and value.members:
            held = value.members.read_value()
        bind_target(walker, target, held, declares=declares)


def _bind_array(walker: Walker, pattern: Node, value: AbstractValue, declares: bool) -> None:
    """Analyses `[a, , b, ...rest]`"""
    element = walker.read_element(value, pattern)
    written = value.written if type(value) is ArrayValue else None
    index = 0
    for part in pattern.children:
        if part.type == ",":
            index += 1
        elif part.is_named and not part.is_extra:
            bind_target(
                walker, part, written[index][1] if written and index < len(written) else element, declares=declares
            )


def _set_property(walker: Walker, receiver: AbstractValue, key: str) -> None:
    """Analyses `holder.key = …`"""
    walker.analysis.expected_absent.add(key)
    walker.analysis.adds_any_field |= key == "__proto__"
    if receiver == GLOBAL_OBJECT:
        walker.read_global_property(key)
    elif type(receiver) is tuple:
        walker.analysis.altered.add((*receiver, key))
    elif type(receiver) is ArrayValue:
        receiver.may_lack_elements = True
    elif type(receiver) is ObjectLiteral:
        receiver.is_escaped = True
        receiver.entries.pop(key, None)
        if receiver.members:
            walker.store_member(receiver.members, None)


def set_subscript(walker: Walker, target: Node, value: AbstractValue) -> AbstractValue:
    """Analyses `holder[index] = value`. Returns what every value of `holder` then is, if it is a dictionary."""
    receiver_node, index = get_field(target, "object"), get_field(target, "index")
    receiver = walker.visit(receiver_node)
    walker.visit(index)
    if (key := walker.read_string(index)) is not None:
        _set_property(walker, receiver, key)
    elif type(receiver) is ArrayValue:
        walker.add_element(receiver, value)
    elif type(receiver) is ObjectLiteral:
        if receiver.source:
            walker.mark_altered(receiver)
        receiver.entries, receiver.own_keys = {}, None
        if receiver.members:
            walker.store_member(receiver.members, value)
            return receiver.members.value
    elif receiver is not None:
        walker.mark_altered(receiver)
    elif receiver_node.type not in ("subscript_expression", "member_expression"):
        # Those two are tables, as in `totals[region][month] = …`.
        walker.analysis.adds_any_field = True
    return None
