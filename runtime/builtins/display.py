"""`display(x)`: puts an image or a PDF into the reply, where the model can see it."""

import base64
import contextlib
import re
from typing import Any

from jsrepl.runtime.builtins.media import (
    MAX_DISPLAY_BYTES,
    MAX_PDF_PAGES,
    UnreadableMediaError,
    count_pdf_pages,
    fit_image,
    open_image,
)
from jsrepl.runtime.result import Attachment
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult

_PDF = "application/pdf"
# What providers take. Any other kind would make them refuse every later request of the conversation, so the bytes
# decide, and not what a block claims to be.
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    _PDF: re.compile(rb"%PDF-"),
}
# Where LangChain's, MCP's and the providers' content blocks keep their data.
_DATA_KEYS = ("base64", "data", "blob", "source", "resource", "image_url", "url", "file", "file_data")
_USAGE = (
    "display takes one PNG, JPEG, GIF, WebP or PDF: its path, its bytes, or a tool's image or file block. "
    "For text and data, use console.log."
)


def handle_display(arguments: list[Any]) -> CallResult:
    """Validates the arguments. The reply takes its attachments from the accepted calls, which a replay also has."""
    mime_type, data = _read_attachment(arguments)
    try:
        if mime_type != _PDF:
            open_image(data, decode=True)
        elif len(data) > MAX_DISPLAY_BYTES:
            raise BadArgumentsError(f"display takes at most {MAX_DISPLAY_BYTES:,} bytes, and this has {len(data):,}.")
        elif (page_count := count_pdf_pages(data)) > MAX_PDF_PAGES:
            raise BadArgumentsError(
                f"display takes a PDF of at most {MAX_PDF_PAGES} pages, and this has {page_count:,}. "
                "Use a tool that extracts its text or some of its pages."
            )
    except UnreadableMediaError as error:
        raise BadArgumentsError(f"This cannot be displayed, because {error}.") from error
    return CallResult.from_value(None)


def parse_attachment(arguments: list[Any]) -> Attachment:
    """Returns the attachment for the `arguments` of an accepted call. A large image is downscaled."""
    attachment = _read_attachment(arguments)
    if attachment.mime_type != _PDF:
        # A stored pause may hold a damaged image that was accepted by its signature alone.
        with contextlib.suppress(UnreadableMediaError):
            return Attachment(*fit_image(*attachment))
    return attachment


def _read_attachment(arguments: list[Any]) -> Attachment:
    """Returns the data in `arguments` and its type. Raises BadArgumentsError if it is no image or PDF."""
    data = _extract_bytes(arguments[0]) if len(arguments) == 1 else b""
    mime_type = next((kind for kind, signature in _SIGNATURES.items() if signature.match(data)), None)
    if mime_type is None:
        raise BadArgumentsError(_USAGE)
    return Attachment(mime_type, data)


def _extract_bytes(value: object) -> bytes:
    while isinstance(value, dict):
        value = next((value[key] for key in _DATA_KEYS if value.get(key)), None)
    if isinstance(value, str):
        try:
            return base64.b64decode(value.partition(",")[2] if value.startswith("data:") else value)
        except ValueError:
            return b""
    return value if isinstance(value, bytes) else b""
