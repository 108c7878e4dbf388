"""The object that every pass works on: one source, with its tree and its edits."""

import re
from collections.abc import Iterator
from functools import cached_property

from tree_sitter import Node

from jsrepl.transpile.errors import TranspileError, create_error_at
from jsrepl.transpile.parse.edits import Edits
from jsrepl.transpile.parse.type_syntax import TypeSyntax


class Unit(Edits):
    """One parse of a source. `masked` is the repaired copy that was parsed into `root`.

    The tree walk also stores data here for later passes.
    """

    def __init__(self, source: bytes, masked: bytes, root: Node, *, is_cell: bool) -> None:
        super().__init__(source)
        self.masked = masked
        self.root = root
        self.is_cell = is_cell
        self.has_at_sign = b"@" in source
        # Offsets where tsc may read the source otherwise, and those of `<` that tsc reads as a comparison.
        self.ambiguous_offsets: list[int] = []
        self.comparisons: list[int] = []
        self.awaits: list[Node] = []
        # Functions, classes and the methods of objects.
        self.functions: list[Node] = []
        # Enums, namespaces and import aliases, outermost first.
        self.declared_objects: list[Node] = []
        # The globals that those declare in a cell, by the start of their statement.
        self.object_globals: dict[int, bytes] = {}
        # Assertions whose operand is already in parentheses.
        self.regrouped: set[int] = set()
        # Function declarations, on one line, that the lowered code calls.
        self.helpers = b""

    @cached_property
    def types(self) -> TypeSyntax:
        return TypeSyntax(self.masked)

    def create_error(self, node: Node, message: str) -> TranspileError:
        return create_error_at(self.source, node.start_byte, message)

    def has_line_break(self, start: int, end: int) -> bool:
        return bool(self.blanks[start:end].strip(b" "))

    def get_node_at(self, offset: int) -> Node:
        """Returns the smallest node that holds this byte."""
        return self.root.descendant_for_byte_range(offset, offset + 1) or self.root

    def find_tokens(self, pattern: re.Pattern[bytes], within: Node) -> Iterator[Node]:
        """Yields the tokens that a pattern matches whole and that are not erased: a quick search that needs no walk."""
        for match in pattern.finditer(self.output, *within.byte_range):
            node = self.get_node_at(match.start())
            if node.byte_range == match.span():
                yield node
