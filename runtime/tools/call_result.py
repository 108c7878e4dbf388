"""The result of a call from code: its value as text for the guest, or its error."""

import json
from typing import Literal, NamedTuple

from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.tools.names import TOOL_PREFIX


class CallResult(NamedTuple):
    """How a call ended. `text` arrives as a string, `json` is parsed, and `error` rejects the call's promise."""

    kind: Literal["text", "json", "rows", "error"]
    payload: str  # For `json`, exact JSON: see exact_json.py. For `rows`, a table: see builtins/rows/packing.py.

    @classmethod
    def from_value(cls, value: object) -> CallResult:
        """Returns the result that gives code `value`. Raises NotDataError if it cannot be serialized."""
        if isinstance(value, str):
            return cls("text", str.__str__(value))  # Only a plain string can be sent to the worker.
        return cls("json", exact_json.dumps(value))

    @classmethod
    def from_error(cls, error_type: str, message: str, **properties: object) -> CallResult:
        """Returns an Error whose `name` is `error_type`, with `properties` set on it."""
        return cls("error", json.dumps({"name": error_type, "message": message, **properties}))

    @classmethod
    def from_exception(cls, tool: str, error: BaseException) -> CallResult:
        """Returns the failure of a call to `tool` that raised `error`. The Error is named after the exception."""
        return cls.from_tool_error(tool, type(error).__name__, str(error) or type(error).__name__)

    @classmethod
    def from_tool_error(
        cls, tool: str, error_type: str, message: str, function: str | None = None, /, **properties: object
    ) -> CallResult:
        """Returns the failure of a call to `tool`, which the Error's `tool` names.

        The message names `function` if that is a built-in, such as `readRows`, and otherwise the tool.
        """
        name = function if function and not function.startswith(TOOL_PREFIX) else tool
        return cls.from_error(error_type, message if name in message else f"{name}: {message}", tool=tool, **properties)
