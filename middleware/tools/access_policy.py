"""Decides which tools code may call, and which the model is sent.

Code may call a tool if `ptc` allows it and no other middleware hid it from the model. That is known only when a model
request is complete, so it is computed then, and handed to the cells that the model answers with: as the `Catalogue`
itself within a run, and through the graph's state as the names of what middleware hid and added.
"""

import difflib
from collections.abc import Collection, Iterator, Mapping

from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from jsrepl.middleware.callee import Builtin, Callee
from jsrepl.middleware.compat.graph import GraphTask
from jsrepl.middleware.tools.catalogue import Catalogue
from jsrepl.middleware.tools.ptc import ToolChoice
from jsrepl.middleware.tools.tool_callee import ToolCallee
from jsrepl.runtime.tools.names import map_function_names
from jsrepl.runtime.tools.patterns import ToolPatterns

type CodeOnlyOption = bool | Collection[str]
# The names that middleware has "hidden" and "added". A tool that it gave other parameters counts as added.
type ToolChanges = Mapping[str, list[str]]

_CATALOGUE_KEY = "catalogue"
_MAX_NAMES_IN_HINT = 50


class CellFunctions:
    """The functions of one cell, and the object that makes each one's calls."""

    def __init__(self, catalogue: Catalogue, policy: ToolAccessPolicy) -> None:
        self.tools = catalogue.tools
        self.builtins = catalogue.builtins
        self.functions = catalogue.functions
        self.specs = catalogue.specs
        self.read_only = catalogue.read_only
        # Includes the built-ins that are not offered, since a stored call of one still resumes.
        self.model_functions = {name for name, builtin in policy.builtins.items() if builtin.calls_model}
        self._added = catalogue.added
        self._own_tools = policy.own_tools
        self._callees: dict[str, Callee] = dict(policy.builtins)

    def get_tool_name(self, function: str) -> str | None:
        return self.builtins[function].tool_name if function in self.builtins else self.tools.get(function)

    def get_callee(self, function: str, tool_name: str | None = None) -> Callee:
        """Returns the callee of `function`. `tool_name` is for a stored call, whose tool may no longer be on offer."""
        if function not in self._callees:
            name = self.tools.get(function) or tool_name or ""
            spec = None if name in self._added else self.specs.get(function)
            self._callees[function] = ToolCallee(function, name, self._own_tools, spec)
        return self._callees[function]


class ToolAccessPolicy:
    """The options that say what code may call, and what the model is not sent.

    In its methods, `registered` is the agent's tools and `permitted` is those that no middleware hid, both by name.
    """

    def __init__(
        self,
        own_name: str,
        choice: ToolChoice,
        builtins: Mapping[str, Builtin],
        *,
        subagents: bool,
        code_only: CodeOnlyOption,
        read_only: ToolPatterns,
    ) -> None:
        """Raises ValueError for options that contradict each other."""
        self.builtins = builtins
        self.has_tools = choice.scope != "named" or choice.has_safe_tools or bool(choice.included)
        self.own_tools = ToolNode(choice.objects)
        self.own_name = own_name
        self._choice = choice
        self._subagents = subagents
        self._read_only = read_only
        self._builtins_tools = {builtin.tool_name for builtin in builtins.values()}
        self._all_code_only = code_only is True
        self._code_only = _parse_code_only(code_only, choice)
        if "task" in choice.included and "task" not in self.own_tools.tools_by_name:
            raise ValueError(
                "ptc cannot name `task`. Code starts subagents with task(), which subagents=True provides."
            )
        map_function_names(choice.included)

    def allows(self, name: str, tool: BaseTool | None) -> bool:
        """Returns whether the options let code call it as one of `tools.*`."""
        return name != self.own_name and self._choice.allows(name, tool, subagents=self._subagents)

    def is_relevant(self, name: str, tool: BaseTool | None) -> bool:
        """Returns whether code may call it, or a built-in is answered with it."""
        return name in self._builtins_tools or self.allows(name, tool)

    def is_code_only(self, name: str, tool: BaseTool | None) -> bool:
        """Returns whether the model is not sent it."""
        return (self._all_code_only or name in self._code_only) and self.allows(name, tool)

    def build_catalogue(
        self, registered: Mapping[str, BaseTool], permitted: Mapping[str, BaseTool | None]
    ) -> Catalogue:
        """Returns what code may call. Raises ValueError if two tools would have one name in code."""
        unregistered = {name: tool for name, tool in self.own_tools.tools_by_name.items() if name not in registered}
        tools = {
            name: tool
            for name, tool in {**unregistered, **permitted}.items()
            # The registered tool is the one that runs, whatever copy of it was shown.
            if self.allows(name, registered.get(name, tool))
        }
        builtins = {
            name: builtin for name, builtin in self.builtins.items() if builtin.is_offered(registered, permitted)
        }
        return Catalogue(tools, builtins, frozenset(self._added(registered, permitted)), self._read_only)

    def compute_changes(self, registered: Mapping[str, BaseTool], permitted: Mapping[str, BaseTool]) -> ToolChanges:
        """Returns what middleware did to the tools that matter here, for the graph's state."""
        hidden = [name for name, tool in registered.items() if name not in permitted and self.is_relevant(name, tool)]
        changes = {"hidden": hidden, "added": self._added(registered, permitted)}
        return {key: names for key, names in changes.items() if names}

    def _added(self, registered: Mapping[str, BaseTool], permitted: Mapping[str, BaseTool | None]) -> list[str]:
        return [
            name
            for name, tool in permitted.items()
            if tool is None or name not in registered or tool.args_schema != registered[name].args_schema
            if self.allows(name, registered.get(name, tool))
        ]

    def cache_catalogue(self, task: GraphTask, changes: ToolChanges, catalogue: Catalogue) -> None:
        """Keeps a model request's catalogue for the cells that follow it in this run."""
        task.run_cache[_CATALOGUE_KEY] = changes, catalogue

    def get_cell_functions(self, task: GraphTask, changes: ToolChanges) -> CellFunctions:
        """Returns the functions of a cell.

        In a run that was resumed, a tool that middleware added is known only by name.
        """
        cached_changes, catalogue = task.run_cache.get(_CATALOGUE_KEY, (None, None))
        if cached_changes != changes:
            registered = task.tool_node.tools_by_name
            hidden = set(changes.get("hidden", ()))
            retained = {name: tool for name, tool in registered.items() if name not in hidden}
            catalogue = self.build_catalogue(registered, {**retained, **dict.fromkeys(changes.get("added", ()))})
        return CellFunctions(catalogue, self)

    def find_unregistered_names(self, registered: Mapping[str, BaseTool]) -> list[str]:
        """Returns the names in the options that are neither the agent's tools nor ours. Middleware may yet add them."""
        return sorted(
            (self._choice.expected | self._code_only) - registered.keys() - self.own_tools.tools_by_name.keys()
        )

    def describe_unknown_names(self, names: list[str], known: Collection[str]) -> Iterator[str]:
        """Yields a message for each of `names` that is not among the `known` tools."""
        for name in (name for name in names if name not in known):
            option = "ptc" if name in self._choice.expected else "code_only"
            matches = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
            listed = ", ".join(sorted(known)[:_MAX_NAMES_IN_HINT]) + ", …" * (len(known) > _MAX_NAMES_IN_HINT)
            hint = f"Did you mean {matches[0]!r}?" if matches else f"Its tools are: {listed}."
            yield f"{option} names {name!r}, but the agent has no such tool. {hint}"


def _parse_code_only(code_only: object, choice: ToolChoice) -> frozenset[str]:
    if isinstance(code_only, bool):
        return frozenset()
    if not (isinstance(code_only, list | tuple | set | frozenset) and all(isinstance(item, str) for item in code_only)):
        raise ValueError(f"code_only takes True, False or a list of tool names; got {code_only!r}.")
    if refused := sorted(name for name in code_only if not choice.could_allow(name)):
        raise ValueError(f"code_only names {refused[0]!r}, which ptc does not allow, so nothing could call it.")
    return frozenset(code_only)
