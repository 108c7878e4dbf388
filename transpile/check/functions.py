"""Analyses the cell's own functions and classes. A function is entered once, where it is first called."""

from collections.abc import Sequence

from tree_sitter import Node

from jsrepl.transpile.check.abstract_values import (
    AbstractValue,
    ArrayValue,
    Closure,
    ObjectLiteral,
    PromiseValue,
)
from jsrepl.transpile.check.analysis import CONDITIONAL, UNCALLED
from jsrepl.transpile.check.patterns import bind_target
from jsrepl.transpile.check.walker import (
    GLOBAL_OBJECT,
    Walker,
    await_value,
    holds_records,
    is_keyed_container,
    to_stored_value,
)
from jsrepl.transpile.parse.nodes import (
    find_token,
    find_var_declarations,
    get_bound_names,
    get_field,
    get_named_children,
)

_ARROW = "arrow_function"


def visit_function(walker: Walker, node: Node) -> Closure:
    """Analyses `(a) => …`, `function (a) {…}` and a method: nothing runs yet."""
    closure = Closure(node, walker.scopes)
    walker.closures.append(closure)
    return closure


def visit_this(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `this`, which outside any function is the global object."""
    if any("this" in scope for scope in walker.scopes):
        return None
    walker.loose_global_objects += 1
    return GLOBAL_OBJECT


def visit_class(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `class A extends B {…}`. Instances are not followed, so its members count as dormant."""
    name = node.child_by_field_name("name")
    outer = walker.enter_scope({walker.get_text(name): None} if name else {})
    for part in get_named_children(node):
        if part.type == "class_body":
            walker.enter_scope({"this": None})
            walker.visit_guarded(part, UNCALLED)
        else:
            walker.visit(part)
    walker.scopes = outer
    return None


def call_closure(walker: Walker, closure: Closure, arguments: Sequence[AbstractValue]) -> AbstractValue:
    """Walks the function's body, with what is known of its arguments, and returns what is known of its result."""
    offset = closure.node.start_byte
    if closure.is_entered:
        # What its first call passed does not hold for this one.
        walker.analysis.unstable.add(offset)
    if closure.is_entered or offset in walker.untracked:
        for argument in arguments:
            walker.mark_altered(argument)
        arguments = ()
    if not closure.is_entered:
        closure.is_entered = True
        closure.result = _enter_closure(walker, closure, arguments)
    return closure.result


def _enter_closure(walker: Walker, closure: Closure, arguments: Sequence[AbstractValue]) -> AbstractValue:
    node = closure.node
    body = get_field(node, "body")
    outer = walker.scopes, walker.returns, walker.may_have_returned
    names: dict[str, AbstractValue] = {}
    walker.scopes, walker.returns = (names, *closure.scopes), []
    name = None
    if node.type != _ARROW:
        names["this"] = names["arguments"] = None
        name = node.child_by_field_name("name")
        if name and node.type in ("function_expression", "generator_function"):
            names[walker.get_text(name)] = None
    _bind_parameters(walker, node, arguments)
    if body.type == "statement_block":
        hoist_vars(walker, body)
        walker.visit(body)
        # With a second `return`, or a way round the only one, the result may be something else.
        is_single = len(walker.returns) == 1 and get_named_children(body)[-1].type == "return_statement"
        result = walker.returns[0] if is_single else None
    else:
        result = walker.visit(body)
    walker.scopes, walker.returns, walker.may_have_returned = outer
    if node.type != _ARROW and find_token(node, "*"):
        return None
    if node.children[0].type == "async":
        return PromiseValue(walker.get_text(name) if name else "", await_value(result))
    return result


def _bind_parameters(walker: Walker, function: Node, arguments: Sequence[AbstractValue]) -> None:
    listed = function.child_by_field_name("parameters")
    if listed is None:
        walker.declare(walker.get_text(get_field(function, "parameter")), arguments[0] if arguments else None)
        return
    remaining = iter(arguments)
    for parameter in get_named_children(listed):
        pattern = get_field(parameter, "pattern")
        if default := parameter.child_by_field_name("value"):
            walker.visit_guarded(default, CONDITIONAL)
        if pattern.type == "rest_pattern":
            for argument in remaining:
                walker.mark_altered(argument)
        if pattern.type != "this":
            bind_target(walker, pattern, next(remaining, None), declares=True)


def hoist_vars(walker: Walker, body: Node) -> None:
    """Declares each `var` of a function's body, or of the cell."""
    if walker.has_var:
        for statement in body.children:
            for declaration in find_var_declarations(statement):
                for name in get_bound_names(declaration.child_by_field_name("left") or declaration):
                    walker.declare(walker.get_text(name), None)


def to_parameter_value(walker: Walker, value: AbstractValue) -> AbstractValue:
    """Returns what a function may assume of an argument. One that takes a promise or a literal often tests it first."""
    if type(value) in (tuple, Closure) or (type(value) is ArrayValue and type(value.element) is tuple):
        return value
    record = value.element if type(value) is ArrayValue else value
    if is_keyed_container(value) or (holds_records(value) and type(record) is ObjectLiteral):
        if type(record) is ObjectLiteral:
            record.is_escaped = True
            for _, _, member in record.entries.values():
                to_parameter_value(walker, member)
        return to_stored_value(value)
    walker.mark_altered(value)
    return None
