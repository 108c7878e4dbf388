"""The functions that the runtime implements itself. They are journalled like any call, but reach no tool or
reviewer.
"""

__lazy_modules__ = ["jsrepl.runtime.builtins.reference"]

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jsrepl.runtime.builtins.digest import handle_digest
from jsrepl.runtime.builtins.display import handle_display
from jsrepl.runtime.builtins.modules import handle_compile, handle_module
from jsrepl.runtime.builtins.reference import describe_builtin
from jsrepl.runtime.discovery.lookup import describe_tool, search_tools
from jsrepl.runtime.host import HostApi, HostCall
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.names import TOOL_PREFIX


class LocalContext(NamedTuple):
    """The data that a local function can use."""

    api: HostApi
    # The inferred result types in this conversation, by function.
    inferred_types: Mapping[str, Any]
    get_kept_result: Callable[[list[Any]], CallResult]


def _handle_describe(context: LocalContext, arguments: list[Any]) -> CallResult:
    """Describes a built-in, and also the tool of the same name if there is one, as in `tools.readFile`."""
    name = arguments[0] if arguments else None
    builtin = describe_builtin(context.api, name) if isinstance(name, str) else None
    if builtin and f"{TOOL_PREFIX}{name}" not in context.api.specs:
        return CallResult.from_value(builtin)
    tool = describe_tool(context.api.specs, context.inferred_types, *arguments)
    return CallResult.from_value(f"{builtin}\n\n{tool}" if builtin else tool)


# Each takes the call's arguments, may raise BadArgumentsError, and runs off the event loop.
_FUNCTIONS: dict[str, Callable[[LocalContext, list[Any]], CallResult]] = {
    "jsrepl.describe": _handle_describe,
    "jsrepl.search": lambda context, arguments: CallResult.from_value(
        search_tools(context.api.specs, context.inferred_types, *arguments, embedder=context.api.embeddings)
    ),
    "jsrepl.digest": lambda _, arguments: handle_digest(arguments),
    "jsrepl.display": lambda _, arguments: handle_display(arguments),
    "jsrepl.compile": lambda _, arguments: handle_compile(*arguments),
    "jsrepl.importBase": lambda context, _: CallResult.from_value(context.api.import_base),
    "jsrepl.module": lambda context, arguments: handle_module(context.api.modules, *arguments),
    "jsrepl.result": lambda context, arguments: context.get_kept_result(arguments),
}


def handle_local_call(call: HostCall, context: LocalContext) -> CallResult:
    if call.name not in _FUNCTIONS:
        return CallResult.from_error("TypeError", f"{call.name} is not available.")
    try:
        return call.quota.count_result(call.name, _FUNCTIONS[call.name](context, call.args))
    except BadArgumentsError as error:
        return CallResult.from_error("TypeError", str(error))
    except (OSError, ImportError) as error:  # A lazy import fails when the host has no file descriptor left.
        return CallResult.from_error("Error", f"{call.name} failed in the host: {error}. Try it again later.")
