"""Shows an agent's middleware what a binary file holds, so that reading its bytes cannot bypass redaction.

Middleware sees the bytes followed by their readable forms. If it changes any of that, the read is refused.
"""

import inspect

from langchain.agents.middleware import PIIMiddleware
from langchain_core.runnables import RunnableConfig

from jsrepl.middleware.compat.graph import GraphTask
from jsrepl.middleware.compat.wrappers import get_tool_wrappers
from jsrepl.runtime.builtins.archives import DecompressionError, detect_compression, extract_all_members
from jsrepl.runtime.builtins.file_text import FileError

_LIBRARY_PACKAGES = ("langchain.agents.middleware.", "deepagents.", "jsrepl.")
# Decorators such as `@before_model` define a user's hook in this module.
_DECORATOR_MODULE = "langchain.agents.middleware.types"


def build_screened_copy(config: RunnableConfig, path: str, data: bytes, size_limit: int) -> bytes:
    """Returns `data`, followed by its decompressed members and its UTF-16 text if middleware may redact them.

    Raises FileError for a compressed file that cannot be shown to that middleware.
    """
    task = GraphTask(config)
    hooks = task.get_hooks("before_model")
    has_pii_middleware = any(
        isinstance(hook.middleware, PIIMiddleware) and hook.middleware.apply_to_tool_results for hook in hooks
    )
    functions = [function for hook in hooks for function in hook.functions]
    functions += get_tool_wrappers(task.tool_node, asynchronous=False)
    if not has_pii_middleware and all(map(_is_library_function, functions)):
        return data

    members = [data]
    kind = detect_compression(data)
    advice = "readFile gives the text of a .gz file, and readRows the rows of a workbook."
    # A document splits its text among markup, so decompressing it is not enough where redaction is certain.
    if kind and has_pii_middleware:
        raise FileError(f"'{path}' is {kind} data, which the agent's middleware cannot redact. {advice}")
    # The model's own read_file passes a PDF to the same middleware unread.
    if kind and kind != "pdf":
        try:
            members += extract_all_members(data, size_limit)
        except DecompressionError as error:
            raise FileError(f"'{path}' {error}, so the agent's middleware cannot redact it. {advice}") from None
    # Without its NUL bytes, the ASCII text of UTF-16 and UTF-32 is readable.
    return b"\n".join([*members, *(member.replace(b"\0", b"") for member in members if b"\0" in member)])


def _is_library_function(function: object) -> bool:
    module = getattr(inspect.unwrap(function, stop=inspect.ismethod), "__module__", None) or ""  # type: ignore[arg-type]
    return module.startswith(_LIBRARY_PACKAGES) and module != _DECORATOR_MODULE
