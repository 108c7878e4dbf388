"""Executes calls from code through the run's `ToolManager`, so that its validators, hooks and limits apply."""

import asyncio
import contextlib
import copy
import dataclasses
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Any

from pydantic import ValidationError
from pydantic_ai import BinaryContent, DeferredToolRequests, RunContext, ToolCallPart, ToolReturn
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    ToolFailed,
    UsageLimitExceeded,
    UserError,
)
from pydantic_ai.tool_manager import ValidatedToolCall
from pydantic_core import to_jsonable_python

from jsrepl.adapters.toolset import FrameworkToolset, RunAborted
from jsrepl.runtime.result import Call
from jsrepl.runtime.tools.arguments import convert_pydantic_errors
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.patterns import ToolPatterns
from jsrepl.runtime.tools.spec import ToolSpec
from jsrepl.runtime.toolsets.toolset import ApprovalRequiredError

_IS_DEFERRED = "It deferred its result, which a cell cannot wait for. Call this tool directly."


class AgentToolset(FrameworkToolset):
    """The tools of the step that `context` belongs to."""

    def __init__(self, specs: Iterable[ToolSpec], read_only: ToolPatterns, context: RunContext[Any]) -> None:
        super().__init__(specs, read_only)
        assert context.tool_manager
        self._context = context
        self._manager = context.tool_manager
        # What the reviewer gave each approved call as its `tool_call_metadata`.
        self.approval_metadata: dict[str, dict[str, Any]] = {}
        # The calls that asked for approval, each with the metadata that it gave.
        self._unapproved: dict[str, tuple[ValidatedToolCall[Any], dict[str, Any] | None]] = {}
        # Each of these futures is done when its call has ended.
        self._open_calls: set[asyncio.Future[None]] = set()
        self._last_barrier: asyncio.Future[None] | None = None
        self._running_count = 0
        # The slot of `max_tool_concurrency` that the cell itself holds.
        self._cell_slot = asyncio.Lock()

    def build_requests(self, calls: Iterable[Call]) -> DeferredToolRequests:
        """Returns the approval requests for the pending `calls`, as pydantic-ai makes them for a model's calls."""
        requests = DeferredToolRequests()
        for call in calls:
            validated, metadata = self._unapproved[call.id]
            requests.approvals.append(dataclasses.replace(validated.call, args=_convert_to_json(call.args)))
            requests.validated_args[call.id] = _convert_to_json(validated.validated_args)
            if metadata is not None:
                requests.metadata[call.id] = metadata
        return requests

    async def call_tool(self, call: Call, *, is_approved: bool) -> object:
        part = ToolCallPart(call.name, copy.deepcopy(call.args), call.id)
        is_barrier = self._manager.is_sequential(part) or self._manager.get_parallel_execution_mode() == "sequential"
        earlier = [*self._open_calls] if is_barrier else [*filter(None, [self._last_barrier])]
        self._open_calls.add(ended := asyncio.get_running_loop().create_future())
        if is_barrier:
            self._last_barrier = ended
        try:
            if earlier:
                await asyncio.wait(earlier)
            return await self._validate_and_execute(call, part, is_approved)
        except (ModelRetry, ToolFailed) as error:
            return CallResult.from_tool_error(call.name, "ToolError", error.message)
        except CallDeferred:
            return CallResult.from_tool_error(call.name, "ToolError", _IS_DEFERRED)
        except (UsageLimitExceeded, UserError) as error:
            raise RunAborted(error) from None
        finally:
            self._open_calls.remove(ended)
            ended.set_result(None)

    async def _validate_and_execute(self, call: Call, part: ToolCallPart, is_approved: bool) -> object:
        try:
            validated = await self._manager.validate_tool_call(
                part, approved=is_approved, metadata=self.approval_metadata.get(call.id), wrap_validation_errors=False
            )
        except ValidationError as error:
            return convert_pydantic_errors(call.function, error.errors()).to_result(call.name)
        try:
            # `execute_tool_call` leaves `requires_approval` to its caller.
            if validated.tool and validated.tool.tool_def.defer and not (is_approved or validated.deferral):
                raise ApprovalRequired
            slot = self._manager.acquire_tool_call_capacity(call.name)
            return _convert_result(await _run_in_first_free([self._cell_slot, slot], lambda: self._execute(validated)))
        except ApprovalRequired as request:
            self._unapproved[call.id] = validated, request.metadata
            raise ApprovalRequiredError from None

    async def _execute(self, validated: ValidatedToolCall[Any]) -> object:
        self._running_count += 1
        try:
            if (limits := self._context.usage_limits) and limits.tool_calls_limit is not None:
                # A call is counted when it ends, and so is the cell's own.
                projected = copy.copy(self._context.usage)
                projected.tool_calls += self._running_count + 1
                limits.check_before_tool_call(projected)
            return await self._manager.execute_tool_call(validated, wrap_validation_errors=False)
        finally:
            self._running_count -= 1


async def _run_in_first_free[T](slots: list[AbstractAsyncContextManager[Any]], work: Callable[[], Awaitable[T]]) -> T:
    """Awaits `work` while holding whichever of `slots` is free first."""
    if any(isinstance(slot, contextlib.nullcontext) for slot in slots):
        return await work()
    winners: list[asyncio.Task[T]] = []

    async def contend(index: int) -> T:
        async with slots[index]:
            if winners:
                raise asyncio.CancelledError
            winners.append(tasks[index])
            for task in tasks:
                if task is not tasks[index]:
                    task.cancel()
            return await work()

    tasks = [asyncio.create_task(contend(index)) for index in range(len(slots))]
    await asyncio.gather(*tasks, return_exceptions=True)
    return winners[0].result()


def _convert_to_json(arguments: object) -> dict[str, Any]:
    converted: dict[str, Any] = to_jsonable_python(arguments, serialize_unknown=True, bytes_mode="base64")
    return converted


def _convert_result(result: object) -> object:
    """Returns the value that code gets. The `content` of a `ToolReturn` is added as it is for an MCP tool."""
    if not isinstance(result, ToolReturn):
        return _convert_media(result)
    content = [result.content] if isinstance(result.content, str) else result.content or []
    value = _convert_media(result.return_value)
    extra: dict[str, object] = {}
    if text := "\n".join(item for item in content if isinstance(item, str)):
        extra["_text"] = text
    if media := [_convert_media(item) for item in content if not isinstance(item, str)]:
        extra["_media"] = media
    return {**(value if isinstance(value, dict) else {"result": value}), **extra} if extra else value


def _convert_media(value: object) -> object:
    """Converts `BinaryContent`, alone or in a list, to the block that `display` takes."""
    if isinstance(value, BinaryContent):
        return {"type": "image" if value.is_image else "file", "base64": value.base64, "mime_type": value.media_type}
    if isinstance(value, list) and any(isinstance(item, BinaryContent) for item in value):
        return [*map(_convert_media, value)]
    return value
