"""What is known of a tool, whichever framework or server it comes from."""

__lazy_modules__ = ["jsrepl.runtime.tools.schemas.alternatives"]

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jsrepl.runtime.tools.names import TOOL_PREFIX, to_camel_case
from jsrepl.runtime.tools.schemas.alternatives import SchemaReader


@dataclass(frozen=True, eq=False)
class ToolSpec:
    """A tool's name, description and types. Specs compare by identity, so they are cheap keys for a cache."""

    name: str
    description: str
    # JSON Schemas: of the one object of arguments, and of the result if the tool declares it.
    parameters: Mapping[str, Any]
    returns: Mapping[str, Any] | None = None
    # The server that it comes from, if that is known.
    group: str = ""
    # Whether it is known to have no side effects, so that repeating a call is safe.
    read_only: bool = False
    # Whether it is a Python function, which takes `bytes` and validates its arguments. Otherwise it takes only JSON.
    is_python: bool = False
    # TypeScript for a result that `returns` does not describe.
    result_type: str | None = None

    @cached_property
    def function(self) -> str:
        """The name by which code calls it: `tools.getScore`."""
        return TOOL_PREFIX + to_camel_case(self.name)

    @cached_property
    def parameter_reader(self) -> SchemaReader:
        """Reads `parameters`, and keeps what it has computed for the next call."""
        return SchemaReader(self.parameters)

    @cached_property
    def result_reader(self) -> SchemaReader:
        """The same for `returns`."""
        return SchemaReader(self.returns or {})
