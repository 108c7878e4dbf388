"""A TypeScript REPL for agents. The names here load on first use, so `ReplSession` brings in no LangChain."""

TYPE_CHECKING = False  # Importing `typing` would slow every start of the command.
if TYPE_CHECKING:
    from jsrepl.middleware import CodeInterpreterMiddleware
    from jsrepl.runtime import (
        Call,
        CellRecord,
        Reject,
        ReplSession,
        SessionBusyError,
        StoreError,
        Tool,
        get_current_call,
        replay_cell,
    )

__all__ = [
    "Call",
    "CellRecord",
    "CodeInterpreterMiddleware",
    "Reject",
    "ReplSession",
    "SessionBusyError",
    "StoreError",
    "Tool",
    "__version__",
    "get_current_call",
    "replay_cell",
]
__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'jsrepl' has no attribute {name!r}")
    import importlib

    module = "jsrepl.middleware" if name == "CodeInterpreterMiddleware" else "jsrepl.runtime"
    return getattr(importlib.import_module(module), name)
