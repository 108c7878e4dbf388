"""Gives code the complete output of the search and shell tools, which truncate theirs for a model's context.

Output that the backend still has is restored before any middleware sees the result. Otherwise the call rejects.
"""

from typing import Any

from deepagents.backends.protocol import BackendProtocol
from langchain_core.messages import ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest

from jsrepl.middleware.compat.file_tools import get_tool_backend
from jsrepl.middleware.compat.search_text import RESULT_TYPES, check_search_format, find_truncated_lines, parse_search
from jsrepl.middleware.compat.shell_output import parse_shell_output
from jsrepl.middleware.compat.tool_kinds import is_file_tool, is_shell_tool
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.runtime.operations.driver import Operation, perform
from jsrepl.runtime.tools.call_result import CallResult


def restore_complete_output(call: InnerCall, request: ToolCallRequest, output: Any) -> Operation[Any]:
    """Returns the output of any tool, with what it left out put back. Raises UnsupportedReleaseError."""
    if not isinstance(output, ToolMessage) or output.status == "error":
        return output
    tool, args = request.tool, request.tool_call["args"]
    call.facts.pop("cut", None)  # Middleware may run a call again.
    try:
        if tool and tool.name in RESULT_TYPES and is_file_tool(tool):
            check_search_format()
            call.facts["form"] = "search"
            if args.get("output_mode") == "content":
                output.content = yield from _restore_lines(str(output.text), get_tool_backend(tool))
        elif is_shell_tool(tool) and not args.get("restart"):
            output.content = yield from _restore_command_output(output, get_tool_backend(tool))
    except ValueError as error:
        call.facts["cut"] = str(error)
    return output


def convert_search_result(call: InnerCall) -> CallResult | None:
    """Returns the data of a search, or None for any other call. Raises ValueError for output that is not whole."""
    if "cut" in call.facts:
        raise ValueError(call.facts["cut"])
    if call.facts.get("form") == "search" and call.executed:
        return CallResult.from_value(parse_search(call.executed["name"], call.executed["args"], call.text))
    return None


def _restore_lines(text: str, backend: BackendProtocol | None) -> Operation[str]:
    """Restores truncated lines from their files. The tool has already left out the files that may not be read."""
    rows, path, lines = text.split("\n"), None, []
    for clipped in list(find_truncated_lines(rows)):
        if clipped.path != path:
            path, lines = clipped.path, (yield from _download_text(backend, clipped.path)).split("\n")
        rows[clipped.row] = clipped.restore_row(lines)
    return "\n".join(rows)


def _restore_command_output(message: ToolMessage, backend: BackendProtocol | None) -> Operation[str]:
    output = parse_shell_output(message, is_execute=backend is not None)
    if output.is_truncated:
        raise ValueError(
            "The command ran, but its output was truncated at the shell's limit. "
            f"Next time send the output to a file, and read that.{output.ending}"
        )
    return (
        str(message.text) if output.file is None else (yield from _download_text(backend, output.file)) + output.ending
    )


def _download_text(backend: BackendProtocol | None, path: str) -> Operation[str]:
    assert backend is not None
    (download,) = yield from perform(backend.download_files, backend.adownload_files, [path])
    if download.content is None:
        raise ValueError(f"The call ran, but its whole output could not be read from {path}: {download.error}")
    return download.content.decode(errors="replace")
