"""Gives each tool of several servers a name of its own."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection

from jsrepl.runtime.tools.names import TOOL_PREFIX, normalize_name, to_camel_case

_WORD_BOUNDARY = re.compile(r"(?<=[^\W_])(?:[\W_]|$)|(?<=[a-z0-9])(?=[A-Z])")


def assign_names(tools: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Returns a name for each (server, tool) pair, distinct from the others in camelCase too.

    If two would share a name, each gets a suffix that depends on its pair alone. So code that uses a name never
    reaches a different tool after a server adds one.
    """
    names = {pair: _join_names(*pair) for pair in tools}
    counts = Counter(map(to_camel_case, names.values()))
    return {
        pair: name if counts[to_camel_case(name)] == 1 else f"{name}_{_compute_suffix(pair)}"
        for pair, name in names.items()
    }


def _join_names(server: str, tool: str) -> str:
    """Returns `tool` with `server` as its prefix, once: `git` and `git_log` give `git_log`."""
    for boundary in _WORD_BOUNDARY.finditer(tool):
        if normalize_name(tool[: boundary.start()]) == normalize_name(server):
            return "_".join(filter(None, [server, tool[boundary.end() :]]))
    return f"{server}_{tool}"


def list_spellings(server: str, tool: str) -> list[str]:
    """Returns the names by which a person may refer to `tool`. Another tool may have some of them too."""
    names = [tool, f"{server}_{tool}", _join_names(server, tool)]
    return [*names, *map(to_camel_case, names), TOOL_PREFIX + to_camel_case(names[-1])]


def _compute_suffix(pair: tuple[str, str]) -> str:
    return hashlib.sha256(ascii(pair).encode()).hexdigest()[:6]
