"""The abstract values of the static analysis. `None` stands for an unknown value."""

from dataclasses import dataclass

from tree_sitter import Node

from jsrepl.transpile.check.analysis import Path


@dataclass(slots=True, eq=False)
class PromiseValue:
    """The promise of a call, such as `tools.listOrders()`."""

    function: str
    outcome: AbstractValue
    # Whether any code treats it as a promise.
    is_handled: bool = False
    # Whether code that the analysis cannot follow may have put fields on it.
    is_altered: bool = False


@dataclass(slots=True, eq=False)
class ArrayValue:
    """An array that the cell made, and what all its elements are."""

    element: AbstractValue
    # For an array written out in full: each element's node and value.
    written: list[tuple[Node, AbstractValue]] | None = None
    # Whether elements may have been taken out, so that none is certain to be there.
    may_lack_elements: bool = False


@dataclass(slots=True, eq=False)
class MapValue:
    """A Map that the cell made, and what all its values are."""

    value: AbstractValue
    is_read: bool = False

    def read_value(self) -> AbstractValue:
        if self.value is UNSET:
            return None
        self.is_read = True
        return self.value


@dataclass(slots=True, eq=False)
class ObjectLiteral:
    """An object that the cell made, such as one written as `{ … }`."""

    # By key: the key's node, and the value's node and value. A value that a spread may replace has no node.
    entries: dict[str, tuple[Node, Node | None, AbstractValue]]
    # Whether code may have changed it, or may decide by it whether to pass it on.
    is_escaped: bool = False
    # For a shallow copy such as `{ ...order, due }`: the record that has every key which is not in `own_keys`.
    source: Path | None = None
    # Whether a read may have relied on `source`.
    is_source_used: bool = False
    # None if it may have any key.
    own_keys: frozenset[str] | None = None
    # For an object that is used as a dictionary: its values.
    members: MapValue | None = None


@dataclass(slots=True, eq=False)
class Closure:
    """A function of the cell, with the scopes that it sees."""

    node: Node
    scopes: Scopes
    is_entered: bool = False
    result: AbstractValue = None


@dataclass(frozen=True, slots=True)
class Unset:
    """What `let x` holds before its first assignment, and `[]` before its first `push`."""


UNSET = Unset()

# A string names something that the runtime provides: "Promise", "Promise.all", "tools", "tools.refund".
type AbstractValue = Path | str | PromiseValue | ArrayValue | MapValue | ObjectLiteral | Closure | Unset | None
# Innermost first.
type Scopes = tuple[dict[str, AbstractValue], ...]
