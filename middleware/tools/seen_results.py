"""Remembers what the text of a result stood for, in case a cache answers a later call with the same text.

A tool's message says `42` for both the string and the number, and shows bytes as text. So the facts of results.py are
put on such a message, where a cache that stores messages keeps them. For a cache that stores only text, they are also
remembered until the cell ends. Nothing is shared between conversations.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolMessage

_METADATA_KEY = "jsrepl_result"
_STARTS_LIKE_JSON = re.compile(r'\s*[-\d"\[{tfnNI]')


def annotate_message(message: ToolMessage, facts: Mapping[str, Any]) -> None:
    """Adds `facts` to the metadata of a message that the tool itself returned, if its text alone is ambiguous."""
    if selected := _select_facts(message, facts):
        message.response_metadata = {**message.response_metadata, _METADATA_KEY: selected}


class SeenResults:
    """The facts of one tool's ambiguous results in one cell."""

    def __init__(self) -> None:
        self._facts_by_digest: dict[bytes, Mapping[str, Any]] = {}

    def resolve_facts(self, message: ToolMessage, facts: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns the facts of a call's final `message`: its own `facts` if the tool ran, or else any earlier ones."""
        if facts.get("form", "unknown") == "unknown" and "no_data" not in facts:
            annotated: Mapping[str, Any] | None = message.response_metadata.get(_METADATA_KEY)
            return annotated or self._facts_by_digest.get(_compute_digest(message), facts)
        if selected := _select_facts(message, facts):
            self._facts_by_digest[_compute_digest(message)] = selected
        return facts


def _select_facts(message: ToolMessage, facts: Mapping[str, Any]) -> dict[str, Any]:
    if "bytes" in facts or (facts.get("form") == "text" and _STARTS_LIKE_JSON.match(message.text)):
        return {name: facts[name] for name in ("form", "bytes") if name in facts}
    return {}


def _compute_digest(message: ToolMessage) -> bytes:
    return hashlib.sha256(message.text.encode(errors="surrogatepass")).digest()
