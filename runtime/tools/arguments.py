"""Checks the arguments of a call from code before it runs.

There are two checks, because middleware may fill in or change arguments on a call's way to its tool:

1. `check_keys`, as soon as code makes the call, refuses keys that the tool does not take. A tool would drop
   them in silence, and run without the `dry_run` that was intended.
2. `check_values`, just before the tool runs, refuses a missing key or a value that is certainly wrong. It is for tools
   that have only a JSON Schema. Pydantic does this for a Python function.
"""

import binascii
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.exact_json import iterate_levels
from jsrepl.runtime.tools.names import find_closest_name
from jsrepl.runtime.tools.schemas.validation import (
    BOOLEAN_WORDS,
    EnumValidator,
    KeyValidator,
    Path,
    ValueValidator,
    deduplicate_issues,
    get_member_schema,
    select_alternatives,
)
from jsrepl.runtime.tools.spec import ToolSpec

if TYPE_CHECKING:
    from jsrepl.runtime.tools.schemas.alternatives import Alternative

_NUMBER = re.compile(r"-?[0-9]{1,100}(?:\.[0-9]{1,100})?")
_MAX_LISTED_ISSUES = 5
_MAX_LISTED_NAMES = 30
# As many values as arguments may hold.
_MAX_LISTED_BYTES = 2_000_000


class BadArgumentsError(TypeError):
    """Code called a host function wrongly, so the call did not run. The message says how to call it."""

    def to_result(self, tool_name: str | None) -> CallResult:
        """Returns the TypeError that code receives. Its `tool` is `tool_name`."""
        return CallResult.from_error("TypeError", str(self), **({"tool": tool_name} if tool_name else {}), ran=False)


def extract_named_arguments(function: str, positional: Sequence[object]) -> dict[str, Any]:
    """Returns the one object that a tool takes, out of all that code passed. Raises BadArgumentsError."""
    first, *rest = positional or [None]
    # `list.map(tools.f)` adds an index and the list.
    if (rest and [*map(type, rest)] != [int, list]) or not (first is None or isinstance(first, dict)):
        raise BadArgumentsError(f"Pass {function} one object of named arguments, as its signature shows.")
    return first or {}


def check_keys(spec: ToolSpec, arguments: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments, with any bytes in the form that the tool takes.

    For a tool with only a JSON Schema, "12" and "false" are also made the number and the boolean that it asks for.

    Raises BadArgumentsError for an unknown key at any depth, and for bytes or NaN where the tool cannot take them.
    """
    if issues := find_unknown_keys(spec, arguments):
        raise create_arguments_error(spec.function, [message for _, message in issues])
    kinds = set().union(*(found for _, found in iterate_levels(arguments)))
    if float in kinds and not spec.is_python and (issue := _find_non_finite(arguments)):
        raise create_arguments_error(
            spec.function, [f"{format_path(issue[0])} is {json.dumps(issue[1])}, which this tool cannot take."]
        )
    if bytes not in kinds and (spec.is_python or str not in kinds):
        return arguments
    coerced: dict[str, Any] = _coerce_members(spec, [spec.parameters], arguments, ())
    return coerced


def find_unknown_keys(spec: ToolSpec, arguments: object, *, partial: bool = False) -> list[tuple[Path, str]]:
    """Returns the path of each key that the tool does not take, and a sentence that names the closest one that it does.

    A key that is wrong in every item of a list is given once. With `partial`, objects may have more keys than they
    show. A value that is not JSON stands for one that is not known.
    """
    walk = KeyValidator(spec.parameter_reader, partial)
    issues = walk.find_issues(spec.parameters, arguments, is_root=True)
    return [(issue.path, describe_unknown_key(issue.path, issue.expected)) for issue in deduplicate_issues(issues)]


def find_enum_violations(spec: ToolSpec, arguments: object) -> list[tuple[Path, str]]:
    """Returns the path and a message for each value outside its enum. Objects may have more keys than they show."""
    issues = EnumValidator(spec.parameter_reader, partial=True).find_issues(spec.parameters, arguments)
    return [(item.path, f"{format_path(item.path)} {item.expected}.") for item in deduplicate_issues(issues)]


def check_values(spec: ToolSpec, arguments: dict[str, Any]) -> None:
    """Raises BadArgumentsError for a missing key, a value outside an enum, or one that no tool could coerce."""
    if issues := ValueValidator(spec.parameter_reader, partial=False).find_issues(spec.parameters, arguments):
        raise create_arguments_error(
            spec.function, [f"{format_path(item.path)} {item.expected}." for item in deduplicate_issues(issues)]
        )


def describe_unknown_key(path: Path, known: Iterable[str]) -> str:
    """Says that the last key of `path` is not among `known`, and what to write instead."""
    known, key = [str(name) for name in known], str(path[-1])
    where = f" in {format_path(path[:-1])}" if path[:-1] else ""
    if suggestion := find_closest_name(key, known):
        return f"Unknown key `{key[:100]}`{where}. Did you mean `{suggestion}`?"
    listed = ", ".join(known[:_MAX_LISTED_NAMES]) + ", …" * (len(known) > _MAX_LISTED_NAMES)
    return f"Unknown key `{key[:100]}`{where}. {f'The keys are: {listed}.' if known else 'It takes none.'}"


def create_arguments_error(function: str, issues: Sequence[str]) -> BadArgumentsError:
    """Returns the error for a call with these `issues`, each a sentence."""
    more = f" And {len(issues) - _MAX_LISTED_ISSUES:,} more." * (len(issues) > _MAX_LISTED_ISSUES)
    return BadArgumentsError(f"{function} did not run. {' '.join(issues[:_MAX_LISTED_ISSUES])}{more}")


def convert_pydantic_errors(function: str, errors: Iterable[Mapping[str, Any]]) -> BadArgumentsError:
    """Returns the error for a call that Pydantic refused."""
    return create_arguments_error(
        function, [f"{format_path(error['loc'])}: {error['msg'].rstrip('.')}." for error in errors]
    )


def format_path(path: Path) -> str:
    """Formats `path` as `items[0].sku`, in backticks."""
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in path)
    return f"`{text.removeprefix('.')}`" if path else "The object"


def _find_non_finite(value: Any) -> tuple[Path, float] | None:
    """Returns the first NaN or Infinity.

    JSON has neither: an MCP client sends null, which a server takes for "not given".
    """
    if type(value) is float:
        return None if math.isfinite(value) else ((), value)
    for key, member in value.items() if type(value) is dict else enumerate(value) if type(value) is list else ():
        if issue := _find_non_finite(member):
            return (key, *issue[0]), issue[1]
    return None


def _coerce_members(spec: ToolSpec, schemas: list[Any], value: Any, path: Path) -> Any:
    if type(value) not in (bytes, dict, list) and (spec.is_python or not _looks_like_scalar(value)):
        return value
    options = [option for schema in schemas for option in spec.parameter_reader.get_alternatives(schema)]
    if type(value) is bytes:
        return _coerce_bytes(spec, options, value, path)
    if type(value) is str:
        return _coerce_string(options, value)
    options = select_alternatives(list(dict.fromkeys(options)), value, partial=True)

    def coerced(key: str | int) -> Any:
        return _coerce_members(spec, [get_member_schema(option, key) for option in options], value[key], (*path, key))

    return {key: coerced(key) for key in value} if type(value) is dict else [*map(coerced, range(len(value)))]


def _looks_like_scalar(value: object) -> bool:
    return type(value) is str and (value.lower() in BOOLEAN_WORDS or _NUMBER.fullmatch(value) is not None)


def _coerce_string(options: list[Alternative], text: str) -> object:
    """Converts `text` to the number or boolean that the schema requires. The tool would treat "false" as true."""
    kinds = {kind for option in options for kind in option.kinds or ["string"]}
    if "string" in kinds:
        return text
    if "number" in kinds and _NUMBER.fullmatch(text):
        return float(text) if "." in text else int(text)
    return BOOLEAN_WORDS.get(text.lower(), text) if "boolean" in kinds else text


def _coerce_bytes(spec: ToolSpec, options: list[Alternative], data: bytes, path: Path) -> object:
    encodings = {option.encoding for option in options}
    if spec.is_python and ("binary" in encodings or not all(option.kinds for option in options)):
        return data
    if "base64" in encodings:
        return binascii.b2a_base64(data, newline=False).decode()
    if len(data) <= _MAX_LISTED_BYTES and any("array" in option.kinds for option in options):
        return list(data)
    if "binary" in encodings:  # A Python server takes the string's UTF-8 as its bytes.
        try:
            return data.decode()
        except UnicodeDecodeError:
            pass
    advice = "Pass the text that it expects, such as bytes.toBase64() or new TextDecoder().decode(bytes)."
    raise create_arguments_error(
        spec.function, [f"{format_path(path)} is bytes, which this tool cannot take there. {advice}"]
    )
