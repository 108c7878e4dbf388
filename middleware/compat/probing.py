"""Looks into other packages' private parts, and returns the error for one that is no longer as expected."""

import functools
from collections.abc import Callable
from importlib.metadata import version
from typing import Any


class UnsupportedReleaseError(RuntimeError):
    """A private part of a dependency has changed, so the agent's rules cannot be applied to calls from code."""

    def __init__(self, what: str) -> None:
        installed = ", ".join(f"{name} {version(name)}" for name in ("langgraph", "langchain", "deepagents"))
        super().__init__(
            f"jsrepl does not recognise {what}, so it cannot apply the agent's rules to calls from code. It needs an "
            f"agent made by create_agent or create_deep_agent, and releases that it supports. Installed: {installed}."
        )


def relies_on[**P, T](what: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Marks a function that reads private parts. One that is missing or reshaped raises UnsupportedReleaseError."""

    def guard(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return function(*args, **kwargs)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise UnsupportedReleaseError(what) from error

        return guarded

    return guard


def get_closure_variables(function: Any) -> dict[str, Any]:
    """Returns the variables that a function has captured, by name."""
    cells = getattr(function, "__closure__", None)
    return (
        dict(zip(function.__code__.co_freevars, (cell.cell_contents for cell in cells), strict=True)) if cells else {}
    )
