"""Follows records through shallow copies, and through the Maps, Sets and dictionary objects that a cell builds.

Only data is followed through them. A promise in a collection is unknown, and a literal is no longer judged as an
argument, since the analysis may miss what takes it out or changes it.
"""

from collections.abc import Sequence

from tree_sitter import Node

from jsrepl.transpile.check.abstract_values import UNSET, AbstractValue, ArrayValue, MapValue, ObjectLiteral
from jsrepl.transpile.check.walker import MAX_COPIED_KEYS, Walker, create_entry, to_stored_value

type Arguments = list[tuple[Node, AbstractValue]]


def copy_record(parts: Sequence[AbstractValue]) -> ObjectLiteral | None:
    """Returns the value of `{ ...a, ...b }`, if one of `parts` is a record and the others have known keys."""
    sources, keys = [], set[str]()
    for part in parts:
        if type(part) is tuple:
            sources.append(part)
        elif type(part) is ObjectLiteral and part.own_keys is not None:
            sources += [part.source] if part.source else []
            keys |= part.own_keys
        else:
            return None
    if len(sources) != 1 or len(keys) > MAX_COPIED_KEYS:
        return None
    return ObjectLiteral({}, is_escaped=True, source=sources[0], own_keys=frozenset(keys))


def create_collection(walker: Walker, constructor: str, arguments: Arguments) -> AbstractValue:
    """Analyses `new Map(…)`, `new Set(…)` and `Object.fromEntries(…)`"""
    element: AbstractValue = UNSET
    if arguments:
        node, iterable = arguments[0]
        element = walker.read_element(iterable, node)
        if constructor != "Set":
            written = element.written if type(element) is ArrayValue else None
            element = written[1][1] if written and len(written) == 2 else None
        element = to_stored_value(element)
    if constructor == "Set":
        return ArrayValue(element, may_lack_elements=True)
    return MapValue(element) if constructor == "Map" else ObjectLiteral({}, members=MapValue(element))


def create_groups(function: str, element: AbstractValue) -> AbstractValue:
    """Returns the result of `Object.groupBy` or `Map.groupBy`, as `function` says."""
    groups = MapValue(ArrayValue(to_stored_value(element), may_lack_elements=True))
    return groups if function == "Map.groupBy" else ObjectLiteral({}, members=groups)


def call_map_method(walker: Walker, receiver: MapValue, name: str, arguments: Arguments, site: Node) -> AbstractValue:
    """Analyses a method of a Map that the cell made, other than `forEach`."""
    if name in ("set", "getOrInsert") and len(arguments) == 2:
        walker.store_member(receiver, arguments[1][1])
        return receiver if name == "set" else receiver.read_value()
    if name == "get":
        return receiver.read_value()
    if name in ("values", "entries"):
        value = receiver.read_value()
        return ArrayValue(value if name == "values" else create_entry(site, value), may_lack_elements=True)
    if name not in ("clear", "delete", "has", "keys"):
        for value in (receiver, *(value for _, value in arguments)):
            walker.mark_altered(value)
    return None
