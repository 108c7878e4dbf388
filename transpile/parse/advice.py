"""Suggests a fix for the common mistakes behind an unexpected token. It never changes output."""

import re

from jsrepl.transpile.errors import locate_offset
from jsrepl.transpile.parse.lexer import Lexer, is_literal, is_word

_CLOSERS = {b"(": b")", b"[": b"]", b"{": b"}"}
_STATEMENT_STARTERS = (b"const", b"let", b"var", b"return", b"if", b"while")
_BEFORE_OBJECT = (b"=", b"(", b",", b"[", b":", b"return")
# How much text on each side of the token the patterns see.
_REACH = 200

# Each pattern is searched for in the token's line, where a NUL marks the start of the token.
_SLIPS = [
    (r"</[A-Za-z]*>|<[A-Za-z][^<>]*/>", "JSX is not supported, so put markup in a string"),
    (r"(?:^|\s)@\([^@]*\0", "a decorator here is a name or a call: put any other expression in a `const` first"),
    (r"\0#", "a comment starts with `//`"),
    (r"\0\\[nt]", "outside a string, write a real line break or tab in place of its escape"),
    (r"[“‘][^\0]*\0|\0[“‘]", 'strings take straight quotes, as in `"text"`'),
    (r"\0[\"'].*\\[ux]", "a backslash starts an escape, so write `\\\\` for a backslash"),
    (r"^\s*\0\.\.\.\s*$", "write the code out in full"),
    (r"^\s*(?:async )?def ", "this is TypeScript, so write `function name(a, b) { … }`"),
    (r"^\s*(?:import \w+\0|from \0)", "this is TypeScript, and built-ins such as `JSON` and `Math` need no import"),
    (r"\blambda\b", "this is TypeScript, so write `(x) => …`"),
    (r"\belif\b", "write `else if`"),
    (r"\0(?:and|or)\b|\bnot \0", "write `&&`, `||` and `!` for and, or and not"),
    (r"\bf\0[\"']", "to put values in a string, write `text ${value}` in backticks"),
    (r"\[.+\0for\b", "write `items.filter(…).map(…)` in place of a comprehension"),
    (r"\bfor \0", "write `for (const item of items) { … }`"),
    (r"\b(?:if|while|switch) \0", "the condition goes in parentheses, and the body in braces"),
    (r"[\w)\]]\[[^\[\]?]*\0:", "write `items.slice(start, end)` for a slice"),
    (r"\w\((?:[^(){}]*, *)?\w+\0:", "pass named arguments as one object, as in `f({ name: value })`"),
    (r"\w\0:[^=]*=>", "a parameter with a type goes in parentheses, as in `(x: number) => …`"),
    (r"-\0>", "an arrow is written `=>`, and a return type follows `:`"),
    (r"[{,]\s*\w+\0-[\w-]+\s*:", "put a key that has a `-` in quotes"),
    (r"(?:^|[{};])\s*(?:function|const|let|var) \0\w", "a class member is written without that keyword"),
    (r"^\s*(?:int|float|double|string|String|bool|auto) \0\w+ *=", "declare a variable with `const` or `let`"),
    (r"\w[\"']\0\w", "the quote before it ended a string, so write a quote inside a string with a `\\` before it"),
    (r"`\0[^\s;]", "the backtick before it ended a template literal, so write \\` for a backtick inside one"),
    (r"[=(,]\s*/[^/*][^/]*\0$", "close the regex with `/` on its line"),
]


def suggest_fix(source: bytes, at: Lexer, opener: tuple[int, bytes] | None) -> str | None:
    """Returns advice, or None.

    `at` is on the unexpected token. `opener` is the bracket that was open there, and the token before that.
    """
    start = at.start if at.token else at.previous_end
    before = re.split(rb"[\r\n]", source[max(start - _REACH, 0) : start])[-1]
    after = re.split(rb"[\r\n]", source[start : start + _REACH])[0]
    line = (before + b"\0" + after).decode(errors="replace")
    for pattern, text in _SLIPS:
        if re.search(pattern, line):
            return text
    if opener is None:
        return "no bracket is open here, so remove it" if at.token in _CLOSERS.values() else None
    return _suggest_bracket_fix(source, at, *opener)


def _suggest_bracket_fix(source: bytes, at: Lexer, offset: int, before: bytes) -> str | None:
    bracket = source[offset : offset + 1]
    is_object = bracket == b"{" and before in _BEFORE_OBJECT
    is_list = is_object or (bracket != b"{" and before not in (b"for", b"if", b"while"))
    if is_object and at.token == b";" and is_word(at.peek().token) and at.peek().peek().token == b":":
        return "an object's properties are separated by `,`"
    is_past_its_end = is_list and at.after_operand and (at.token == b";" or at.token in _STATEMENT_STARTERS)
    if is_past_its_end or (at.token in (b"", *_CLOSERS.values()) and at.token != _CLOSERS[bracket]):
        line, column, _ = locate_offset(source, offset)
        return f"the `{bracket.decode()}` at {line}:{column} is not closed"
    if is_list and at.after_operand and (is_word(at.token) or is_literal(at.token) or at.token in (b"{", b"...")):
        return "a `,` or an operator is missing before it"
    return None
