"""Options that select tools by name or glob, such as `needs_approval` and `read_only`."""

__lazy_modules__ = ["fnmatch"]

import fnmatch
from collections.abc import Collection, Mapping

from jsrepl.runtime.tools.names import TOOL_PREFIX, find_closest_name


class ToolPatterns:
    """Names or globs, each matched against a tool's own name and its name in code. Raises ValueError."""

    def __init__(self, option: str, patterns: object) -> None:
        if isinstance(patterns, str):
            patterns = [patterns]
        if not isinstance(patterns, list | tuple | set | frozenset) or not all(
            isinstance(name, str) for name in patterns
        ):
            raise ValueError(
                f'{option} takes a list of tool names or globs, such as ["list_*"]; got {patterns!r:.100}.'
            )
        self._option = option
        self.patterns: Collection[str] = tuple(patterns)

    def matches(self, function: str, tool_name: str) -> bool:
        return any(_matches(pattern, function, tool_name) for pattern in self.patterns)

    def select_functions(self, tool_names: Mapping[str, str]) -> frozenset[str]:
        """Returns the functions of every matching tool. `tool_names` maps each function to its tool's name.

        Raises ValueError for a pattern that matches nothing, since a misspelled name would disable a safeguard.
        """
        selected = set()
        for pattern in self.patterns:
            if not (found := {name for function, name in tool_names.items() if _matches(pattern, function, name)}):
                closest = find_closest_name(pattern, tool_names.values())
                hint = f" Did you mean {closest!r}?" if closest else ""
                raise ValueError(f"{self._option} has {pattern!r}, which matches no tool.{hint}")
            selected |= found
        return frozenset(function for function, name in tool_names.items() if name in selected)


def _matches(pattern: str, function: str, tool_name: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for name in (tool_name, function, function.removeprefix(TOOL_PREFIX)))
