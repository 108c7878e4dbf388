"""Lets us see a model request after all the other middleware has changed it, and change it last.

LangChain has no hook for that. It nests the `wrap_model_call` methods in closures, and the `handler` that we are given
is the rest of that nest:

    inner_handler   inner = composed(outer = the next wrapper, inner = composed(...) or the last wrapper)
                    handler = the function that calls the model

When ours is the last wrapper, `handler` is that function itself. For each request we make a copy of the nest with our
own steps in it, so the agent itself is never changed.
"""

import inspect
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware.types import ModelRequest

from jsrepl.middleware.compat.graph import GraphTask
from jsrepl.middleware.compat.probing import UnsupportedReleaseError, get_closure_variables, relies_on

# Sync or async. Our steps only pass on what it returns, so one form of them serves both.
type Handler = Callable[[ModelRequest[Any]], Any]
# Takes a middleware, the request that it got and the one that it passes on. Returns the one to pass on instead.
type AfterWrapper = Callable[[object, ModelRequest[Any], ModelRequest[Any]], ModelRequest[Any]]

_MODEL_CALLERS = ("_execute_model_sync", "_execute_model_async")
_MAX_WRAPPER_DEPTH = 4


def intercept_handler(
    handler: Handler, after_wrapper: AfterWrapper, last_step: Callable[[ModelRequest[Any]], ModelRequest[Any]]
) -> Handler:
    """Returns `handler`, with a step after each later middleware and one just before the model is called.

    Raises UnsupportedReleaseError if the nest is not as expected.
    """

    def add_last_step(call_model: Handler) -> Handler:
        return lambda request: call_model(last_step(request))

    def add_after_steps(layer: Any) -> Any:
        if pair := _split_composed(layer):
            return _rebind_closure(layer, outer=add_after_steps(pair[0]), inner=add_after_steps(pair[1]))
        middleware = _get_middleware(layer)
        return lambda request, next_handler: layer(
            request, lambda out: next_handler(after_wrapper(middleware, request, out))
        )

    def copy_handler(function: Any, remaining_depth: int) -> Handler | None:
        if _is_langchain_function(function, *_MODEL_CALLERS):
            return add_last_step(function)
        captured = get_closure_variables(function)
        if _is_langchain_function(function, "inner_handler"):
            if not _is_langchain_function(captured.get("handler"), *_MODEL_CALLERS):
                return None
            return _rebind_closure(
                function, inner=add_after_steps(captured.get("inner")), handler=add_last_step(captured["handler"])
            )
        # A subclass may have put a function of its own around the handler.
        for name, value in captured.items() if remaining_depth and isinstance(function, FunctionType) else ():
            if isinstance(value, FunctionType) and (copy := copy_handler(value, remaining_depth - 1)):
                return _rebind_closure(function, **{name: copy})
        return None

    if copy := copy_handler(handler, _MAX_WRAPPER_DEPTH):
        return copy
    raise UnsupportedReleaseError("the handler of wrap_model_call")


@relies_on("the agent's model wrappers")
def get_model_wrappers(task: GraphTask) -> list[object]:
    """Returns the agent's middleware that wraps model calls, outermost first. Raises UnsupportedReleaseError."""
    layer = get_closure_variables(task._loop.nodes["model"].bound.func)["wrap_model_call_handler"]
    layers = []
    while pair := _split_composed(layer):
        layers.append(pair[0])
        layer = pair[1]
    return [_get_middleware(item) for item in (*layers, get_closure_variables(layer).get("single_handler", layer))]


def _is_langchain_function(function: Any, *names: str) -> bool:
    is_function = isinstance(function, FunctionType)
    return is_function and function.__module__ == create_agent.__module__ and function.__name__ in names


def _split_composed(layer: Any) -> tuple[Any, Any] | None:
    captured = get_closure_variables(layer) if _is_langchain_function(layer, "composed") else {}
    return (captured["outer"], captured["inner"]) if captured.keys() >= {"outer", "inner"} else None


def _get_middleware(layer: Any) -> object:
    """Returns the middleware of `layer`, which is its method inside a tracing function."""
    method = inspect.unwrap(layer, stop=inspect.ismethod)
    if not callable(method) or _is_langchain_function(method, getattr(method, "__name__", "")):
        raise UnsupportedReleaseError("the agent's model wrappers")
    return getattr(method, "__self__", None)


def _rebind_closure(function: Any, **captured: Any) -> FunctionType:
    """Returns a copy of a closure in which some captured variables have other values."""
    pairs = zip(function.__code__.co_freevars, function.__closure__, strict=True)
    cells = tuple(CellType(captured[name]) if name in captured else cell for name, cell in pairs)
    copy = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
