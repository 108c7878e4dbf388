"""Executes each call from code as a run of its own, so that the SDK applies its approvals, guardrails and timeouts."""

import asyncio
import contextlib
import copy
import inspect
import json
from collections.abc import Collection, Sequence
from typing import Any

from agents import (
    Agent,
    AgentHooks,
    AgentsException,
    FunctionTool,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunResult,
    ToolCallOutputItem,
    ToolOriginType,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
)
from agents.function_schema import function_schema
from agents.items import TResponseOutputItem
from agents.tool import maybe_invoke_function_tool_failure_error_function, set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall
from pydantic import BaseModel, ValidationError

from jsrepl.adapters.openai_agents.local_model import LocalModel, derive_run_config
from jsrepl.adapters.toolset import FrameworkToolset, RunAborted
from jsrepl.runtime.result import Call
from jsrepl.runtime.tools.arguments import check_keys, convert_pydantic_errors, extract_named_arguments
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.mcp import extract_mcp_value
from jsrepl.runtime.tools.patterns import ToolPatterns
from jsrepl.runtime.tools.schemas.annotations import build_schema
from jsrepl.runtime.tools.spec import ToolSpec
from jsrepl.runtime.toolsets.toolset import ApprovalRequiredError

_NESTED_APPROVAL = "Its agent stopped at a call that needs approval, which a cell cannot resume. Call it directly."
_OUTPUT_TYPES = (ToolOutputText, ToolOutputImage, ToolOutputFileContent)


class CallableTool:
    """A `FunctionTool`, with the spec that code sees."""

    def __init__(self, tool: FunctionTool) -> None:
        self.tool = tool
        self.arguments_model: type[BaseModel] | None = None
        parameters, returns = tool.params_json_schema, tool.output_json_schema
        if inspect.isroutine(function := getattr(tool, "__wrapped__", None)):
            # A strict schema lists every parameter as required, even one that has a default.
            schema = function_schema(function, strict_json_schema=False)
            returns = returns or build_schema(schema.return_annotation, "serialization")
            if schema.params_json_schema.get("properties", {}).keys() == parameters.get("properties", {}).keys():
                parameters, self.arguments_model = schema.params_json_schema, schema.params_pydantic_model
        is_read_only = bool(tool.mcp_annotations and tool.mcp_annotations.read_only_hint)
        self.spec = ToolSpec(tool.qualified_name, tool.description, parameters, returns or None, read_only=is_read_only)

    async def is_enabled(self, context: ToolContext[Any]) -> bool:
        if isinstance(self.tool.is_enabled, bool):
            return self.tool.is_enabled
        assert context.agent
        return bool(await _resolve(self.tool.is_enabled(context, context.agent)))


class RunToolset(FrameworkToolset):
    """The enabled `tools`, for the `js_eval` call that `context` belongs to."""

    def __init__(
        self,
        tools: Collection[CallableTool],
        read_only: ToolPatterns,
        context: ToolContext[Any],
        hooks: RunHooks[Any] | None,
    ) -> None:
        super().__init__([tool.spec for tool in tools], read_only)
        self._tools = {tool.spec.name: tool for tool in tools}
        self._context = context
        self._hooks = _ParentHooks(context, hooks)
        self._run_config = derive_run_config(context.run_config)
        execution = self._run_config.tool_execution
        limit = execution and execution.max_function_tool_concurrency
        self._semaphore = asyncio.Semaphore(limit) if limit else contextlib.nullcontext()

    def validate_arguments(self, spec: ToolSpec, args: Sequence[object]) -> dict[str, Any]:
        if (model := self._tools[spec.name].arguments_model) is None:
            return super().validate_arguments(spec, args)
        # The SDK validates only after approval, and its error does not name the argument.
        named = check_keys(spec, extract_named_arguments(spec.function, args))
        try:
            model.model_validate_json(json.dumps(named))
        except ValidationError as error:
            raise convert_pydantic_errors(spec.function, error.errors()) from None
        return named

    async def call_tool(self, call: Call, *, is_approved: bool) -> object:
        original, parent = self._tools[call.name].tool, self._context.agent
        assert parent
        tool, errors = _copy_with_error_capture(original)
        tool.is_enabled, tool.defer_loading, tool.allowed_callers = True, False, None
        tool.needs_approval = False if is_approved else original.needs_approval
        namespace = call.name.removesuffix(tool.name).removesuffix(".") or None

        async def request_call(_: object) -> list[TResponseOutputItem]:
            return [create_function_call(call).model_copy(update={"name": tool.name, "namespace": namespace})]

        agent = Agent[Any](
            parent.name,
            tools=[tool],
            # It may hold an approval policy for MCP tools.
            mcp_config={} if is_approved else parent.mcp_config,
            model=LocalModel(request_call),
            hooks=self._hooks,
            tool_use_behavior="stop_on_first_tool",
        )
        context: Any = RunContextWrapper(self._context.context, self._context.usage)
        try:
            async with self._semaphore:
                run = await Runner.run(agent, call.id, context=context, run_config=self._run_config)
        except AgentsException as error:
            raise RunAborted(error) from None
        return _read_result(call, run, errors)


class _ParentHooks(AgentHooks[Any]):
    """Reports a call's start and end to the hooks of the parent agent, as a call of that agent."""

    def __init__(self, parent: ToolContext[Any], run_hooks: RunHooks[Any] | None) -> None:
        self._parent = parent
        self._hooks: list[Any] = [hooks for hooks in (run_hooks, getattr(parent.agent, "hooks", None)) if hooks]

    async def on_tool_start(self, context: RunContextWrapper[Any], agent: Any, tool: Any) -> None:
        assert isinstance(context, ToolContext)
        # The tool gets this context next, and an agent that is a tool inherits its `run_config`.
        context.agent, context.run_config = self._parent.agent, self._parent.run_config
        for hooks in self._hooks:
            await hooks.on_tool_start(context, context.agent, tool)

    async def on_tool_end(self, context: RunContextWrapper[Any], agent: Any, tool: Any, result: object) -> None:
        for hooks in self._hooks:
            await hooks.on_tool_end(context, self._parent.agent, tool, result)


def create_function_call(call: Call) -> ResponseFunctionToolCall:
    arguments = json.dumps(call.args, ensure_ascii=False)
    return ResponseFunctionToolCall(type="function_call", call_id=call.id, name=call.name, arguments=arguments)


async def _resolve(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _copy_with_error_capture(original: FunctionTool) -> tuple[FunctionTool, list[Exception]]:
    """Returns a copy of the tool, and a list that receives its error, which the SDK turns into an ordinary result."""
    errors: list[Exception] = []

    async def format_failure(context: RunContextWrapper[Any], error: Exception) -> Any:
        errors.append(error)
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=original, context=context, error=error
        )

    async def format_timeout(context: RunContextWrapper[Any], error: Exception) -> Any:
        errors.append(error)
        formatter = original.timeout_error_function
        return await _resolve(formatter(context, error)) if formatter else str(error)

    tool = set_function_tool_failure_error_function(copy.copy(original), format_failure)
    tool.timeout_error_function = format_timeout
    return tool, errors


def _read_result(call: Call, run: RunResult, errors: Sequence[Exception]) -> object:
    """Returns the value or the error that code gets. Raises ApprovalRequiredError."""
    if any(interruption.call_id == call.id for interruption in run.interruptions):
        raise ApprovalRequiredError
    if run.interruptions:
        return CallResult.from_tool_error(call.name, "ToolError", _NESTED_APPROVAL)
    item = next(item for item in run.new_items if isinstance(item, ToolCallOutputItem))
    for has_run, results in ((False, run.tool_input_guardrail_results), (True, run.tool_output_guardrail_results)):
        if any(result.output.behavior["type"] != "allow" for result in results):
            return CallResult.from_tool_error(call.name, "ToolError", str(item.output), ran=has_run)
    if errors:
        return CallResult.from_tool_error(call.name, "ToolError", str(item.output))
    outputs = item.output if isinstance(item.output, list) else [item.output]
    is_mcp = item.tool_origin is not None and item.tool_origin.type == ToolOriginType.MCP
    if outputs and all(isinstance(output, dict if is_mcp else _OUTPUT_TYPES) for output in outputs):
        return extract_mcp_value(None, [_convert_output(dict(output)) for output in outputs])
    return item.output


def _convert_output(output: dict[str, Any]) -> dict[str, Any]:
    """Converts one of the SDK's text, image or file outputs to the block that `display` takes."""
    url = output.get("image_url") or output.get("file_data") or ""
    header, separator, data = url.partition(";base64,")
    if separator:
        return {"type": output["type"], "base64": data, "mime_type": header.removeprefix("data:")}
    return {key: value for key, value in output.items() if value is not None}
