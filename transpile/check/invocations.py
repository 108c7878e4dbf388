"""Analyses calls: of tools, of the cell's own functions, and of the built-ins that pass data or promises along."""

from tree_sitter import Node

from jsrepl.transpile.check.abstract_values import (
    AbstractValue,
    ArrayValue,
    Closure,
    MapValue,
    ObjectLiteral,
    PromiseValue,
)
from jsrepl.transpile.check.analysis import CAUGHT, CONDITIONAL, INHERITED, ITERATED_VALUE, UNCALLED
from jsrepl.transpile.check.containers import Arguments, call_map_method, copy_record, create_collection, create_groups
from jsrepl.transpile.check.functions import call_closure, to_parameter_value
from jsrepl.transpile.check.walker import (
    Walker,
    await_value,
    create_entry,
    holds_records,
    is_keyed_container,
    join_values,
    to_stored_value,
)
from jsrepl.transpile.parse.grammar import get_field_id, get_kind_id, get_kind_ids
from jsrepl.transpile.parse.nodes import get_field

_ARGUMENTS = get_field_id("arguments")
_MEMBER = get_kind_id("member_expression")
_SPREAD = get_kind_id("spread_element")
# The grammar reads `await f<T>(a)` and `a + f<T>(b)` as calls of `await f` and `a + f`.
_MISREAD_CALLEES = get_kind_ids("await_expression unary_expression binary_expression")

# A longer array is not taken apart by position, and to copy it at every call would not be linear.
_MAX_TUPLE = 50

_TESTING = frozenset(["every", "filter", "find", "findIndex", "findLast", "findLastIndex", "some"])
_ITERATING = _TESTING | {"flatMap", "forEach", "map"}
_SAME_ELEMENTS = frozenset(
    ["drop", "filter", "reverse", "slice", "sort", "take", "toArray", "toReversed", "toSorted", "values"]
)
_ONE_ELEMENT = frozenset(["at", "find", "findLast", "pop", "shift"])
_PROBING = frozenset(["has", "hasOwn", "hasOwnProperty", "includes"])
# Methods that keep or compare their arguments, and change neither those nor their receiver's elements.
_HARMLESS = _PROBING | frozenset(
    [
        "add",
        "concat",
        "delete",
        "endsWith",
        "get",
        "indexOf",
        "keys",
        "localeCompare",
        "match",
        "matchAll",
        "padEnd",
        "padStart",
        "repeat",
        "replace",
        "replaceAll",
        "set",
        "split",
        "startsWith",
        "substring",
        "test",
        "toFixed",
        "toISOString",
        "toLocaleString",
        "toLowerCase",
        "toString",
        "toUpperCase",
        "trim",
    ]
)
_TAKE_DATA = frozenset(
    [
        "Array.from",
        "JSON.parse",
        "JSON.stringify",
        "Number",
        "Object.entries",
        "Object.fromEntries",
        "Object.keys",
        "Object.values",
        "parseFloat",
        "parseInt",
        "Math.abs",
        "Math.ceil",
        "Math.floor",
        "Math.max",
        "Math.min",
        "Math.round",
    ]
)
_CHANGE_FIRST_ARGUMENT = frozenset(
    [
        "Object.assign",
        "Object.defineProperties",
        "Object.defineProperty",
        "Object.setPrototypeOf",
        "Reflect.defineProperty",
        "Reflect.deleteProperty",
        "Reflect.set",
        "Reflect.setPrototypeOf",
    ]
)
_CALL_LATER = frozenset(["queueMicrotask", "setImmediate", "setInterval", "setTimeout"])
_RUNTIME_FUNCTIONS = frozenset({"jsrepl.describe", "jsrepl.result", "jsrepl.search"})


def visit_call(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `f(a)`, `a.f(b)` and `` f`text` ``"""
    callee = node.children[0]
    if callee.kind_id == _MEMBER:
        return _call_method(walker, node, callee)
    function = walker.visit(callee)
    if callee.type == "import":
        walker.analysis.imports = True
    if type(function) is str and node.children[1].type == "?.":
        walker.use_as_condition(function, callee)
    arguments = _visit_arguments(walker, node)
    result = _call_value(walker, function, arguments, callee)
    return None if callee.kind_id in _MISREAD_CALLEES else result


def visit_new(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `new A(b)`"""
    constructor = walker.visit(get_field(node, "constructor"))
    arguments = _visit_arguments(walker, node)
    if constructor == "Promise" and arguments:
        _invoke_callback(walker, arguments[0], [])
    elif constructor in ("Map", "Set"):
        return create_collection(walker, str(constructor), arguments)
    elif type(constructor) is not str or constructor == "Proxy":
        _call_unknown(walker, constructor, arguments)
    return ArrayValue(None) if constructor == "Array" else None


def _visit_arguments(walker: Walker, call: Node) -> Arguments:
    listed = call.child_by_field_id(_ARGUMENTS)
    if listed is None:
        return []
    outer = walker.guard
    if walker.source.find(b"?.", call.start_byte, listed.start_byte) >= 0:
        walker.guard = max(outer, CONDITIONAL)
    arguments: Arguments = []
    for child in listed.children:
        if visitor := walker.visitors[child.kind_id]:
            arguments.append((child, visitor(walker, child)))
        elif child.is_named and not child.is_extra:
            arguments.append((child, None))
    walker.guard = outer
    return arguments


def _call_value(walker: Walker, function: AbstractValue, arguments: Arguments, site: Node) -> AbstractValue:
    if type(function) is str:
        return _call_provided(walker, function, arguments, site)
    if type(function) is not Closure:
        _call_unknown(walker, function, arguments)
        return None
    values = [to_parameter_value(walker, value) for _, value in arguments]
    if any(node.kind_id == _SPREAD for node, _ in arguments):
        for value in values:
            walker.mark_altered(value)
        values = []
    was_entered = function.is_entered or function.node.start_byte in walker.untracked
    result = call_closure(walker, function, values)
    if was_entered and type(result) is PromiseValue:
        _enter_callbacks(walker, arguments)
    return result


def _call_unknown(walker: Walker, function: AbstractValue, arguments: Arguments) -> None:
    """Analyses a call of a function whose body is unknown."""
    if type(function) is tuple and "." not in function[0]:
        walker.analysis.calls_session_code = True
    for _, value in arguments:
        walker.mark_altered(value)


def _enter_callbacks(walker: Walker, arguments: Arguments) -> None:
    """Enters callbacks, as in `retry(() => …)`: an async helper runs the function that it is given, and may catch its
    errors.
    """
    outer = walker.guard
    walker.guard = max(outer, CAUGHT)
    for _, value in arguments:
        if type(value) is Closure and not value.is_entered:
            call_closure(walker, value, ())
    walker.guard = outer


def _invoke_callback(
    walker: Walker, callback: tuple[Node, AbstractValue], values: list[AbstractValue], guard: int = 0
) -> AbstractValue:
    """Analyses a built-in's call of `callback` with `values`."""
    site, function = callback
    outer = walker.guard
    walker.guard = max(outer, guard)
    if type(function) is Closure:
        result = call_closure(walker, function, values)
    else:
        result = _call_value(walker, function, [(site, value) for value in values], site)
    walker.guard = outer
    return result


def _call_provided(walker: Walker, function: str, arguments: Arguments, site: Node) -> AbstractValue:
    """Analyses `tools.refund(…)`, `readFile(…)`, `Promise.all(…)`, `Object.values(…)` and so on."""
    is_tool = function.startswith("tools.")
    if is_tool or function in walker.host_globals or function in _RUNTIME_FUNCTIONS:
        walker.analysis.lists_tools |= function in _RUNTIME_FUNCTIONS
        if walker.guard != UNCALLED:
            walker.host_calls.append((function, site.start_byte, walker.guard, arguments))
        return PromiseValue(function, (function,) if is_tool else None)
    if function in _TAKE_DATA and arguments:
        node, first = arguments[0]
        if type(first) is PromiseValue or function == "JSON.stringify":
            walker.use_as_data(first, node)
            return None
    if not arguments:
        return None
    node, first = arguments[0]
    walker.analysis.lists_tools |= first == "tools"
    match function:
        case "Promise.all":
            return PromiseValue(function, _await_all(walker, first, node))
        case "Object.values":
            return ArrayValue(walker.read_element(first, node))
        case "Object.entries":
            return ArrayValue(create_entry(node, walker.read_element(first, node)))
        case "Array.from":
            element = walker.read_element(first, node)
            return ArrayValue(_invoke_callback(walker, arguments[1], [element]) if len(arguments) > 1 else element)
        case "Object.groupBy" | "Map.groupBy" if len(arguments) > 1:
            element = walker.read_element(first, node)
            _invoke_callback(walker, arguments[1], [element])
            return create_groups(function, element)
        case "Object.fromEntries":
            return create_collection(walker, function, arguments)
        case "Object.freeze" | "structuredClone" if type(first) is tuple:
            return first
        case "Object.assign" if node.type == "object" and (copy := copy_record([value for _, value in arguments])):
            return None if any(item.kind_id == _SPREAD for item, _ in arguments) else copy
        case "Promise.allSettled" | "Promise.any" | "Promise.race":
            _await_all(walker, first, node)
            return PromiseValue(function, None)
        case "Object.hasOwn" | "Reflect.has":
            _expect_absent(walker, arguments)
        case "Array" | "Object.create":
            return ArrayValue(None)
    if function in _CALL_LATER:
        _invoke_callback(walker, arguments[0], [], CAUGHT)
    elif function in _CHANGE_FIRST_ARGUMENT:
        walker.analysis.adds_any_field |= first is None
        walker.mark_altered(first)
    elif function in ("Promise.resolve", "Array.fromAsync"):
        walker.mark_altered(first)
    return None


def _await_all(walker: Walker, promises: AbstractValue, site: Node) -> AbstractValue:
    element = await_value(walker.read_element(promises, site))
    if type(promises) is ArrayValue and promises.written and len(promises.written) <= _MAX_TUPLE:
        return ArrayValue(element, [(node, await_value(value)) for node, value in promises.written])
    return ArrayValue(element)


def _expect_absent(walker: Walker, arguments: Arguments) -> None:
    for node, _ in arguments:
        if (key := walker.read_string(node)) is not None:
            walker.analysis.expected_absent.add(key)


def _call_method(walker: Walker, call: Node, member: Node) -> AbstractValue:
    children = member.children
    site = children[-1]
    name = walker.get_text(site)
    receiver = walker.visit_guarded(children[0], CAUGHT) if name == "catch" else walker.visit(children[0])
    outer = walker.guard
    if receiver == "Promise" and name in ("allSettled", "any"):
        walker.guard = max(outer, CAUGHT)
    arguments = _visit_arguments(walker, call)
    walker.guard = outer
    if receiver == "console":
        walker.analysis.choices.append(call.byte_range)
    elif name == "catch":
        walker.analysis.fallbacks.append((member.byte_range, (member.end_byte, call.end_byte)))
    elif receiver == "tools" and call.children[1].type == "?.":
        walker.analysis.expected_absent.add(name)
    if type(receiver) in (str, ObjectLiteral):
        if name in _PROBING:
            _expect_absent(walker, arguments)
        if receiver == "tools" and name in INHERITED:
            walker.analysis.lists_tools = True
            return None
        return _call_value(walker, walker.read_property(receiver, name, site), arguments, site)
    if name in ("then", "catch", "finally"):
        return _chain_promise(walker, receiver, name, arguments)
    if type(receiver) is PromiseValue:
        return walker.read_property(receiver, name, site)
    if type(receiver) is MapValue:
        if name == "forEach" and arguments:
            _invoke_callback(walker, arguments[0], [receiver.read_value()])
            return None
        if name in _PROBING:
            _expect_absent(walker, arguments)
        return call_map_method(walker, receiver, name, arguments, site)
    if type(receiver) is tuple and "." not in receiver[0] and name in ("get", "values"):
        # A variable from an earlier cell may be a Map.
        value = (*receiver, ITERATED_VALUE)
        return value if name == "get" else ArrayValue(value, may_lack_elements=True)
    return _call_array_method(walker, receiver, name, arguments, site)


def _chain_promise(walker: Walker, promise: AbstractValue, name: str, arguments: Arguments) -> AbstractValue:
    """Analyses `promise.then(…)`, `.catch(…)` and `.finally(…)`"""
    value = await_value(promise) if type(promise) is PromiseValue else None
    outcome = value if name == "finally" else None
    for index, callback in enumerate(arguments):
        if name == "then" and index == 0:
            result = await_value(_invoke_callback(walker, callback, [value]))
            outcome = result if len(arguments) == 1 else None
        else:
            _invoke_callback(walker, callback, [], CONDITIONAL)
    return PromiseValue(promise.function, outcome) if type(promise) is PromiseValue else None


def _call_array_method(
    walker: Walker, receiver: AbstractValue, name: str, arguments: Arguments, site: Node
) -> AbstractValue:
    """Analyses a method call on what may be an array.

    If it turns out to be something else, the paths given here lead nowhere.
    """
    if name in _HARMLESS:
        if name in _PROBING:
            _expect_absent(walker, arguments)
        elif name in ("add", "set") and arguments:
            walker.add_element(receiver, to_stored_value(arguments[-1][1]))
            return receiver if type(receiver) is ArrayValue else None
        elif name == "concat" and holds_records(receiver):
            element = walker.read_element(receiver, site)
            for node, value in arguments:
                is_array = holds_records(value) and node.kind_id != _SPREAD
                element = join_values(element, walker.read_element(value, node)) if is_array else None
            return ArrayValue(element, may_lack_elements=True)
        return None
    element = walker.read_element(receiver, site)
    if name == "flat" and type(element) is ArrayValue and holds_records(element):
        return ArrayValue(element.element, may_lack_elements=True)
    if name in _ITERATING and arguments:
        result = _invoke_callback(walker, arguments[0], [element])
        if name == "map":
            return ArrayValue(result)
        if name == "flatMap":
            return ArrayValue(result if type(result) is PromiseValue else walker.read_element(result, site))
        if name in _TESTING and type(result) is PromiseValue and result is not element:
            walker.use_as_data(result, arguments[0][0])
    elif name in ("sort", "toSorted") and arguments:
        _invoke_callback(walker, arguments[0], [element, element])
    elif name in ("reduce", "reduceRight") and arguments:
        # The total starts as the second argument, and is then whatever the callback gives.
        initial = arguments[1][1] if len(arguments) > 1 else None
        is_container = is_keyed_container(initial)
        if type(initial) is ObjectLiteral:
            initial.own_keys = None
        total = initial if is_container else ObjectLiteral({}) if type(initial) in (ObjectLiteral, ArrayValue) else None
        if _invoke_callback(walker, arguments[0], [total, element]) is total and is_container:
            return to_stored_value(total)
        return None
    elif name in ("push", "unshift"):
        for _, value in arguments:
            walker.add_element(receiver, value)
        return None
    elif name == "entries":
        return ArrayValue(create_entry(site, element))
    elif name == "join":
        walker.use_as_data(receiver, site)
        return None
    elif name not in _SAME_ELEMENTS and name not in _ONE_ELEMENT:
        walker.mark_altered(receiver)
        _call_unknown(walker, receiver, arguments)
        return ArrayValue(None) if name == "fill" else None
    if type(receiver) is ArrayValue and name in ("pop", "reverse", "shift", "sort"):
        receiver.written = None
        receiver.may_lack_elements |= name in ("pop", "shift")
    if name in _ONE_ELEMENT:
        return element
    if name not in _SAME_ELEMENTS:
        return None
    return receiver if type(receiver) is tuple else ArrayValue(element, may_lack_elements=True)
