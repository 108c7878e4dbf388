"""An MCP server's tools and results, as code gets them.

A result is its `structuredContent`; without that, its text, as a string whatever it looks like; and with any other kind
of block in it, its list of blocks. Content beside `structuredContent` that is not a copy of it is added as `_text` and
`_media`.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.exact_json import iterate_levels
from jsrepl.runtime.tools.schemas.keywords import Schema, get_declared_kinds, get_mapping
from jsrepl.runtime.tools.spec import ToolSpec

# A content block in LangChain's standard form, with the fields of an MCP resource or link if it is one.
type Block = Mapping[str, Any]

EXTRA_CONTENT_KEYS = frozenset({"_text", "_media"})
_UNWRAPPED = "x-jsrepl-unwrapped"
_RESOURCE_FIELDS = ("uri", "name", "title", "description", "size")
_NOT_JSON = object()


def build_mcp_spec(tool: Mapping[str, Any], server: str = "") -> ToolSpec:
    """Returns the spec of an entry of `tools/list`, given as the protocol's JSON."""
    returns = get_mapping(tool, "outputSchema")
    definitions = {key: returns[key] for key in ("$defs", "definitions") if key in returns}
    if _declares_wrapper(tool, returns):
        inner = get_mapping(returns["properties"], "result")
        # The mark tells `convert_mcp_result` to unwrap each result, as is done here to their schema.
        returns = {**inner, **definitions, _UNWRAPPED: True}
    elif (kinds := get_declared_kinds(returns)) and "object" not in kinds:
        # Only an object can hold `_text`, and a server that writes such a schema often sends a summary too.
        inner = {key: value for key, value in returns.items() if key not in definitions}
        fields = {"result": inner, "_text": {"type": "string"}}
        returns = {"anyOf": [inner, {"type": "object", "properties": fields, "required": ["result"]}], **definitions}
    read_only = get_mapping(tool, "annotations").get("readOnlyHint") is True
    description = tool["description"] if isinstance(tool.get("description"), str) else ""
    return ToolSpec(tool["name"], description, get_mapping(tool, "inputSchema"), returns or None, server, read_only)


def convert_mcp_result(spec: ToolSpec, result: Mapping[str, Any]) -> CallResult:
    """Returns what code gets for a result of `tools/call`, given as the protocol's JSON: its value, or a ToolError."""
    structured, blocks = result.get("structuredContent"), [*map(convert_mcp_block, result.get("content") or ())]
    if result.get("isError"):
        message, media = extract_mcp_error(structured, blocks)
        properties = {"_media": media} if media else {}
        return CallResult.from_tool_error(spec.name, "ToolError", message, **properties)
    is_wrapped = None if spec.returns is None else _UNWRAPPED in spec.returns
    return CallResult.from_value(extract_mcp_value(structured, blocks, is_wrapped))


def convert_mcp_block(block: Mapping[str, Any]) -> dict[str, Any]:
    """Converts a content block from the protocol's JSON to a `Block`."""
    source = get_mapping(block, "resource") or block
    fields = {key: source[key] for key in _RESOURCE_FIELDS if source.get(key) is not None}
    if "uri" in fields:
        fields["uri"] = str(fields["uri"])  # Older SDKs parse it.
    if mime_type := source.get("mimeType") or "":
        fields["mime_type"] = mime_type
    if "text" in source:
        return {"type": "text", "text": source["text"], **fields}
    kind = family if (family := mime_type.partition("/")[0]) in ("image", "audio") else "file"
    data = source.get("data", source.get("blob"))
    return {"type": kind, **({"url": fields.get("uri")} if data is None else {"base64": data}), **fields}


def extract_mcp_value(structured: Any, blocks: Sequence[Block], is_wrapped: bool | None = None) -> object:
    """Returns the value of a successful result.

    Python servers send what is not an object as `{"result": ...}`. `is_wrapped` says whether this tool does, if its
    output schema is known.
    """
    if structured is None:
        if all(map(_is_plain_text, blocks)):
            return "\n".join(block["text"] for block in blocks) if blocks else None
        return [_drop_id(block) for block in blocks]
    value = structured
    if isinstance(structured, dict) and structured.keys() == {"result"}:
        is_wrapped = not _is_repeated_as_text(structured, blocks) if is_wrapped is None else is_wrapped
        value = structured["result"] if is_wrapped else structured
    remaining = list(_iterate_extra_blocks(structured, blocks))
    extra: dict[str, object] = {}
    if text := "\n".join(block["text"] for block in remaining if _is_plain_text(block)):
        extra["_text"] = text
    if media := [_drop_id(block) for block in remaining if not _is_plain_text(block)]:
        extra["_media"] = media
    if not extra:
        return value
    return {**(value if isinstance(value, dict) and extra.keys().isdisjoint(value) else {"result": value}), **extra}


def extract_mcp_error(structured: Any, blocks: Sequence[Block]) -> tuple[str, list[Block]]:
    """Returns the message of a failed result, and its images and files.

    The message is its text, then a line of JSON for each resource or link, and last one for `structured`. So an agent's
    redaction, which reads only the message, sees all of them.
    """
    lines = [block["text"] for block in blocks if _is_plain_text(block) and block["text"]]
    details = [{key: value for key, value in block.items() if key != "base64"} for block in blocks if "uri" in block]
    if structured is not None and structured not in map(_parse_json, lines):
        details.append(structured)
    lines += [json.dumps(detail, ensure_ascii=False) for detail in details]
    media: list[Block] = [
        {key: block[key] for key in ("type", "base64", "mime_type") if key in block}
        for block in blocks
        if "base64" in block
    ]
    return "\n".join(lines) or "It failed, and did not say why.", media


def _is_plain_text(block: Block) -> bool:
    return block["type"] == "text" and "uri" not in block


def _iterate_extra_blocks(structured: Any, blocks: Sequence[Block]) -> Iterator[Block]:
    """Yields the blocks that are not copies of `structured` or of a part of it."""
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    wholes = [structured, *wrapped]
    parts: set[str] | None = None
    for block in blocks:
        parsed = _parse_json(block["text"]) if _is_plain_text(block) else _NOT_JSON
        if parsed in wholes or (_is_plain_text(block) and block["text"] in wholes):
            continue
        parts = _collect_parts(structured) if parts is None else parts
        fields = [str(value) for key, value in block.items() if key not in ("type", "id", "mime_type")]
        if not parts.issuperset(fields) and (parsed is _NOT_JSON or _compute_key(parsed) not in parts):
            yield block


def _collect_parts(structured: Any) -> set[str]:
    """Returns a key for each scalar in `structured`, and for each item of a list at its top.

    The Python SDK sends a list as one block for each item, and flattens nested lists.
    """
    members = (member for level, _ in iterate_levels(structured) for member in level)
    parts = {_compute_key(member) for member in members if not isinstance(member, dict | list)}
    pending = list(structured.values()) if isinstance(structured, dict) else [structured]
    while pending:
        if isinstance(item := pending.pop(), list):
            pending += item
        elif isinstance(item, dict):
            parts.add(_compute_key(item))
    return parts


def _compute_key(value: object) -> str:
    """Returns a string that is the same for equal JSON values. A server may write `3.0` as `3` in one of the copies."""
    if isinstance(value, dict | list):
        return json.dumps(json.loads(json.dumps(value), parse_float=_normalize_float), sort_keys=True)
    return str(_normalize_float(value) if isinstance(value, float) else value)


def _normalize_float(value: str | float) -> int | float:
    return int(number) if (number := float(value)).is_integer() else number


def _parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return _NOT_JSON


def _drop_id(block: Block) -> dict[str, Any]:
    return {key: value for key, value in block.items() if key != "id"}


def _declares_wrapper(tool: Mapping[str, Any], schema: Schema) -> bool:
    """Returns whether `schema` only wraps a value in `result`.

    FastMCP marks its wrapper. The official SDK's is bare, or in early releases has a title such as `addOutput`.
    """
    if get_mapping(schema, "properties").keys() != {"result"}:
        return False
    if "x-fastmcp-wrap-result" in schema or "fastmcp" in get_mapping(tool, "_meta"):
        return bool(schema.get("x-fastmcp-wrap-result"))
    is_bare = schema.keys() <= {"type", "properties", "required", "$defs", "title"}
    return is_bare and str(schema.get("title", "Output")).endswith("Output")


def _is_repeated_as_text(structured: object, blocks: Sequence[Block]) -> bool:
    """Returns whether the text repeats `structured` whole.

    The text beside a wrapper shows only what is inside it, and the text beside a real object shows all of it.
    """
    text = blocks[0].get("text", "") if len(blocks) == 1 else ""
    return '"result"' in text[:40] and _parse_json(text) == structured
