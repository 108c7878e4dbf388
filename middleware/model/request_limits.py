"""Keeps what cells displayed within the limits that providers set for one request.

A request over a limit is refused, and so is every later one. So the oldest displayed blocks give way to a note. Only
the request changes, and never the stored messages.
"""

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

from langchain_core.messages import AnyMessage

from jsrepl.middleware.model.displayed import create_text_block, has_displayed_blocks, is_reply_with_blocks
from jsrepl.runtime.builtins.media import (
    MAX_IMAGE_EDGE,
    MAX_PDF_PAGES,
    UnreadableMediaError,
    count_pdf_pages,
    open_image,
)
from jsrepl.runtime.operations.driver import Operation, offload


class _Usage(NamedTuple):
    """How much of each limit some blocks take."""

    images: int = 0
    files: int = 0
    pdf_pages: int = 0
    base64_chars: int = 0


# The strictest limits: Bedrock's 20 images and 5 documents, and Gemini's 20 MB less room for text.
_LIMITS = _Usage(images=20, files=5, pdf_pages=MAX_PDF_PAGES, base64_chars=16_000_000)
_IMAGE_TYPES = ("image", "image_url", "input_image")
_MEDIA_TYPES = (*_IMAGE_TYPES, "file", "document", "input_file", "audio", "video", "media")
_NOTE = "[The displayed {} is left out, to keep this request within the provider's limits. Display it again if needed.]"

_MAX_CACHED_PAGE_COUNTS = 256
_page_counts: dict[tuple[int, int], int] = {}  # By the length and hash of the base64, since parsing a PDF is slow.


def limit_displayed_blocks(messages: list[AnyMessage], tool_name: str) -> Operation[list[AnyMessage]]:
    """Returns `messages` with a note for each displayed block that does not fit beside the newer ones."""
    if not has_displayed_blocks(messages, tool_name):
        return messages
    return (yield from offload(lambda: _replace_oldest_blocks(messages, tool_name)))


def _replace_oldest_blocks(messages: list[AnyMessage], tool_name: str) -> list[AnyMessage]:
    # The user's and other tools' media is not ours to remove, so it is counted first.
    total = _sum_usages(
        [
            _measure_block(block)
            for message in messages
            if not is_reply_with_blocks(message, tool_name) and isinstance(message.content, list)
            for block in message.content
            if _is_media(block)
        ]
    )
    limited = list(messages)
    for index, message in reversed(list(enumerate(messages))):
        if not is_reply_with_blocks(message, tool_name):
            continue
        content: list[Any] = list(message.content)
        for block_index, block in reversed(list(enumerate(content))):
            if not _is_media(block):
                continue
            usage = _measure_block(block)
            extended = _sum_usages([total, usage])
            fits = all(count <= limit for own, count, limit in zip(usage, extended, _LIMITS, strict=True) if own)
            if fits and _is_acceptable(block):
                total = extended
            else:
                content[block_index] = create_text_block(_NOTE.format(block["type"]))
        limited[index] = message.model_copy(update={"content": content})
    return limited


def _sum_usages(usages: Sequence[_Usage]) -> _Usage:
    return _Usage(*map(sum, zip(*usages, strict=True)))


def _is_media(block: Any) -> TypeGuard[dict[str, Any]]:
    return isinstance(block, dict) and block.get("type") in _MEDIA_TYPES


def _measure_block(block: dict[str, Any]) -> _Usage:
    if block["type"] in _IMAGE_TYPES:
        return _Usage(images=1, base64_chars=_count_chars(block))
    is_pdf = block.get("mime_type") == "application/pdf" and "base64" in block
    return _Usage(files=1, pdf_pages=_count_pages(block["base64"]) if is_pdf else 0, base64_chars=_count_chars(block))


def _count_chars(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(_count_chars, value.values()))
    return len(value) if isinstance(value, str | bytes) else 0


def _count_pages(text: str) -> int:
    """Returns the page count of a PDF in base64, or 0 if it cannot be read."""
    key = len(text), hash(text)
    if (page_count := _page_counts.get(key)) is None:
        try:
            page_count = count_pdf_pages(base64.b64decode(text))
        except UnreadableMediaError, ValueError:
            page_count = 0
        if len(_page_counts) >= _MAX_CACHED_PAGE_COUNTS:
            _page_counts.clear()
        _page_counts[key] = page_count
    return page_count


def _is_acceptable(block: dict[str, Any]) -> bool:
    """Returns False for a block that providers refuse in any request, which a stored conversation may hold."""
    if "base64" not in block:
        return True
    if block["type"] != "image":
        return _count_pages(block["base64"]) > 0
    try:
        return max(open_image(base64.b64decode(block["base64"]), decode=False).size) <= MAX_IMAGE_EDGE
    except UnreadableMediaError, ValueError:
        return False
