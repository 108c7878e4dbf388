"""The `responseSchema` option of `task()` and `llm()`: checks the schema that code wrote, and then the answer."""

# Most processes never need these. See `import_validator`.
__lazy_modules__ = ["jsonschema", "jsonschema.exceptions", "referencing", "referencing.exceptions"]

import functools
import importlib
import inspect
import json
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable

from jsrepl.runtime.operations.driver import Operation, offload
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult

MAX_SCHEMA_CHARS = 20_000
_MAX_SCHEMA_STEPS = 20_000

# `sys.modules` cannot tell, since it also has a module that another thread is still importing.
_validator_imported = threading.Event()


def import_validator() -> Operation[None]:
    """Imports jsonschema off the event loop. It must precede this module's checks, which run on the loop."""
    if not _validator_imported.is_set():
        yield from offload(functools.partial(importlib.import_module, "jsonschema"))
        _validator_imported.set()


def check_schema(schema: object) -> None:
    """Raises BadArgumentsError for a schema that is invalid, or that could cost the host too much to apply."""
    if issue := _find_schema_problem(json.dumps(schema, default=repr)):
        raise BadArgumentsError(f"responseSchema is not a usable JSON Schema: {issue}.")


def _find_schema_problem(text: str) -> str | None:
    if not text.startswith("{") or len(text) > MAX_SCHEMA_CHARS:
        return f"it must be an object of at most {MAX_SCHEMA_CHARS} characters"
    if '"patternProperties":' in text:
        return "use additionalProperties in place of patternProperties"
    return _check_against_metaschema(text)


# A fan-out passes one schema hundreds of times.
@functools.lru_cache(maxsize=32)
def _check_against_metaschema(text: str) -> str | None:
    try:
        Draft202012Validator.check_schema(json.loads(text), format_checker=FormatChecker(formats=()))
    except (SchemaError, RecursionError) as error:
        return error.message if isinstance(error, SchemaError) else "it is nested too deeply"
    return None


def wrap_as_object(schema: dict[str, Any]) -> dict[str, Any]:
    """Wraps a non-object `schema` under the key `value`, since models give structured output only as objects."""
    if schema.get("type") == "object":
        return schema
    definitions: dict[str, Any] = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    value = {key: part for key, part in schema.items() if key not in definitions}
    return {"type": "object", "properties": {"value": value}, "required": ["value"], **definitions}


def parse_structured_result(schema: dict[str, Any], text: str, author: str) -> CallResult:
    """Returns the value of the JSON that a "subagent" or a "model" gave. Raises ValueError when it does not fit."""
    try:
        value = json.loads(text)
    except ValueError:
        raise ValueError(f"The {author} answered in prose, not in the shape of responseSchema: {text[:500]}") from None
    object_schema = wrap_as_object(schema)
    try:
        error = best_match(_create_bounded_validator(object_schema).iter_errors(value))
    except (Unresolvable, PatternError, RecursionError) as failure:
        raise ValueError(f"responseSchema cannot be checked: {failure}") from None
    if error is not None:
        raise ValueError(f"The {author}'s answer does not fit responseSchema at {error.json_path}: {error.message}")
    return CallResult.from_value(value if object_schema is schema else value["value"])


def _is_stack_half_full() -> bool:
    return sum(1 for _ in traceback.walk_stack(inspect.currentframe())) > sys.getrecursionlimit() // 2


def _create_bounded_validator(schema: dict[str, Any]) -> Any:
    """Returns a validator for an untrusted schema: patterns take linear time, and references are few and local."""
    steps = iter(range(_MAX_SCHEMA_STEPS))

    def validate_pattern(_: Any, regex: str, instance: object, __: Any) -> Iterator[ValidationError]:
        matcher = SchemaValidator(core_schema.str_schema(pattern=regex))
        if isinstance(instance, str) and not matcher.isinstance_python(instance):
            yield ValidationError(f"{instance!r} does not match {regex!r}")

    def validate_reference(*args: Any) -> Any:
        # At Python's own limit, the Rust map that holds the references panics, and no `except Exception` sees that.
        if next(steps, None) is None or _is_stack_half_full():
            raise RecursionError("it follows too many references")
        return Draft202012Validator.VALIDATORS["$ref"](*args)

    keywords = {"pattern": validate_pattern, "$ref": validate_reference, "$dynamicRef": validate_reference}
    # Without `$schema`, a reference back to the root cannot switch to a validator that lacks these bounds.
    local = json.loads(json.dumps(schema), object_hook=lambda part: {k: v for k, v in part.items() if k != "$schema"})
    return validators.extend(Draft202012Validator, keywords)(local, registry=Registry())  # type: ignore[no-untyped-call]
