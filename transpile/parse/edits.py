"""Collects the changes to a source, and renders the result.

An edit never adds or removes a line break, and erasing leaves spaces, so only an insertion shifts a column.
"""

from tree_sitter import Node

from jsrepl.transpile.parse.nodes import get_code_end

BLANKS = bytes(byte if byte in b"\r\n" else 32 for byte in range(256))


class Edits:
    """Changes to one source, addressed by byte offsets in that source."""

    def __init__(self, source: bytes) -> None:
        self.source = source
        self.output = bytearray(source)
        self.blanks = source.translate(BLANKS)
        self._insertions: list[tuple[int, bool, int, int, bytes]] = []

    def get_text(self, node: Node) -> bytes:
        """Returns the node as written. `node.text` would give the repaired copy that was parsed."""
        return self.source[node.start_byte : node.end_byte]

    def erase(self, node: Node) -> None:
        """Overwrites a node with spaces, except for its line breaks."""
        start, end = node.byte_range
        self.output[start:end] = self.blanks[start:end]

    def erase_span(self, start: int, end: int) -> None:
        self.output[start:end] = self.blanks[start:end]

    def erase_statement(self, node: Node) -> None:
        """Leaves an empty statement, which keeps the neighbours from running together."""
        self.erase(node)
        self.set_byte(node.start_byte, ";")

    def is_erased(self, start: int, end: int) -> bool:
        """Returns whether nothing is left of a span but spaces, or an empty statement."""
        return not self.output[start:end].lstrip(b";").strip()

    def set_byte(self, offset: int, character: str) -> None:
        """Overwrites one byte."""
        self.output[offset] = ord(character)

    def wrap_span(self, start: int, end: int, before: bytes, after: bytes) -> None:
        """Inserts text around a span. Wraps nest as their spans do; on equal spans the later goes outside."""
        order = len(self._insertions)
        if before:
            self._insertions.append((start, True, -end, -order, before))
        if after:
            self._insertions.append((end, False, -start, order, after))

    def wrap(self, node: Node, before: bytes, after: bytes = b"") -> None:
        """Inserts text around a node's code, before any comment that ends it."""
        self.wrap_span(node.start_byte, get_code_end(node), before, after)

    def replace(self, node: Node, text: bytes) -> None:
        self.erase(node)
        self.wrap(node, text)

    def render(self) -> str:
        """Returns the source with all its edits."""
        self._insertions.sort()
        output = self.output
        pieces: list[bytes | bytearray] = []
        done = 0
        for offset, _, _, _, text in self._insertions:
            pieces += (output[done:offset], text)
            done = offset
        pieces.append(output[done:])
        return b"".join(pieces).decode()

    def to_source_offset(self, rendered_offset: int) -> int:
        """Returns where a byte of the rendered text came from. Inserted text maps to its insertion offset."""
        shift = 0
        for offset, _, _, _, text in self._insertions:
            if rendered_offset < offset + shift:
                break
            shift += len(text)
            if rendered_offset < offset + shift:
                return offset
        return min(rendered_offset - shift, len(self.source))
