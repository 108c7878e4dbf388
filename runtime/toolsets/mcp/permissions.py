"""Decides whether a tool runs freely, needs approval or is denied. The strictest matching rule wins."""

import enum
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from jsrepl.runtime.tools.names import TOOL_PREFIX
from jsrepl.runtime.toolsets.mcp.entry import ServerEntry
from jsrepl.runtime.toolsets.mcp.naming import list_spellings


class Permission(enum.Enum):
    """What a call of a tool needs. The members are in order of precedence."""

    DENY = enum.auto()
    # The server requires a person's approval of every call. Nothing approves it in advance.
    ASK_EVERY_CALL = enum.auto()
    # The entry's `ask` rule. A person's approval can cover later calls, but no flag does.
    ASK_BY_RULE = enum.auto()
    ALLOW = enum.auto()
    # No rule matches, and the tool is not read-only. `--allow` and `--yes` approve it.
    ASK_BY_DEFAULT = enum.auto()


def matches_any(patterns: Iterable[str], names: Collection[str]) -> bool:
    """Returns whether one of the glob `patterns` matches one of `names`."""
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns for name in names)


def resolve_permission(
    entry: ServerEntry, server: str, tool: str, function: str, *, is_read_only: bool, requires_interaction: bool
) -> Permission:
    """Returns the permission that the `entry` of `server` gives its `tool`, which code calls as `function`."""
    function_names = [function, function.removeprefix(TOOL_PREFIX)]

    def is_granted(patterns: list[str]) -> bool:
        # A glob that grants is not matched against a prefixed name: `read*` would match all of a server "reader".
        return matches_any(patterns, [tool]) or any(pattern in function_names for pattern in patterns)

    # A restriction matches every spelling, so that it still holds when a name gets a suffix.
    names = [*list_spellings(server, tool), *function_names]
    if matches_any(entry.deny_patterns, names) or not all(map(is_granted, entry.include_lists)):
        return Permission.DENY
    if requires_interaction:
        return Permission.ASK_EVERY_CALL
    if matches_any(entry.ask_patterns, names):
        return Permission.ASK_BY_RULE
    return Permission.ALLOW if is_read_only or is_granted(entry.allow) else Permission.ASK_BY_DEFAULT
