"""The message that answers a js_eval call."""

import base64
from typing import Any

from langchain_core.messages import ToolMessage

from jsrepl.runtime.result import Attachment, CellResult

_REPLY_MARKER = "jsrepl_reply"


def build_reply_message(result: CellResult, tool_call_id: str, name: str) -> ToolMessage:
    """Builds the reply message.

    Its content is text, or blocks if the cell displayed something. Its artifact is the cell's `CellStats`.
    """
    blocks = [_convert_attachment(attachment, number) for number, attachment in enumerate(result.attachments, 1)]
    return ToolMessage(
        [{"type": "text", "text": result.reply}, *blocks] if blocks else result.reply,
        tool_call_id=tool_call_id,
        name=name,
        status="success" if result.error is None else "error",
        artifact=result.stats,
        response_metadata={_REPLY_MARKER: True},
    )


def is_cell_reply(message: ToolMessage) -> bool:
    """Returns whether a cell produced `message`. A stored reply may have its statistics but no marker."""
    return _REPLY_MARKER in message.response_metadata or (
        isinstance(message.artifact, dict) and "js_ms" in message.artifact
    )


def _convert_attachment(attachment: Attachment, number: int) -> dict[str, Any]:
    block = {"base64": base64.b64encode(attachment.data).decode(), "mime_type": attachment.mime_type}
    if attachment.mime_type.startswith("image/"):
        return {"type": "image", **block}
    # OpenAI refuses a file that has no name.
    return {"type": "file", **block, "extras": {"filename": f"display-{number}.pdf"}}
