"""A function that code can call in an agent: one of its tools, or a built-in that is implemented with one."""

import abc
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from jsrepl.middleware.compat.graph import Write
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.tools.call_result import CallResult

# Runs a request's tool as the agent's tool node would, inside all the wrappers.
type Execute = Callable[[ToolCallRequest], Operation[Any]]


class Callee(abc.ABC):
    """The behaviour that is specific to one function. The methods are in the order in which a call uses them."""

    function: str  # As code calls it: `tools.getScore`, `readFile`.
    tool_name: str  # What hooks, wrappers and reviewers see a call of.
    concurrency: int | None = None  # How many of its calls one cell runs concurrently.
    calls_model = False  # Whether it counts towards `max_subagent_tokens`.

    @abc.abstractmethod
    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the tool's arguments, and the options that are ours. Raises BadArgumentsError."""

    def select_tool_node(self, agent_tools: ToolNode, runtime: object) -> ToolNode:
        """Returns the tool node that has the tool."""
        return agent_tools

    def build_event(self, call: InnerCall, phase: str) -> dict[str, Any]:
        """Returns what the custom stream says of the call, besides its ids, phase and outcome."""
        event = {"type": "js_call", "function": call.function, "name": call.name}
        return {**event, "args": call.tool_call["args"]} if phase == "start" else event

    def get_configurable(self, call: InnerCall) -> dict[str, Any]:
        """Returns entries to add to the config that the tool runs under."""
        return {}

    @abc.abstractmethod
    def run(self, call: InnerCall, request: ToolCallRequest, execute: Execute) -> Operation[Any]:
        """Returns the tool's output, as the innermost wrapper is to see it."""

    def filter_updates(self, writes: list[Write], before: Mapping[str, Any]) -> list[Write]:
        """Returns those of the call's updates of state that are to be kept."""
        return writes

    @abc.abstractmethod
    def convert_result(self, call: InnerCall) -> CallResult:
        """Returns what code gets for the call's final, successful message. Raises ValueError if it can have nothing."""


class Builtin(Callee):
    """A global function of the cell."""

    declaration: str  # Its TypeScript, for the prompt.
    max_calls_per_cell: int | None = None  # How many calls of it one cell may make.
    untimed = False  # Whether `wall_timeout` stands still while it runs.
    read_only = False  # Whether making a call twice is safe.

    @abc.abstractmethod
    def is_offered(self, registered: Mapping[str, BaseTool], visible: Mapping[str, object]) -> bool:
        """Returns whether code gets it, in an agent that has these tools and showed the model those."""
