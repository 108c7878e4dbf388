"""The names by which code calls tools."""

__lazy_modules__ = ["difflib"]

import difflib
import re
from collections.abc import Iterable

TOOL_PREFIX = "tools."


def to_camel_case(name: str) -> str:
    """Converts a name to camelCase.

    `get_score` gives `getScore`, and `mcp__github__list-issues` gives `mcpGithubListIssues`.
    """
    first, *rest = re.findall(r"[^\W_]+", name) or ["_"]
    joined = first + "".join(word[0].upper() + word[1:] for word in rest)
    return f"_{joined}" if joined[0].isdigit() else joined


def map_function_names(tool_names: Iterable[str]) -> dict[str, str]:
    """Maps each `tools.<name>` to the tool's own name."""
    functions: dict[str, str] = {}
    for name in tool_names:
        function = TOOL_PREFIX + to_camel_case(name)
        if functions.setdefault(function, name) != name:
            raise ValueError(
                f"The tools {functions[function]!r} and {name!r} would both be {function}. Rename or leave out one."
            )
    return functions


def normalize_name(name: str) -> str:
    """Returns a name without its case and separators: `dry_run` and `dryRun` both give `dryrun`."""
    return re.sub(r"[\W_]", "", name[:100]).lower()


def find_closest_name(name: str, names: Iterable[str]) -> str | None:
    """Returns the one of `names` that `name` was probably meant to be. Case and separators do not count."""
    by_normalized_name = {normalize_name(name): name for name in names}
    return next(
        (
            by_normalized_name[match]
            for match in difflib.get_close_matches(normalize_name(name), by_normalized_name, n=1)
        ),
        None,
    )
