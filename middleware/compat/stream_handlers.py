"""Keeps calls from code out of the streams that LangChain and LangGraph build from callbacks.

Those are `astream_events`, `astream_log` and `stream_mode="tools"`. Each would carry every result, even before it is
redacted. Tracers and the caller's own handlers still see the calls.
"""

from typing import Any

from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler, BaseCallbackManager, Callbacks
from langchain_core.tracers.event_stream import _AstreamEventsCallbackHandler
from langchain_core.tracers.log_stream import LogStreamCallbackHandler
from langgraph.pregel._tools import StreamToolCallHandler


class _CustomEventForwarder(AsyncCallbackHandler):
    """Passes on only the events that a tool dispatches on purpose."""

    def __init__(self, handler: _AstreamEventsCallbackHandler) -> None:
        self._handler = handler

    async def on_custom_event(self, *args: Any, **kwargs: Any) -> None:
        await self._handler.on_custom_event(*args, **kwargs)

    async def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing. The inherited method raises, which makes LangChain convert the messages to text."""


def remove_stream_handlers(callbacks: Callbacks, *, is_subagent: bool) -> Callbacks:
    """Returns `callbacks` without the streams' handlers. A subagent keeps those that are meant to show subgraphs."""
    if not isinstance(callbacks, BaseCallbackManager):
        return callbacks
    hidden = [handler for handler in callbacks.handlers if _is_hidden(handler, is_subagent)]
    if hidden:
        callbacks = callbacks.copy()
    for handler in hidden:
        callbacks.remove_handler(handler)
        if isinstance(handler, _AstreamEventsCallbackHandler):
            callbacks.add_handler(_CustomEventForwarder(handler))
    return callbacks


def _is_hidden(handler: BaseCallbackHandler, is_subagent: bool) -> bool:
    if isinstance(handler, StreamToolCallHandler):
        return not (is_subagent and handler.subgraphs)
    return not is_subagent and isinstance(handler, _AstreamEventsCallbackHandler | LogStreamCallbackHandler)
