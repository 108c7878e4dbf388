"""Stops a fan-out of `task()` and `llm()` that has spent the run's tokens, or whose provider keeps failing."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, LLMResult

from jsrepl.middleware.calls.call_tracker import CallTracker
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.middleware.storage.state import SUBAGENT_TOKENS, StateDraft

MAX_CONSECUTIVE_FAILURES = 5


class ModelMeter(BaseCallbackHandler):
    """Observes the model calls within one call from code, at any depth of subagents."""

    run_inline = True

    def __init__(self, add_tokens: Callable[[int], None]) -> None:
        self._add_tokens = add_tokens
        self._prompts: dict[UUID, list[BaseMessage]] = {}
        self.has_response = False
        self.error: BaseException | None = None  # Of the last model call to end.

    def on_chat_model_start(
        self, serialized: dict[str, Any], messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        self._prompts[run_id] = messages[0]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        self.has_response, self.error = True, None
        prompt = self._prompts.pop(run_id, [])
        # Every candidate of one response reports the usage of the whole response.
        generation = next((item for items in response.generations for item in items), None)
        if isinstance(generation, ChatGeneration):
            usage = getattr(generation.message, "usage_metadata", None)
            # The estimate keeps the limit in force for a model that reports no usage.
            self._add_tokens(
                usage["total_tokens"] if usage else count_tokens_approximately([*prompt, generation.message])
            )

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self.error = error
        self._prompts.pop(run_id, None)


class ModelBudget:
    """Decides whether the model calls of one cell may start. It is thread-safe.

    The run's token count is a key of the state, so it is stored with the cell's progress and outlasts the cell.
    """

    def __init__(self, max_tokens: int | None, draft: StateDraft, tracker: CallTracker) -> None:
        self._max_tokens = max_tokens
        self._draft = draft
        self._tracker = tracker
        self._lock = threading.Lock()
        # By tool, since `task()` and `llm()` may have different providers.
        self._failure_counts: Counter[str] = Counter()
        self._last_errors: dict[str, str] = {}

    def try_admit(self, call: InnerCall) -> bool:
        """Returns whether `call` may start. If not, it sets the call's result to an error."""
        spent_tokens = self._draft.values.get(SUBAGENT_TOKENS, 0)
        if self._max_tokens is not None and spent_tokens >= self._max_tokens:
            call.error_type = "TokenBudgetExceeded"
            call.fail(
                f"task() and llm() have used {spent_tokens:,} tokens in this run, and its limit is "
                f"{self._max_tokens:,}. No more can start in any cell. Answer from the results that you have."
            )
        elif self._failure_counts[call.name] >= MAX_CONSECUTIVE_FAILURES:
            call.error_type = "ProviderUnavailable"
            call.fail(
                f"This call did not start, because the model's provider failed {MAX_CONSECUTIVE_FAILURES} calls in a "
                f"row, the last with {self._last_errors[call.name]}. If the cause is temporary, retry in another cell."
            )
        return call.result is None

    def create_meter(self) -> ModelMeter:
        return ModelMeter(self._add_tokens)

    def _add_tokens(self, token_count: int) -> None:
        if self._max_tokens is not None:
            self._tracker.record_writes(self._draft.write([(SUBAGENT_TOKENS, token_count)]))

    def record_outcome(self, call: InnerCall, meter: ModelMeter) -> None:
        """Counts `call` as a provider failure if its last model call raised."""
        with self._lock:
            if error := meter.error:
                self._last_errors[call.name] = type(error).__name__  # Its message has not passed redaction.
                self._failure_counts[call.name] += 1
            elif meter.has_response:
                self._failure_counts[call.name] = 0
