"""The resource limits of a cell, and validators for option values."""

from dataclasses import dataclass
from typing import Literal

MIB = 2**20
DEFAULT_TIMEOUT = 5.0
DEFAULT_WALL_TIMEOUT = 300.0
DEFAULT_MAX_RESULT_CHARS = 4000
DEFAULT_MEMORY_LIMIT = 256 * MIB
# Enough for 5,000 frames, also when each passes through a built-in such as `map`.
DEFAULT_STACK_SIZE = 16 * MIB
type Engine = Literal["process", "wasm", "inline"]
_MAX_SECONDS = 10**7


@dataclass(frozen=True)
class Limits:
    """What one cell may use, in seconds, bytes and characters. A bad value raises ValueError."""

    timeout: float | None = DEFAULT_TIMEOUT
    wall_timeout: float | None = DEFAULT_WALL_TIMEOUT
    memory_limit: int = DEFAULT_MEMORY_LIMIT
    max_stack_size: int = DEFAULT_STACK_SIZE
    max_result_chars: int = DEFAULT_MAX_RESULT_CHARS
    capture_console: bool = True

    def __post_init__(self) -> None:
        check_flag("capture_console", self.capture_console)
        for name in ("timeout", "wall_timeout"):
            seconds = getattr(self, name)
            if seconds is not None and not (type(seconds) in (int, float) and 0 < seconds <= _MAX_SECONDS):
                raise ValueError(f"{name} must be a positive number of seconds, or None for no limit; got {seconds!r}")
        for name, unit, minimum, maximum in (
            ("memory_limit", "bytes", MIB, 2**40),
            ("max_stack_size", "bytes", MIB // 8, 96 * MIB),
            ("max_result_chars", "characters", 1, 10**8),
        ):
            value = getattr(self, name)
            if type(value) is not int or not minimum <= value <= maximum:
                raise ValueError(
                    f"{name} must be an integer number of {unit} from {minimum:,} to {maximum:,}; got {value!r}"
                )


def check_flag(option: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{option} takes True or False; got {value!r}.")


def check_count(option: str, value: object, minimum: int = 1) -> None:
    if type(value) is not int or value < minimum:
        raise ValueError(f"{option} must be an integer of at least {minimum}; got {value!r}.")
