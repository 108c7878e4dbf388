"""The functions that code may call, after the options and the agent's other middleware are applied."""

from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from typing import Any

from langchain_core.tools import BaseTool

from jsrepl.middleware.callee import Builtin
from jsrepl.middleware.compat.mcp_tools import get_mcp_origin
from jsrepl.middleware.tools.specs import get_spec
from jsrepl.runtime.tools.names import map_function_names
from jsrepl.runtime.tools.patterns import ToolPatterns
from jsrepl.runtime.tools.spec import ToolSpec


class Catalogue:
    """The functions on offer, and what is known of each. It never changes, so many cells and threads may share it."""

    def __init__(
        self,
        tools: Mapping[str, BaseTool | None],
        builtins: Mapping[str, Builtin],
        added: Container[str],
        read_only: ToolPatterns,
    ) -> None:
        """Indexes `tools`.

        A tool is None if it is known only by name. Raises ValueError if two would have one name in code.
        """
        self.added = added  # The names of those that middleware added, or gave other parameters.
        self.tools = map_function_names(sorted(tools))  # `tools.getScore` to `get_score`.
        self.builtins = builtins
        self.functions = (*self.tools, *builtins)
        known = {function: tool for function, name in self.tools.items() if (tool := tools[name]) is not None}
        self.specs = _LazySpecs(known)
        marked = {function for function, name in self.tools.items() if read_only.matches(function, name)}
        self.read_only = _ReadOnlyFunctions(self.specs, builtins, marked)


class _LazySpecs(Mapping[str, ToolSpec]):
    """Specs by function name. Most cells need few of them, so each is computed when it is asked for."""

    def __init__(self, tools: Mapping[str, BaseTool]) -> None:
        self._tools = tools

    def __getitem__(self, function: str) -> ToolSpec:
        return get_spec(self._tools[function])

    def __contains__(self, function: object) -> bool:
        return function in self._tools

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def values(self) -> Any:
        """Returns all specs, cached, since every search needs them."""
        return self._all.values()

    def exclude(self, functions: Container[str]) -> _LazySpecs:
        """Returns the specs of all but these functions."""
        return _LazySpecs({function: tool for function, tool in self._tools.items() if function not in functions})

    def get_group(self, function: str) -> str:
        """Returns the spec's `group`, without the rest of it."""
        origin = get_mcp_origin(self._tools[function])
        return origin.server if origin else ""

    @cached_property
    def _all(self) -> dict[str, ToolSpec]:
        return dict(self)


class _ReadOnlyFunctions:
    """The functions that are known to change nothing, as a container."""

    def __init__(
        self, specs: Mapping[str, ToolSpec], builtins: Mapping[str, Builtin], marked: Container[object]
    ) -> None:
        self._marked = marked
        self._specs = specs
        self._builtins = builtins

    def __contains__(self, function: object) -> bool:
        known = (self._builtins.get(function) or self._specs.get(function)) if isinstance(function, str) else None
        return function in self._marked or (known is not None and known.read_only)
