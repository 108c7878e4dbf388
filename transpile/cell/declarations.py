"""Turns a cell's top-level declarations into properties of the global object, so that they outlive the cell.

    const a = 1, { b } = c      $repl.declare("a","b");(a = 1, { b } = c);$repl.const("a","b");
    class A {}                  $repl.declare("A");A=class A {};
    var v = 1                   void (v = 1);
    function f() {}             function $repl$0(){f=function f() {};}

The last two are hoisted: the cell starts with `$repl.let("v","f");$repl$0();`. No closure ever captures a top-level
name, so a function sees the value that a later cell declares.
"""

import re

from tree_sitter import Node

from jsrepl.transpile.cell.hidden import erase_visibly
from jsrepl.transpile.parse.grammar import get_field_id, get_kind_id
from jsrepl.transpile.parse.nodes import (
    CLASS_DECLARATIONS,
    FUNCTION_DECLARATIONS,
    TYPE_DECLARATIONS,
    VARIABLE_DECLARATIONS,
    find_token,
    find_var_declarations,
    get_bound_names,
    get_code_end,
    get_declaration,
    get_field,
    get_named_children,
)
from jsrepl.transpile.parse.unit import Unit

_DECLARATOR = get_kind_id("variable_declarator")
_IDENTIFIER = get_kind_id("identifier")
_LEXICAL = get_kind_id("lexical_declaration")
_VALUE = get_field_id("value")
# The grammar takes any of these for a name.
_RESERVED_WORDS = frozenset(
    b"arguments await case catch class const continue debugger default delete do else enum eval export extends finally "
    b"for function if implements import in instanceof interface let new package private protected public return "
    b"static switch throw try typeof var void while with yield".split()
)
# `const cache = globalThis.cache ?? {}` makes a cell safe to run twice, so such a name reads as undefined.
_ASKS_IF_DECLARED = re.compile(rb"""(?:typeof[\s(]+(?!globalThis|this\b)|[tT]his[\s)]*\??[.\[]["']?)([\w$]+)""")
_NEEDS_VALUE = "This declaration needs a value: add `= …`, or declare a plain name with `let`"


def _format_arguments(names: list[bytes]) -> bytes:
    return b'"%b"' % b'","'.join(names) if names else b""


def is_using(unit: Unit, statement: Node) -> bool:
    """Returns whether `statement` is a `using` declaration.

    `using` bindings end with the cell, so they alone stay local to it. The parser was shown `let`.
    """
    return statement.kind_id == _LEXICAL and unit.source[statement.start_byte] in b"ua"


class Globals:
    """Rewrites the declarations among a cell's statements into assignments."""

    def __init__(self, unit: Unit, statements: list[Node]) -> None:
        self._unit = unit
        self.names: list[bytes] = []
        self._hoisted_names: list[bytes] = []
        self._hoisted_calls: list[bytes] = []
        # The variables that the last statement declares.
        self._final_names: list[bytes] = []
        has_var = b"var" in unit.source
        for statement in statements:
            node = statement if statement.kind_id == _LEXICAL else get_declaration(statement)
            kind = node.type
            known = len(self.names)
            if kind == "lexical_declaration":
                if not is_using(unit, node):
                    self._rewrite_lexical(node)
            elif statement.start_byte in unit.object_globals:
                self._rewrite_object(statement, unit.object_globals[statement.start_byte])
            elif kind in FUNCTION_DECLARATIONS:
                self._rewrite_function(node)
            elif kind in CLASS_DECLARATIONS:
                self._rewrite_class(statement, node)
            elif has_var and kind not in TYPE_DECLARATIONS:
                for declaration in find_var_declarations(node):
                    self._rewrite_var(declaration)
            self._final_names = self.names[known:] if kind in VARIABLE_DECLARATIONS else []
            if not _RESERVED_WORDS.isdisjoint(self.names[known:]):
                word = next(name for name in self.names[known:] if name in _RESERVED_WORDS).decode()
                raise unit.create_error(
                    statement, f"`{word}` is a reserved word: choose another name, such as `{word}_`"
                )

    def build_prologue(self) -> bytes:
        """Returns what must run before the cell's first statement."""
        if not self._hoisted_names:
            return b""
        names = list(dict.fromkeys(self._hoisted_names))
        return b"$repl.let(%b);%b" % (_format_arguments(names), b"".join(self._hoisted_calls))

    def build_epilogue(self) -> bytes:
        """Returns what must run after the cell's last statement, so that the reply can name what that declared."""
        return b"$repl.endsWith(%b);" % _format_arguments(self._final_names) if self._final_names else b""

    def _rewrite_lexical(self, declaration: Node) -> None:
        unit = self._unit
        children = declaration.children
        start, end = children[0].byte_range
        unit.output[start:end] = unit.blanks[start:end]
        is_const = end - start == len("const")
        names = []
        for declarator in children:
            if declarator.kind_id != _DECLARATOR:
                continue
            end = get_code_end(declarator)
            target = declarator.children[0]
            value = declarator.child_by_field_id(_VALUE)
            is_name = target.kind_id == _IDENTIFIER
            if is_name:
                names.append(unit.source[target.start_byte : target.end_byte])
            else:
                names += map(unit.get_text, get_bound_names(target))
            if value is None:
                if is_const or not is_name:
                    raise unit.create_error(declarator, _NEEDS_VALUE)
                unit.wrap(target, b"", b"=void 0")
        self.names += names
        listed = _format_arguments(names)
        after = b");$repl.const(%b);" % listed if is_const else b");"
        asks_first = any(name in names for name in _ASKS_IF_DECLARED.findall(unit.output, start, end))
        unit.wrap_span(start, end, b"$repl.%b(%b);(" % (b"let" if asks_first else b"declare", listed), after)

    def _rewrite_var(self, declaration: Node) -> None:
        unit = self._unit
        unit.erase(find_token(declaration, "var") or declaration)
        if declaration.type == "for_in_statement":
            names = get_bound_names(get_field(declaration, "left"))
        else:
            names = get_bound_names(declaration)
            declarators = get_named_children(declaration)
            for declarator in declarators:
                if declarator.children[0].kind_id != _IDENTIFIER and not declarator.child_by_field_id(_VALUE):
                    raise unit.create_error(declarator, _NEEDS_VALUE)
            # Unlike `var a`, `void (a)` would run on into a next line that starts with a bracket.
            after = b")" if find_token(declaration, ";") else b");"
            unit.wrap_span(declaration.start_byte, get_code_end(declarators[-1]), b"void (", after)
        self._hoist([unit.get_text(name) for name in names])

    def _hoist(self, names: list[bytes]) -> None:
        self.names += names
        self._hoisted_names += names

    def _rewrite_function(self, declaration: Node) -> None:
        """Rewrites a function declaration. The function stays on its lines, inside a hoisted one that assigns it."""
        unit = self._unit
        identifier = get_field(declaration, "name")
        name = unit.get_text(identifier)
        if unit.source.find(name, identifier.end_byte, declaration.end_byte) >= 0:
            # A named expression would bind its own name. The assignment names an anonymous one.
            erase_visibly(unit, identifier)
        definer = b"$repl$%d()" % len(self._hoisted_calls)
        unit.wrap(declaration, b"function %b{%b=" % (definer, name), b";}")
        self._hoisted_calls.append(definer + b";")
        self._hoist([name])

    def _rewrite_object(self, statement: Node, name: bytes) -> None:
        """Rewrites a top-level enum or namespace.

        An enum or a namespace starts afresh, whatever an earlier cell left under its name.
        """
        self._unit.wrap(statement, b'$repl.let("%b");%b=void 0;' % (name, name))
        self.names.append(name)

    def _rewrite_class(self, statement: Node, declaration: Node) -> None:
        unit = self._unit
        name = unit.get_text(get_field(declaration, "name"))
        unit.wrap(statement, b'$repl.declare("%b");%b=' % (name, name), b";")
        self.names.append(name)
