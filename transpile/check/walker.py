"""The state of the analysis, and the operations that any syntax can apply to an abstract value."""

from collections.abc import Callable, Sequence
from collections.abc import Set as AbstractSet

from tree_sitter import Node

from jsrepl.transpile.check.abstract_values import (
    UNSET,
    AbstractValue,
    ArrayValue,
    Closure,
    MapValue,
    ObjectLiteral,
    PromiseValue,
    Scopes,
)
from jsrepl.transpile.check.analysis import (
    CONDITIONAL,
    ELEMENT,
    INHERITED,
    UNCALLED,
    UNCONDITIONAL,
    CellAnalysis,
    Path,
    PromiseMisuse,
)

type Visit = Callable[["Walker", Node], AbstractValue]

_MAX_PATH = 16
# A chain of copies that each add a key would otherwise take quadratic time.
MAX_COPIED_KEYS = 200
_PROMISE_MEMBERS = frozenset({"then", "catch", "finally", "constructor", "toString"})
# What may define a global that no declaration shows.
_MAKE_GLOBALS = frozenset({"eval", "Function"})
GLOBAL_OBJECT = "globalThis"


class Walker:
    """One walk over a cell. `visitors` has a function for each kind of node, or None where there is nothing to do."""

    def __init__(
        self,
        source: bytes,
        visitors: Sequence[Visit | None],
        provided: AbstractSet[str],
        host_globals: AbstractSet[str],
        untracked: AbstractSet[object],
    ) -> None:
        self.source = source
        self.visitors = visitors
        self.provided = provided
        self.host_globals = host_globals
        self.untracked = untracked
        self.analysis = CellAnalysis()
        self.scopes: Scopes = ()
        self.guard = UNCONDITIONAL
        # Whether a `break` or `continue`, or else a `return`, may have skipped the code being walked.
        self.may_have_jumped = False
        self.may_have_returned = False
        self.block_end = len(source)
        self.has_var = b"var" in source
        self.closures: list[Closure] = []
        # What each `return` of the function being walked gives.
        self.returns: list[AbstractValue] = []
        # These are settled when the walk ends, since later code bears on them.
        self.host_calls: list[tuple[str, int, int, list[tuple[Node, AbstractValue]]]] = []
        self.suspect_promises: list[tuple[PromiseValue, str | None, int]] = []
        self._followed_entries: list[tuple[str, AbstractValue]] = []
        self._reassigned_rows: list[tuple[str, Path, list[AbstractValue]]] = []
        # Each `globalThis` that is not just the start of `globalThis.name` or `"name" in globalThis`.
        self.loose_global_objects = 0

    def visit(self, node: Node) -> AbstractValue:
        visitor = self.visitors[node.kind_id]
        return visitor(self, node) if visitor else None

    def visit_guarded(self, node: Node, guard: int) -> AbstractValue:
        outer = self.guard
        if guard > outer:
            self.guard = guard
        value = self.visit(node)
        self.guard = outer
        return value

    def get_text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def read_string(self, node: Node) -> str | None:
        """Returns the value of a string literal that has no escape or substitution."""
        if node.type not in ("string", "template_string"):
            return None
        text = self.source[node.start_byte + 1 : node.end_byte - 1].decode(errors="replace")
        return None if "\\" in text or "${" in text else text

    def enter_scope(self, names: dict[str, AbstractValue]) -> Scopes:
        """Returns the scopes to put back afterwards."""
        outer = self.scopes
        self.scopes = (names, *outer)
        return outer

    def declare(self, name: str, value: AbstractValue) -> None:
        self.scopes[0][name] = None if name in self.untracked else value
        self.analysis.declared_names.add(name)

    def look_up(self, node: Node) -> AbstractValue:
        """Analyses `name`"""
        name = self.source[node.start_byte : node.end_byte].decode()
        for scope in self.scopes:
            if name in scope:
                return scope[name]
        analysis = self.analysis
        analysis.free_names.add(name)
        if name == GLOBAL_OBJECT:
            self.loose_global_objects += 1
        elif name in _MAKE_GLOBALS:
            analysis.adds_any_global = True
        if name in self.provided:
            return None if name in self.untracked else name
        if self.guard != UNCALLED:
            minimum = CONDITIONAL if self.may_have_jumped or self.may_have_returned else UNCONDITIONAL
            analysis.name_uses.append((name, node.start_byte, max(self.guard, minimum)))
        return None if name in self.untracked else (name,)

    def assign(self, node: Node, value: AbstractValue) -> None:
        """Analyses `name = value`. A name is still followed if all that it is ever given comes from one place."""
        name, held = self.get_text(node), self.look_up(node)
        if type(value) is tuple and (held is UNSET or held == value):
            for scope in self.scopes:
                if name in scope:
                    scope[name] = value
                    break
        elif (source := _get_row_source(held)) and source == _get_row_source(value):
            # After `rows = rows.map((row) => ({ ...row, due }))` the name keeps its value, and `due` may exist.
            self._reassigned_rows.append((name, source, [to_stored_value(held), to_stored_value(value)]))
            to_stored_value(self.read_element(held, node))
        else:
            self.analysis.unstable.add(name)

    def resolve_aliases(self) -> None:
        """Stops following what later code has changed. It runs when the walk ends."""
        analysis = self.analysis
        for name, source, arrays in self._reassigned_rows:
            for rows in arrays:
                if _get_row_source(rows) != source:
                    analysis.unstable.add(name)
                elif type(rows) is ArrayValue and type(rows.element) is ObjectLiteral:
                    analysis.expected_absent.update(rows.element.own_keys or ())
        for key, value in self._followed_entries:
            if key in analysis.expected_absent:
                self.mark_altered(value)

    def read_property(self, receiver: AbstractValue, key: str, site: Node) -> AbstractValue:
        """Analyses `holder.key`"""
        if type(receiver) is tuple:
            if len(receiver) > _MAX_PATH:
                return None
            path = (*receiver, key)
            if self.guard != UNCALLED:
                self.analysis.reads.append((path, site.start_byte))
            return path
        if type(receiver) is str:
            if receiver == GLOBAL_OBJECT:
                self.read_global_property(key)
                return None
            return None if "." in receiver else f"{receiver}.{key}"
        if type(receiver) is PromiseValue:
            if key in _PROMISE_MEMBERS:
                receiver.is_handled = True
            elif self.guard != UNCALLED:
                self.suspect_promises.append((receiver, key, site.start_byte))
        elif type(receiver) is ObjectLiteral:
            receiver.is_escaped = True
            if (entry := receiver.entries.get(key)) and type(entry[2]) is Closure:
                return entry[2]
            if entry and (holds_records(entry[2]) or is_keyed_container(entry[2])):
                self._followed_entries.append((key, entry[2]))
                return to_stored_value(entry[2])
            if receiver.source and receiver.own_keys is not None and key not in receiver.own_keys:
                receiver.is_source_used = True
                return self.read_property(receiver.source, key, site)
            if receiver.members and key not in INHERITED:
                return receiver.members.read_value()
        return None

    def read_global_property(self, name: str) -> None:
        """Analyses `globalThis.name`, which may test for that global, define it or replace it."""
        self.loose_global_objects -= 1
        self.analysis.expected_absent.add(name)
        self.analysis.unstable.add(name)

    def read_element(self, receiver: AbstractValue, site: Node) -> AbstractValue:
        """Analyses `holder[i]`, or what iterating over it gives."""
        if type(receiver) is tuple:
            return (*receiver, ELEMENT) if len(receiver) <= _MAX_PATH else None
        if type(receiver) is ArrayValue:
            return None if receiver.element is UNSET else receiver.element
        if type(receiver) is MapValue:
            return create_entry(site, receiver.read_value())
        if type(receiver) is ObjectLiteral and receiver.members:
            return receiver.members.read_value()
        self.use_as_data(receiver, site)
        return None

    def store_member(self, container: MapValue, value: AbstractValue) -> None:
        """Analyses `map.set(key, value)` and `dictionary[key] = value`"""
        held, value = container.value, to_stored_value(value)
        container.value = value if held is UNSET else join_values(held, value)
        if container.is_read and container.value is not held:
            # In a loop, the earlier read may get this value.
            self.mark_altered(held)

    def add_element(self, receiver: AbstractValue, value: AbstractValue) -> None:
        """Analyses `holder.push(value)`"""
        if type(receiver) is ArrayValue:
            receiver.element = value if receiver.element is UNSET else join_values(receiver.element, value)
            receiver.written = None
        elif type(receiver) is tuple and value != (*receiver, ELEMENT):
            self.analysis.altered.add(receiver)

    def mark_altered(self, value: AbstractValue) -> None:
        """Records that code which the analysis cannot follow has the value, and may change it."""
        if type(value) is tuple:
            self.analysis.altered.add(value)
        elif type(value) is ArrayValue:
            held = [value.element, *(element for _, element in value.written or ())]
            value.element = value.written = None
            for item in held:
                self.mark_altered(item)
        elif type(value) is ObjectLiteral:
            source = value.source if value.is_source_used else None
            held = [source, value.members, *(item for _, _, item in value.entries.values())]
            value.entries = {}
            value.source = value.own_keys = value.members = None
            for item in held:
                self.mark_altered(item)
        elif type(value) is MapValue:
            item, value.value = value.value, None
            self.mark_altered(item)
        elif type(value) is PromiseValue:
            outcome, value.outcome = value.outcome, None
            value.is_handled = value.is_altered = True
            self.mark_altered(outcome)

    def use_as_data(self, value: AbstractValue, site: Node) -> None:
        """Records a use that makes no sense for a promise, or for an array of promises."""
        if self.guard == UNCALLED:
            return
        if type(value) is PromiseValue:
            self.analysis.promise_misuses.append(PromiseMisuse(value.function, site.start_byte, False))
        elif type(value) is ArrayValue and type(value.element) is PromiseValue:
            self.analysis.promise_misuses.append(PromiseMisuse(value.element.function, site.start_byte, True))

    def use_as_condition(self, value: AbstractValue, site: Node) -> None:
        """Analyses `if (value)`"""
        if type(value) is PromiseValue:
            if self.guard != UNCALLED:
                self.suspect_promises.append((value, None, site.start_byte))
        elif type(value) is str:
            self.analysis.expected_absent.add(value.rpartition(".")[2])


def join_values(first: AbstractValue, second: AbstractValue) -> AbstractValue:
    """Returns the abstract value that covers both `first` and `second`."""
    if first == second:
        return first
    if type(first) is PromiseValue and type(second) is PromiseValue:
        return first if first.outcome == second.outcome else PromiseValue(first.function, None)
    if (source := _get_source(first)) and source == _get_source(second):
        keys = frozenset[str]()
        for copy in (first, second):
            if type(copy) is ObjectLiteral:
                copy.is_source_used = True  # The result is an alias of it.
                keys |= copy.own_keys or frozenset()
        if len(keys) <= MAX_COPIED_KEYS:
            return ObjectLiteral({}, is_escaped=True, source=source, is_source_used=True, own_keys=keys)
    return None


def _get_source(record: AbstractValue) -> Path | None:
    """Returns the path of the data that `record` is, or is a shallow copy of."""
    if type(record) is ObjectLiteral:
        return None if record.own_keys is None else record.source
    return record if type(record) is tuple else None


def _get_row_source(rows: AbstractValue) -> Path | None:
    """Returns `_get_source` of the elements of `rows`."""
    if type(rows) is tuple:
        return (*rows, ELEMENT)
    return _get_source(rows.element) if type(rows) is ArrayValue else None


def holds_records(value: AbstractValue) -> bool:
    """Returns whether `value` is data, a copy of it, or an array of either."""
    return bool(_get_source(value) or _get_row_source(value))


def is_keyed_container(value: AbstractValue) -> bool:
    """Returns whether `value` is a Map, or an object that may be used as a dictionary."""
    return type(value) is MapValue or (type(value) is ObjectLiteral and value.members is not None)


def to_stored_value(value: AbstractValue) -> AbstractValue:
    """Returns what may be assumed of `value` when it is read back from a container."""
    if type(value) is ObjectLiteral:
        value.is_escaped = True
    elif type(value) is ArrayValue:
        value.may_lack_elements = True
    elif type(value) not in (tuple, MapValue):
        return None
    return value


def create_entry(site: Node, value: AbstractValue) -> ArrayValue:
    """Returns the pair `[key, value]` that iterating over entries gives."""
    return ArrayValue(None, [(site, None), (site, value)], may_lack_elements=True)


def await_value(value: AbstractValue) -> AbstractValue:
    """Analyses `await value`"""
    if type(value) is PromiseValue:
        value.is_handled = True
        return value.outcome
    return value
