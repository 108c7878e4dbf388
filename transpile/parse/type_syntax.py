"""A small parser of types, which finds where one ends by tsc's rules. It decides where the grammar is ambiguous."""

from collections.abc import Callable

from jsrepl.transpile.parse.lexer import Lexer, is_literal, is_word

_MAX_DEPTH = 64
_WORD_OPERATORS = (b"in", b"instanceof", b"as", b"satisfies")
_KEYWORD_TYPES = frozenset(
    b"any bigint boolean const false never null number object string symbol this true undefined unknown void".split()
)
_MEMBER_MODIFIERS = (b"readonly", b"get", b"set", b"new")


class _NoTypeError(Exception):
    """The tokens here are not a type."""


def may_follow_type_arguments(text: bytes, offset: int) -> bool:
    """Returns whether tsc reads the `<…>` that ends here, in an expression, as type arguments, not comparisons."""
    after = Lexer(text, offset)
    token = after.token
    if token in (b"+", b"-", b"<", b">") or text.startswith(b"=", offset):
        return False
    if after.on_new_line or token in _WORD_OPERATORS:
        return True
    return not (is_word(token) or is_literal(token) or token in (b"[", b"{", b"!", b"~", b"++", b"--"))


def starts_assertion(lexer: Lexer) -> bool:
    """Returns whether `asserts x` starts here, as opposed to a type or a parameter named `asserts`."""
    if lexer.token != b"asserts" or (after := lexer.peek()).on_new_line or not is_word(after.token):
        return False
    return after.token not in (b"is", b"extends") or after.peek().token == b"is"


class TypeSyntax:
    """Each public method gives the end of what starts at an offset, or None when it is not there."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._lexer = Lexer(b"")
        self._depth = 0
        # Remembered failures keep `a < b, c < d, …` linear.
        self._failed: set[int] = set()
        # Where each bracket closes, by the offset where it opens.
        self._closers: dict[int, int | None] = {}

    def find_type_end(self, offset: int) -> int | None:
        return self._scan(offset, self._parse_type)

    def find_arguments_end(self, offset: int) -> int | None:
        return self._scan(offset, self._parse_arguments)

    def find_parameters_end(self, offset: int) -> int | None:
        return self._scan(offset, self._parse_parameters)

    def find_brackets_end(self, offset: int) -> int | None:
        return self._scan(offset, lambda: self._skip_brackets(self._lexer))

    def _scan(self, offset: int, rule: Callable[[], None]) -> int | None:
        self._lexer = Lexer(self._text, offset)
        self._depth = 0
        try:
            rule()
        except _NoTypeError, RecursionError:
            return None
        return self._lexer.previous_end

    def _accept(self, *tokens: bytes) -> bool:
        found = self._lexer.token in tokens
        if found:
            self._lexer.advance()
        return found

    def _accept_on_line(self, token: bytes) -> bool:
        return self._lexer.token == token and not self._lexer.on_new_line and self._accept(token)

    def _expect(self, token: bytes) -> None:
        if not self._accept(token):
            raise _NoTypeError

    def _parse_name(self) -> None:
        if not is_word(self._lexer.token):
            raise _NoTypeError
        self._lexer.advance()

    def _parse_list(self, item: Callable[[], None], closer: bytes) -> None:
        while not self._accept(closer):
            item()
            if self._lexer.token != closer:
                self._expect(b",")

    def _parse_type(self, *, may_be_conditional: bool = True) -> None:
        start = self._lexer.start
        self._depth += 1
        depth = self._depth
        if depth > _MAX_DEPTH or start in self._failed:
            raise _NoTypeError
        try:
            if self._starts_function_type():
                self._parse_function_type()
            else:
                self._parse_union(may_be_conditional)
        except _NoTypeError:
            # A type that merely straddles the depth limit may yet be read from its own start.
            if self._depth <= _MAX_DEPTH or depth < _MAX_DEPTH // 2:
                self._failed.add(start)
            raise
        self._depth -= 1

    def _parse_function_type(self) -> None:
        self._accept(b"abstract")
        self._accept(b"new")
        self._parse_signature()
        self._expect(b"=>")
        self._parse_type()

    def _parse_union(self, may_be_conditional: bool) -> None:
        self._accept(b"|", b"&")
        self._parse_operand(may_be_conditional)
        while self._accept(b"|", b"&"):
            self._parse_operand(may_be_conditional)
        if may_be_conditional and self._accept_on_line(b"extends"):
            self._parse_type(may_be_conditional=False)
            self._parse_branches()

    def _parse_branches(self) -> None:
        self._expect(b"?")
        self._parse_type()
        self._expect(b":")
        self._parse_type()

    def _parse_operand(self, may_be_conditional: bool) -> None:
        lexer = self._lexer
        while (lexer.token in (b"keyof", b"readonly", b"unique") and _starts_type(lexer.peek())) or starts_assertion(
            lexer
        ):
            lexer.advance()
        if lexer.token == b"infer" and is_word(lexer.peek().token):
            self._parse_infer(may_be_conditional)
        else:
            self._parse_primary()
        while self._accept_on_line(b"["):
            if not self._accept(b"]"):
                self._parse_type()
                self._expect(b"]")
        if self._accept_on_line(b"is"):
            self._parse_type()

    def _parse_primary(self) -> None:
        lexer = self._lexer
        if self._accept(b"("):
            self._parse_type()
            self._expect(b")")
        elif self._accept(b"["):
            self._parse_list(self._parse_tuple_member, b"]")
        elif self._accept(b"{"):
            self._parse_members()
        elif lexer.token.startswith(b"`"):
            while lexer.token.endswith(b"${"):
                lexer.advance()
                self._parse_type()
                if not lexer.token.startswith(b"}"):
                    raise _NoTypeError
            lexer.advance()
        elif self._accept(b"-") or is_literal(lexer.token):
            if not is_literal(lexer.token):
                raise _NoTypeError
            lexer.advance()
        elif lexer.token in _KEYWORD_TYPES and (lexer.token == b"this" or lexer.peek().token != b"."):
            lexer.advance()
        else:
            self._parse_reference()

    def _parse_infer(self, may_be_conditional: bool) -> None:
        """Parses `infer`.

        In `(infer U extends A ? B : C)`, `extends` starts a conditional type and not a constraint.
        """
        self._lexer.advance()
        self._parse_name()
        if self._accept(b"extends"):
            self._parse_type(may_be_conditional=False)
            if may_be_conditional and self._lexer.token == b"?":
                self._parse_branches()

    def _parse_reference(self) -> None:
        self._accept(b"typeof")
        if self._accept(b"import"):
            self._skip_brackets(self._lexer)
        else:
            self._parse_name()
        while self._accept(b"."):
            self._parse_name()
        if self._lexer.token == b"<" and not self._lexer.on_new_line:
            self._parse_arguments()

    def _parse_arguments(self) -> None:
        self._expect(b"<")
        if self._lexer.token == b">":
            raise _NoTypeError
        self._parse_list(self._parse_type, b">")

    def _parse_parameters(self) -> None:
        self._expect(b"<")
        self._parse_list(self._parse_parameter, b">")

    def _parse_parameter(self) -> None:
        while self._lexer.token in (b"const", b"in", b"out") and self._lexer.peek().token not in (
            b",",
            b">",
            b"extends",
        ):
            self._lexer.advance()
        self._parse_name()
        if self._accept(b"extends"):
            self._parse_type()
        if self._accept(b"="):
            self._parse_type()

    def _parse_signature(self) -> None:
        if self._lexer.token == b"<":
            self._parse_parameters()
        if self._lexer.token != b"(":
            raise _NoTypeError
        self._skip_brackets(self._lexer)

    def _starts_function_type(self) -> bool:
        first = self._lexer.token
        if first != b"(":
            return first in (b"<", b"new") or (first == b"abstract" and self._lexer.peek().token == b"new")
        ahead = self._lexer.peek()
        if ahead.token in (b")", b"..."):
            return True
        if ahead.token in (b"[", b"{"):
            self._skip_brackets(ahead)
        elif is_word(ahead.token):
            ahead.advance()
        else:
            return False
        return ahead.token in (b":", b",", b"?", b"=") or (ahead.token == b")" and ahead.peek().token == b"=>")

    def _parse_tuple_member(self) -> None:
        self._accept(b"...")
        ahead = self._lexer.peek()
        if is_word(self._lexer.token) and (ahead.token == b":" or (ahead.token == b"?" and ahead.peek().token == b":")):
            self._parse_name()
            self._accept(b"?")
            self._expect(b":")
        self._parse_type()
        self._accept(b"?")

    def _parse_members(self) -> None:
        lexer = self._lexer
        while not self._accept(b"}"):
            self._accept(b"+", b"-")
            if lexer.token in _MEMBER_MODIFIERS and _starts_type(lexer.peek()):
                lexer.advance()
            if lexer.token == b"[":
                self._skip_brackets(lexer)
            elif is_word(lexer.token) or is_literal(lexer.token):
                lexer.advance()
            elif lexer.token not in (b"(", b"<"):
                raise _NoTypeError
            self._accept(b"+", b"-")
            self._accept(b"?")
            if lexer.token in (b"(", b"<"):
                self._parse_signature()
            if self._accept(b":"):
                self._parse_type()
            if not (self._accept(b";", b",") or lexer.token == b"}" or lexer.on_new_line):
                raise _NoTypeError

    def _skip_brackets(self, lexer: Lexer) -> None:
        if lexer.token not in (b"(", b"[", b"{"):
            raise _NoTypeError
        if lexer.start not in self._closers:
            self._find_closers(lexer.start)
        if (closer := self._closers[lexer.start]) is None:
            raise _NoTypeError
        lexer.jump(closer)
        lexer.advance()

    def _find_closers(self, opener: int) -> None:
        """Records the inner brackets too, so that no text is scanned once for each bracket around it."""
        lexer = Lexer(self._text, opener)
        while lexer.token and lexer.brackets:
            innermost = lexer.brackets[-1][0]
            lexer.advance()
            self._closers[innermost] = lexer.start if lexer.token in (b")", b"]", b"}") else None


def _starts_type(lexer: Lexer) -> bool:
    return is_word(lexer.token) or is_literal(lexer.token) or lexer.token[:1] in (b"(", b"[", b"{", b"`")
