"""A `Model` that is a Python function. The SDK runs a tool under its rules only when a model has called it."""

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from agents import Model, ModelResponse, RunConfig, Usage
from agents.items import TResponseOutputItem


class LocalModel(Model):
    """Answers each request with `respond(input_items)`, and uses no tokens."""

    def __init__(self, respond: Callable[[list[Any]], Awaitable[list[TResponseOutputItem]]]) -> None:
        self._respond = respond

    async def get_response(self, system_instructions: str | None, input: Any, *_: Any, **__: Any) -> ModelResponse:
        return ModelResponse(await self._respond(input), Usage(), None)

    def stream_response(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("A LocalModel is never run with run_streamed.")


def derive_run_config(parent: RunConfig | None) -> RunConfig:
    """Returns the config for a run of a `LocalModel`: the parent's settings for tools and tracing, and no others."""
    parent = parent or RunConfig()
    return RunConfig(
        model_provider=parent.model_provider,
        tracing_disabled=parent.tracing_disabled,
        tracing=parent.tracing,
        trace_include_sensitive_data=parent.trace_include_sensitive_data,
        tool_error_formatter=parent.tool_error_formatter,
        tool_execution=parent.tool_execution,
    )
