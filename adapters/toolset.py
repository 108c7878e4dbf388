"""An agent framework's tools as a session's toolset, and the prompt that describes them."""

import abc
import functools
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from jsrepl.runtime.discovery.instructions import build_instructions
from jsrepl.runtime.discovery.listing import build_tool_listing
from jsrepl.runtime.operations.driver import perform, require_event_loop
from jsrepl.runtime.result import Call
from jsrepl.runtime.session.approvals import Decision
from jsrepl.runtime.session.options import ReplOptions
from jsrepl.runtime.session.toolset_dispatcher import get_current_call
from jsrepl.runtime.tools.arguments import check_keys, extract_named_arguments
from jsrepl.runtime.tools.names import map_function_names
from jsrepl.runtime.tools.patterns import ToolPatterns
from jsrepl.runtime.tools.spec import ToolSpec
from jsrepl.runtime.toolsets.toolset import PreparedCall, Toolset, validate_json_arguments


class RunAborted(BaseException):
    """Stops the cell for an `error` that must end the agent's run. Code would receive an `Exception`, and go on."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class FrameworkToolset(Toolset):
    """The tools that one run offers to code. The framework executes each call, and decides if it needs approval."""

    def __init__(self, specs: Iterable[ToolSpec], read_only: ToolPatterns) -> None:
        by_name = {spec.name: spec for spec in specs}
        self.specs = {function: by_name[name] for function, name in map_function_names(by_name).items()}
        self.functions = tuple(self.specs)
        self.read_only = {
            function
            for function, spec in self.specs.items()
            if spec.read_only or read_only.matches(function, spec.name)
        }
        # The decisions about the resumed cell's calls, by call id.
        self.decisions: Mapping[str, Decision] = {}

    @abc.abstractmethod
    async def call_tool(self, call: Call, *, is_approved: bool) -> object:
        """Returns the call's value or its `CallResult`. Raises ApprovalRequiredError or RunAborted."""

    def validate_arguments(self, spec: ToolSpec, args: Sequence[object]) -> dict[str, Any]:
        """Returns the named arguments of a call. Raises BadArgumentsError."""
        if spec.is_python:
            return check_keys(spec, extract_named_arguments(spec.function, args))
        return validate_json_arguments(spec, args)

    def get_tool_name(self, function: str) -> str | None:
        return self.specs[function].name if function in self.specs else None

    def prepare_call(self, function: str, args: Sequence[object]) -> PreparedCall:
        named = self.validate_arguments(self.specs[function], args)
        return PreparedCall(named, functools.partial(perform, require_event_loop, self._call_current_tool))

    async def _call_current_tool(self, _threads: object) -> object:
        call = get_current_call()
        decision = self.decisions.get(call.id)
        return await self.call_tool(call, is_approved=decision is True or isinstance(decision, dict))


def build_prompt(
    options: ReplOptions,
    tool_name: str,
    specs: Mapping[str, ToolSpec],
    *,
    described: Container[str] = (),
    deferred: Container[str] = (),
) -> str:
    """Returns the instructions, and the listing of `specs`. `described` and `deferred` are `build_tool_listing`'s."""
    instructions = build_instructions(
        options.limits,
        tool_name=tool_name,
        modules=options.modules,
        has_tools=bool(specs),
        max_ptc_calls=options.max_ptc_calls,
        has_approvals=True,
    )
    listing = build_tool_listing(specs, max_chars=options.max_prompt_chars, described=described, deferred=deferred)
    return f"{instructions}\n\n{listing}".rstrip()
