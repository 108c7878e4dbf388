"""The messages that hooks and tools see for a call from code: the history, then that call as if the model made it."""

import functools
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, convert_to_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from jsrepl.middleware.compat.graph import Write, unwrap_overwrite
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.middleware.storage.state import drop_private_values


def find_last_model_message(messages: Sequence[BaseMessage]) -> int | None:
    """Returns the index of the last AIMessage, or None if there is none."""
    return next((index for index in reversed(range(len(messages))) if isinstance(messages[index], AIMessage)), None)


class Transcript:
    """Makes and reads those messages for one cell. The real history never holds them."""

    def __init__(self, messages: Sequence[BaseMessage], eval_id: str) -> None:
        # The message that called js_eval is left out, so that every call in the history has a result.
        self._history = messages[: find_last_model_message(messages)]
        self._eval_id = eval_id

    def build_exchange(self, calls: Sequence[InnerCall]) -> list[BaseMessage]:
        """Returns a model message that makes these calls, and the results that they have so far."""
        request = AIMessage(
            "",
            id=f"{calls[0].id}-request",
            tool_calls=[call.tool_call for call in calls],
            response_metadata={"jsrepl_eval_id": self._eval_id},
        )
        return [request, *(call.result.model_copy(update={"id": f"{call.id}-result"}) for call in calls if call.result)]

    def build_state(self, values: Mapping[str, Any], exchange: Sequence[BaseMessage]) -> dict[str, Any]:
        """Returns the state to give a hook or a tool: without our own keys, and with the exchange as its latest
        messages.
        """
        return {**drop_private_values(values), "messages": [*self._history, *exchange]}

    def apply_writes(self, exchange: Sequence[BaseMessage], writes: Iterable[Write]) -> list[BaseMessage]:
        """Returns the exchange after a hook's or a tool's updates.

        Those to earlier messages wait for the next model call.
        """
        by_id = {message.id: message for message in exchange}
        for value in (value for key, value in writes if key == "messages"):
            replaces, replacement = unwrap_overwrite(value)
            if replaces:
                by_id, value = {}, replacement
            for message in convert_to_messages(value if isinstance(value, list) else [value]):
                if not isinstance(message, RemoveMessage):
                    if message.id is None or message.id not in self._history_ids:
                        by_id[message.id or uuid.uuid4().hex] = message
                elif message.id == REMOVE_ALL_MESSAGES:
                    by_id.clear()
                else:
                    by_id.pop(message.id, None)
        return list(by_id.values())

    @functools.cached_property
    def _history_ids(self) -> frozenset[str | None]:
        return frozenset(message.id for message in self._history)
