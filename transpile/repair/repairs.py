"""The repairs that need a pass over the source's tokens, each beside an input that needs it.

    const y = x as A.B.C        const y = x as "   "
    [y, 1]                     ;[y, 1]

The parser is shown the text on the right, where it cannot misread the type or run on into the next line.
"""

import re

from tree_sitter import Node

from jsrepl.transpile.errors import TranspileError, create_error_at
from jsrepl.transpile.parse.cpu_budget import CpuTimeBudget
from jsrepl.transpile.parse.edits import BLANKS
from jsrepl.transpile.parse.grammar import parse
from jsrepl.transpile.parse.lexer import WORD, Lexer, is_literal, is_word
from jsrepl.transpile.parse.type_syntax import TypeSyntax, may_follow_type_arguments, starts_assertion
from jsrepl.transpile.parse.unit import Unit
from jsrepl.transpile.repair.casts import find_cast_spans
from jsrepl.transpile.repair.masks import LEADING_KEYWORDS, PLAIN_OPERATOR, SPACE
from jsrepl.transpile.repair.nested_new import group_inner_news

UNCLEAR = "This can be read in more than one way: end each statement with `;`, and put comparisons in parentheses"
TANGLED = "The source is too tangled to parse: look for an unclosed bracket, string, regex or comment"

# Over ten times what ordinary code takes.
_SECONDS_PER_BYTE = 12e-6
_BYTES_BETWEEN_CHECKS = 256

_BEFORE_TYPE_ONLY_MEMBER = re.compile(rb"~*(?:declare~+\w|(?:readonly~*)?\[(?:~|\s)*+\w+~*:)".replace(b"~", SPACE))
_GENERATOR_METHOD = re.compile(rb"\s*(?:\w+|\[[\w.\s]+\])\s*(?:<[^()]*>\s*)?\([^()]*\)\s*(?::[^;{}]*)?\{")
_LINE_SEPARATOR = re.compile("\u2028|\u2029".encode())
_COMMENT = re.compile(rb"/\*.*?\*/|//[^\n]*", re.DOTALL)

_TYPE_WORDS = frozenset(b"any boolean never number object string symbol unknown".split())
_MODIFIERS = frozenset(b"abstract accessor declare override private protected public readonly".split())
_BEFORE_NAME = frozenset(b"global infer module namespace type unique using".split())
_BEFORE_MEMBER_NAME = _MODIFIERS | {b"async", b"get", b"set", b"static"}
_OPERATOR_WORDS = (b"in", b"instanceof", b"of", b"as", b"satisfies")
_TYPE_BODIES = ("object_type", "interface_body")
_BEFORE_TARGET = (b"[", b",", b":", b"...")
_AFTER_TARGET = (b"]", b",", b"}", b"=")
_OPENERS = (b"(", b"[", b"`")
_NEVER_AFTER_A_DECLARED_NAME = (b"`", b"+", b"-", b"/")
_OPENERS_AND_SIGNS = (*_OPENERS, b"+", b"-", b"/", b"<")


def _read_ahead(lexer: Lexer) -> bytes:
    """Returns the next line or two after a token, without comments."""
    return _COMMENT.sub(b" ", lexer.text[lexer.end : lexer.end + 200])


def _is_inside_token(unit: Unit, offset: int) -> bool:
    node = unit.get_node_at(offset)
    return not node.child_count and node != unit.root


class Repairs:
    """One skip the tokens, which repairs all errors at once and so stays linear."""

    def __init__(self, masked: bytes, broken: Node | None = None) -> None:
        """Computes the repairs.

        `broken` is the tree left by an earlier pass, whose errors say where more aggressive guesses are needed.
        """
        self._broken = broken
        self._copy = bytearray(masked)
        self._types = TypeSyntax(masked)
        self._lexer = Lexer(masked, reads_regexes=True)
        self._hidden_types: list[tuple[int, int]] = []
        self._dropped: list[tuple[int, int]] = []
        # Where each statement that was ended stops, and the offset of its `;`.
        self._semicolons: list[tuple[int, int]] = []
        self._objects: list[int] = []
        self._comments: list[int] = []
        self._nested_news: list[tuple[int, list[int]]] = []
        self._pattern_guesses: dict[int, bool] = {}
        self._checked_until = self._in_angles_until = 0
        before_previous = b""
        pace = CpuTimeBudget(_SECONDS_PER_BYTE)
        checkpoint = 0
        while self._lexer.token:
            if self._lexer.start > checkpoint:
                checkpoint = self._lexer.start + _BYTES_BETWEEN_CHECKS
                if not pace.is_within_budget(self._lexer.start):
                    raise TranspileError(TANGLED)
            self._hide_comments()
            previous = self._lexer.previous
            resume = self._repair_token(before_previous)
            before_previous = previous
            if resume is None:
                self._lexer.advance()
            else:
                self._lexer.jump(resume)
        self.masked = bytes(self._copy)

    def apply(self, unit: Unit) -> None:
        """Checks each guess against the final tree, and edit what that tree could not show."""
        wrong = [start for start, end in self._hidden_types if not unit.is_erased(start, end)]
        for start, end in self._dropped:
            if not unit.is_erased(start, end) and not unit.get_node_at(start).child_count:
                wrong.append(start)
            unit.erase_span(start, end)
        for end, offset in self._semicolons:
            if unit.get_node_at(offset).type != ";":
                wrong.append(offset)
            # The output needs it only where an erased type ended the statement, and never inside a type.
            container = unit.root.named_descendant_for_byte_range(offset, offset + 1) or unit.root
            if unit.is_erased(end - 1, end) and container.type not in _TYPE_BODIES:
                # A span past the end puts it outside whatever else starts there.
                unit.wrap_span(offset + 1, len(unit.source) + 1, b";", b"")
        for offset in self._objects:
            braces = unit.get_node_at(offset).parent
            if not braces or not braces.parent or braces.parent.type not in ("program", "expression_statement"):
                wrong.append(offset)
        # What the lexer took for a comment must not be inside a regex or a string.
        wrong += [
            start for start in self._comments if _is_inside_token(unit, start) and not unit.is_erased(start, start + 2)
        ]
        if wrong:
            raise create_error_at(unit.source, min(wrong), UNCLEAR)
        for outer, inner in self._nested_news:
            group_inner_news(unit, outer, inner)

    def _hide_comments(self) -> None:
        """Hides comments from the parser.

        The grammar's scanner does not look past a comment, as in `a? /* … */ : T`, nor see a line break in one.
        """
        start, end = self._lexer.previous_end, self._lexer.start
        # After a backslash, this is the end of a regex that the lexer missed.
        if (first := self._copy.find(b"/", start, end)) >= 0 and not self._lexer.previous.endswith(b"\\"):
            self._copy[first:end] = _LINE_SEPARATOR.sub(b"  \n", self._copy[first:end]).translate(BLANKS)
            self._comments.append(first)

    def _repair_token(self, before_previous: bytes) -> int | None:
        """Repairs what starts at this token. Returns the offset to continue from, when that lies further on."""
        lexer = self._lexer
        token = lexer.token
        if self._broken and (token in (b"(", b"<") or lexer.previous == b"@"):
            self._unwrap_chain()
        if self._copy.startswith(b" ", lexer.start):  # An earlier repair has dropped it.
            return None
        if is_word(token):
            return None if lexer.previous == b"." else self._repair_word()
        if token == b"<":
            return self._repair_angle_brackets(before_previous)
        if token == b":":
            return self._repair_annotation(is_variable=before_previous in (b"let", b"var", b"const"))
        if lexer.ends_arrow_body:
            # `const f = () => {}`, then a line starting `[`, is read as one statement.
            self._end_statement(lexer.end, _OPENERS_AND_SIGNS)
        elif token in (b"++", b"--") and lexer.ends_operand:
            # So is `i++`, then a line starting `[`.
            self._end_statement(lexer.end, _OPENERS)
        elif (
            token == b"?"
            and lexer.text.startswith(b".", lexer.end)
            and lexer.text[lexer.end + 1 : lexer.end + 2].isdigit()
        ):
            # `half?.5:1`
            self._fill(lexer.end, lexer.end + 1, b"0")
        elif (
            token == b"*" and lexer.after_operand and lexer.on_new_line and _GENERATOR_METHOD.match(_read_ahead(lexer))
        ):
            # A field without `;`, then a line starting `*items() {`, is read as a product.
            self._end_statement(lexer.previous_end, (token,))
        elif token == b"-" and lexer.start < self._in_angles_until and is_literal((number := lexer.peek()).token):
            # `f(a < -1, b > 1)`: a negative number settles it as a type, whatever follows.
            self._fill(lexer.start, number.end, b"1")
        elif token == b"{" and len(lexer.brackets) == 1:
            self._repair_object_statement()
        elif token[0] in b"`}":
            # String.raw`C:\users`
            self._copy[lexer.start : lexer.end] = re.sub(rb"(?s)\\.", b"__", token)
        return None

    def _unwrap_chain(self) -> None:
        """Repairs `[(a as any)] = pair` and `@(d as any)`"""
        lexer = self._lexer
        is_decorator = lexer.previous == b"@"
        if not is_decorator:
            outer_scope = lexer.brackets[-2:-1] if lexer.token == b"(" else lexer.brackets[-1:]
            if (
                lexer.previous not in _BEFORE_TARGET
                or not outer_scope
                or lexer.text.startswith(b"(", outer_scope[0][0])
            ):
                return
        found = find_cast_spans(lexer.text, lexer.start, self._types)
        if not found or not (is_decorator or found.following in _AFTER_TARGET):
            return
        has_cast = any(lexer.text[start:end] not in (b"(", b")") for start, end in found.spans)
        # Outside a pattern the grammar takes parentheses, and plain JavaScript must stay as it is.
        if is_decorator or has_cast or any(self._may_be_pattern(offset) for offset, _ in lexer.brackets):
            for span in found.spans:
                self._drop(*span)

    def _may_be_pattern(self, offset: int) -> bool:
        """Returns whether the brackets that open at `offset` may be assigned to."""
        if offset not in self._pattern_guesses:
            end = self._types.find_brackets_end(offset)
            self._pattern_guesses[offset] = end is None or Lexer(self._lexer.text, end).token in (b"=", b"of", b"in")
        return self._pattern_guesses[offset]

    def _repair_word(self) -> int | None:
        lexer = self._lexer
        word = lexer.token
        if word in (b"as", b"satisfies"):
            if lexer.previous == b"let" or lexer.peek().token == b":":
                # `let as = []`, `constructor(public as: T)`
                self._fill(lexer.start, lexer.start + 1, b"_")
            elif lexer.after_operand and not lexer.on_new_line and not self._is_method_name():
                return self._repair_assertion()
        elif word in (b"type", b"interface") and (end := self._repair_type_declaration()):
            return end
        elif word == lexer.previous == b"new" and lexer.peek().token != b".":
            # `new new F()()`. What is left reads as a call of `new F()`, which spans the same text.
            if self._copy.startswith(b"new", outer := lexer.previous_end - len(word)):
                self._nested_news.append((outer, []))
            if self._nested_news:
                self._nested_news[-1][1].append(lexer.start)
            self._fill(lexer.start, lexer.end, b" ")
        elif word in LEADING_KEYWORDS or word in (b"namespace", b"module"):
            self._join_lines()
        elif lexer.previous in (b"let", b"var"):
            # `let s`, then a line starting with a template
            self._end_statement(lexer.end, _NEVER_AFTER_A_DECLARED_NAME)
        if self._is_name_read_as_keyword():
            self._fill(lexer.start, lexer.start + 1, b"_")
        elif word == b"accessor":
            # `static accessor x`. Both words have eight letters, and the class's lowering reads the original.
            self._copy[lexer.start : lexer.end] = b"readonly"
        elif word == b"override" and lexer.previous in (b"abstract", b"declare"):
            # `abstract override x: T`. The member is erased whole.
            self._fill(lexer.start, lexer.end, b" ")
        elif word == b"static" and _BEFORE_TYPE_ONLY_MEMBER.match(lexer.text, lexer.end):
            # `static declare x: T`, `static [key: string]: T`
            self._drop(lexer.start, lexer.end)
        return None

    def _repair_object_statement(self) -> None:
        """Repairs `{ rows, total: 2 }` is an error, because a leading name settles it as a block.

        Hide the leading names.
        """
        lexer = self._lexer
        if not self._broken or not (lexer.previous in (b"", b";", b"}") or (lexer.on_new_line and lexer.after_operand)):
            return
        name = lexer.peek()
        outer_scope = self._broken.descendant_for_byte_range(lexer.start, name.end)
        while outer_scope and outer_scope.has_error and is_word(name.token) and (comma := name.peek()).token == b",":
            self._fill(name.start, comma.end, b" ")
            self._objects.append(lexer.start)
            name = comma.peek()

    def _is_method_name(self) -> bool:
        return self._lexer.previous in _BEFORE_MEMBER_NAME and self._lexer.peek().token in (b"(", b"<")

    def _is_name_read_as_keyword(self) -> bool:
        lexer = self._lexer
        word = lexer.token
        if word == b"asserts":
            # `function f(): asserts {}`, where it names a type
            return not starts_assertion(lexer)
        if word in _TYPE_WORDS:
            # `i < unknown.length`, `[symbol: string]`
            return lexer.previous != b"unique"
        if word.startswith(b"in") and word not in (b"instanceof", b"infer", b"interface"):
            # A line starting `in_stock` or `in:` is read as continuing the `in` operator.
            return word != b"in" or lexer.peek().token in (b":", b"?", b"=")
        if word not in _MODIFIERS and word not in _BEFORE_NAME and word != b"keyof":
            return False
        # `i < unique.length`, `abstract = 1`, `keyof.length`
        after = lexer.peek()
        if word == b"global":
            return lexer.previous != b"declare"
        if word == b"keyof" or (word == b"readonly" and after.token in (b"(", b"[")):
            return not (is_word(after.token) or after.token in (b"(", b"[", b"{"))
        if word == b"type" and lexer.previous in (b"import", b"export"):
            return False
        if after.on_new_line:
            return True
        if is_word(after.token) or is_literal(after.token):
            return after.token in _OPERATOR_WORDS and after.peek().token not in (b":", b"?", b"=", b"(", b"<", b";")
        return word not in _MODIFIERS or after.start == lexer.end or after.token[:1] not in (b"[", b"*", b"#")

    def _join_lines(self) -> None:
        """Hides line breaks that the parser misreads.

        A line break after a leading keyword, or before a namespace's `{`, is read as ending the statement.
        """
        after = self._lexer.peek()
        if self._lexer.token in LEADING_KEYWORDS:
            if is_word(after.token) or after.token in (b"[", b"{", b"@", b"*"):
                self._fill(after.previous_end, after.start, b" ")
            if self._lexer.token == b"export" and after.token == b"type" and after.peek().token == b"*":
                # `export type * from "x"`. The walk reads the original.
                self._fill(after.start, after.end, b" ")
        elif is_word(after.token) and not after.on_new_line:
            after.advance()
            while after.token == b"." or after.previous == b".":
                after.advance()
            if after.token == b"{":
                self._fill(after.previous_end, after.start, b" ")

    def _repair_assertion(self) -> int | None:
        """Repairs `x as A.B.C` leaves `.C`, and `x as T` runs on into a line starting `[` or `(`."""
        after = self._lexer.peek()
        end = self._types.find_type_end(after.start)
        if end is None:
            return None
        if self._broken and self._is_assigned_to(end):
            # `[a as T, b] = pair`, `for (a as T of items)`
            self._drop(self._lexer.start, end)
            return end
        # A lone word may be a name, as in `import { a as b }`.
        if end != after.end or after.peek().token == b"<":
            self._hide_type(after.start, end)
        elif after.token in _TYPE_WORDS:
            self._fill(after.start, after.start + 1, b"_")
        self._end_statement(end, _OPENERS)
        return end

    def _is_assigned_to(self, end: int) -> bool:
        """Returns whether the assertion that ends here may be on a target in a pattern or in the head of a loop."""
        following = Lexer(self._lexer.text, end).token
        if following == b"of" or not self._lexer.brackets:
            return following == b"of"
        offset, before = self._lexer.brackets[-1]
        bracket = self._lexer.text[offset : offset + 1]
        return following in (b",", b"]", b"}") and (bracket == b"[" or (bracket == b"{" and before == b"("))

    def _repair_type_declaration(self) -> int | None:
        """Hides all that a declaration holds: `<in out T>`, `in: string`, call signatures without `;`."""
        is_alias = self._lexer.token == b"type"
        name = self._lexer.peek()
        if name.on_new_line or not is_word(name.token) or name.token in _OPERATOR_WORDS:
            return None
        lexer = name.peek()
        if lexer.token == b"<":
            lexer = Lexer(lexer.text, self._types.find_parameters_end(lexer.start) or lexer.start)
        while not is_alias and lexer.token in (b"extends", b","):
            lexer = Lexer(lexer.text, self._types.find_type_end(lexer.end) or len(lexer.text))
        if lexer.token != (b"=" if is_alias else b"{"):
            return None
        start = lexer.peek().start if is_alias else lexer.start
        end = self._types.find_type_end(start)
        if end is None:
            return None
        self._fill(name.start, lexer.start, b"T")
        if is_alias:
            self._hide_type(start, end)
            self._end_statement(end, _OPENERS_AND_SIGNS)
        else:
            self._fill(start + 1, end - 1, b" ")
        self._hidden_types.append((name.start, end))
        return end

    def _repair_angle_brackets(self, before_previous: bytes) -> int | None:
        lexer = self._lexer
        is_declared = b"class" in (before_previous, lexer.previous) or (self._broken and before_previous == b"function")
        if is_declared and (end := self._types.find_parameters_end(lexer.start)):
            # `class Sink<in T>`, or a function's constraint that the grammar cannot read
            self._fill(lexer.start + 1, end - 1, b"T")
            self._hidden_types.append((lexer.start, end))
            return end
        if not lexer.after_operand or lexer.previous == b"async" or lexer.text.startswith(b"<", lexer.start - 1):
            return None
        end = self._types.find_arguments_end(lexer.start)
        if (
            end is None
            and self._broken
            and lexer.peek().token != b"<"
            and not self._types.find_parameters_end(lexer.start)
        ):
            # `a < ({ b })`
            self._fill(lexer.start, lexer.end, PLAIN_OPERATOR)
        if end is None or not may_follow_type_arguments(lexer.text, end):
            self._in_angles_until = max(self._in_angles_until, end or 0)
            return None
        # f<T>`x`, `f<<U>(u: U) => U>(g)` and `f<T>` at a line's end are read as comparisons.
        self._drop(lexer.start, end)
        return end

    def _repair_annotation(self, *, is_variable: bool) -> int | None:
        """Repairs a type annotation.

        A colon may also come before a value, so only hide a type that the grammar cannot read.
        """
        lexer = self._lexer
        if lexer.start < self._checked_until or (end := self._types.find_type_end(lexer.end)) is None:
            return None
        self._checked_until = end
        start = lexer.peek().start
        text = lexer.text[start:end]
        if is_variable or text in _TYPE_WORDS or text.endswith((b">", b"[]", b"void")):
            # `let s: string`, then a line starting with a template
            self._end_statement(end, _NEVER_AFTER_A_DECLARED_NAME)
        # A lone word, as in `a ? b : unique`, has its own repair.
        if not self._broken or WORD.fullmatch(text):
            return None
        outer_scope = self._broken.descendant_for_byte_range(lexer.start, Lexer(lexer.text, end).end)
        if (
            not outer_scope
            or not outer_scope.has_error
            or ((alone := parse(b"function f():%b;" % text)) and not alone.has_error)
        ):
            return None
        # `import("fs").Dirent[]`
        self._hide_type(start, end)
        return end

    def _hide_type(self, start: int, end: int) -> None:
        """Replaces a type with a literal type, which cannot merge with the text after it."""
        self._copy[start:end] = b'"%b"' % (b" " * (end - start - 2)) if end - start > 1 else b"0"
        self._hidden_types.append((start, end))

    def _drop(self, start: int, end: int) -> None:
        self._fill(start, end, b" ")
        self._dropped.append((start, end))

    def _end_statement(self, end: int, starters: tuple[bytes, ...]) -> None:
        """Puts in the semicolon that JavaScript would, when the next line starts with one of `starters`."""
        after = Lexer(self._lexer.text, end)
        if after.token[:1] in starters and after.on_new_line:
            self._copy[end : after.start] = b";".rjust(after.start - end)
            self._semicolons.append((end, after.start - 1))

    def _fill(self, start: int, end: int, byte: bytes) -> None:
        self._copy[start:end] = byte * (end - start)
