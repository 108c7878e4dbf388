"""`InnerCall`: a call from code, in the form of a tool call. calls/router.py describes its states."""

from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage

# The key of `InnerCall.facts` that marks a call about which a reviewer has been asked and has yet to decide.
WAS_SHOWN = "shown"


@dataclass
class InnerCall:
    """One call and its progress, so that a pause at any stage repeats none of the earlier stages.

    Each group of fields is written by one stage only, and a call is in one stage at a time.
    """

    function: str  # As code calls it: `tools.getScore`, `readFile`.
    tool_call: ToolCall  # A review may replace it.
    options: dict[str, Any] = field(default_factory=dict)  # Arguments that are ours, not the tool's.

    # Admission
    number: int = 0  # Its index among the calls of its cell, from 1.
    request: str | None = None  # A digest of what code asked for.

    # Review
    review_index: int = 0  # How many `after_model` hooks it has passed.
    batch: str | None = None  # The approval request that it is waiting in.
    review_writes: dict[str, Any] = field(
        default_factory=dict
    )  # What its review wrote, which a later review may replace.

    # Execution
    executed: ToolCall | None = None  # The call as it ran, after any edits.
    edited: ToolCall | None = None  # What a reviewer put in its place.
    facts: dict[str, Any] = field(default_factory=dict)  # JSON that its callee noted, to make a value of the result.
    error_type: str = "ToolError"

    # Screening
    screening_index: int = 0  # How many `before_model` hooks its result has passed.

    # Set by a review that rejects the call, or else by the execution. Screening may replace it.
    result: ToolMessage | None = None

    @property
    def id(self) -> str:
        return self.tool_call["id"] or ""

    @property
    def name(self) -> str:
        return self.tool_call["name"]

    @property
    def text(self) -> str:
        """The text of its result."""
        assert self.result is not None
        return self.result.content if isinstance(self.result.content, str) else str(self.result.text)

    def copy(self) -> InnerCall:
        """Returns the call as it is now, which later stages do not change."""
        return InnerCall(**{**vars(self), "review_writes": dict(self.review_writes), "facts": dict(self.facts)})

    def fail(self, message: str) -> None:
        """Sets the call's result to an error."""
        self.result = ToolMessage(message, tool_call_id=self.id, name=self.name, status="error")
