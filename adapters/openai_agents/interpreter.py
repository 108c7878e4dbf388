"""`create_interpreter_tool`, and the translation between a paused cell and the SDK's interruptions.

A function tool cannot interrupt a run, but an agent that is a tool can. So `js_eval` is such an agent, whose model runs
the cell. When the cell pauses, that model calls a placeholder for each pending call, which always needs approval. When
every placeholder has been approved or rejected, the model is asked again, and resumes the cell with those decisions.
"""

import base64
import copy
import dataclasses
import os
import sys
import weakref
from collections.abc import Callable, Collection, Iterable
from contextvars import ContextVar
from typing import Any

from agents import Agent, FunctionTool, RunHooks, ToolOutputFileContent, ToolOutputImage, ToolOutputText, UserError
from agents.items import TResponseOutputItem
from agents.tool_context import ToolContext
from openai.types.responses import ResponseOutputMessage, ResponseOutputText
from pydantic import ValidationError

from jsrepl.adapters.conversations import DEFAULT_MAX_CONVERSATIONS, Conversations
from jsrepl.adapters.eval_arguments import EvalArguments
from jsrepl.adapters.openai_agents.calls import CallableTool, RunToolset, create_function_call
from jsrepl.adapters.openai_agents.local_model import LocalModel, derive_run_config
from jsrepl.adapters.toolset import build_prompt
from jsrepl.runtime.result import Attachment, CellError, CellResult
from jsrepl.runtime.session.approvals import Decision, Reject
from jsrepl.runtime.session.options import ReplOptions
from jsrepl.runtime.session.stores.store import StoreOption
from jsrepl.runtime.tools.arguments import convert_pydantic_errors
from jsrepl.runtime.tools.names import map_function_names
from jsrepl.runtime.tools.patterns import ToolPatterns

# The output of an approved placeholder. A rejected one has the reviewer's message instead.
_APPROVED = "jsrepl:approved"
# `RunState` takes time cubic in a nested run's interruptions. Further pending calls interrupt the run again.
_MAX_INTERRUPTIONS = 5


def get_group_id(context: ToolContext[Any]) -> str | None:
    """Returns the run's `RunConfig.group_id`."""
    return context.run_config.group_id if context.run_config else None


def create_interpreter_tool(
    *,
    tools: Iterable[FunctionTool] = (),
    tool_name: str = "js_eval",
    read_only: Collection[str] = (),
    store: StoreOption | None = None,
    conversation_id: Callable[[ToolContext[Any]], str | None] = get_group_id,
    hooks: RunHooks[Any] | None = None,
    max_conversations: int = DEFAULT_MAX_CONVERSATIONS,
    **options: Any,
) -> FunctionTool:
    """Returns a tool that gives an agent a TypeScript REPL. Its description is the REPL's whole prompt.

    Args:
        tools: The tools that code may call. The model is sent only those that are also in `Agent.tools`.
        tool_name: The name under which the model sees the REPL.
        read_only: Names or globs of tools that have no side effects, so that their calls may be repeated.
        store: The path of a SQLite file, or a postgresql:// URL. None keeps conversations in this process.
        conversation_id: Returns the id of a run's conversation. If that is None, variables last for the run.
        hooks: The `RunHooks` to tell of calls from code, since the SDK gives a tool no access to the run's own.
        max_conversations: How many conversations stay in memory, and how many paused ones besides.
        **options: The limits, `modules`, `embeddings` and `engine`, as for `ReplSession`.

    Raises:
        ValueError, TypeError: An option is invalid.
    """
    tools = [*tools]
    if invalid := [tool for tool in tools if not isinstance(tool, FunctionTool)]:
        raise TypeError(f"tools takes FunctionTool objects, as @function_tool makes them; got {invalid[0]!r:.100}.")
    if not callable(conversation_id):
        raise TypeError(f"conversation_id takes a function of the ToolContext; got {conversation_id!r:.100}.")
    names = map_function_names(tool.qualified_name for tool in tools)
    if len(names) < len(tools):
        raise ValueError("Two of tools have the same name. Rename or leave out one.")
    patterns = ToolPatterns("read_only", read_only)
    patterns.select_functions(names)
    repl_options = ReplOptions.create(**options)
    callables = [CallableTool(tool) for tool in tools]
    interpreter = _Interpreter(
        callables, patterns, hooks, conversation_id, Conversations(repl_options, store, max_conversations, UserError)
    )
    specs = {item.spec.function: item.spec for item in callables if item.tool.is_enabled}
    # The description is the same for every run, so it cannot name a tool that only some runs have.
    unlisted = {item.spec.function for item in callables if item.tool.defer_loading or callable(item.tool.is_enabled)}
    return interpreter.create_tool(tool_name, build_prompt(repl_options, tool_name, specs, deferred=unlisted))


@dataclasses.dataclass
class _Invocation:
    """One invocation of `js_eval`, which starts a cell or resumes one."""

    context: ToolContext[Any]
    arguments: EvalArguments
    conversation_id: str | None
    run_id: str
    result: CellResult | None = None

    @property
    def session_id(self) -> str:
        return self.conversation_id or self.run_id


_current_invocation: ContextVar[_Invocation] = ContextVar("jsrepl_current_invocation")


@dataclasses.dataclass
class _Interpreter:
    tools: list[CallableTool]
    read_only: ToolPatterns
    hooks: RunHooks[Any] | None
    get_conversation_id: Callable[[ToolContext[Any]], str | None]
    conversations: Conversations
    # The SDK has no id for a run, but all of a run's tools share its `Usage`. These are keyed by that object's id.
    run_ids: dict[int, str] = dataclasses.field(default_factory=dict)

    def create_tool(self, name: str, description: str) -> FunctionTool:
        async def approve(*_: object) -> str:
            return _APPROVED

        placeholders: list[Any] = [
            FunctionTool(item.spec.name, item.spec.description, {}, approve, False, needs_approval=True)
            for item in self.tools
        ]
        tool = Agent[Any](name, tools=placeholders, model=LocalModel(self._respond)).as_tool(
            name,
            description,
            parameters=EvalArguments,
            # The nested run's input is saved in `RunState`, so a resumed run finds its session without an id.
            input_builder=lambda _: _current_invocation.get().session_id,
            max_turns=sys.maxsize,
            failure_error_function=None,
        )
        run_nested_agent = tool.on_invoke_tool

        async def invoke(context: ToolContext[Any], input_json: str) -> Any:
            try:
                arguments = EvalArguments.model_validate_json(input_json)
            except ValidationError as error:
                message = str(convert_pydantic_errors(name, error.errors()))
                return CellResult(error=CellError("TypeError", message)).reply
            if not isinstance(conversation_id := self.get_conversation_id(context), str | None):
                raise UserError(f"conversation_id must return a string or None; got {conversation_id!r:.100}.")
            invocation = _Invocation(context, arguments, conversation_id, self._get_run_id(context))
            nested_context = copy.copy(context)
            nested_context.run_config = derive_run_config(context.run_config)
            token = _current_invocation.set(invocation)
            try:
                output = await run_nested_agent(nested_context, input_json)
            finally:
                _current_invocation.reset(token)
            if invocation.result and invocation.result.attachments:
                return [ToolOutputText(text=output), *map(_convert_attachment, invocation.result.attachments)]
            return output

        tool.on_invoke_tool = invoke
        return tool

    def _get_run_id(self, context: ToolContext[Any]) -> str:
        key = id(context.usage)
        if key not in self.run_ids:
            self.run_ids[key] = f"run-{os.urandom(16).hex()}"
            weakref.finalize(context.usage, self.run_ids.pop, key)
        return self.run_ids[key]

    async def _respond(self, items: list[Any]) -> list[TResponseOutputItem]:
        """Starts or resumes the cell. Returns its reply, or a call of a placeholder for each of its pending calls."""
        invocation = _current_invocation.get()
        context, arguments = invocation.context, invocation.arguments
        enabled = [tool for tool in self.tools if await tool.is_enabled(context)]
        toolset = RunToolset(enabled, self.read_only, context, self.hooks)
        session_id = invocation.conversation_id or items[0]["content"]
        response = invocation.run_id, context.usage.requests
        if decisions := _read_decisions(items):
            result = await self.conversations.resume_cell(session_id, toolset, response, decisions)
            if not invocation.conversation_id:
                self.run_ids[id(context.usage)] = session_id
        else:
            result = await self.conversations.run_cell(session_id, toolset, response, arguments)
        invocation.result = result
        if result.pending_calls:
            return [*map(create_function_call, result.pending_calls[:_MAX_INTERRUPTIONS])]
        text = ResponseOutputText(type="output_text", text=result.reply, annotations=[])
        return [ResponseOutputMessage(id="reply", type="message", role="assistant", status="completed", content=[text])]


def _read_decisions(items: list[Any]) -> dict[str, Decision]:
    """Returns the decision about each placeholder in the nested run's history."""
    return {
        item["call_id"]: True if item["output"] == _APPROVED else Reject(str(item["output"]))
        for item in items
        if item.get("type") == "function_call_output"
    }


def _convert_attachment(attachment: Attachment) -> ToolOutputImage | ToolOutputFileContent:
    url = f"data:{attachment.mime_type};base64,{base64.b64encode(attachment.data).decode()}"
    if attachment.mime_type.startswith("image/"):
        return ToolOutputImage(image_url=url)
    return ToolOutputFileContent(file_data=url, filename="document.pdf")
