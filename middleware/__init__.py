"""A TypeScript REPL as LangChain agent middleware, and the types of the events that it puts on the custom stream."""

from jsrepl.middleware.audit import alist_cells, list_cells
from jsrepl.middleware.calls.stream import CallEvent, ConsoleEvent, StreamEvent, SubagentEvent
from jsrepl.middleware.code_interpreter import CodeInterpreterMiddleware

__all__ = [
    "CallEvent",
    "CodeInterpreterMiddleware",
    "ConsoleEvent",
    "StreamEvent",
    "SubagentEvent",
    "alist_cells",
    "list_cells",
]
