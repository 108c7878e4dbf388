"""The tools of several MCP servers, as one toolset."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from mcp import MCPError, UrlElicitationRequiredError, types
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json

from jsrepl.runtime.operations.driver import perform, require_event_loop
from jsrepl.runtime.tools.arguments import BadArgumentsError, check_keys, check_values, extract_named_arguments
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.mcp import build_mcp_spec, convert_mcp_result
from jsrepl.runtime.tools.names import TOOL_PREFIX
from jsrepl.runtime.tools.schemas.keywords import get_mapping
from jsrepl.runtime.tools.spec import ToolSpec
from jsrepl.runtime.toolsets.mcp.connection import forward_elicitation
from jsrepl.runtime.toolsets.mcp.leniency import get_original
from jsrepl.runtime.toolsets.mcp.naming import assign_names, list_spellings
from jsrepl.runtime.toolsets.mcp.permissions import Permission, matches_any, resolve_permission
from jsrepl.runtime.toolsets.mcp.upstream import RequestFailedError, Upstream
from jsrepl.runtime.toolsets.toolset import PreparedCall, Toolset

_INTERACTION_KEY = "anthropic/requiresUserInteraction"


class McpTool(NamedTuple):
    """A server's tool, as the gateway offers it."""

    upstream: Upstream
    # The name that the server knows it by.
    own_name: str
    spec: ToolSpec
    permission: Permission

    @property
    def qualified_names(self) -> list[str]:
        """The names that identify it among the tools of all servers."""
        function = self.spec.function
        return [f"{self.upstream.name}_{self.own_name}", self.spec.name, function, function.removeprefix(TOOL_PREFIX)]


class McpToolset(Toolset):
    """Offers the tools that `upstreams` list now, except the denied ones. Its calls need `run_async`."""

    def __init__(self, upstreams: Sequence[Upstream]) -> None:
        self._upstreams = upstreams
        names = assign_names([(upstream.name, name) for upstream in upstreams for name in upstream.catalog.tools])
        tools = [
            _create_tool(upstream, definition, names[upstream.name, name])
            for upstream in upstreams
            for name, definition in upstream.catalog.tools.items()
        ]
        # Every tool by function name, denied ones included.
        self.tools = {tool.spec.function: tool for tool in sorted(tools, key=lambda tool: tool.spec.function)}
        self.specs = {
            function: tool.spec for function, tool in self.tools.items() if tool.permission is not Permission.DENY
        }
        self.functions = tuple(self.specs)
        self.read_only = frozenset(function for function, spec in self.specs.items() if spec.read_only)

    def get_tool_name(self, function: str) -> str | None:
        return self.specs[function].name if function in self.specs else None

    def prepare_call(self, function: str, args: Sequence[object]) -> PreparedCall:
        spec = self.specs[function]
        arguments = check_keys(spec, extract_named_arguments(function, args))
        check_values(spec, arguments)
        try:
            # The SDK serializes in the transport's task, where a failure would close the connection.
            to_json(arguments)
        except PydanticSerializationError:
            raise BadArgumentsError(f"{function} cannot be sent a lone surrogate. Use text.toWellFormed().") from None
        return PreparedCall(
            arguments, lambda _: perform(require_event_loop, _call_tool, self.tools[function], arguments)
        )

    def describe_unmatched_rules(self) -> list[str]:
        """Returns a warning for each rule that matches no tool of its server, and so may be misspelled."""
        warnings = []
        for upstream in self._upstreams:
            if upstream.catalog.tools and (entry := upstream.entry):
                tools = [tool for tool in self.tools.values() if tool.upstream is upstream]
                names = [
                    name
                    for tool in tools
                    for name in (*list_spellings(upstream.name, tool.own_name), *tool.qualified_names)
                ]
                included = [pattern for patterns in entry.include_lists for pattern in patterns]
                warnings += [
                    f'The rule "{pattern}" matches no tool of the MCP server {upstream.name!r}.'
                    for pattern in (*entry.deny_patterns, *entry.ask_patterns, *entry.allow, *included)
                    if not matches_any([pattern], names) and not pattern.startswith("resources/")
                ]
        return warnings


def _create_tool(upstream: Upstream, definition: dict[str, Any], name: str) -> McpTool:
    assert upstream.entry
    spec = dataclasses.replace(build_mcp_spec(definition, upstream.name), name=name)
    permission = resolve_permission(
        upstream.entry,
        upstream.name,
        definition["name"],
        spec.function,
        is_read_only=spec.read_only,
        requires_interaction=bool(get_mapping(definition, "_meta").get(_INTERACTION_KEY)),
    )
    # A tool that needs approval despite its hint is not safe to repeat either.
    spec = dataclasses.replace(spec, read_only=spec.read_only and permission is Permission.ALLOW)
    return McpTool(upstream, definition["name"], spec, permission)


async def _call_tool(tool: McpTool, arguments: dict[str, Any]) -> CallResult:
    """Returns the tool's value or its error. The error's `ran` says whether the call may have had an effect."""
    upstream, name = tool.upstream, tool.spec.name

    async def forward_progress(progress: float, total: float | None, message: str | None) -> None:
        amount = f"{progress:g}" if total is None else f"{progress:g}/{total:g}"
        await upstream.downstream.report_progress(progress, total, f"{tool.spec.function}: {message or amount}")

    try:
        result = await upstream.send_request(
            lambda client: client.call_tool(tool.own_name, arguments, progress_callback=forward_progress)
        )
    except RequestFailedError as error:
        return CallResult.from_tool_error(name, "ToolError", str(error), ran="maybe" if error.may_have_run else False)
    except Exception as error:
        if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
            return CallResult.from_tool_error(name, "ToolError", error.message)
        if isinstance(error, MCPError) and error.code == types.URL_ELICITATION_REQUIRED:
            with contextlib.suppress(ValidationError):
                message = await _request_url_visits(upstream, UrlElicitationRequiredError.from_error(error.error))
                return CallResult.from_tool_error(name, "ToolError", message, ran=False)
        message = f"It may or may not have run. {str(error) or type(error).__name__:.2000}"
        return CallResult.from_tool_error(name, "ToolError", message, ran="maybe")
    try:
        return convert_mcp_result(tool.spec, get_original(result))
    except AttributeError, KeyError, TypeError, ValueError:
        message = f"It ran, but its result is not valid MCP: {get_original(result)!r:.500}"
        return CallResult.from_tool_error(name, "ToolError", message, ran=True)


async def _request_url_visits(upstream: Upstream, error: UrlElicitationRequiredError) -> str:
    """Asks the user to open the pages that the server requires first, and returns the error message for code."""
    for params in error.elicitations:
        response = await forward_elicitation(upstream.downstream, upstream.name, params)
        if not isinstance(response, types.ElicitResult):
            return f"It did not run. The user must first open {params.url} ({params.message})"
        if response.action != "accept":
            return f"It did not run, since the page that it requires was not opened ({params.message})"
    return "It did not run. The user has agreed to open a page that it requires. Call it again when they are done."
