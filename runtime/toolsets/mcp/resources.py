"""`jsrepl.readResource`: how code lists and reads the resources of MCP servers."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mcp import MCPError

from jsrepl.runtime.operations.driver import perform, require_event_loop
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.mcp import convert_mcp_result
from jsrepl.runtime.tools.spec import ToolSpec
from jsrepl.runtime.toolsets.mcp.catalog import fetch_resources
from jsrepl.runtime.toolsets.mcp.permissions import matches_any
from jsrepl.runtime.toolsets.mcp.upstream import RequestFailedError, Upstream
from jsrepl.runtime.toolsets.toolset import PreparedCall, Toolset

READ_RESOURCE = "jsrepl.readResource"
_SPEC = ToolSpec(READ_RESOURCE, "", {})
_LIST_TIMEOUT = 10.0


def offers_resources(upstream: Upstream) -> bool:
    """Returns whether the server has resources, and no `deny` or `ask` rule matches `resources/read`."""
    entry = upstream.entry
    return bool(
        entry
        and upstream.catalog.has_resources
        and not matches_any([*entry.deny_patterns, *entry.ask_patterns], ["resources/read"])
    )


class ResourceToolset(Toolset):
    """Reads the resources of `upstreams`, and the texts that `get_documents` returns by URI."""

    functions = (READ_RESOURCE,)
    read_only = frozenset(functions)

    def __init__(self, upstreams: Sequence[Upstream], get_documents: Callable[[], Mapping[str, str]]) -> None:
        self._upstreams = {upstream.name: upstream for upstream in upstreams if offers_resources(upstream)}
        self._get_documents = get_documents
        self._resources: list[dict[str, Any]] = []

    def get_tool_name(self, function: str) -> str | None:
        return READ_RESOURCE if function == READ_RESOURCE else None

    def prepare_call(self, function: str, args: Sequence[object]) -> PreparedCall:
        match args:
            case [] | [None]:
                return PreparedCall({}, lambda _: perform(require_event_loop, self._list_resources))
            case [str(uri)] | [str(uri), None]:
                server = None
            case [str(uri), {"server": str(server)}]:
                if server not in self._upstreams:
                    names = ", ".join(self._upstreams) or "none"
                    raise BadArgumentsError(f"The server {server!r} offers no resources. These do: {names}.")
            case _:
                raise BadArgumentsError(
                    f'Call it as {READ_RESOURCE}("uri") or {READ_RESOURCE}("uri", {{ server: "name" }}). '
                    "With no argument, it lists the resources."
                )
        return PreparedCall(
            {"uri": uri, "server": server}, lambda _: perform(require_event_loop, self._read, uri, server)
        )

    async def _list_resources(self) -> list[dict[str, Any]]:
        async def fetch_list(upstream: Upstream) -> list[dict[str, Any]]:
            try:
                resources = await asyncio.wait_for(upstream.send_request(fetch_resources), _LIST_TIMEOUT)
            except (RequestFailedError, TimeoutError) as error:
                resources = [{"error": str(error) or f"No response within {_LIST_TIMEOUT:g} s."}]
            return [{"server": upstream.name, **resource} for resource in resources]

        lists = await asyncio.gather(*map(fetch_list, self._upstreams.values()))
        self._resources = [resource for resources in lists for resource in resources]
        return self._resources

    async def _read(self, uri: str, server: str | None) -> object:
        if server is None and uri.startswith("jsrepl://") and uri in (documents := self._get_documents()):
            return documents[uri]
        servers = [server] if server else await self._find_servers(uri)
        if len(servers) != 1:
            # A URI is not tried on each server in turn, since it may hold data that is meant for one.
            problem = f"Several servers have {uri!r}" if servers else f"No server lists {uri!r}"
            names = ", ".join(servers or self._upstreams)
            advice = f' Name one of {names}: {READ_RESOURCE}(uri, {{ server: "name" }}).' if names else ""
            return CallResult.from_tool_error(READ_RESOURCE, "ToolError", f"{problem}.{advice}", ran=False)
        try:
            result = await self._upstreams[servers[0]].send_request(lambda client: client.read_resource(uri))
        except (RequestFailedError, MCPError) as error:
            return CallResult.from_tool_error(READ_RESOURCE, "ToolError", str(error))
        contents = result.model_dump(mode="json", by_alias=True, exclude_none=True)["contents"]
        if len(contents) == 1 and "text" in contents[0]:
            return contents[0]["text"]
        return convert_mcp_result(_SPEC, {"content": [{"type": "resource", "resource": item} for item in contents]})

    async def _find_servers(self, uri: str) -> list[str]:
        """Returns the servers that list `uri`, or a template that starts as it does."""
        if len(self._upstreams) == 1:
            return list(self._upstreams)
        return _match_servers(self._resources, uri) or _match_servers(await self._list_resources(), uri)


def _match_servers(resources: list[dict[str, Any]], uri: str) -> list[str]:
    matches = [resource for resource in resources if resource.get("uri") == uri] or [
        resource
        for resource in resources
        if (prefix := re.sub(r"\{.*", "", resource.get("uriTemplate", ""))) and uri.startswith(prefix)
    ]
    return list(dict.fromkeys(resource["server"] for resource in matches))
