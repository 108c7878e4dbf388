"""`CodeInterpreter`: the capability, and the translation between a paused cell and deferred tool calls.

pydantic-ai can defer only a call that the model made, so a paused cell defers its `js_eval` call. On the way out of the
run, that request is replaced by one request per pending call. On the way back in, the decisions about those calls are
replaced by an approval of the `js_eval` call. A decision names its call's id, so it can cover no other call.
"""

import copy
import dataclasses
from collections.abc import AsyncIterable, Collection
from typing import Any, Self

from pydantic_ai import (
    AgentStreamEvent,
    ApprovalRequired,
    BinaryContent,
    CallToolsNode,
    DeferredToolRequests,
    DeferredToolRequestsEvent,
    FunctionToolset,
    InstructionPart,
    RunContext,
    Tool,
    ToolApproved,
    ToolDenied,
    ToolReturn,
    UserError,
)
from pydantic_ai.capabilities import AbstractCapability, AgentNode, CapabilityOrdering, NodeResult
from pydantic_ai.models import ModelRequestContext
from pydantic_graph import End

from jsrepl.adapters.conversations import DEFAULT_MAX_CONVERSATIONS, Conversations
from jsrepl.adapters.eval_arguments import EvalArguments
from jsrepl.adapters.pydantic_ai.calls import AgentToolset
from jsrepl.adapters.pydantic_ai.selection import PtcOption, ToolSelection
from jsrepl.adapters.toolset import build_prompt
from jsrepl.runtime.discovery.instructions import TOOL_DESCRIPTION
from jsrepl.runtime.result import CellResult
from jsrepl.runtime.session.approvals import Decision, Reject
from jsrepl.runtime.session.options import ReplOptions
from jsrepl.runtime.session.stores.store import StoreOption
from jsrepl.runtime.tools.patterns import ToolPatterns

# Marks the model response whose cell paused. It only prevents that cell from being started again.
_PAUSED_KEY = "jsrepl_paused"


@dataclasses.dataclass
class _Pause:
    """What passes between the hooks and the tool, for one model response."""

    # The `js_eval` call whose cell has paused, in this run or in the one that it resumes.
    tool_call_id: str | None = None
    requests: DeferredToolRequests | None = None
    decisions: dict[str, Decision] = dataclasses.field(default_factory=dict)
    metadata: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)

    def expand_requests(self, requests: DeferredToolRequests) -> DeferredToolRequests:
        """Returns `requests` with those about the pending calls in place of the one about the `js_eval` call."""
        others = [call for call in requests.approvals if call.tool_call_id != self.tool_call_id]
        if self.requests is None or len(others) == len(requests.approvals):
            return requests
        validated_args = {key: args for key, args in requests.validated_args.items() if key != self.tool_call_id}
        return dataclasses.replace(
            requests,
            approvals=others + self.requests.approvals,
            metadata=requests.metadata | self.requests.metadata,
            validated_args=validated_args | self.requests.validated_args,
        )


class CodeInterpreter(AbstractCapability[Any]):
    """Gives an agent a TypeScript REPL, whose variables last for the conversation.

    Args:
        tool_name: The name under which the model sees the REPL.
        ptc: The tools that code may call: True, a list of names or globs, or `{"exclude": [...]}`.
        code_only: True, or names or globs: the `ptc` tools that the model is not sent.
        read_only: Names or globs of tools that have no side effects, so that their calls may be repeated.
        store: The path of a SQLite file, or a postgresql:// URL. None keeps conversations in this process.
        max_conversations: How many conversations stay in memory, and how many paused ones besides.
        **options: The limits, `modules`, `embeddings` and `engine`, as for `ReplSession`.

    Raises:
        ValueError, TypeError: An option is invalid.
    """

    def __init__(
        self,
        *,
        tool_name: str = "js_eval",
        ptc: PtcOption = False,
        code_only: bool | Collection[str] = False,
        read_only: Collection[str] = (),
        store: StoreOption | None = None,
        max_conversations: int = DEFAULT_MAX_CONVERSATIONS,
        **options: Any,
    ) -> None:
        self._tool_name = tool_name
        self._options = ReplOptions.create(**options)
        self._selection = ToolSelection(tool_name, ptc, code_only)
        self._read_only = ToolPatterns("read_only", read_only)
        self._conversations = Conversations(self._options, store, max_conversations, UserError)
        self._function_schema = Tool(self._evaluate).function_schema
        self._pause = _Pause()
        # The tools that another capability took out of the latest model request.
        self._withheld_names: set[str] = set()

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        capability = copy.copy(self)
        capability._pause, capability._withheld_names = _Pause(), set()
        return capability

    def get_ordering(self) -> CapabilityOrdering:
        """Makes `prepare_model_request` see what other capabilities have left in the request."""
        return CapabilityOrdering(position="innermost")

    def get_toolset(self) -> FunctionToolset[Any]:
        # Each run has a copy of this capability, and so a tool of its own. Only the schema is slow to build.
        schema = dataclasses.replace(self._function_schema, function=self._evaluate)
        tool = Tool(
            self._evaluate, name=self._tool_name, description=TOOL_DESCRIPTION, sequential=True, function_schema=schema
        )
        return FunctionToolset([tool])

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Adds the prompt, and removes the `code_only` tools. In an earlier hook, that would withdraw them for good."""
        parameters = request_context.model_request_parameters
        sent = {definition.name for definition in parameters.function_tools}
        allowed = self._selection.select_specs(ctx)
        self._withheld_names.clear()
        self._withheld_names.update(spec.name for spec in allowed if spec.name not in sent)
        if self._tool_name not in sent:
            return request_context
        specs = {spec.function: spec for spec in allowed if spec.name in sent}
        code_only = {spec.name for spec in specs.values() if self._selection.is_code_only(spec)}
        described = {function for function, spec in specs.items() if spec.name not in code_only}
        prompt = InstructionPart(build_prompt(self._options, self._tool_name, specs, described=described))
        request_context.model_request_parameters = dataclasses.replace(
            parameters,
            function_tools=[definition for definition in parameters.function_tools if definition.name not in code_only],
            instruction_parts=InstructionPart.sorted([*(parameters.instruction_parts or ()), prompt]),
        )
        return request_context

    async def before_node_run(self, ctx: RunContext[Any], *, node: AgentNode[Any]) -> AgentNode[Any]:
        """Takes the decisions about a paused cell's calls out of a resumed run's results."""
        if not isinstance(node, CallToolsNode) or node.tool_call_results is None:
            return node
        response, results, pause = node.model_response, node.tool_call_results, self._pause
        own_ids = [call.tool_call_id for call in response.tool_calls if call.tool_name == self._tool_name]
        inner_ids = results.keys() - {call.tool_call_id for call in response.tool_calls}
        undecided_ids = [call_id for call_id in own_ids if call_id not in results]
        if inner_ids and len(undecided_ids) == 1:
            pause.decisions = {call_id: _convert_decision(call_id, results.pop(call_id)) for call_id in inner_ids}
            pause.metadata = node.tool_call_metadata or {}
            pause.tool_call_id = undecided_ids[0]
            results[pause.tool_call_id] = ToolApproved()
        else:
            pause.tool_call_id = (response.metadata or {}).get(_PAUSED_KEY)
        return node

    async def after_node_run(
        self, ctx: RunContext[Any], *, node: AgentNode[Any], result: NodeResult[Any]
    ) -> NodeResult[Any]:
        """Makes the output of a run that a cell has paused name that cell's pending calls."""
        if isinstance(node, CallToolsNode):
            pause, response = self._pause, node.model_response
            if pause.requests and isinstance(result, End) and isinstance(result.data.output, DeferredToolRequests):
                result.data.output = pause.expand_requests(result.data.output)
                response.metadata = {**(response.metadata or {}), _PAUSED_KEY: pause.tool_call_id}
            pause.tool_call_id, pause.requests, pause.decisions = None, None, {}
        return result

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """False, because True would turn every model request into a streamed one. A stream is wrapped either way."""
        return False

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterable[AgentStreamEvent]:
        async for event in stream:
            if isinstance(event, DeferredToolRequestsEvent):
                yield dataclasses.replace(event, requests=self._pause.expand_requests(event.requests))
            else:
                yield event

    async def _evaluate(self, context: RunContext[Any], arguments: EvalArguments) -> Any:
        conversations, pause = self._conversations, self._pause
        specs = [spec for spec in self._selection.select_specs(context) if spec.name not in self._withheld_names]
        toolset = AgentToolset(specs, self._read_only, context)
        conversation_id = context.conversation_id or context.run_id
        assert conversation_id and context.tool_manager
        response = context.run_id, context.run_step
        if pause.tool_call_id == context.tool_call_id:
            toolset.approval_metadata |= pause.metadata
            result = await conversations.resume_cell(conversation_id, toolset, response, pause.decisions)
        else:
            result = await conversations.run_cell(conversation_id, toolset, response, arguments)
        asked_ids: set[str] = set()
        while result.pending_calls:
            # An inline handler is asked while the cell is paused, so its wait does not count towards `wall_timeout`.
            requests = toolset.build_requests(call for call in result.pending_calls if call.id not in asked_ids)
            asked_ids.update(call.id for call in result.pending_calls)
            results = await context.tool_manager.resolve_deferred_tool_calls(requests) if requests.approvals else None
            if not (results and results.approvals):
                pause.tool_call_id, pause.decisions = context.tool_call_id, {}
                pause.requests = toolset.build_requests(result.pending_calls)
                raise ApprovalRequired
            toolset.approval_metadata |= results.metadata
            decisions = {key: _convert_decision(key, value) for key, value in results.to_tool_call_results().items()}
            result = await conversations.resume_cell(conversation_id, toolset, response, decisions)
        return _convert_reply(result)


def _convert_decision(call_id: str, result: object) -> Decision:
    if isinstance(result, ToolApproved):
        return True if result.override_args is None else result.override_args
    if isinstance(result, ToolDenied):
        return Reject(result.message)
    raise UserError(f"The call {call_id!r} needs an entry in DeferredToolResults.approvals, not in calls. Nothing ran.")


def _convert_reply(result: CellResult) -> str | ToolReturn[str]:
    content = [BinaryContent(attachment.data, media_type=attachment.mime_type) for attachment in result.attachments]
    return ToolReturn(result.reply, content=content) if content else result.reply
