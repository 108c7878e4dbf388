"""Analyses expressions other than calls: literals, reads of fields, operators and assignments."""

from tree_sitter import Node

from jsrepl.transpile.check.abstract_values import (
    UNSET,
    AbstractValue,
    ArrayValue,
    MapValue,
    ObjectLiteral,
    PromiseValue,
)
from jsrepl.transpile.check.analysis import CONDITIONAL
from jsrepl.transpile.check.containers import copy_record
from jsrepl.transpile.check.functions import visit_function
from jsrepl.transpile.check.patterns import bind_target, read_key, set_subscript
from jsrepl.transpile.check.walker import GLOBAL_OBJECT, Walker, await_value, is_keyed_container, join_values
from jsrepl.transpile.parse.grammar import get_kind_id, get_kind_ids
from jsrepl.transpile.parse.nodes import get_field, get_named_children, unwrap_expression

_BINARY = get_kind_id("binary_expression")
_PARENTHESES = get_kind_id("parenthesized_expression")
_SUBSTITUTION = get_kind_id("template_substitution")
_SCALARS = get_kind_ids("string template_string number true false")
# The grammar reads `await a!.b` and `!a!.b` as if the operator came first.
_PREFIXED = get_kind_ids("await_expression unary_expression binary_expression")
_LOGICAL = frozenset({b"&&", b"||", b"??"})
_EQUALITY = frozenset({b"==", b"===", b"!=", b"!=="})
_LOGICAL_ASSIGNMENTS = (b"&&=", b"||=", b"??=")
_LOOSE_TYPES = (b"any", b"unknown", b"Record")


def visit_children(walker: Walker, node: Node) -> AbstractValue:
    """Analyses any syntax that only holds other syntax."""
    visitors = walker.visitors
    for child in node.children:
        if visitor := visitors[child.kind_id]:
            visitor(walker, child)
    return None


def visit_parentheses(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `(a)`"""
    return walker.visit(_get_operand(node))


def _get_operand(node: Node) -> Node:
    """Returns the expression after the one token that starts `(a)`, `${a}`, `await a` or `...a`."""
    inner = node.children[1]
    return get_named_children(node)[0] if inner.is_extra else inner


def visit_await(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `await a`"""
    return await_value(walker.visit(_get_operand(node)))


def visit_assertion(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `a as T`. With `as any` and its like, the writer says not to judge the value by its type."""
    operand = node.children[0]
    value = walker.visit(operand)
    written = walker.source[operand.end_byte : node.end_byte]
    is_empty_dictionary = operand.type == "object" and is_keyed_container(value)
    if value != GLOBAL_OBJECT and not is_empty_dictionary and any(word in written for word in _LOOSE_TYPES):
        return None
    return value


def visit_non_null(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `a!`"""
    operand = node.children[0]
    if operand.kind_id not in _PREFIXED:
        return walker.visit(operand)
    suspects = len(walker.suspect_promises)
    walker.visit(operand)
    del walker.suspect_promises[suspects:]
    return None


def visit_member(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `a.b` and `a?.b`"""
    children = node.children
    receiver = walker.visit(children[0])
    if receiver is None:
        return None
    name = children[-1]
    return walker.read_property(receiver, walker.source[name.start_byte : name.end_byte].decode(), name)


def visit_subscript(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `a["b"]` and `a[i]`"""
    receiver = walker.visit(node.children[0])
    index = get_field(node, "index")
    is_optional = walker.source.find(b"?.", node.start_byte, index.start_byte) >= 0
    walker.use_as_data(walker.visit_guarded(index, CONDITIONAL if is_optional else walker.guard), index)
    if (key := walker.read_string(index)) is not None:
        return walker.read_property(receiver, key, index)
    if type(receiver) is PromiseValue and index.type == "member_expression":  # `promise[Symbol.toStringTag]`
        return None
    walker.analysis.lists_tools |= receiver == "tools"
    return walker.read_element(receiver, node)


def visit_template(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `` `text ${a}` ``"""
    for child in node.children:
        if child.kind_id == _SUBSTITUTION:
            inner = _get_operand(child)
            walker.use_as_data(walker.visit(inner), inner)
    return None


def visit_object(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `{ a, b: c, [d]: e, ...f, g() {} }`"""
    entries: dict[str, tuple[Node, Node | None, AbstractValue]] = {}
    # The entries that no spread or computed key has yet come after.
    settled: list[str] = []
    spreads: list[AbstractValue] = []
    for part in node.children:
        kind = part.type
        if kind == "pair":
            key_node, value_node = part.children[0], get_field(part, "value")
            key, value = read_key(walker, key_node), walker.visit(value_node)
        elif kind == "shorthand_property_identifier":
            key_node = value_node = part
            key, value = walker.get_text(part), walker.look_up(part)
        elif kind == "method_definition":
            key_node, value_node = get_field(part, "name"), part
            key, value = read_key(walker, key_node), visit_function(walker, part)
            value = value if part.children[0].type not in ("get", "set") else None
        elif kind == "spread_element":
            key, value = None, walker.visit(_get_operand(part))
            if type(value) is PromiseValue:
                walker.use_as_data(value, part)
        else:
            continue
        if key is None or key == "__proto__":
            spreads.append(value if kind == "spread_element" else None)
        if key is not None:
            entries[key] = (key_node, value_node, value)
            settled.append(key)
        else:
            entries.update({item: (entries[item][0], None, None) for item in settled})
            settled.clear()
    if not spreads:
        return ObjectLiteral(entries, own_keys=frozenset(entries), members=None if entries else MapValue(UNSET))
    copy = copy_record([*spreads, ObjectLiteral({}, own_keys=frozenset(entries))])
    return ObjectLiteral(entries, source=copy.source, own_keys=copy.own_keys) if copy else ObjectLiteral(entries)


def visit_array(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `[a, b, ...c]`"""
    array = ArrayValue(UNSET)
    written = []
    is_whole, is_after_element = True, False
    for part in node.children:
        if part.is_named and not part.is_extra:
            value = walker.visit(part)
            is_whole = is_whole and part.type != "spread_element"
            walker.add_element(array, value)
            written.append((part, value))
            is_after_element = True
        elif part.type == ",":
            is_whole, is_after_element = is_whole and is_after_element, False
    array.written = written if is_whole else None
    return array


def visit_spread(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `...a` in an array or among arguments. Returns what each element is."""
    return walker.read_element(walker.visit(_get_operand(node)), node)


def visit_assignment(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `a = b`"""
    value = walker.visit(get_field(node, "right"))
    bind_target(walker, node.children[0], value, declares=False)
    return value


def visit_augmented_assignment(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `a += b` and `a ??= b`"""
    right = get_field(node, "right")
    if walker.source.startswith(_LOGICAL_ASSIGNMENTS, get_field(node, "operator").start_byte):
        value = walker.visit_guarded(right, CONDITIONAL)
        if type(value) is ArrayValue and value.element is UNSET and node.children[0].type == "subscript_expression":
            return set_subscript(walker, node.children[0], value)  # `(groups[key] ??= []).push(row)`
    else:
        walker.use_as_data(walker.visit(right), right)
    bind_target(walker, node.children[0], None, declares=False)
    return None


def visit_update(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `a++`"""
    bind_target(walker, get_field(node, "argument"), None, declares=False)
    return None


def visit_unary(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `!a`, `typeof a`, `delete a.b`, `void a` and `-a`"""
    operator, operand = node.children[0].type, get_field(node, "argument")
    if operator == "!":
        visit_condition(walker, operand)
    elif operator == "typeof":
        _visit_probe(walker, operand)
        if (name := unwrap_expression(operand)).type == "identifier":
            walker.analysis.expected_absent.add(walker.get_text(name))
    elif operator == "delete":
        bind_target(walker, operand, None, declares=False)
    elif operator == "void":
        walker.visit(operand)
    else:
        walker.use_as_data(walker.visit(operand), operand)
    return None


def _visit_probe(walker: Walker, node: Node) -> None:
    """Analyses an expression that code tests for being there at all."""
    analysis = walker.analysis
    reads, suspects = len(analysis.reads), len(walker.suspect_promises)
    value = walker.visit(node)
    analysis.expected_absent.update(path[-1] for path, _ in analysis.reads[reads:])
    del analysis.reads[reads:], walker.suspect_promises[suspects:]
    if type(value) is str:
        walker.use_as_condition(value, node)


def visit_ternary(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `a ? b : c`"""
    walker.analysis.choices.append(node.byte_range)
    visit_condition(walker, node.children[0])
    first = walker.visit_guarded(get_field(node, "consequence"), CONDITIONAL)
    return join_values(first, walker.visit_guarded(get_field(node, "alternative"), CONDITIONAL))


def visit_condition(walker: Walker, node: Node) -> None:
    """Analyses an expression of which only the truth counts."""
    while node.kind_id == _PARENTHESES:
        node = _get_operand(node)
    if node.kind_id == _BINARY:
        visit_binary(walker, node, is_condition=True)
    else:
        walker.use_as_condition(walker.visit(node), node)


def visit_binary(walker: Walker, node: Node, *, is_condition: bool = False) -> AbstractValue:
    """Analyses `a + b`, `a && b`, `a ?? b` and so on.

    The parser was shown `!=` for `&&` and `||`, so the tree nests a chain wrongly, and only its order is used.
    """
    operands, operators = _flatten_chain(walker, node)
    if _LOGICAL.isdisjoint(operators):
        _visit_arithmetic(walker, operands, operators)
        return None
    analysis, outer = walker.analysis, walker.guard
    analysis.choices.append(node.byte_range)
    first: AbstractValue = None
    guessed_at = ""
    start = 0
    for end, following in enumerate([*operators, b""]):
        if following and following not in _LOGICAL:
            continue
        if end > start:
            _visit_arithmetic(walker, operands[start : end + 1], operators[start:end])
        else:
            reads = len(analysis.reads)
            value = walker.visit(operands[end])
            first = value if end == 0 else first
            has_fallback = following == b"??" or (following == b"||" and not is_condition)
            # The last of `r.results ?? r.data ?? r.items` is as much a guess as the others.
            if type(value) is tuple and (has_fallback or (value[0] == guessed_at and not following)):
                analysis.reads[reads:] = [read for read in analysis.reads[reads:] if read[0] != value[: len(read[0])]]
                guessed_at = value[0]
            elif following in (b"&&", b"||") or is_condition:
                walker.use_as_condition(value, operands[end])
        walker.guard = max(outer, CONDITIONAL)
        start = end + 1
    walker.guard = outer
    # The elements of `page.items ?? []` are still those of `page.items`.
    return first if operators in ([b"??"], [b"||"]) and walker.get_text(operands[1]) == "[]" else None


def _flatten_chain(walker: Walker, node: Node) -> tuple[list[Node], list[bytes]]:
    """Returns the operands and the operators, in order."""
    children = node.children
    if len(children) == 3 and children[0].kind_id != _BINARY and children[2].kind_id != _BINARY:
        return [children[0], children[2]], [walker.source[children[1].start_byte : children[1].end_byte]]
    operands, operators = [], []
    pending: list[Node] = [node]
    while pending:
        node = pending.pop()
        if node.kind_id == _BINARY:
            children = node.children
            pending += reversed(children if len(children) == 3 else [child for child in children if not child.is_extra])
        elif node.is_named:
            operands.append(node)
        else:
            operators.append(walker.source[node.start_byte : node.end_byte])
    return operands, operators


def _visit_arithmetic(walker: Walker, operands: list[Node], operators: list[bytes]) -> None:
    """Analyses a chain with no logical operator."""
    if b"in" in operators:
        _visit_in(walker, operands)
    elif b"instanceof" in operators:
        for operand in operands:
            walker.visit(operand)
    elif len(operators) == 1 and operators[0] in _EQUALITY:
        for operand, other in (operands, operands[::-1]):
            if other.type == "undefined":
                _visit_probe(walker, operand)
            elif (value := walker.visit(operand)) and other.kind_id in _SCALARS:
                walker.use_as_data(value, operand)
    else:
        for operand in operands:
            if type(value := walker.visit(operand)) is PromiseValue:
                walker.use_as_data(value, operand)


def _visit_in(walker: Walker, operands: list[Node]) -> None:
    """Analyses `"a" in b`"""
    key = walker.read_string(operands[0])
    if key is not None:
        walker.analysis.expected_absent.add(key)
    for operand in operands:
        value = walker.visit(operand)
        walker.analysis.lists_tools |= value == "tools"
        if value == GLOBAL_OBJECT and key is not None:
            walker.read_global_property(key)
