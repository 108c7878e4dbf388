"""Finds results that look like errors, since many tools return their failures instead of raising them."""

import contextlib
import json
import re
from collections.abc import Container

from jsrepl.runtime.cells.call_log import CallLog
from jsrepl.runtime.result import truncate
from jsrepl.runtime.tools.names import TOOL_PREFIX

_ERROR_TEXT = re.compile(
    r"[^\w{\[]{0,4}\[?(?:(?:\w+ ?)?(?:error|exception)\b(?! (?:report|log|rate|count|message)s?\b)"
    r"|an error\b|fail(?:ed|ure)\b|(?:could ?n[o']t|cannot|unable to|invalid|unauthori[sz]ed|forbidden)\b"
    r"|(?:access|permission) denied)",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"\W*(?:no|0|zero|without) ", re.IGNORECASE)
_ERROR_KEY = re.compile(r'"(?:errors?|isError|success|ok|status)"')
_MAX_LISTED = 3


def describe_error_results(call_log: CallLog, read_only: Container[str]) -> list[str]:
    """Returns a note about the tools with side effects that returned what looks like an error, if any did."""
    entries = [
        entry
        for entry in call_log.values()
        if isinstance(entry.stored, str)
        and entry.kind != "error"
        and _looks_like_error(entry.stored)
        and entry.text.startswith(TOOL_PREFIX)
        and entry.function not in read_only
    ]
    if not entries:
        return []
    listed = [f"{entry.text} gave {' '.join(str(entry.stored).split())[:200]}" for entry in entries[:_MAX_LISTED]]
    note = f"{len(entries)} call(s) returned what looks like an error, without throwing: {'; '.join(listed)}"
    return [truncate(note + "; …" * (len(entries) > _MAX_LISTED), 1200)]


def _looks_like_error(payload: str) -> bool:
    if not payload.startswith("{"):
        return bool(_ERROR_TEXT.match(payload)) and not _NEGATION.match(payload)
    if _ERROR_KEY.search(payload):
        with contextlib.suppress(ValueError, RecursionError):
            fields = json.loads(payload)
            return (
                any(fields.get(key) for key in ("error", "errors", "isError"))
                or any(fields.get(key) is False for key in ("success", "ok"))
                or fields.get("status") in ("error", "failed", "failure")
            )
    return False
