"""The tree-sitter grammar: the ids of its kinds and fields, and parsing with a limit on time."""

__lazy_modules__ = ["jsrepl.transpile.parse.deep_stack"]

from collections.abc import Callable

import tree_sitter_typescript
from tree_sitter import Language, LogType, Node, Parser

from jsrepl.transpile.parse.cpu_budget import CpuTimeBudget
from jsrepl.transpile.parse.deep_stack import run_on_deep_stack

LANGUAGE = Language(tree_sitter_typescript.language_typescript())

_CHUNK = 512
_SAFE_ON_ANY_STACK = 8192
# Over ten times what ordinary code takes.
_SECONDS_PER_BYTE = 4e-6

_idle_parsers: list[Parser] = []


def get_kind_id(kind: str) -> int:
    found = LANGUAGE.id_for_node_kind(kind, True)
    assert found is not None, f"the grammar has no {kind}"
    return found


def get_kind_ids(kinds: str) -> frozenset[int]:
    return frozenset(map(get_kind_id, kinds.split()))


def get_field_id(name: str) -> int:
    found = LANGUAGE.field_id_for_name(name)
    assert found is not None, f"the grammar has no {name}"
    return found


def parse(text: bytes) -> Node | None:
    """Returns the tree, which may hold errors, or None when the parser ran out of time."""
    # A parser that has run before has its memory ready, which is a tenth of the time for a small cell.
    try:
        parser = _idle_parsers.pop()
    except IndexError:
        parser = Parser(LANGUAGE)
    root = parser.parse(text).root_node if len(text) <= _CHUNK else _parse_guarded(parser, text)
    _idle_parsers.append(parser)
    return root


def trace_parser(text: bytes, listener: Callable[[LogType, str], None]) -> None:
    """Parses `text` only to pass the parser's log to `listener`."""
    _parse_guarded(Parser(LANGUAGE, logger=listener), text)


def _parse_guarded(parser: Parser, text: bytes) -> Node | None:
    if len(text) <= _SAFE_ON_ANY_STACK:
        return _parse_within_budget(parser, text)
    return run_on_deep_stack(len(text), lambda: _parse_within_budget(parser, text))


def _parse_within_budget(parser: Parser, text: bytes) -> Node | None:
    pace = CpuTimeBudget(_SECONDS_PER_BYTE)
    root = parser.parse(
        lambda offset, _: text[offset : offset + _CHUNK] if pace.is_within_budget(offset) else b""
    ).root_node
    return None if pace.is_exceeded else root
