"""The private parts of deepagents' file tools: their backend, their permissions, and `read_file`'s error text."""

import inspect
import re
from typing import Any

from deepagents.backends.protocol import BackendProtocol, FileInfo
from deepagents.middleware import filesystem
from deepagents.middleware.filesystem import FilesystemMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from jsrepl.middleware.compat.probing import UnsupportedReleaseError, get_closure_variables, relies_on
from jsrepl.middleware.compat.tool_kinds import is_file_tool
from jsrepl.middleware.compat.tool_parts import get_tool_function
from jsrepl.runtime.tools.schemas.annotations import read_signature

_PREVIEW_ERRORS = re.compile(
    r"Error: Error reading file '.*': '[\w-]+' codec can't decode [^']*"
    r"|Error: File '.*': Binary file exceeds maximum preview size of \d+ bytes"
    r"|Error: Video file exceeds maximum input size of \d+ bytes"
    r"|Error reading video .*: limit must be > 0, got 0"
)
_MISSING = re.compile(r"Error: File '.*'(?: not found|: file_not_found|: not_a_file)")


def get_tool_backend(tool: BaseTool | None) -> BackendProtocol | None:
    """Returns the backend behind one of deepagents' file tools; None for any other tool.

    Raises UnsupportedReleaseError for a file tool that does not show its backend.
    """
    return _get_owner(tool).backend if tool and is_file_tool(tool) else None


def _get_owner(tool: BaseTool) -> Any:
    captured = get_closure_variables(inspect.unwrap(get_tool_function(tool))).values()
    owners = [item for item in captured if isinstance(item, FilesystemMiddleware)]
    if len(owners) != 1 or not isinstance(getattr(owners[0], "backend", None), BackendProtocol):
        raise UnsupportedReleaseError(f"the file tool {tool.name!r}")
    return owners[0]


@relies_on("how ls applies permissions")
def filter_permitted_entries(tool: BaseTool, path: str, entries: list[FileInfo]) -> list[FileInfo]:
    """Returns the `entries` of `path` that the `ls` tool would show. Its own text has no sizes, and is truncated."""
    owner = _get_owner(tool)
    rules, backend = owner._permissions, owner.backend
    options: dict[str, Any] = {}
    if "scope" in read_signature(filesystem._apply_permissions_to_ls_results).parameters:  # Early releases lack it.
        options["scope"] = filesystem._bulk_scope(rules, backend, path)
    permitted = set(filesystem._apply_permissions_to_ls_results(rules, entries, backend=backend, **options))
    return [entry for entry in entries if entry["path"] in permitted]


def allows_reading(output: object) -> bool:
    """Returns whether `read_file`'s output shows that the agent's rules let the file be read.

    Some errors only say that the file cannot be shown to a model. Any other, or one of those in new words, refuses.
    """
    if not isinstance(output, ToolMessage):
        raise UnsupportedReleaseError("the output of read_file")
    return output.status != "error" or bool(_PREVIEW_ERRORS.fullmatch(output.text))


def reports_missing_file(output: ToolMessage) -> bool:
    """Returns whether an error of `read_file` says that there is no such file."""
    return bool(_MISSING.fullmatch(output.text))
