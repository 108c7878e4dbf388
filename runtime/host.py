"""The interface between a cell and a front end: the callable functions, one call, and its handler."""

import abc
import enum
from collections.abc import Callable, Container, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.spec import ToolSpec
from jsrepl.runtime.transfer_quota import TransferQuota

# The runtime answers functions of these names itself. They are not calls of tools.
LOCAL_PREFIX = "jsrepl."
# True inside a host call, where a cell may start another cell (in a subagent) and wait for it.
inside_host_call: ContextVar[bool] = ContextVar("jsrepl_inside_host_call", default=False)


# Never changed, but not frozen: that makes creating one several times slower, and each cell creates two.
@dataclass
class HostApi:
    """The functions that a cell may call. The runtime refuses any other name, and any call past a budget."""

    # `tools.<name>`, or the name of a global function such as `readFile`.
    functions: tuple[str, ...] = ()
    # Calls allowed per cell, by family: "tools" for all of `tools.*`, else the function's name.
    budgets: Mapping[str, int] = field(default_factory=dict)
    # Time spent in these functions does not count towards `wall_timeout`.
    untimed: frozenset[str] = frozenset()
    # The spec of each `tools.<name>` that has one, by function name. The mapping may compute them lazily.
    specs: Mapping[str, ToolSpec] = field(default_factory=dict)
    # Whether the cell passes drafts to `CallHandler.save_draft`, so that any process can resume it after a crash.
    durable: bool = False
    # Functions without side effects. Their results are stored with the next draft.
    read_only: Container[str] = frozenset()
    # The libraries that the host supplies, by the name that code imports.
    modules: Mapping[str, Any] = field(default_factory=dict)
    # The directory in which a cell's own relative imports start, or None if it is not among the files.
    import_base: str | None = "/"
    # The validated `embeddings` option, for `jsrepl.search`.
    embeddings: Any = None

    @cached_property
    def function_set(self) -> frozenset[str]:
        return frozenset(self.functions)

    def is_local(self, function: str) -> bool:
        """Returns whether the runtime implements `function`, as opposed to the front end."""
        return function.startswith(LOCAL_PREFIX) and function not in self.function_set


class CallOrigin(NamedTuple):
    """The cell that first made a call, and the request in it. A call's id derives from these."""

    cell_id: str
    fingerprint: str
    occurrence: int


class HostCall(NamedTuple):
    """One call from code, for a front end to execute."""

    id: int  # Counts from 1 in each cell, and is the same in every replay.
    name: str
    args: list[Any]
    quota: TransferQuota
    fingerprint: str  # A digest of the serialized arguments.
    occurrence: int  # The number of earlier calls in the cell with the same name and arguments.
    # Set if the call continues one that a failed cell may have made.
    origin: CallOrigin | None = None


class Suspended(enum.Enum):
    """Returned instead of a result. The cell pauses on this call once no other call is running."""

    BEFORE_START = enum.auto()
    AFTER_START = enum.auto()  # For example, a subagent that asks a question.


class CallHandler(abc.ABC):
    """Executes the calls of one cell for the evaluator, and receives the cell's drafts and console output."""

    # Replaces `save_draft` where drafts are seldom read. It receives a function that creates the latest one.
    keep_deferred_draft: Callable[[Callable[[], list[Any]]], None] | None = None

    def prepare_function(self, function: str) -> Operation[None] | None:
        """Returns the blocking set-up, such as an import, that `admit` needs for a call of `function`, if any."""
        return None

    def admit(self, requests: list[HostCall]) -> None:  # noqa: B027 (optional)
        """Receives the calls of one step, in order, before any of them is dispatched."""

    @abc.abstractmethod
    def dispatch(self, request: HostCall) -> Operation[CallResult | Suspended]:
        """Executes one call, concurrently with the others. An exception aborts the cell."""

    def save_draft(self, records: list[Any], answered_ids: list[int]) -> Operation[None]:
        """Stores draft `records`, which hold the results of the calls `answered_ids`."""
        yield from ()

    def write_output(self, text: str) -> None:  # noqa: B027 (optional)
        """Receives what the cell has printed since the last call of this method."""


class NoCalls(CallHandler):
    """The handler of a cell that must reach no tool, because it is only inspected or replayed."""

    def dispatch(self, request: HostCall) -> NoReturn:
        raise AssertionError(f"{request.name} was dispatched by a cell that may make no calls.")
