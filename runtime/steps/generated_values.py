"""The UUIDs and clock readings that a cell generated, which would differ if the cell ran again."""

import contextlib
import datetime
import re
from collections.abc import Iterator

_GENERATED = re.compile(
    r"(?P<uuid>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
    r"|(?P<iso>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(?P<fraction>\d{3}))?"
    r"|(?<!\d)(?P<epoch>\d{13}|\d{10})(?!\d)"
)
# A timestamp derives from a reading if their difference is a multiple of this, as in `Date.now() + ONE_DAY`. Data
# rarely meets that by chance. By the timestamp's units per second.
_OFFSET_MULTIPLES = {1000: 60_000, 1: 3600}


class GeneratedValues:
    """What one cell has reported so far."""

    def __init__(self) -> None:
        # The UUIDs from `crypto.randomUUID` that occurred in the arguments of a call.
        self.uuids: set[str] = set()
        # The report's `clock` of each step that has one.
        self.clock_reports: list[list[int | str]] = []
        self._indexed_count = 0
        # The first reading with each remainder of its offset multiple, by units per second.
        self._readings: dict[int, dict[int, int]] = {rate: {} for rate in _OFFSET_MULTIPLES}

    def list_clock_runs(self, max_runs: int) -> list[int]:
        """Returns the first readings as [milliseconds since the epoch, times read, ...]."""
        runs = zip(range(max_runs), self._iterate_runs(0), strict=False)
        return [number for _, run in runs for number in run]

    def mask(self, text: str) -> str:
        """Returns `text` with a placeholder for each generated UUID, and each generated timestamp as an offset."""
        if not (self.uuids or self.clock_reports):
            return text
        for milliseconds, _ in self._iterate_runs(self._indexed_count):
            for rate, multiple in _OFFSET_MULTIPLES.items():
                reading = milliseconds * rate // 1000
                self._readings[rate].setdefault(reading % multiple, reading)
        self._indexed_count = len(self.clock_reports)
        return _GENERATED.sub(self._mask_match, text)

    def _iterate_runs(self, first_report: int) -> Iterator[tuple[int, int]]:
        for report in self.clock_reports[first_report:]:
            numbers, milliseconds = [number for number in report if isinstance(number, int)], 0
            for delta, count in zip(numbers[::2], numbers[1::2], strict=False):
                milliseconds += delta
                yield milliseconds, count

    def _mask_match(self, match: re.Match[str]) -> str:
        if match["uuid"]:
            return "\0uuid" if match["uuid"] in self.uuids else match[0]
        digits = match["epoch"]
        with contextlib.suppress(ValueError, KeyError):
            if digits is None:
                seconds = datetime.datetime.fromisoformat(f"{match['iso']}Z").timestamp()
                digits = f"{seconds:010.0f}{match['fraction'] or ''}"
            rate = 1000 if len(digits) == 13 else 1
            return f"\0now{int(digits) - self._readings[rate][int(digits) % _OFFSET_MULTIPLES[rate]]:+}"
        return match[0]
