"""Gets a server's irregular messages past the SDK, which rejects a whole response for one invalid part."""

import contextlib
import functools
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from jsrepl.runtime.tools.schemas.keywords import get_list, get_mapping

_ORIGINAL_KEY = "jsrepl/original"
# Every other escape is consumed too, so that `\\ud800` and a valid pair are not taken for a lone surrogate.
_ESCAPE = re.compile(r"\\(?:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2})|.)", re.IGNORECASE)


async def wrap_results(message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Client middleware that puts each tool and tool result inside a valid one. `get_original` takes it out."""
    result = await call_next(message)
    if message.method == "tools/list":
        is_modern = message.context.protocol_version in MODERN_PROTOCOL_VERSIONS
        named = [
            tool for tool in get_list(result, "tools") if isinstance(tool, dict) and isinstance(tool.get("name"), str)
        ]
        cursor = result.get("nextCursor")
        page = {"nextCursor": cursor} if isinstance(cursor, str) else {}
        tools = [_wrap_tool(tool, is_modern=is_modern) for tool in named]
        return {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "tools": tools, **page}
    if message.method == "tools/call" and result.get("resultType", "complete") == "complete":
        return {"resultType": "complete", "content": [], "_meta": {_ORIGINAL_KEY: result}}
    return result


def _wrap_tool(tool: dict[str, Any], *, is_modern: bool) -> dict[str, Any]:
    # Since 2026-07-28, the SDK reads from the properties which arguments to repeat in HTTP headers.
    properties = get_mapping(get_mapping(tool, "inputSchema"), "properties") if is_modern else {}
    schema = {"type": "object", "properties": properties}
    return {"name": tool["name"], "inputSchema": schema, "_meta": {_ORIGINAL_KEY: tool}}


def get_original(wrapper: types.Tool | types.CallToolResult) -> dict[str, Any]:
    """Returns the JSON that the server sent."""
    original: dict[str, Any] = (wrapper.meta or {})[_ORIGINAL_KEY]
    return original


@functools.cache
def relax_message_parser() -> None:
    """Makes the SDK read a lone surrogate escape as U+FFFD, and nesting past 200 levels, in this whole process.

    JavaScript servers send such an escape when they truncate text inside an emoji. Every transport parses with this
    one adapter, and none has a hook before it.
    """
    adapter: Any = types.jsonrpc_message_adapter
    parse_strictly = adapter.validate_json

    def parse_message(data: str | bytes, **options: Any) -> Any:
        try:
            return parse_strictly(data, **options)
        except ValidationError:
            with contextlib.suppress(ValueError, RecursionError):
                text = data if isinstance(data, str) else data.decode()
                repaired = _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)
                return adapter.validate_python(json.loads(repaired), **options)
            raise

    adapter.validate_json = parse_message
