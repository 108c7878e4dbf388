"""`Toolset`: the interface between a session and the functions that its code can call."""

import abc
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.operations.threads import CallThreads
from jsrepl.runtime.tools.arguments import check_keys, check_values, extract_named_arguments
from jsrepl.runtime.tools.spec import ToolSpec


class ApprovalRequiredError(Exception):
    """Raised by `PreparedCall.run` when the tool's own framework requires approval. The call becomes pending."""


class PreparedCall(NamedTuple):
    """A call whose arguments are valid."""

    # The named arguments, as a reviewer sees them.
    args: dict[str, Any]
    # Runs the tool, using the given threads for blocking work. Returns its value, or a finished result.
    run: Callable[[CallThreads], Operation[object]]
    # The file that the call accesses. Calls on one file run one at a time.
    path: str | None = None


def validate_json_arguments(spec: ToolSpec, args: Sequence[object]) -> dict[str, Any]:
    """Returns the named arguments of a call to a tool that has only a JSON Schema. Raises BadArgumentsError."""
    named = check_keys(spec, extract_named_arguments(spec.function, args))
    check_values(spec, named)
    return named


class Toolset(abc.ABC):
    """A set of functions, each named as code calls it: `tools.getScore` or `readFile`."""

    functions: tuple[str, ...] = ()
    # The spec of each `tools.*` function, and the TypeScript declaration of each global one.
    specs: Mapping[str, ToolSpec] = {}
    declarations: Mapping[str, str] = {}
    # The functions that have no side effects.
    read_only: Collection[str] = frozenset()

    @abc.abstractmethod
    def get_tool_name(self, function: str) -> str | None:
        """Returns the name of the tool behind `function`, or None if it is not in this set."""

    def map_tool_names(self) -> dict[str, str]:
        """Returns the name of the tool behind each function."""
        return {function: self.get_tool_name(function) or function for function in self.functions}

    @abc.abstractmethod
    def prepare_call(self, function: str, args: Sequence[object]) -> PreparedCall:
        """Validates the positional `args` that code passed. Raises BadArgumentsError."""

    def prepare_edited_call(self, function: str, args: dict[str, Any]) -> PreparedCall:
        """Validates a reviewer's replacement for `PreparedCall.args`. Raises BadArgumentsError."""
        return self.prepare_call(function, [args])

    def cancel_calls(self) -> None:  # noqa: B027 (optional)
        """Cancels the calls that a cell left running."""

    def close(self) -> None:  # noqa: B027 (optional)
        """Releases resources. It may be called more than once."""


class CombinedToolset(Toolset):
    """The union of `toolsets`, whose function names are distinct."""

    def __init__(self, toolsets: Sequence[Toolset]) -> None:
        self._toolsets = toolsets
        self._owners = {function: toolset for toolset in toolsets for function in toolset.functions}
        self.functions = tuple(self._owners)
        specs: list[Any] = [toolset.specs for toolset in reversed(toolsets) if toolset.specs]
        self.specs = specs[0] if len(specs) == 1 else ChainMap(*specs)
        self.declarations = {name: text for toolset in toolsets for name, text in toolset.declarations.items()}
        self.read_only = frozenset(function for toolset in toolsets for function in toolset.read_only)

    def get_tool_name(self, function: str) -> str | None:
        return self._owners[function].get_tool_name(function) if function in self._owners else None

    def prepare_call(self, function: str, args: Sequence[object]) -> PreparedCall:
        return self._owners[function].prepare_call(function, args)

    def prepare_edited_call(self, function: str, args: dict[str, Any]) -> PreparedCall:
        return self._owners[function].prepare_edited_call(function, args)

    def cancel_calls(self) -> None:
        for toolset in self._toolsets:
            toolset.cancel_calls()

    def close(self) -> None:
        for toolset in self._toolsets:
            toolset.close()
