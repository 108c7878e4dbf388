"""Finds reads of a field that the data lacks, where the data has a field that was evidently intended."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from jsrepl.runtime.check.inspect_globals import GlobalsInfo
from jsrepl.runtime.check.spelling import find_case_variant, find_longer_name, find_typo
from jsrepl.runtime.tools.mcp import EXTRA_CONTENT_KEYS
from jsrepl.runtime.tools.names import TOOL_PREFIX
from jsrepl.runtime.tools.spec import ToolSpec
from jsrepl.transpile.check.analysis import ELEMENT, INHERITED, ITERATED_VALUE, CellAnalysis, Path, Span

if TYPE_CHECKING:
    from jsrepl.runtime.tools.schemas.alternatives import Alternative

_ADDS_FIELDS = re.compile(r"\]\s*(?:\?\?|\|\|)?=(?!=)|\b(?:assign|definePropert\w+|setPrototypeOf|Reflect)\b")
_ANY_MEMBER = (ELEMENT, ITERATED_VALUE)
# Comparing spellings is slow, and a hostile cell may read thousands of fields that are not there.
_MAX_SUSPECTS = 100


def find_wrong_fields(
    analysis: CellAnalysis, specs: Mapping[str, ToolSpec], session: GlobalsInfo
) -> Iterator[tuple[int, str]]:
    """Yields the offset of each such read, and what to say of it."""
    if analysis.adds_any_field or _ADDS_FIELDS.search(session.code):
        return
    offsets: dict[Path, list[int]] = {}
    for path, offset in analysis.reads:
        offsets.setdefault(path, []).append(offset)
    declared = _DeclaredResults(specs)
    suspects = 0
    for path, read_offsets in offsets.items():
        source, key = path[0], path[-1]
        is_result = source.startswith(TOOL_PREFIX)
        keys = declared.find_actual_keys(path) if is_result else session.actual_keys.get(path)
        suspects += bool(keys)
        if not keys or suspects > _MAX_SUSPECTS or _may_exist(path, analysis, session):
            continue
        suggestion = (
            (find_typo(key, keys) or find_longer_name(key, keys)) if is_result else _suggest_session_key(path, keys)
        )
        if suggestion and not _tries_both(analysis, read_offsets, offsets.get((*path[:-1], suggestion), [])):
            container = "".join(step if step == ELEMENT else f".{step}" for step in path[1:-1])
            subject = f"The result of `{source}(…){container}`" if is_result else f"`{source}{container}`"
            for offset in read_offsets:
                yield offset, f"{subject} has no field `{key}`. Write `{suggestion}`."


def _may_exist(path: Path, analysis: CellAnalysis, session: GlobalsInfo) -> bool:
    """Returns whether code tests for the field, or may add it."""
    return (
        path[-1] in INHERITED
        or path[-1] in EXTRA_CONTENT_KEYS
        or not analysis.expected_absent.isdisjoint(path[1:])
        or any(_may_contain(altered, path) for altered in analysis.altered)
        or any(re.search(rf"\b{re.escape(word)}\b", session.code) for word in (path[0], path[-1]) if session.code)
    )


def _may_contain(outer: Path, path: Path) -> bool:
    return len(outer) < len(path) and all(
        a == b or a in _ANY_MEMBER or b in _ANY_MEMBER for a, b in zip(outer, path, strict=False)
    )


def _suggest_session_key(path: Path, keys: list[str]) -> str | None:
    """Returns the key that was probably intended.

    A variable has no type. One of many records is likely to have a fixed set of keys, but a table is not.
    """
    if path[-2] in _ANY_MEMBER:
        return find_typo(path[-1], keys)
    return find_case_variant(path[-1], (key for key in keys if key.lower() != path[-1].lower()))


def _tries_both(analysis: CellAnalysis, wrong: list[int], right: list[int]) -> bool:
    """Returns whether code tries both spellings, as in `o.order_id || o.orderId`, or in two branches of an `if`."""
    if not right:
        return False
    return any(
        _contains_offset(span, wrong) and _contains_offset(span, right) for span in analysis.choices[:1000]
    ) or any(
        _contains_offset(one, wrong)
        and _contains_offset(other, right)
        and not _contains_offset(one, right)
        and not _contains_offset(other, wrong)
        for branches in analysis.branches[:1000]
        for one, other in (branches, branches[::-1])
    )


def _contains_offset(span: Span, offsets: list[int]) -> bool:
    return any(span[0] <= offset < span[1] for offset in offsets[:20])


class _DeclaredResults:
    """Follows paths through the schemas of tools' results."""

    def __init__(self, specs: Mapping[str, ToolSpec]) -> None:
        self._specs = specs
        self._cache: dict[Path, list[Alternative]] = {}

    def find_actual_keys(self, path: Path) -> list[str] | None:
        """Returns the fields of the objects at the path's last step, if none of them can have the one that it reads."""
        options = self._get_alternatives(path[:-1])
        if any(path[-1] in option.fields or not _is_record(option) for option in options):
            return None
        return [key for option in options for key in option.fields]

    def _get_alternatives(self, path: Path) -> list[Alternative]:
        """Returns what may be at a path, other than null. Empty when that is not known."""
        if path not in self._cache:
            spec = self._specs.get(path[0])
            options: list[Alternative] = []
            if spec is not None and spec.returns is not None:
                schemas = (
                    [spec.returns]
                    if len(path) == 1
                    else _get_member_schemas(self._get_alternatives(path[:-1]), path[-1])
                )
                options = [
                    alternative for schema in schemas for alternative in spec.result_reader.get_alternatives(schema)
                ]
            self._cache[path] = [option for option in dict.fromkeys(options) if option.kinds != {"null"}]
        return self._cache[path]


def _is_record(option: Alternative) -> bool:
    return option.kinds <= {"object", "null"} and not (option.takes_any_key or option.patterns)


def _get_member_schemas(options: list[Alternative], step: str) -> list[Any]:
    """Returns the schemas of what one step leads to. `True` allows anything."""
    members: list[Any] = []
    for option in options:
        if step != ELEMENT:
            if step in option.fields:
                members.append(option.fields[step])
            elif not _is_record(option):
                members.append(option.extras if option.kinds == {"object"} and not option.patterns else True)
        elif option.kinds - {"null"} == {"array"}:
            members += [*option.first_items, *([] if option.other_items is False else [option.other_items])]
        else:
            members.append(option.extras if option.kinds == {"object"} and not option.fields else True)
    return members
