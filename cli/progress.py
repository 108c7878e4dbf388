"""Shows an agent's progress on stderr. Untrusted text is prefixed or kept to one line, so it cannot imitate ours."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from jsrepl.cli.terminal import escape_controls, format_single_line

_LINE_CHARS = 160


def show_update(update: Mapping[str, Any], *, in_subagent: bool) -> None:
    if update.get("__metadata__", {}).get("cached"):
        return  # LangGraph repeats it after a resume.
    for node in ("model", "tools"):
        parts = update.get(node) or []
        for part in parts if isinstance(parts, list) else [parts]:
            for message in (part or {}).get("messages", ()):
                if isinstance(message, AIMessage) and message.tool_calls:
                    _show_calls(message, in_subagent=in_subagent)
                elif isinstance(message, ToolMessage) and not in_subagent:
                    _show_result(message)


def _show_calls(message: AIMessage, *, in_subagent: bool) -> None:
    if message.text and not in_subagent:
        show_block("model", message.text)
    for call in message.tool_calls:
        if call["name"] == "js_eval" and not in_subagent:
            show_block("js_eval", str(call["args"].get("code", "")).strip("\n"))
        else:
            _show_line("    → " if in_subagent else "→ ", _format_call(call["name"], call["args"]))


def _show_result(message: ToolMessage) -> None:
    if message.name == "js_eval":
        show_block("js_eval replies", message.text)
    elif message.status == "error":
        _show_line("✗ ", f"{message.name}: {message.text}")


def show_event(event: Mapping[str, Any]) -> None:
    """Shows a call from code, or a subagent that code started."""
    if event.get("type") not in ("js_call", "subagent"):
        return
    is_subagent = event["type"] == "subagent"
    name = f"subagent {event['subagent_type']} ({event['label']})" if is_subagent else event["name"]
    if event["phase"] == "start":
        _show_line("  → ", name if is_subagent else _format_call(name, event["args"]))
    elif event["phase"] == "error":
        _show_line("  ✗ ", f"{name}: {event['error']}")
    elif is_subagent:
        _show_line("  ✓ ", f"{name} took {event['duration_ms'] / 1000:.1f} s")


def show_block(title: str, text: str) -> None:
    lines = [f"  │ {line}" for line in escape_controls(text).split("\n")]
    print(format_single_line(title, _LINE_CHARS), *lines, sep="\n", file=sys.stderr)


def _show_line(mark: str, text: str) -> None:
    print(mark + format_single_line(text, _LINE_CHARS), file=sys.stderr)


def _format_call(name: str, args: object) -> str:
    return f"{name} {json.dumps(args, ensure_ascii=False)}"
