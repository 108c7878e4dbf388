"""Converts Python values that JSON cannot represent. docs/tools.md has the table.

NumPy, pandas and Pydantic are looked up in `sys.modules`: their values cannot exist before they are imported.
"""

__lazy_modules__ = ["pydantic_core"]

import dataclasses
import enum
import functools
import io
import itertools
import json
import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any

import pydantic_core

# A generator may never end.
MAX_GENERATED_ITEMS = 2_000_000


class NotDataError(ValueError):
    """A value has no data form. The message names what it is, as in "an object of type Connection"."""

    def format_tool_message(self, tool: str) -> str:
        """Returns the error message for code, when the value is a result of `tool`."""
        return f"{tool} did run, but its result cannot be given to code: it holds {self}."


def convert_to_data(value: Any) -> object:
    """Converts `value` by one level. The members of the result may need converting too. Raises NotDataError."""
    if (pandas := sys.modules.get("pandas")) and (data := _convert_pandas(value, pandas)) is not value:
        return data
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray | numpy.generic):
        return _convert_numpy(value, numpy)
    if numpy and isinstance(value, numpy.dtype):
        return str(value)
    if hasattr(type(value), "__pydantic_serializer__"):
        options = {"mode": "json", "fallback": convert_to_data} if _has_json_serializers(value.__class__) else {}
        return value.__pydantic_serializer__.to_python(value, by_alias=True, warnings=False, **options)
    if (old_pydantic := sys.modules.get("pydantic.v1")) and isinstance(value, old_pydantic.BaseModel):
        return value.dict(by_alias=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, memoryview):
        return value.tobytes()
    # A database's row is a sequence that also has the names of its columns.
    if (sqlite := sys.modules.get("sqlite3")) and isinstance(value, sqlite.Row):
        return dict(zip(_stringify_unique_keys(value.keys(), "row"), value, strict=True))
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set | Sequence | ValuesView):
        return list(value)
    if isinstance(value, io.IOBase):
        raise _create_type_error(value)
    if isinstance(value, Iterator):
        if len(items := list(itertools.islice(value, MAX_GENERATED_ITEMS + 1))) > MAX_GENERATED_ITEMS:
            raise NotDataError(f"a {type(value).__name__} of more than {MAX_GENERATED_ITEMS:,} items")
        return items
    return _convert_scalar(value)


def _convert_scalar(value: object) -> object:
    """Returns a date, Decimal, UUID or the like, as Pydantic writes it."""
    try:
        return pydantic_core.to_jsonable_python(value)
    except ValueError, TypeError:
        raise _create_type_error(value) from None


def _create_type_error(value: object) -> NotDataError:
    return NotDataError(f"an object of type {type(value).__name__}")


@functools.lru_cache(maxsize=512)
def _has_json_serializers(model: Any) -> bool:
    """Returns whether the model has serializers that apply only to JSON. Pydantic's JSON would spoil bytes, so those
    win.
    """
    schema = repr(model.__pydantic_core_schema__)
    return "'when_used': 'json" in schema and "'type': 'bytes'" not in schema


def stringify_keys(value: object) -> object:
    """Returns a copy of dicts and lists in which every key is a string.

    Raises NotDataError if two would be the same.
    """
    if isinstance(value, list | tuple):
        return [stringify_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    return dict(zip(_stringify_unique_keys(value, "dict"), map(stringify_keys, value.values()), strict=True))


def refuse_repeated_keys(members: list[tuple[str, object]]) -> None:
    """Raises NotDataError if one object's text has a key twice, as it has for `{1: a, "1": b}`."""
    if len(dict(members)) < len(members):
        _stringify_unique_keys([key for key, _ in members], "dict")


def _stringify_unique_keys(keys: Collection[object], container: str) -> list[str]:
    texts = [_stringify_key(key) for key in keys]
    if len(set(texts)) < len(texts):
        twice = next(first for first, second in itertools.pairwise(sorted(texts)) if first == second)
        raise NotDataError(f"a {container} that has the key {twice!r} twice")
    return texts


def _stringify_key(key: object) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, float) and key.is_integer():  # pandas makes floats of integers that have a gap among them.
        return str(int(key))
    if key is None or isinstance(key, int | float):
        return json.dumps(key)
    if isinstance(key, tuple | list):  # As JavaScript makes a key of an array. pandas pads a column's name with "".
        return ",".join(map(_stringify_key, key)).rstrip(",")
    if isinstance(key, bytes):
        return key.decode(errors="backslashreplace")
    if isinstance(key, dict):
        raise NotDataError("a dict whose keys are objects")
    return _stringify_key(convert_to_data(key))


def _convert_numpy(value: Any, numpy: Any) -> object:
    if value.dtype.names:
        return list(value) if value.ndim else {name: value[name] for name in value.dtype.names}
    if value.dtype.kind in "mM":
        if value.ndim:
            return list(value)
        return None if numpy.isnat(value) else _convert_numpy_time(value[()], numpy)
    return (value.astype(float) if value.dtype.kind == "f" else value).tolist()


def _convert_numpy_time(value: Any, numpy: Any) -> object:
    """Converts a NumPy time. `tolist` would return a bare count for nanoseconds or months."""
    unit, is_span = numpy.datetime_data(value.dtype)[0], value.dtype.kind == "m"
    sign = "-" if value.astype("int64") < 0 else ""
    if is_span and unit in ("Y", "M"):
        return f"{sign}P{abs(value.astype(f'm8[{unit}]').tolist())}{unit}"
    if unit not in ("ns", "ps", "fs", "as"):
        return value.tolist()
    if (coarse := value.astype(f"{value.dtype.kind}8[us]")) == value:
        return coarse.tolist()
    if not is_span:
        return str(value)
    seconds, nanoseconds = divmod(abs(value.astype("m8[ns]").tolist()), 10**9)
    return f"{sign}PT{seconds}.{nanoseconds:09}S"


def _convert_pandas(value: Any, pandas: Any) -> object:
    """Converts a pandas value, and returns any other value unchanged."""
    if value is pandas.NaT or value is pandas.NA:
        return None
    if isinstance(value, pandas.DataFrame):
        return _convert_frame(value)
    if isinstance(value, pandas.Series):
        if _is_positional_index(value.index):
            return _convert_column(value)
        # JavaScript lists integer keys in ascending order, so an object would undo the sorting of a frame's column.
        is_column = value.name not in (None, "count", "proportion") and _is_unnamed_integer_index(value.index)
        if not value.index.is_unique or (is_column and not value.index.is_monotonic_increasing):
            return _convert_frame(value.to_frame("value" if value.name is None else value.name))
        return dict(zip(_stringify_unique_keys(value.index, "Series"), _convert_column(value), strict=True))
    if isinstance(value, pandas.MultiIndex):
        return value.tolist()
    if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return _convert_column(pandas.Series(value))
    if isinstance(value, pandas.Timestamp) and value.nanosecond:
        return value.isoformat()
    if isinstance(value, pandas.Timedelta) and value.nanoseconds:
        return value.to_timedelta64()
    as_text = pandas.Period, pandas.Interval, pandas.api.extensions.ExtensionDtype
    return str(value) if isinstance(value, as_text) else value


def _is_positional_index(index: Any) -> bool:
    """Returns whether the index is 0 to n-1 with no name, and so says nothing that the order of the rows does not."""
    return _is_unnamed_integer_index(index) and not index.hasnans and index.tolist() == list(range(len(index)))


def _is_unnamed_integer_index(index: Any) -> bool:
    return index.nlevels == 1 and index.name is None and (len(index) == 0 or index.dtype.kind in "iu")


def _convert_frame(frame: Any) -> list[dict[str, object]]:
    names, columns = list(frame.columns), [_convert_column(column) for _, column in frame.items()]
    if not _is_positional_index(frame.index):
        for level, name in reversed(list(enumerate(frame.index.names))):
            labels = _convert_column(frame.index.get_level_values(level).to_series())
            if name is None:
                name = "index" if frame.index.nlevels == 1 else f"level_{level}"
            if name not in names or columns[names.index(name)] != labels:
                names.insert(0, f"{name}_index" if name in names else name)
                columns.insert(0, labels)
    keys = _stringify_unique_keys(names, "DataFrame")
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def _convert_column(column: Any) -> list[object]:
    cells: list[object] = column.tolist()
    for position in column.isna().to_numpy().nonzero()[0].tolist():
        cells[position] = None
    return cells
