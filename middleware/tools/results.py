"""Carries what a tool returned to code, by way of the tool's message.

Middleware may redact or replace that message, so the value is put into it as text and read back from what comes out. A
value kept aside would skip the redaction. Only these facts are noted on the call:

    form      "text", "json", or "blocks" for a list that holds an image or a file
    checksum  of the JSON, which need not be parsed here if it comes back unchanged
    bytes     the path of each string in the JSON that stands for bytes, and a checksum if they are not UTF-8
    no_data   why code can have no value
"""

import json
import zlib
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import BaseTool
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES
from pydantic_core import from_json

from jsrepl.middleware.compat.mcp_tools import get_mcp_origin, get_structured_content
from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.mcp import extract_mcp_value
from jsrepl.runtime.tools.spec import ToolSpec
from jsrepl.runtime.tools.values import NotDataError

FACTS = ("form", "checksum", "bytes", "no_data")
_MEDIA_KEYS = frozenset({"base64", "url", "file_id", "image_url", "source", "data", "file"})
_NOT_JSON: Any = object()


def to_content(tool: BaseTool, returned: Any) -> tuple[Any, dict[str, Any]]:
    """Returns the content for the tool's message, which replaces `returned`, and the facts to record."""
    if not (tool.response_format == "content_and_artifact" and isinstance(returned, tuple) and len(returned) == 2):
        return _serialize_value(tool.name, returned)
    content, artifact = returned
    if not (isinstance(content, list) and all(map(_is_block, content)) and get_mcp_origin(tool)):
        content, facts = _serialize_value(tool.name, content)
        return (content, artifact), facts
    # An adapter keeps structured content in the artifact, which no redaction reads.
    value = extract_mcp_value(get_structured_content(artifact), content)
    # Nor does it read a block's `uri`, `name` or `description`, so blocks that have those are sent as JSON.
    content, facts = _serialize_value(tool.name, value, allow_blocks=not any("uri" in block for block in content))
    # Middleware expects blocks of an MCP tool.
    return ([{"type": "text", "text": content}] if isinstance(content, str) else content, artifact), facts


def _serialize_value(tool: str, value: Any, *, allow_blocks: bool = True) -> tuple[Any, dict[str, Any]]:
    if isinstance(value, str):
        return CallResult.from_value(value).payload, {"form": "text"}
    parts = value if isinstance(value, list) and value else [value]
    if all(isinstance(part, ToolOutputMixin) for part in parts):
        return value, {"form": "text"}
    try:
        # The text that the model would get, so that middleware sees the same.
        text = exact_json.dumps(value, spaced=True)
    except NotDataError as error:
        # Not raised, or retry middleware would run the tool again.
        return error.format_tool_message(tool), {"no_data": error.format_tool_message(tool)}
    if exact_json.BYTES_MARK in text:
        byte_paths: list[Any] = []
        displayed = _encode_bytes_as_text(exact_json.loads(text), [], byte_paths)
        return exact_json.dumps(displayed, spaced=True), {"form": "json", "bytes": byte_paths}
    if allow_blocks and parts is value and all(map(_is_block, parts)) and any(map(_is_media, parts)):
        return value, {"form": "blocks"}
    return text, {"form": "json", "checksum": _compute_checksum(text)}


def _compute_checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))


def _is_block(item: object) -> bool:
    return isinstance(item, dict) and item.get("type") in TOOL_MESSAGE_BLOCK_TYPES


def _is_media(block: dict[str, Any]) -> bool:
    return block["type"] != "text" and not _MEDIA_KEYS.isdisjoint(block)


def _encode_bytes_as_text(value: Any, path: list[str | int], byte_paths: list[Any]) -> Any:
    """Replaces bytes with the text that they hold, since base64 would hide it from redaction."""
    if isinstance(value, dict):
        return {key: _encode_bytes_as_text(member, [*path, key], byte_paths) for key, member in value.items()}
    if isinstance(value, list):
        return [_encode_bytes_as_text(member, [*path, index], byte_paths) for index, member in enumerate(value)]
    if not isinstance(value, bytes):
        return value
    try:
        text, checksum = value.decode(), None
    except UnicodeDecodeError:
        text, checksum = value.decode("latin-1"), zlib.crc32(value)
    byte_paths.append([path, checksum])
    return text


def parse_tool_message(message: ToolMessage, facts: Mapping[str, Any], spec: ToolSpec | None) -> CallResult:
    """Returns what code gets for the final message. Raises ValueError if it can have nothing.

    JSON that middleware has made into something else arrives as the string that it now is.
    """
    if "no_data" in facts:
        raise ValueError(facts["no_data"])
    if facts.get("form", "unknown") == "unknown":
        facts = {"form": _guess_form(message, spec)}
    content, form = message.content, facts["form"]
    if isinstance(content, list):
        texts = [block.get("text") if isinstance(block, dict) else block for block in content]
        is_text = all(isinstance(block, str) or block.get("type") == "text" for block in content)
        if form == "blocks" or not (is_text and all(isinstance(text, str) for text in texts)):
            return CallResult.from_value(content)
        if form in ("text blocks", "json blocks"):  # A list from an MCP server, in a pause of format 1.
            return CallResult.from_value(
                [text if form == "text blocks" else _try_parse_json(str(text), text) for text in texts]
            )
        content = "\n".join(map(str, texts))
    if form in ("text", "blocks"):
        return CallResult.from_value(content)
    if "bytes" in facts:
        return CallResult.from_value(_restore_bytes(_try_parse_json(content, _NOT_JSON), facts["bytes"]))
    is_json = (
        facts.get("checksum") == _compute_checksum(content) or _try_parse_json(content, _NOT_JSON) is not _NOT_JSON
    )
    return CallResult("json" if is_json else "text", content)


def _guess_form(message: ToolMessage, spec: ToolSpec | None) -> str:
    """Guesses the form of a message that middleware, such as a cache, returned instead of the tool."""
    if isinstance(message.content, str):
        options = spec.result_reader.get_alternatives(spec.returns) if spec and spec.returns else []
        kinds = {kind for option in options for kind in option.kinds or ["any"]}
        is_text = kinds == {"string"} or (kinds == {"string", "null"} and message.content != "null")
        return "text" if is_text else "json"
    structured = message.artifact.get("structured_content") if isinstance(message.artifact, dict) else None
    return "text" if structured is None or isinstance(extract_mcp_value(structured, []), str) else "json"


def _try_parse_json(text: str, default: object) -> Any:
    try:
        return from_json(text, cache_strings=False)
    except TypeError, ValueError:
        pass
    try:
        # Slower, but it takes what the first refuses: half of a surrogate pair, and nesting beyond 200 levels.
        return json.loads(text)
    except ValueError, RecursionError:
        return default


def _restore_bytes(value: Any, byte_paths: list[Any]) -> Any:
    root = [value]
    try:
        for path, checksum in byte_paths:
            container, key = root, 0
            for step in path:
                container, key = container[key], step
            data = str.encode(container[key], "utf-8" if checksum is None else "latin-1")
            if checksum is not None and zlib.crc32(data) != checksum:
                raise ValueError
            container[key] = data
    except LookupError, TypeError, ValueError:
        raise ValueError("It did run, but middleware changed the bytes in its result, so they are withheld.") from None
    return root[0]
