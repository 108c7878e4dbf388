"""The `ptc` option, which chooses the tools for programmatic tool calling: its forms, and what each one allows.

The constructor and the config file share this grammar.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from langchain_core.tools import BaseTool

from jsrepl.middleware.compat.tool_kinds import is_file_tool, is_shell_tool, is_subagent_tool
from jsrepl.middleware.compat.tool_search import is_search_tool

type ToolList = Sequence[str | BaseTool]
type PtcOption = bool | Literal["safe", "all"] | ToolList | Mapping[str, ToolList]

SAFE_TOOLS = frozenset({"read_file", "glob", "grep"})
_FORMS = (
    'ptc takes False, True, "safe", "all", a list of tools or their names (which may hold "safe" but not "all"), '
    '{"include": [...]} or {"exclude": [...]}'
)


@dataclass(frozen=True)
class ToolChoice:
    """A `ptc` option, parsed."""

    # What is allowed without being named: nothing, the "ordinary" tools, or "all", which adds file and shell tools.
    scope: Literal["named", "ordinary", "all"] = "named"
    has_safe_tools: bool = False
    included: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()
    # The tools that were given as objects, which the agent need not have.
    objects: tuple[BaseTool, ...] = ()
    # The names that the agent is expected to have.
    expected: frozenset[str] = frozenset()

    def allows(self, name: str, tool: BaseTool | None, *, subagents: bool) -> bool:
        """Returns whether code may call it. `tool` is None for one that is known only by name."""
        is_subagent = is_subagent_tool(tool)
        if name in self.excluded or (is_subagent and name == "task") or (tool is not None and tool.return_direct):
            return False
        if name in self.included or (self.has_safe_tools and name in SAFE_TOOLS and is_file_tool(tool)):
            return True
        if self.scope == "named" or is_search_tool(tool) or (is_subagent and not subagents):
            return False
        return self.scope == "all" or not (is_file_tool(tool) or is_shell_tool(tool))

    def could_allow(self, name: str) -> bool:
        """Returns whether some tool of this name would be allowed."""
        return self.allows(name, None, subagents=True) or (self.has_safe_tools and name in SAFE_TOOLS)


def parse_ptc(ptc: object) -> ToolChoice:
    """Raises ValueError, which lists the forms, for anything that is not a `PtcOption` or already parsed."""
    if isinstance(ptc, ToolChoice):
        return ptc
    if isinstance(ptc, bool):
        return ToolChoice("ordinary" if ptc else "named")
    if preset := _parse_preset(ptc):
        return ToolChoice("all") if preset == "all" else ToolChoice(has_safe_tools=True)

    key, entries = next(iter(ptc.items())) if isinstance(ptc, Mapping) and len(ptc) == 1 else ("include", ptc)
    if key in ("include", "exclude") and isinstance(entries, list | tuple | set | frozenset):
        tools = [entry for entry in entries if key == "exclude" or _parse_preset(entry) != "safe"]
        if all(isinstance(tool, BaseTool) or (isinstance(tool, str) and _is_name(tool)) for tool in tools):
            names = frozenset(tool.strip() if isinstance(tool, str) else tool.name for tool in tools)
            if key == "exclude":
                return ToolChoice("ordinary", excluded=names, expected=names)
            objects = tuple(tool for tool in tools if isinstance(tool, BaseTool))
            return ToolChoice(has_safe_tools=len(tools) < len(entries), included=names, objects=objects, expected=names)
    raise ValueError(f"{_FORMS}; got {ptc!r}.")


def _parse_preset(value: object) -> str | None:
    return preset if isinstance(value, str) and (preset := value.strip().lower()) in ("safe", "all") else None


def _is_name(text: str) -> bool:
    return bool(text.strip()) and not _parse_preset(text)
