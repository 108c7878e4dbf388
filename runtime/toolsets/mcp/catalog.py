"""Lists what a server offers: its tools, prompts and resources."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from mcp import Client, MCPError, types
from pydantic import ValidationError

from jsrepl.runtime.toolsets.mcp.leniency import get_original

_MAX_PAGE_COUNT = 1000


class Catalog(NamedTuple):
    """A server's offer at one time."""

    # The protocol's JSON of each tool, by the name that the server knows it by.
    tools: Mapping[str, dict[str, Any]]
    prompts: Mapping[str, types.Prompt]
    # What the server tells a model about using its tools.
    instructions: str = ""
    has_resources: bool = False


async def fetch_catalog(client: Client) -> Catalog:
    capabilities = client.server_capabilities
    tools = await _fetch_pages(client.list_tools, "tools", "name") if capabilities.tools else {}
    prompts = await _fetch_optional_pages(client.list_prompts, "prompts", "name") if capabilities.prompts else {}
    originals = {name: get_original(tool) for name, tool in tools.items()}
    return Catalog(originals, prompts, (client.instructions or "").strip(), capabilities.resources is not None)


async def fetch_resources(client: Client) -> list[dict[str, Any]]:
    """Returns the protocol's JSON of each resource and resource template."""
    resources = await _fetch_optional_pages(client.list_resources, "resources", "uri")
    templates = await _fetch_optional_pages(client.list_resource_templates, "resource_templates", "uri_template")
    fields = {"uri", "uri_template", "name", "description", "mime_type"}
    return [
        resource.model_dump(mode="json", by_alias=True, exclude_none=True, include=fields)
        for resource in (*resources.values(), *templates.values())
    ]


async def _fetch_pages(fetch_page: Callable[..., Awaitable[Any]], field: str, key: str) -> dict[str, Any]:
    """Returns the items in `field` of every page, by their `key`. A repeated cursor ends the list."""
    items: dict[str, Any] = {}
    cursor, seen_cursors = None, set[str | None]()
    while cursor not in seen_cursors and len(seen_cursors) < _MAX_PAGE_COUNT:
        seen_cursors.add(cursor)
        try:
            page = await fetch_page(cursor=cursor)
        except MCPError as error:
            # The protocol makes "" a valid cursor, but some servers end their list with it.
            if cursor == "" and type(error) is MCPError:
                break
            raise
        items |= {getattr(item, key): item for item in getattr(page, field)}
        cursor = page.next_cursor
    return items


async def _fetch_optional_pages(fetch_page: Callable[..., Awaitable[Any]], field: str, key: str) -> dict[str, Any]:
    """Returns no items if the server declares the capability but does not serve a valid list."""
    try:
        return await _fetch_pages(fetch_page, field, key)
    except (MCPError, ValidationError) as error:
        if isinstance(error, MCPError) and type(error) is not MCPError:  # The connection failed.
            raise
        return {}
