"""js_eval on the wire: its definition, its arguments and its result."""

import base64
from collections.abc import Mapping
from typing import Any

from mcp import types

from jsrepl.runtime.discovery.instructions import CODE_DESCRIPTION, REUSE_CALLS_DESCRIPTION
from jsrepl.runtime.result import Attachment, CellResult

TOOL_NAME = "js_eval"
USAGE = (
    f"Call {TOOL_NAME} with `code`, a string, and optionally `reuse_calls`, a boolean. "
    "Other tools are called from that code."
)
_PROPERTIES = {
    "code": {"type": "string", "description": CODE_DESCRIPTION},
    "reuse_calls": {"type": "boolean", "description": REUSE_CALLS_DESCRIPTION},
}


def build_tool(description: str) -> types.Tool:
    schema = {"type": "object", "properties": _PROPERTIES, "required": ["code"], "additionalProperties": False}
    return types.Tool(name=TOOL_NAME, description=description, input_schema=schema)


def are_valid_arguments(arguments: Mapping[str, Any]) -> bool:
    return (
        arguments.keys() <= _PROPERTIES.keys()
        and isinstance(arguments.get("code"), str)
        and isinstance(arguments.get("reuse_calls"), bool | None)
    )


def create_error_result(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def convert_result(result: CellResult) -> types.CallToolResult:
    blocks = [_convert_attachment(attachment, number) for number, attachment in enumerate(result.attachments, 1)]
    # A lone surrogate would fail the SDK's writer, and so end the connection.
    reply = result.reply.encode(errors="replace").decode()
    return types.CallToolResult(content=[types.TextContent(text=reply), *blocks], is_error=result.error is not None)


def _convert_attachment(attachment: Attachment, number: int) -> types.ContentBlock:
    data = base64.b64encode(attachment.data).decode()
    if attachment.mime_type.startswith("image/"):
        return types.ImageContent(data=data, mime_type=attachment.mime_type)
    file = types.BlobResourceContents(uri=f"jsrepl://display/{number}.pdf", blob=data, mime_type=attachment.mime_type)
    return types.EmbeddedResource(resource=file)
