"""Selects the agent's tools that code may call, by the `ptc` and `code_only` options."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from pydantic_ai import RunContext
from pydantic_ai.toolsets import ToolsetTool

from jsrepl.runtime.log import get_logger
from jsrepl.runtime.tools.patterns import ToolPatterns
from jsrepl.runtime.tools.spec import ToolSpec

type PtcOption = bool | Literal["all"] | Collection[str] | Mapping[str, Collection[str]]

# The titles of the validators of tools that have only a JSON Schema, such as an MCP server's.
_UNTYPED_VALIDATORS = ("any", "dict[str,any]")


class ToolSelection:
    """The parsed options. Raises ValueError for an invalid one."""

    def __init__(self, tool_name: str, ptc: PtcOption, code_only: bool | Collection[str]) -> None:
        self._tool_name = tool_name
        names: object
        if isinstance(ptc, bool) or ptc == "all":
            key, names = "exclude" if ptc else "include", ()
        else:
            key, names = next(iter(ptc.items())) if isinstance(ptc, Mapping) and len(ptc) == 1 else ("include", ptc)
        if key not in ("include", "exclude"):
            raise ValueError(f'ptc takes a boolean, a list, {{"include": [...]}} or {{"exclude": [...]}}; got {ptc!r}.')
        self._is_exclusion = key == "exclude"
        self._ptc = ToolPatterns("ptc", names)
        self._code_only = ToolPatterns("code_only", ["*"] if code_only is True else code_only or [])
        self._are_names_checked = False
        # The specs of the latest step. Reusing them keeps their parsed schemas and their search index.
        self._specs: dict[str, ToolSpec] = {}

    def select_specs(self, context: RunContext[Any]) -> list[ToolSpec]:
        """Returns the specs of the tools that code may call in this step."""
        tools = (context.tool_manager and context.tool_manager.tools) or {}
        specs = {name: self._get_spec(tool) for name, tool in tools.items()}
        self._specs = specs
        if not self._are_names_checked:
            self._are_names_checked = True
            self._warn_of_unknown_names(specs.values())
        return [spec for name, spec in specs.items() if self._is_allowed(spec, tools[name], context)]

    def is_code_only(self, spec: ToolSpec) -> bool:
        return self._code_only.matches(spec.function, spec.name)

    def _is_allowed(self, spec: ToolSpec, tool: ToolsetTool[Any], context: RunContext[Any]) -> bool:
        definition = tool.tool_def
        if spec.name == self._tool_name or definition.kind in ("output", "external"):
            return False
        if not context.is_tool_available(definition):
            return False
        is_named = self._ptc.matches(spec.function, spec.name)
        if not self._is_exclusion:
            return is_named
        # A tool such as `search_tools` takes effect only when the model itself receives its result.
        return not (
            is_named or definition.tool_kind or (definition.annotations and definition.annotations.model_facing)
        )

    def _get_spec(self, tool: ToolsetTool[Any]) -> ToolSpec:
        definition = tool.tool_def
        fields: dict[str, Any] = {
            "description": definition.description or "",
            "parameters": definition.parameters_json_schema,
            "returns": definition.return_schema or None,
            "read_only": bool(definition.annotations and definition.annotations.read_only),
            "is_python": getattr(tool.args_validator, "title", "any") not in _UNTYPED_VALIDATORS,
        }
        previous = self._specs.get(definition.name)
        if previous and all(getattr(previous, name) == value for name, value in fields.items()):
            return previous
        return ToolSpec(definition.name, **fields)

    def _warn_of_unknown_names(self, specs: Collection[ToolSpec]) -> None:
        """Logs a name that matches no tool. It is no error, since an agent's tools may change from step to step."""
        for patterns in (self._ptc, self._code_only):
            try:
                patterns.select_functions({spec.function: spec.name for spec in specs})
            except ValueError as error:
                get_logger().warning("%s", error)
