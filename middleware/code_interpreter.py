"""The middleware class, which gives an agent the REPL.

It is one tool, a model wrapper and a tool wrapper. It adds no graph node, so a turn without a cell stores nothing.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from os import PathLike
from typing import Any, NamedTuple, Self

from langchain.agents.middleware.types import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import ToolRuntime
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Overwrite
from pydantic import BaseModel, Field

from jsrepl.middleware.builtins.file_calls import BackendOption, FallbackFileTools
from jsrepl.middleware.builtins.model_calls import LlmOption
from jsrepl.middleware.builtins.selection import FilesOption, select_builtins
from jsrepl.middleware.compat.file_tools import get_tool_backend
from jsrepl.middleware.compat.forks import is_forked_subagent
from jsrepl.middleware.compat.graph import GraphTask
from jsrepl.middleware.compat.model_requests import get_model_wrappers
from jsrepl.middleware.compat.private_state import is_private_key, patch_langgraph
from jsrepl.middleware.compat.token_counts import register_tool_filter
from jsrepl.middleware.compat.wrappers import skip_for_calls_from_code
from jsrepl.middleware.config import Config, build_constructor_options, read_config
from jsrepl.middleware.model.model_call import ModelCall
from jsrepl.middleware.model.request_builder import ModelRequestBuilder
from jsrepl.middleware.settings import Mode, Settings
from jsrepl.middleware.storage.chunking_saver import wrap_saver
from jsrepl.middleware.storage.state import (
    ENDING,
    IN_TURN,
    JOURNAL,
    SUBAGENT_TOKENS,
    TOOL_CHANGES,
    InterpreterState,
    InterpreterStateWithFiles,
    StateDraft,
    drop_private_values,
)
from jsrepl.middleware.tools.access_policy import CodeOnlyOption, ToolAccessPolicy
from jsrepl.middleware.tools.ptc import PtcOption, parse_ptc
from jsrepl.middleware.turn.cancellation import insert_replies, settle_unfinished_cells
from jsrepl.middleware.turn.eval_call import EvalCall
from jsrepl.middleware.turn.message_order import run_after_cells
from jsrepl.runtime.builtins.modules import ModulesOption
from jsrepl.runtime.cells.history import carry_failures_into_turn
from jsrepl.runtime.discovery.embeddings import EmbeddingsOption
from jsrepl.runtime.discovery.instructions import CODE_DESCRIPTION, REUSE_CALLS_DESCRIPTION, TOOL_DESCRIPTION
from jsrepl.runtime.discovery.listing import DEFAULT_MAX_PROMPT_CHARS
from jsrepl.runtime.limits import (
    DEFAULT_MAX_RESULT_CHARS,
    DEFAULT_MEMORY_LIMIT,
    DEFAULT_STACK_SIZE,
    DEFAULT_TIMEOUT,
    DEFAULT_WALL_TIMEOUT,
    Engine,
    check_count,
    check_flag,
)
from jsrepl.runtime.operations.driver import Operation, run_async, run_sync
from jsrepl.runtime.pool.launch import start_fork_server
from jsrepl.runtime.session.options import DEFAULT_MAX_PTC_CALLS, ReplOptions
from jsrepl.runtime.tools.patterns import ToolPatterns

logger = logging.getLogger("jsrepl")

# LangSmith shows the input as code.
_TRACE_METADATA = {"ls_code_input_language": "javascript"}


class EvalInput(BaseModel):
    """The arguments of the REPL's tool."""

    code: str = Field(description=CODE_DESCRIPTION)
    reuse_calls: bool | None = Field(default=None, description=REUSE_CALLS_DESCRIPTION)


class _AgentInfo(NamedTuple):
    """What is the same for every model call of one agent."""

    registered: Mapping[str, BaseTool]
    wrappers: list[object]
    missing_names: list[str]


class CodeInterpreterMiddleware(AgentMiddleware[InterpreterState, Any, Any]):
    """Gives an agent a TypeScript REPL, whose calls of tools, files and subagents obey the agent's own rules.

    Args:
        tool_name: The name under which the model sees the REPL.
        ptc: The tools that code may call as `tools.*`: False, True (all but the file and shell tools), "all", "safe"
            (read_file, glob and grep), a list of tools or names, `{"include": [...]}` or `{"exclude": [...]}`.
        code_only: True, or a list of names: those of the `ptc` tools that the model is not sent.
        read_only: Names or globs of tools that have no side effects, so that their calls may be repeated.
        subagents: Whether code gets `task()`, when the agent has subagents.
        llm: A chat model or its id. It gives code `llm()`, one call of that model with no tools.
        files: Whether code gets `readFile` (with `readRows`) and `writeFile`; or a list of those that it gets.
        backend: Where an agent without file tools keeps files: a backend, or a function from the runtime to one.
        modules: Libraries that code may import: each name with the path of a single-file ESM, CommonJS or UMD build.
        system_prompt: Replaces the instructions. The signatures of `tools.*` still follow.
        max_prompt_chars: Room for those signatures. Past it the prompt has an index, and code searches for tools.
        embeddings: A function from texts to vectors, or a LangChain `Embeddings`, for semantic search of tools.
        mode: How long variables last: the "thread", the "turn" or one "call".
        timeout: Seconds of JavaScript time per cell, or None.
        wall_timeout: Seconds per cell, not counting waits on a subagent or a person, or None.
        memory_limit: Bytes of JavaScript heap.
        max_stack_size: Bytes of JavaScript stack.
        max_ptc_calls: Calls of `tools.*` per cell, or None.
        max_result_chars: Where the result, and the console's output, are truncated.
        max_subagent_concurrency: Subagents that one cell runs concurrently, and likewise calls of `llm()`.
        max_subagent_tokens: Tokens that `task()` and `llm()` may use from one user message to the next, or None.
        capture_console: Whether `console.*` output is part of the reply.
        engine: Where JavaScript runs: "process", "wasm" or "inline".

    Raises:
        ValueError: For an option that is not one of these forms.
    """

    # Set by `from_config`. Such a middleware refuses an unknown tool, and stays out of forked subagents.
    is_from_config = False

    def __init__(
        self,
        *,
        tool_name: str = "js_eval",
        ptc: PtcOption = False,
        code_only: CodeOnlyOption = False,
        read_only: Collection[str] = (),
        subagents: bool = True,
        llm: LlmOption = None,
        files: FilesOption = True,
        backend: BackendOption = None,
        modules: ModulesOption | None = None,
        system_prompt: str | None = None,
        max_prompt_chars: int = DEFAULT_MAX_PROMPT_CHARS,
        mode: Mode = "thread",
        timeout: float | None = DEFAULT_TIMEOUT,
        wall_timeout: float | None = DEFAULT_WALL_TIMEOUT,
        memory_limit: int = DEFAULT_MEMORY_LIMIT,
        max_stack_size: int = DEFAULT_STACK_SIZE,
        max_ptc_calls: int | None = DEFAULT_MAX_PTC_CALLS,
        max_result_chars: int = DEFAULT_MAX_RESULT_CHARS,
        max_subagent_concurrency: int = 32,
        max_subagent_tokens: int | None = None,
        capture_console: bool = True,
        embeddings: EmbeddingsOption = None,
        engine: Engine = "process",
    ) -> None:
        check_flag("subagents", subagents)
        check_count("max_subagent_concurrency", max_subagent_concurrency)
        options = ReplOptions.create(
            embeddings=embeddings,
            engine=engine,
            modules=modules,
            max_ptc_calls=max_ptc_calls,
            max_prompt_chars=max_prompt_chars,
            timeout=timeout,
            wall_timeout=wall_timeout,
            memory_limit=memory_limit,
            max_stack_size=max_stack_size,
            max_result_chars=max_result_chars,
            capture_console=capture_console,
        )
        own_files = FallbackFileTools(backend)
        builtins = select_builtins(
            files=files,
            own_files=own_files,
            subagents=subagents,
            max_subagent_concurrency=max_subagent_concurrency,
            llm=llm,
            memory_limit=memory_limit,
        )
        self._settings = settings = Settings(
            tool_name=tool_name,
            mode=mode,
            system_prompt=system_prompt,
            max_subagent_tokens=max_subagent_tokens,
            options=options,
            access_policy=ToolAccessPolicy(
                tool_name,
                parse_ptc(ptc),
                builtins,
                subagents=subagents,
                code_only=code_only,
                read_only=ToolPatterns("read_only", read_only),
            ),
            fallback_files=own_files,
        )
        patch_langgraph(wrap_saver)
        if not _is_on_event_loop():  # `langgraph dev` refuses a spawn there.
            start_fork_server(engine)
        self._request_builder = ModelRequestBuilder(settings)
        self._agent: _AgentInfo | None = None
        self._reported: set[str] = set()
        self.state_schema = InterpreterStateWithFiles if files else InterpreterState

        def evaluate(code: str, runtime: ToolRuntime[Any, Any], reuse_calls: bool | None = None) -> ToolMessage:
            return run_sync(self._evaluate(code, reuse_calls, runtime))

        async def aevaluate(code: str, runtime: ToolRuntime[Any, Any], reuse_calls: bool | None = None) -> ToolMessage:
            return await run_async(self._evaluate(code, reuse_calls, runtime))

        tool = StructuredTool.from_function(
            evaluate, aevaluate, tool_name, TOOL_DESCRIPTION, args_schema=EvalInput, metadata=_TRACE_METADATA
        )
        self.tools = [tool]
        if code_only:
            register_tool_filter(self._request_builder.filter_sent_tools, in_requests_with=tool)

    @classmethod
    def from_config(
        cls, path: str | PathLike[str] | Config | None = None, *, auto_approve: bool = False, **overrides: Any
    ) -> Self | None:
        """Returns the middleware that `[interpreter]` in ~/.deepagents/config.toml, or in `path`, describes.

        An override is named as in the file or as in the constructor.

        Returns:
            None if the interpreter is not enabled. A bad entry in the file is logged, and has its default.

        Raises:
            ValueError: For a file that is not UTF-8 TOML, a bad override, or `ptc = "all"` without consent.
            OSError: If `path` cannot be read.
        """
        config = path if isinstance(path, Config) else read_config(path)
        if (options := build_constructor_options(config, auto_approve=auto_approve, **overrides)) is None:
            return None
        middleware = cls(**options)
        middleware.is_from_config = True
        return middleware

    def on_unknown_tool(self, message: str) -> None:
        """Handles an option that names a tool which the agent lacks, before a model call. A subclass may override it.

        It logs a warning, once. In a middleware made by `from_config` it raises ValueError.
        """
        if self.is_from_config:
            raise ValueError(message)
        self._warn_once(message)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        """Adds the prompt, holds back `code_only` tools, and notes what the model's code may call.

        Returns:
            The model's response, with any updates of our state. If middleware ended the run over a call from code,
            its final message instead.

        Raises:
            ValueError: If the agent has two REPLs, two backends, or two tools with one name in code.
            UnsupportedReleaseError: If the agent is not laid out as expected.
        """
        return run_sync(self._call_model(request, handler))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        """Does what `wrap_model_call` does, asynchronously."""
        return await run_async(self._call_model(request, handler))

    @skip_for_calls_from_code
    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        """Runs a tool call of the model after the cells that precede it in its message."""
        return run_sync(run_after_cells(self._settings.tool_name, request, handler))

    @skip_for_calls_from_code
    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        """Does what `wrap_tool_call` does, asynchronously."""
        return await run_async(run_after_cells(self._settings.tool_name, request, handler))

    def _evaluate(self, code: str, reuse_calls: bool | None, runtime: ToolRuntime[Any, Any]) -> Operation[ToolMessage]:
        name = self._settings.tool_name
        if self._is_disabled_for(runtime.state):  # A fork reads its parent's cells, and may imitate them.
            text = f"Subagents do not have {name}. Call your tools directly."
            return ToolMessage(text, name=name, tool_call_id=runtime.tool_call_id, status="error")
        return (yield from EvalCall(self._settings, code, reuse_calls, runtime).evaluate())

    def _call_model(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]
    ) -> Operation[ModelResponse[Any] | ExtendedModelResponse[Any]]:
        settings = self._settings
        task = GraphTask(get_config())
        registered = task.tool_node.tools_by_name
        call = ModelCall(self._request_builder, settings.access_policy, registered)
        if self._is_disabled_for(request.state):
            tools = [tool for tool in request.tools if getattr(tool, "name", None) != settings.tool_name]
            return (yield from call.send(handler, request.override(tools=tools)))[0]

        agent = self._get_agent_info(task)
        settings.fallback_files.check_same_backend(get_tool_backend(registered.get("read_file")), request.runtime)
        request = yield from call.prepare_tool_searches(request, agent.wrappers, self, self._warn_once)
        if agent.missing_names:
            known = {*registered, *call.get_tool_names(request)}
            for message in settings.access_policy.describe_unknown_names(agent.missing_names, known):
                self.on_unknown_tool(message)

        draft = StateDraft(task.channels, request.state)
        draft.adopt_carried()
        replies = yield from settle_unfinished_cells(settings, task, draft)
        if settings.mode != "thread" or settings.max_subagent_tokens is not None:
            _reset_for_turn(settings, draft)
        history = insert_replies(request.state["messages"], replies) if replies else request.state["messages"]
        is_inserting = len(history) > len(request.state["messages"])
        if draft.writes or replies:
            state: Any = {**drop_private_values(draft.values), "messages": history}
            request = request.override(state=state, messages=insert_replies(request.messages, replies))

        if ending := draft.values.get(ENDING):
            draft.write([(ENDING, None)])
            response: ModelResponse[Any] = ModelResponse([AIMessage(ending)])
        else:
            response, tool_view = yield from call.send(handler, request)
            # Even with no cell in the response, since other middleware may yet put one there.
            settings.access_policy.cache_catalogue(task, tool_view.changes, tool_view.catalogue)
            if tool_view.changes != draft.values.get(TOOL_CHANGES, {}):
                draft.write([(TOOL_CHANGES, tool_view.changes)])
            if not any(getattr(item, "tool_calls", ()) for item in response.result):
                yield from _end_turn(settings, task, draft)

        draft.snapshot_journal_if_due(task.count_steps_since_snapshot(JOURNAL))
        if is_inserting:
            # A command can only append. This write goes before the model's answer, so a reply can follow its call.
            task.send([("messages", [RemoveMessage(REMOVE_ALL_MESSAGES), *history])])
        writes = draft.build_final_writes()
        task.send_once([(key, value) for key, value in writes if is_private_key(key)])
        update = [(key, value) for key, value in writes if not is_private_key(key)]
        if replies:
            update.append(("messages", replies))
        return ExtendedModelResponse(response, Command(update=update)) if update else response

    def _get_agent_info(self, task: GraphTask) -> _AgentInfo:
        registered, info = task.tool_node.tools_by_name, self._agent
        if info is None or info.registered is not registered:
            _check_single_repl(registered)
            missing = self._settings.access_policy.find_unregistered_names(registered)
            self._agent = info = _AgentInfo(registered, get_model_wrappers(task), missing)
        return info

    def _is_disabled_for(self, state: Mapping[str, Any]) -> bool:
        return self.is_from_config and is_forked_subagent(state)

    def _warn_once(self, message: str) -> None:
        if message not in self._reported:
            self._reported.add(message)
            logger.warning(message)


def _is_on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _reset_for_turn(settings: Settings, draft: StateDraft) -> None:
    """Drops what lasts for one turn. A turn starts at a run's first model call, unless that follows a tool result."""
    messages = draft.values["messages"]
    if not draft.values.get(IN_TURN) and not (messages and isinstance(messages[-1], ToolMessage)):
        if draft.journal and settings.mode != "thread":
            settings.evaluator.workers.release(draft.journal)
            draft.write([(JOURNAL, Overwrite(carry_failures_into_turn(draft.journal)))])
        if draft.values.get(SUBAGENT_TOKENS):
            draft.write([(SUBAGENT_TOKENS, Overwrite(0))])
    draft.write([(IN_TURN, True)])


def _end_turn(settings: Settings, task: GraphTask, draft: StateDraft) -> Operation[None]:
    """Ends the worker of a turn, or stores a snapshot if one is due, since the next turn may run on another replica."""
    if settings.mode == "turn":
        settings.evaluator.workers.release(draft.journal)
    elif task.saver and draft.journal and (records := (yield from settings.evaluator.workers.compact(draft.journal))):
        draft.write([(JOURNAL, records)])


def _check_single_repl(registered: Mapping[str, BaseTool]) -> None:
    """Raises ValueError if the agent has two REPLs, which would share one journal and corrupt each other's
    variables.
    """
    names = [name for name, tool in registered.items() if tool.args_schema is EvalInput]
    if len(names) > 1:
        raise ValueError(f"An agent takes one CodeInterpreterMiddleware, but this one has {' and '.join(names)}.")
