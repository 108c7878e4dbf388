"""Converts the worker's cumulative excerpt of a cell's console output into increments for a listener."""

from jsrepl.runtime.result import format_truncation_marker
from jsrepl.runtime.steps.report import Excerpt


def _encode_utf16(text: str) -> bytes:
    """Encodes `text` as UTF-16, since the guest counts code units."""
    return text.encode("utf-16-le", "surrogatepass")


class ConsoleFeed:
    """Tracks the output already streamed. An increment longer than about `max_result_chars` is truncated."""

    def __init__(self, seen: Excerpt) -> None:
        self.seen = seen
        self.has_streamed = False

    def read_new_output(self, output: Excerpt) -> str:
        old_head, old_skipped, old_tail = self.seen
        position = len(_encode_utf16(old_head + old_tail)) // 2 + old_skipped
        self.seen, self.has_streamed = output, True
        head, skipped, tail = _encode_utf16(output[0]), output[1], _encode_utf16(output[2])
        tail_start = len(head) // 2 + skipped
        missing = min(skipped, tail_start - position)
        parts = head[2 * position :], tail[2 * max(0, position - tail_start) :]
        return (format_truncation_marker(missing) if missing > 0 else "").join(
            part.decode("utf-16-le", "replace") for part in parts
        )
