"""Exact JSON, the text in which values cross between Python and a cell. runtime/js/host/data.js is its other end.

It is JSON with three more kinds of token: integers of any size; `NaN`, `Infinity` and `-Infinity`; and bytes, as base64
between two U+0001 characters. JSON allows that character nowhere unescaped, so no data can be taken for bytes.
"""

__lazy_modules__ = ["pydantic_core"]

import binascii
import itertools
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import pydantic_core

from jsrepl.runtime.tools.values import NotDataError, convert_to_data, refuse_repeated_keys, stringify_keys

BYTES_MARK = "\x01"
# Stands for bytes while the json module is at work. It never leaves this process, so no data can hold it.
_BYTES_PLACEHOLDER = os.urandom(16).hex()
_BYTES_TOKEN = re.compile(f"{BYTES_MARK}[^{BYTES_MARK}]*{BYTES_MARK}?")
# A number, true, false, null, NaN or Infinity. Testing the first character before the alternatives halves the search.
_KEY_THAT_MAY_BE_CONVERTED = re.compile(r'"[-0-9tfnNI](?:(?<=[-0-9])[-+.0-9e]*+|rue|alse|ull|aN|I?nfinity)":')
_SAMPLE_SIZE, _SAMPLE_DEPTH = 32, 4
_PLAIN_TYPES = {dict, list, str, int, float, bool, type(None)}
_MAX_PLAIN_DEPTH = 12
# Counts of values.
_LARGE, _LARGE_ENOUGH_TO_IMPORT = 1000, 100_000


def dumps(value: object, *, spaced: bool = False) -> str:
    """Returns the text of a Python value, converted as values.py says.

    Raises NotDataError for one that has no data form.

    `spaced` puts a space after each comma and colon, as LangChain does for a model.
    """
    if type(value) is int and value.bit_length() <= 64:
        return str(value)
    if value is None or type(value) in (bool, float):
        return json.dumps(value)
    is_container = type(value) in (dict, list)
    if is_container and not spaced and _is_mostly_floats(value) and (quick := _dumps_if_large_and_plain(value)):
        return quick
    blobs: list[bytes | bytearray] = []
    # A generator can be read only once, and there may be two attempts.
    converted: dict[int, tuple[object, object]] = {}

    def convert(member: object) -> object:
        if isinstance(member, bytes | bytearray):
            blobs.append(member)
            return _BYTES_PLACEHOLDER
        if id(member) not in converted:
            try:
                converted[id(member)] = member, convert_to_data(member)
            except NotDataError, RecursionError:
                raise
            except Exception as error:  # From a generator, or from a model's own serializer.
                raise NotDataError(f"a {type(member).__name__} that raised {type(error).__name__}: {error}") from error
        return rekey(converted[id(member)][1])

    separators = (", ", ": ") if spaced else (",", ":")
    encoder = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=separators, default=convert)
    rekey: Any = _return_unchanged
    try:
        try:
            text = _check_unique_keys(encoder.encode(value))
        except TypeError:  # A key such as a date, which the json module does not offer to `convert`.
            blobs.clear()
            rekey = stringify_keys
            text = encoder.encode(rekey(value))
    except RecursionError:
        raise NotDataError(f"a {type(value).__name__} that holds itself or is nested too deeply") from None
    except NotDataError:
        raise
    except ValueError:
        raise NotDataError(f"an integer of more than {sys.get_int_max_str_digits():,} digits") from None
    if not blobs:
        return text
    first, *rest = text.split(f'"{_BYTES_PLACEHOLDER}"')
    pieces = [first]
    for blob, after in zip(blobs, rest, strict=True):
        pieces += [binascii.b2a_base64(blob, newline=False).decode(), after]
    return BYTES_MARK.join(pieces)


def _check_unique_keys(text: str) -> str:
    """Returns `text`. Raises NotDataError for a duplicate key, which only a non-string key can cause."""
    if _KEY_THAT_MAY_BE_CONVERTED.search(text):
        json.loads(text, object_pairs_hook=refuse_repeated_keys, parse_int=len, parse_float=len)
    return text


def _is_mostly_floats(value: Any) -> bool:
    """Returns whether at least half of a sample of the first values in `value` are floats."""
    sample = [value]
    for _ in range(_SAMPLE_DEPTH):
        groups = (item.values() if type(item) is dict else item if type(item) is list else [item] for item in sample)
        sample = [*itertools.islice(itertools.chain.from_iterable(groups), _SAMPLE_SIZE)]
    return 2 * [*map(type, sample)].count(float) >= max(len(sample), 1)


def _dumps_if_large_and_plain(value: object) -> str | None:
    """Serializes with Pydantic, which matches the json module only on JSON's own types.

    Checking the types costs more than Pydantic saves, except on floats, which it formats several times faster.
    """
    count = 0
    keys: set[object] = set()
    for depth, (members, kinds) in enumerate(iterate_levels(value)):
        count += len(members)
        if not kinds <= _PLAIN_TYPES or depth > _MAX_PLAIN_DEPTH:
            return None
        if dict in kinds:
            keys.update(*(members if len(kinds) == 1 else [member for member in members if type(member) is dict]))
    if count < (_LARGE if "pydantic_core" in sys.modules else _LARGE_ENOUGH_TO_IMPORT):
        return None
    if not set(map(type, keys)) <= {str}:
        return None  # It spells keys such as None and NaN differently.
    try:
        return pydantic_core.to_json(value).decode()
    except ValueError, TypeError:
        return None


def iterate_levels(value: object) -> Iterator[tuple[list[Any], set[type]]]:
    """Yields the members of each nesting level of `value`, with the set of their types, from the top down."""
    members: list[Any] = [value]
    while members:
        kinds = set(map(type, members))
        yield members, kinds
        if dict not in kinds and list not in kinds:
            return
        if kinds == {dict} and len(set(map(id, members))) == len(members):
            containers: Iterable[Iterable[Any]] = map(dict.values, members)
        else:  # Each only once, or a value that holds itself would grow with every level.
            distinct = {id(member): member for member in members if type(member) in (dict, list)}
            containers = (item.values() if type(item) is dict else item for item in distinct.values())
        members = list(itertools.chain.from_iterable(containers))


def _return_unchanged(value: object) -> object:
    return value


def loads(text: str | bytes | bytearray) -> Any:
    """Returns the value, with `bytes` for bytes. Raises ValueError for text that is not exact JSON."""
    if not isinstance(text, str):
        text = text.decode(errors="surrogatepass")
    if BYTES_MARK not in text:
        return json.loads(text)
    pieces = text.split(BYTES_MARK)
    blobs = [binascii.a2b_base64(piece) for piece in pieces[1::2]]
    pieces[1::2] = [f'{{"{_BYTES_PLACEHOLDER}":{number}}}' for number in range(len(blobs))]
    return json.loads(
        "".join(pieces),
        object_hook=lambda read: blobs[read[_BYTES_PLACEHOLDER]] if _BYTES_PLACEHOLDER in read else read,
    )


def format_for_display(text: str) -> str:
    """Returns exact JSON, or its start, for a model or a person to read: bytes are shown as `<bytes>`."""
    return _BYTES_TOKEN.sub("<bytes>", text) if BYTES_MARK in text else text
