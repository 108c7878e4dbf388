"""Finds the keys that Pydantic dropped when it chose among the models of a union.

`Full | Partial` takes `{order_id, amount: 1.5}` as a `Full` if `Partial` wants a whole amount. Every key is known to
the schema, so only the validated value shows that one was lost.
"""

import functools
from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, RootModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import PydanticCustomError

from jsrepl.runtime.tools.schemas.validation import Path


def refuse_dropped_keys(raw: object, validated: object) -> None:
    """Raises ValidationError if a model inside `validated` was made without one of the keys that it was given."""
    for path, kind in _find_dropped_keys(raw, validated, ()):
        text = f"The object is valid only as {kind}, which lacks this key. Check the values that go with it"
        error = PydanticCustomError("dropped_key", text)
        raise ValidationError.from_exception_data(kind, [{"type": error, "loc": path, "input": raw}])


def get_input_keys(name: str, field: FieldInfo) -> list[str]:
    """Returns the keys that a field's aliases let it be given under, or else its name."""
    alias = field.validation_alias or name
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return [str(choice.path[0]) if isinstance(choice, AliasPath) else choice for choice in choices]


def _find_dropped_keys(raw: Any, validated: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(validated, RootModel):
        validated = validated.root
    if type(raw) is list and isinstance(validated, list | tuple) and len(raw) == len(validated):
        pairs: Any = zip(range(len(raw)), raw, validated, strict=True)
    elif type(raw) is not dict:
        return
    elif isinstance(validated, dict):
        pairs = ((key, member, validated.get(key)) for key, member in raw.items())
    elif names := _map_keys_to_fields(validated.__class__):
        yield from (((*path, key), type(validated).__name__) for key in raw if key not in names)
        pairs = ((key, member, getattr(validated, names.get(key, ""), None)) for key, member in raw.items())
    else:
        return
    for key, member, validated_member in pairs:
        if type(member) in (dict, list) and member is not validated_member:
            yield from _find_dropped_keys(member, validated_member, (*path, key))


@functools.lru_cache(maxsize=512)
def _map_keys_to_fields(kind: type) -> dict[str, str]:
    """Returns each key that its class reads, and the field that it goes to. Empty if the class may read any."""
    if not issubclass(kind, BaseModel):
        return {}
    validators = kind.__pydantic_decorators__.model_validators.values()
    if kind.model_config.get("extra") == "allow" or any(validator.info.mode != "after" for validator in validators):
        return {}
    return {key: name for name, field in kind.model_fields.items() for key in (name, *get_input_keys(name, field))}
