"""Reads from a shell tool's message whether the command's output is complete, truncated, or moved to a file."""

import re
from typing import NamedTuple

from langchain_core.messages import ToolMessage

from jsrepl.middleware.compat.probing import UnsupportedReleaseError

_SHELL_TRUNCATION_KEYS = ("truncated_by_lines", "truncated_by_bytes")
_TRUNCATION_NOTE = "\n[Output was truncated due to size limits]"
_PREVIEW = re.compile(r"Tool result too large, .* at this path: (.*/large_tool_results/([^/\n]+))\n")


class ShellOutput(NamedTuple):
    """What became of a command's output."""

    is_truncated: bool
    file: str | None = None  # Where a sandbox saved it, if the message has only a preview.
    ending: str = ""  # What `execute` puts after an output that it gives whole.


def parse_shell_output(message: ToolMessage, *, is_execute: bool) -> ShellOutput:
    """Parses the message of deepagents' `execute`, or of a ShellToolMiddleware.

    Raises UnsupportedReleaseError for a message in none of the known forms.
    """
    artifact = message.artifact
    if isinstance(artifact, dict):
        if is_execute and (output := _parse_execute_output(message, artifact.get("exit_code"))):
            return output._replace(is_truncated=output.is_truncated or bool(artifact.get("truncated")))
        if not is_execute and artifact.keys() >= set(_SHELL_TRUNCATION_KEYS):
            return ShellOutput(any(artifact[key] for key in _SHELL_TRUNCATION_KEYS))
    raise UnsupportedReleaseError(f"the result of {message.name!r}, whose command did run")


def _parse_execute_output(message: ToolMessage, code: int | None) -> ShellOutput | None:
    """Parses the text of `execute`.

    The deepagents release that dcode pins reports truncation and offloading only in the text.
    """
    text = str(message.text)
    ending = "" if code is None else f"\n[Command {'failed' if code else 'succeeded'} with exit code {code}]"
    # A command can print a preview of its own, but it does not know the call's id.
    if (preview := _PREVIEW.match(text)) and preview[2] == message.tool_call_id:
        return ShellOutput(f"{code}]\n[Output exceeded " in text, preview[1], ending)
    if text.endswith(ending + _TRUNCATION_NOTE):
        return ShellOutput(True, None, ending)
    return ShellOutput(False, None, ending) if text.endswith(ending) else None
