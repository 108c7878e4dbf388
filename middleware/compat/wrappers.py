"""Takes the agent's chain of `wrap_tool_call` middleware apart."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from deepagents.middleware.filesystem import FilesystemMiddleware
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.prebuilt import ToolNode

from jsrepl.middleware.compat.probing import UnsupportedReleaseError, get_closure_variables
from jsrepl.runtime.tools.schemas.annotations import read_signature

# For each attribute, the option of the constructor that it holds. Early releases lack some options.
_MODEL_ONLY_SETTINGS: dict[type, dict[str, str]] = {
    FilesystemMiddleware: {
        "_tool_token_limit_before_evict": "tool_token_limit_before_evict",
        "_offload_binary_content": "offload_binary_content",
    },
    HumanInTheLoopMiddleware: {"edit_notice": "edit_notice"},
}
_MODEL_ONLY_WRAPPERS: set[object] = set()


def skip_for_calls_from_code[F](wrapper: F) -> F:
    """Marks a `wrap_tool_call` method that concerns only the model's own calls. An override is not marked."""
    _MODEL_ONLY_WRAPPERS.add(wrapper)
    return wrapper


def get_tool_wrappers(node: ToolNode, *, asynchronous: bool) -> list[Callable[..., Any]]:
    """Returns the agent's `wrap_tool_call` chain, outermost first, less the changes that only serve a model.

    Code needs a large result or an image itself and not a stub, and no prose about an edit in front of it. Raises
    UnsupportedReleaseError if one of those cannot be turned off.
    """
    wrappers = []
    for wrapper in _flatten_chain(node._awrap_tool_call if asynchronous else node._wrap_tool_call):
        method = inspect.unwrap(wrapper, stop=inspect.ismethod)
        if getattr(method, "__func__", None) in _MODEL_ONLY_WRAPPERS:
            continue
        owner = getattr(method, "__self__", None)
        for kind, settings in _MODEL_ONLY_SETTINGS.items():
            if isinstance(owner, kind):
                wrapper = method.__func__.__get__(_copy_with_settings_disabled(owner, kind, settings))
        wrappers.append(wrapper)
    return wrappers


def _flatten_chain(chain: Any) -> Iterator[Callable[..., Any]]:
    if getattr(chain, "__qualname__", "").endswith("compose_two.<locals>.composed"):
        parts = get_closure_variables(chain)
        if not {"outer", "inner"} <= parts.keys():
            raise UnsupportedReleaseError("the chain of wrap_tool_call middleware")
        yield from _flatten_chain(parts["outer"])
        yield from _flatten_chain(parts["inner"])
    elif chain is not None:
        # A link that is not taken apart could hide a wrapper that cuts results short.
        if inspect.unwrap(chain, stop=inspect.ismethod).__module__ == "langchain.agents.factory":
            raise UnsupportedReleaseError("the chain of wrap_tool_call middleware")
        yield chain


def _copy_with_settings_disabled(middleware: Any, kind: type, settings: Mapping[str, str]) -> object:
    """Returns the same middleware, sharing all its attributes, except that `settings` read as None."""
    for attribute, option in settings.items():
        if not hasattr(middleware, attribute) and option in read_signature(kind).parameters:
            raise UnsupportedReleaseError(f"where {kind.__name__} keeps its {option}")
    copy: object = object.__new__(_create_disabled_class(middleware.__class__, *settings))
    copy.__dict__ = middleware.__dict__
    return copy


@functools.cache
def _create_disabled_class(base: type, *settings: str) -> type:
    return type(base.__name__, (base,), dict.fromkeys(settings, property(lambda self: None)))
