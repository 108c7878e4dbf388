"""One of the agent's tools, as code calls it through `tools.*`."""

import functools
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from pydantic import ValidationError

from jsrepl.middleware.builtins.complete_output import convert_search_result, restore_complete_output
from jsrepl.middleware.callee import Callee, Execute
from jsrepl.middleware.compat.mcp_tools import may_change_arguments, preserve_mcp_content
from jsrepl.middleware.compat.tool_parts import instrument_tool
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.middleware.tools.results import FACTS, parse_tool_message, to_content
from jsrepl.middleware.tools.seen_results import SeenResults, annotate_message
from jsrepl.middleware.tools.specs import get_spec
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.tools.arguments import (
    BadArgumentsError,
    check_keys,
    check_values,
    convert_pydantic_errors,
    extract_named_arguments,
)
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.spec import ToolSpec

# The call that is running in this context.
_running_call: ContextVar[InnerCall] = ContextVar("jsrepl_running_call")


class ToolCallee(Callee):
    """A tool that code may call, for the length of one cell.

    `own_tools` are those that `ptc` gave as objects, which the agent need not have. `spec` is None for a tool that
    middleware added or gave other parameters: its arguments can be checked only once the wrappers have run.
    """

    def __init__(self, function: str, tool_name: str, own_tools: ToolNode, spec: ToolSpec | None = None) -> None:
        self.function = function
        self.tool_name = tool_name
        self._own_tools = own_tools
        self._spec = spec
        self._instrumented: dict[int, BaseTool] = {}
        self._seen_results = SeenResults()

    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        args = extract_named_arguments(self.function, arguments)
        return check_keys(self._spec, args) if self._spec else args, {}

    def select_tool_node(self, agent_tools: ToolNode, runtime: object) -> ToolNode:
        is_own = self.tool_name in self._own_tools.tools_by_name and self.tool_name not in agent_tools.tools_by_name
        return self._own_tools if is_own else agent_tools

    def run(self, call: InnerCall, request: ToolCallRequest, execute: Execute) -> Operation[Any]:
        tool = request.tool
        assert tool is not None
        # Middleware may run a call more than once.
        call.error_type = "ToolError"
        for fact in (*FACTS, "error", "invalid"):
            call.facts.pop(fact, None)
        _running_call.set(call)
        try:
            request = self._check_request(call, request, tool)
        except BadArgumentsError as error:
            _record_refusal()
            return ToolMessage(str(error), tool_call_id=call.id, name=call.name, status="error")
        # The copy holds its original, so the id stays taken.
        if id(tool) not in self._instrumented:
            self._instrumented[id(tool)] = instrument_tool(
                preserve_mcp_content(tool), functools.partial(_record_return, tool), _record_refusal
            )
        output = yield from execute(request.override(tool=self._instrumented[id(tool)]))
        if (message := call.facts.pop("invalid", None)) and isinstance(output, ToolMessage):
            output.content = message
        elif isinstance(output, ToolMessage):
            annotate_message(output, call.facts)
        return (yield from restore_complete_output(call, request, output))

    def _check_request(self, call: InnerCall, request: ToolCallRequest, tool: BaseTool) -> ToolCallRequest:
        """Returns the request as the wrappers left it. Raises BadArgumentsError."""
        spec, args = get_spec(tool), request.tool_call["args"]
        if self._spec is None or call.edited:  # Keys that a wrapper added are not checked.
            written = (call.edited or call.tool_call)["args"]
            requested = {key: value for key, value in args.items() if key in written}
            args = {**args, **check_keys(spec, requested)}
            request = request.override(tool_call={**request.tool_call, "args": args})
        if not (spec.is_python or may_change_arguments(tool)):
            check_values(spec, args)
        return request

    def convert_result(self, call: InnerCall) -> CallResult:
        assert call.result is not None
        facts = self._seen_results.resolve_facts(call.result, call.facts)
        return convert_search_result(call) or parse_tool_message(call.result, facts, self._spec)


def _record_refusal(error: Exception | None = None) -> None:
    call = _running_call.get()
    if isinstance(error, ValidationError):  # LangChain's own message is written for a model's direct call.
        call.facts["invalid"] = str(convert_pydantic_errors(call.function, error.errors()))
    call.error_type, call.facts["error"] = "TypeError", {"ran": False}


def _record_return(tool: BaseTool, returned: Any) -> Any:
    content, facts = to_content(tool, returned)
    _running_call.get().facts.update(facts)
    return content
