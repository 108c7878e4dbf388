"""Checks the object of options that code passes to a built-in function."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jsrepl.runtime.tools.arguments import BadArgumentsError, create_arguments_error, describe_unknown_key


class OptionRule(NamedTuple):
    """The values that one option accepts: a description, and a predicate."""

    description: str
    accepts: Callable[[Any], object]


ANYTHING = OptionRule("any value", lambda _: True)
TEXT = OptionRule("a string", lambda value: isinstance(value, str))
COUNT = OptionRule("a non-negative integer", lambda value: type(value) is int and 0 <= value < 2**53)

# What other libraries call our options, where the closest spelling would mislead.
_FOREIGN_OPTION_NAMES = {"delimiter": "separator", "sep": "separator", "skip": "offset", "prompt": "description"}


def split_text_and_options(arguments: tuple[object, ...]) -> tuple[str | None, object]:
    """Returns the arguments of `f(text, options)`. The text is None for a call of any other shape."""
    text, *rest = arguments or [None]
    # `paths.map(readFile)` adds an index and the array.
    if [*map(type, rest)] == [int, list]:
        rest = []
    return text if isinstance(text, str) and len(rest) < 2 else None, rest[0] if rest else None


def check_options(function: str, arguments: object, rules: Mapping[str, OptionRule]) -> dict[str, Any]:
    """Returns the options that are set; null counts as left out.

    Raises BadArgumentsError for an unknown or a wrong one.
    """
    if arguments is None:
        return {}
    if not isinstance(arguments, dict):
        raise BadArgumentsError(f"{function} takes its options as one object: {{{', '.join(rules)}}}.")
    for name, value in arguments.items():
        if name not in rules:
            suggestion = _FOREIGN_OPTION_NAMES.get(name)
            hint = (
                f"Write `{suggestion}` for `{name}`." if suggestion in rules else describe_unknown_key((name,), rules)
            )
            raise create_arguments_error(function, [hint])
        if value is not None and not rules[name].accepts(value):
            raise BadArgumentsError(f"{function}'s {name} takes {rules[name].description}; got {value!r:.100}.")
    return {name: value for name, value in arguments.items() if value is not None}
