"""Parses a source, and computes the edits that turn its TypeScript into JavaScript.

Parsing and the tree walk alternate with repairs (repair/) until the tree has no error and no ambiguity. Output never
comes from any other tree: the source is refused instead.
"""

__lazy_modules__ = ["jsrepl.transpile.lower.objects", "jsrepl.transpile.parse.syntax_errors"]

from jsrepl.transpile.errors import TranspileError, create_error_at
from jsrepl.transpile.lower.objects import lower_objects
from jsrepl.transpile.parse.grammar import parse
from jsrepl.transpile.parse.source import (
    blank_spans,
    encode_source,
    escape_unsafe_characters,
    find_wrapper_spans,
    has_unsafe_characters,
    hide_unsafe_characters,
)
from jsrepl.transpile.parse.syntax_errors import build_syntax_error
from jsrepl.transpile.parse.unit import Unit
from jsrepl.transpile.repair.masks import is_misread_silently, mask_comparisons, mask_source
from jsrepl.transpile.repair.repairs import TANGLED, UNCLEAR, Repairs
from jsrepl.transpile.walk import erase_types

# A round repairs every visible error, so another is needed only for an error that was hidden by one of those.
_MAX_ROUNDS = 8


def read_unit(text: str, *, is_cell: bool) -> Unit:
    """Returns the text's tree and edits.

    Raises TranspileError for text that is invalid, unsupported or past a limit.
    """
    source = encode_source(text)
    dropped = find_wrapper_spans(source) if is_cell else []
    masked = mask_source(blank_spans(source, dropped))
    is_unsafe = has_unsafe_characters(source)
    unit = _read_repaired(source, hide_unsafe_characters(masked) if is_unsafe else masked, is_cell)
    for span in dropped:
        unit.erase_span(*span)
    if is_unsafe:
        escape_unsafe_characters(unit)
    if unit.declared_objects:
        lower_objects(unit)
    return unit


def _read_repaired(source: bytes, plain: bytes, is_cell: bool) -> Unit:
    repairs = Repairs(plain) if is_misread_silently(plain) else None
    is_aggressive = False
    comparisons: list[int] = []
    for _ in range(_MAX_ROUNDS):
        masked = mask_comparisons(repairs.masked if repairs else plain, comparisons)
        root = parse(masked)
        if root is not None and not root.has_error:
            unit = Unit(source, masked, root, is_cell=is_cell)
            erase_types(unit)
            if unit.ambiguous_offsets and not repairs:
                repairs = Repairs(plain)
            elif unit.comparisons:
                comparisons += unit.comparisons
            elif unit.ambiguous_offsets:
                raise create_error_at(source, min(unit.ambiguous_offsets), UNCLEAR)
            else:
                if repairs:
                    repairs.apply(unit)
                return unit
        elif not repairs:
            repairs = Repairs(plain)
        elif root is None:
            raise TranspileError(TANGLED)
        elif not is_aggressive and (aggressive_repairs := Repairs(plain, root)).masked != repairs.masked:
            repairs, is_aggressive = aggressive_repairs, True
        else:
            raise build_syntax_error(source, masked, root)
    raise create_error_at(source, comparisons[-1], UNCLEAR)
