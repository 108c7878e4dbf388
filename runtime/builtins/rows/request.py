"""One call of `readRows`: its path, its options and the memory that its rows must fit."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

# A row that is not empty: the number of its first line, counted from 1 as an editor does, and its cells.
type NumberedRow = tuple[int, list[Any]]

# The separator and the header are chosen from this many rows at the top.
SAMPLE_ROWS = 50


@dataclass(frozen=True)
class RowsRequest:
    """Its options are valid. `header` is True (find it), False (none), its line, or names for a file without."""

    path: str
    memory_limit: int
    encoding: str | None = None
    separator: str | None = None
    quote: bool | None = None
    skip_invalid: bool = False
    sheet: str | None = None
    header: bool | int | list[str] = True
    columns: list[str] | None = None
    offset: int = 0
    limit: int | None = None

    @property
    def header_line(self) -> int:
        """The line that the call names as the header's, or 0."""
        return self.header if type(self.header) is int else 0

    def select_rows[T](self, rows: Iterable[T]) -> Iterator[T]:
        """Yields the rows that `offset` and `limit` choose."""
        return itertools.islice(rows, self.offset, None if self.limit is None else self.offset + self.limit)
