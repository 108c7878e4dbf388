"""Prepares a source's text: encodes it, drops a Markdown fence or a shebang, and escapes what the engine cannot take.

    ```ts⏎"a␀b"⏎```
         ⏎"a\\u0000b"⏎

All of it is done in place, so that no line moves.
"""

import re

from tree_sitter import Node

from jsrepl.transpile.errors import TranspileError
from jsrepl.transpile.parse.edits import BLANKS
from jsrepl.transpile.parse.unit import Unit

MAX_BYTES = 2 * 2**20

_OPENING_FENCE = re.compile(rb"\s*(`{3,}|~{3,})(?:[ \t]*[\w-]*[ \t]*(?=[\r\n])|(?:ts|js|typescript|javascript) )?")
_UNSAFE = re.compile(rb"\0|\xed[\xa0-\xbf][\x80-\xbf]")


def encode_source(text: str) -> bytes:
    """Returns the text as UTF-8, without a BOM. Raises TranspileError if it is too large."""
    source = text[: MAX_BYTES + 2].removeprefix("\ufeff").encode(errors="surrogatepass")
    if len(source) > MAX_BYTES:
        raise TranspileError(
            f"The source is larger than {MAX_BYTES // 2**20} MiB: keep data in a file and load it with `readFile`"
        )
    return source


def find_wrapper_spans(source: bytes) -> list[tuple[int, int]]:
    """Returns the spans of a Markdown fence or a shebang, which a cell drops."""
    if source.startswith(b"#!"):
        return [(0, len(source.splitlines()[0]))]
    opening = source.lstrip().startswith((b"```", b"~~~")) and _OPENING_FENCE.match(source)
    if not opening:
        return []
    end = len(source.rstrip())
    closing = max(len(source[:end].rstrip(opening[1][:1])), opening.end())
    # A template literal may end right before the closing fence.
    is_closed = end - closing >= len(opening[1])
    return [opening.span(), (end - len(opening[1]), end)] if is_closed else [opening.span()]


def blank_spans(source: bytes, spans: list[tuple[int, int]]) -> bytes:
    for start, end in spans:
        source = source[:start] + source[start:end].translate(BLANKS) + source[end:]
    return source


def has_unsafe_characters(source: bytes) -> bool:
    """Returns whether `source` has NUL or lone surrogates, which the parser and the engine's binding refuse."""
    return b"\0" in source or (b"\xed" in source and _UNSAFE.search(source) is not None)


def hide_unsafe_characters(source: bytes) -> bytes:
    return _UNSAFE.sub(lambda match: b"_" * len(match[0]), source)


def escape_unsafe_characters(unit: Unit) -> None:
    """Writes each as `\\u…`. Raises TranspileError for one in a place where an escape would mean something else."""
    for match in _UNSAFE.finditer(unit.source):
        start, end = match.span()
        node = unit.get_node_at(start)
        if unit.is_erased(start, end) or node.is_extra:
            unit.erase_span(start, end)
            continue
        escape = b"\\u%04x" % ord(match[0].decode(errors="surrogatepass"))
        if node.type not in ("string_fragment", "regex_pattern") or _is_raw(unit, node, start):
            message = (
                f"The character U+{escape[2:].decode().upper()} cannot be used here: write it as {escape.decode()}"
            )
            raise unit.create_error(node, message + " in an ordinary string")
        # Overwriting keeps the character from being left as a space inside the literal.
        unit.output[start:end] = escape[: end - start]
        unit.wrap_span(start, end, b"", escape[end - start :])


def _is_raw(unit: Unit, fragment: Node, offset: int) -> bool:
    """Returns whether an escape in this place would be seen as written."""
    if unit.source[offset - 1 : offset] == b"\\" and offset > fragment.start_byte:
        return True
    literal = fragment.parent
    container = literal and literal.parent
    return (
        container is not None
        and container.type == "call_expression"
        and container.child_by_field_name("arguments") == literal
    )
