"""Finds the casts and parentheses around a plain name, in the two places where the grammar takes neither.

    [(a as any), <T>o.b] = pair        [ a        ,    o.b] = pair
    @((r as any).add) class A {}       @  r        .add  class A {}

They change nothing around a chain of names, indexes and calls, so they can be dropped.
"""

from typing import NamedTuple

from jsrepl.transpile.parse.lexer import Lexer, is_word
from jsrepl.transpile.parse.type_syntax import TypeSyntax


class CastSpans(NamedTuple):
    """The spans to drop from around a chain, and the token that follows it."""

    spans: list[tuple[int, int]]
    following: bytes


def find_cast_spans(text: bytes, start: int, types: TypeSyntax) -> CastSpans | None:
    """Returns the spans to drop, or None if the text at `start` is more than a chain."""
    spans = []
    depth = 0
    lexer = Lexer(text, start)
    while lexer.token in (b"(", b"<"):
        end = lexer.end if lexer.token == b"(" else types.find_arguments_end(lexer.start)
        if end is None:
            return None
        depth += lexer.token == b"("
        spans.append((lexer.start, end))
        lexer = Lexer(text, end)
    if not is_word(lexer.token) or not lexer.ends_operand:
        return None
    lexer.advance()
    while True:
        if lexer.token == b"!" or (depth and lexer.token == b")"):
            depth -= lexer.token == b")"
            end = lexer.end
        elif depth and lexer.token in (b"as", b"satisfies"):
            end = types.find_type_end(lexer.end)
        elif lexer.token in (b".", b"(", b"["):
            if (retained := lexer.peek().end if lexer.token == b"." else types.find_brackets_end(lexer.start)) is None:
                return None
            lexer = Lexer(text, retained)
            continue
        else:
            return None if depth else CastSpans(spans, lexer.token)
        if end is None:
            return None
        spans.append((lexer.start, end))
        lexer = Lexer(text, end)
