"""The result of a cell's static analysis, as plain data. Offsets are byte offsets in the source."""

from dataclasses import dataclass, field
from typing import Final, NamedTuple

# Where data comes from, then the keys that lead to it. It starts with a tool, such as "tools.listOrders", for that
# tool's result, or else with a name that the cell does not declare.
type Path = tuple[str, ...]
type Span = tuple[int, int]
# The step of a path to any element of an array, or to any value of an object.
ELEMENT: Final = "[]"
# The step to any value of a Map, a Set or an array, as `.values()` gives them.
ITERATED_VALUE: Final = "values()[]"
# Every object has these.
INHERITED = frozenset(
    ["constructor", "hasOwnProperty", "isPrototypeOf", "toJSON", "toLocaleString", "toString", "valueOf"]
)
# The part of an argument that is not written out.
OPAQUE: Final = object()

# Guard levels: how certain it is that code runs and that its failure propagates, from most to least.
UNCONDITIONAL: Final = 0
CONDITIONAL: Final = 1
CAUGHT: Final = 2
UNCALLED: Final = 3  # In a function that the cell is not seen to call.


class ToolUse(NamedTuple):
    """A call of `tools.<name>`."""

    function: str
    offset: int
    guard: int
    # Its first argument, with OPAQUE for the parts that are not written out.
    argument: object
    # The offset of each key and element in the argument, by the keys and indexes that lead to it.
    offsets: dict[tuple[str | int, ...], int]
    has_scalars: bool


class PromiseMisuse(NamedTuple):
    """A promise that is used as if it were its value."""

    function: str
    offset: int
    is_array: bool


@dataclass
class CellAnalysis:
    """Code in an uncalled function adds nothing to the first group of fields, and counts in full for the others."""

    tool_uses: list[ToolUse] = field(default_factory=list)
    promise_misuses: list[PromiseMisuse] = field(default_factory=list)
    # Each field that is read with no fallback: its path, and the offset of its name.
    reads: list[tuple[Path, int]] = field(default_factory=list)
    # Each use of a name that is neither declared in the cell nor provided: the name, its offset and its guard.
    name_uses: list[tuple[str, int, int]] = field(default_factory=list)

    # The names that it takes from outside, provided or not, and those that it declares in any scope.
    free_names: set[str] = field(default_factory=set)
    declared_names: set[str] = field(default_factory=set)
    # Names whose value this analysis may have followed wrongly, and functions likewise, by their offset.
    unstable: set[str | int] = field(default_factory=set)
    # Names, fields and tools that the cell tests for, as in `typeof x` and `"x" in o`, or that it sets as a property.
    expected_absent: set[str] = field(default_factory=set)
    # Data that the cell may change in ways that the analysis cannot follow.
    altered: set[Path] = field(default_factory=set)
    # The spans of `a || b`, `a ? b : c`, `switch` and `console.log(a, b)`, where code may try two spellings.
    choices: list[Span] = field(default_factory=list)
    # The two branches of each `if`, which may handle data of two different types.
    branches: list[tuple[Span, Span]] = field(default_factory=list)
    # Code that may fail, and the handler that takes over from it.
    fallbacks: list[tuple[Span, Span]] = field(default_factory=list)

    # It may add any field to any object, as in `o[key] = …`.
    adds_any_field: bool = False
    # It may add any global, as in `Object.assign(globalThis, …)`.
    adds_any_global: bool = False
    # It looks at which tools there are.
    lists_tools: bool = False
    imports: bool = False
    # It may call a function that an earlier cell left.
    calls_session_code: bool = False
