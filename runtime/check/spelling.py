"""Decides whether one name is a misspelling of another. A match refuses a cell, so this is stricter than a hint."""

import itertools
import re
from collections.abc import Iterable

from jsrepl.runtime.tools.names import normalize_name

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_SHORTEST_WITH_TYPO = 4


def find_case_variant(name: str, names: Iterable[str]) -> str | None:
    """Returns the one of `names` that differs only in case and separators: `already_refunded` for `alreadyRefunded`."""
    normalized = normalize_name(name)
    return next(
        (
            other_name
            for other_name in names
            if other_name != name and normalized and normalize_name(other_name) == normalized
        ),
        None,
    )


def find_typo(name: str, names: Iterable[str]) -> str | None:
    """Returns a case variant, or else the name that differs by one letter: `amount` for `ammount`."""
    names, normalized = list(names), normalize_name(name)
    return find_case_variant(name, names) or next(
        (name for name in names if _differ_by_one_letter(normalized, normalize_name(name))), None
    )


def find_longer_name(name: str, names: Iterable[str]) -> str | None:
    """Returns the one of `names` that has more words before or after: `order_id` for `id`, and `total_cents` for
    `total`.
    """
    normalized = _split_words(name)
    if normalized[:1] in (["is"], ["has"]):
        normalized = normalized[1:]
    # Careful code looks for an error on any result.
    if not normalized or normalized[0] in ("error", "errors"):
        return None
    return next(
        (
            name
            for name in names
            if normalized in (_split_words(name)[: len(normalized)], _split_words(name)[-len(normalized) :])
        ),
        None,
    )


def _split_words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[:100])]


def _differ_by_one_letter(one: str, other: str) -> bool:
    """Returns whether one letter is added, removed or changed, or two are swapped.

    `row1` and `row2` differ on purpose.
    """
    if abs(len(one) - len(other)) > 1 or min(len(one), len(other)) < _SHORTEST_WITH_TYPO or one == other:
        return False
    same = next(index for index in itertools.count() if one[index : index + 1] != other[index : index + 1])
    short, long = sorted((one[same:], other[same:]), key=len)
    if not (short[:1] + long[:1]).isalpha():
        return False
    if len(short) < len(long):
        return short == long[1:]
    is_swap = short[:2] == long[1::-1] and short[2:] == long[2:]
    # Many short words differ in one letter, as `date` and `data` do.
    return is_swap or (short[1:] == long[1:] and len(one) > _SHORTEST_WITH_TYPO)
