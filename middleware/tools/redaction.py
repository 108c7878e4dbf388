"""Lets PIIMiddleware see each string of a JSON result, and each piece of a long text, before it sees the whole.

In JSON text a line break is the two characters `\\n`, and patterns take that `n` for the start of the next word. They
then miss an address at the start of a line, or cut the escape in two, so that the result is no longer data.

The middleware also copies a whole text for each match, which takes many minutes for a table of some megabytes.
"""

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain.agents.middleware import PIIMiddleware
from langchain_core.messages import AIMessage, ToolMessage

from jsrepl.middleware.inner_call import InnerCall
from jsrepl.runtime.tools import exact_json

_STRING_LITERAL = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_LONG_TEXT = 100_000
_MATCHES_PER_PIECE = 100


def redact_members(middleware: object, call: InnerCall, output: Any) -> Any:
    """Returns the tool's output, with each member changed as the middleware would.

    Raises as it does, if it is set to block.
    """
    is_stock = isinstance(middleware, PIIMiddleware) and type(middleware).before_model is PIIMiddleware.before_model
    if not (is_stock and isinstance(output, ToolMessage) and call.facts.get("form") in ("json", "text", "bytes")):
        return output
    is_plain = isinstance(output.content, str)
    if not (is_plain or call.facts["form"] == "json"):
        return output
    before = str(output.content if is_plain else output.text)
    text = (_redact_json if call.facts["form"] == "json" else _redact_text)(middleware, before)
    if text == before:
        return output
    return output.model_copy(update={"content": text if is_plain else [{"type": "text", "text": text}]})


def _redact_json(middleware: Any, text: str) -> str:
    try:
        value = json.loads(text)
        members = list(_iterate_texts(value))
    except ValueError, RecursionError:
        return text
    changes = _collect_redactions(middleware, members)
    return exact_json.dumps(_replace_texts(value, changes), spaced=True) if changes else text


def _redact_text(middleware: Any, text: str) -> str:
    """Redacts `text`.

    Text that holds JSON, as a file may, keeps its layout: only strings with an escape are read by themselves.
    """
    if "\\" in text and text[:64].lstrip().startswith(("{", "[")):
        strings = {}
        for literal in {item for item in _STRING_LITERAL.findall(text) if "\\" in item}:
            with contextlib.suppress(ValueError):
                strings[literal] = json.loads(literal, strict=False)
        if changes := _collect_redactions(middleware, strings.values()):
            written = {literal: json.dumps(changes[old]) for literal, old in strings.items() if old in changes}
            text = _STRING_LITERAL.sub(lambda literal: written.get(literal[0], literal[0]), text)
    pieces = _split_text(middleware, text)
    return "".join(_redact_all(middleware, pieces)) if len(pieces) > 1 else text


def _collect_redactions(middleware: Any, texts: Iterable[str]) -> dict[str, str]:
    """Returns what the middleware makes of each text that it changes."""
    pieces = {text: _split_text(middleware, text) for text in dict.fromkeys(texts)}
    redacted = iter(_redact_all(middleware, [*itertools.chain.from_iterable(pieces.values())]))
    joined = {text: "".join(itertools.islice(redacted, len(parts))) for text, parts in pieces.items()}
    return {old: new for old, new in joined.items() if old != new}


def _redact_all(middleware: Any, texts: list[str]) -> list[str]:
    state: Any = {"messages": [AIMessage(""), ToolMessage([*texts], tool_call_id="")]}
    update = PIIMiddleware.before_model(middleware, state, None) or {}  # type: ignore[arg-type]
    return list(update["messages"][-1].content) if "messages" in update else texts


def _split_text(middleware: Any, text: str) -> list[str]:
    """Cuts a long text just before some of its matches."""
    if len(text) <= _LONG_TEXT:
        return [text]
    boundaries, end = [0], 0
    for count, match in enumerate(sorted(middleware.detector(text), key=lambda match: match["start"]), 1):
        if count % _MATCHES_PER_PIECE == 0 and match["start"] >= end:
            boundaries.append(match["start"])
        end = max(end, match["end"])
    return [text[start:stop] for start, stop in itertools.pairwise([*boundaries, len(text)])]


def redacts_results(middleware: object) -> bool:
    return isinstance(middleware, PIIMiddleware) and middleware.apply_to_tool_results


def _iterate_texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _iterate_texts(member)
    elif type(value) in (str, int, float):
        yield str(value)


def _replace_texts(value: Any, changes: Mapping[str, str]) -> Any:
    if isinstance(value, list):
        return [_replace_texts(member, changes) for member in value]
    if not isinstance(value, dict):
        return changes.get(str(value), value) if type(value) in (str, int, float) else value
    replaced: dict[str, Any] = {}
    for position, (key, member) in enumerate(value.items(), 1):
        name = changes.get(key, key)
        # Two addresses as keys become the same word, and neither entry may be lost.
        replaced[f"{name} {position}" if name in replaced else name] = _replace_texts(member, changes)
    return replaced
