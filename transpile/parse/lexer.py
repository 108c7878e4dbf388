"""Splits text into tokens without a tree, for the constructs that the grammar parses wrongly.

Whether `/` starts a regex is guessed from the previous token, so every change based on this lexer is checked against
the tree afterwards.
"""

import re

GAP = rb"(?:\s|//[^\r\n]*|/\*.*?(?:\*/|\Z))*+"
WORD = re.compile(rb"[\w$\x80-\xff]+")
_TOKEN = re.compile(
    GAP + rb"""(\.?\d[\w.]*|\#?[^\x00-#%-/:-@\[\]^`{-\x7f]+|"(?:[^"\\\n]|\\\r?.)*+"|'(?:[^'\\\n]|\\\r?.)*+'"""
    rb"|=>|\.\.\.|\+\+|--|[!=]==?|<=|.|\Z)",
    re.DOTALL,
)
_TEMPLATE_PIECE = re.compile(rb".(?:[^`$\\]|\\.|\$(?!\{))*+(?:`|\$\{)", re.DOTALL)
_REGEX = re.compile(rb"/(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])*+/\w*|[^\n]*")
_BEFORE_OPERAND = frozenset(
    b"await case class const default delete do else extends function in instanceof let new of return throw typeof "
    b"var void yield".split()
)
_BEFORE_CONDITION = (b"if", b"for", b"while")


def is_word(token: bytes) -> bool:
    first = token[:1]
    return first.isalpha() or first >= b"\x80" or first in (b"_", b"$", b"\\")


def is_literal(token: bytes) -> bool:
    """Returns whether `token` is a number or a complete string."""
    return token.lstrip(b".")[:1].isdigit() or (len(token) > 1 and token[0] in b"\"'")


class Lexer:
    """A cursor on one token. The token is empty at the end of the text."""

    def __init__(self, text: bytes, offset: int = 0, *, reads_regexes: bool = False) -> None:
        self.text = text
        self._reads_regexes = reads_regexes
        self.token = self.previous = b""
        self.start = self.end = self.previous_end = offset
        # Each open bracket's offset, and the token before it.
        self.brackets: list[tuple[int, bytes]] = []
        self.after_operand = self.ends_operand = self.ends_arrow_body = False
        # Where the last `}` of a body such as `if (a) {…}` ends. A `/` after it starts a regex.
        self._block_end = -1
        self.advance()

    @property
    def on_new_line(self) -> bool:
        return self.text.find(b"\n", self.previous_end, self.start) >= 0

    def peek(self) -> Lexer:
        return Lexer(self.text, self.end)

    def jump(self, offset: int) -> None:
        """Moves to the token at an offset, past text in which every bracket is closed."""
        self.end = offset
        self.ends_operand = True
        self.advance()

    def advance(self) -> None:
        self.previous, self.previous_end, self.after_operand = self.token, self.end, self.ends_operand
        match = _TOKEN.match(self.text, self.end)
        assert match is not None
        self.start, self.end = match.span(1)
        token = self.token = match[1]
        self.ends_arrow_body = False
        if is_word(token):
            self.ends_operand = token not in _BEFORE_OPERAND or self.previous == b"."
        elif token in (b"(", b"[", b"{"):
            self.brackets.append((self.start, self.previous))
            self.ends_operand = False
        elif token in (b")", b"]", b"}"):
            self._close_bracket()
        elif token == b"`":
            self._scan_template_part()
        elif token == b"/" and self._reads_regexes and (not self.after_operand or self._block_end == self.previous_end):
            self.ends_operand = self._extend(_REGEX)
        elif token in (b"++", b"--", b"!"):
            self.ends_operand = self.after_operand and not self.on_new_line
        else:
            self.ends_operand = is_literal(token) or token.startswith(b"#")

    def _close_bracket(self) -> None:
        before = self.brackets.pop()[1] if self.brackets else b""
        if self.token == b"}" and before == b"${":
            self._scan_template_part()
            return
        if self.token == b"}" and before in (b")", b"else"):
            self._block_end = self.end
        self.ends_arrow_body = self.token == b"}" and before == b"=>"
        self.ends_operand = not (self.ends_arrow_body or (self.token == b")" and before in _BEFORE_CONDITION))

    def _scan_template_part(self) -> None:
        if not self._extend(_TEMPLATE_PIECE):
            self.end = len(self.text)
        self.ends_operand = not self.token.endswith(b"${")
        if not self.ends_operand:
            self.brackets.append((self.end - 1, b"${"))

    def _extend(self, pattern: re.Pattern[bytes]) -> bool:
        if match := pattern.match(self.text, self.start):
            self.token, self.end = match[0], match.end()
        return match is not None
