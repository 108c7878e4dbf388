"""The last pass, on finished JavaScript: it makes functions and classes such that compaction can rebuild them.

    const f = x => x + 1          x/*$:e*/ => x + 1                    its text alone rebuilds it
    k => x => x + k               $repl.f(x/*$:e k:3*/ => x + k, …)    `…` reads and sets what it captures
    k => ({ get() { k } })        $repl.m({ get(/*$:m k:3*/) { k } }, "get", "value", …)
    rows.map(x => x + k)          unchanged: it is hardly ever kept

A function that is left unmarked still runs as written. While a variable holds it, history is replayed instead.
"""

import bisect
import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

from tree_sitter import Node

from jsrepl.transpile.cell.bindings import (
    CLASSES,
    Capture,
    Scope,
    build_accessor,
    create_class_scope,
    create_function_scope,
    find_captures,
    get_block_names,
    get_directives,
    get_node_text,
    get_parameter_names,
)
from jsrepl.transpile.cell.hidden import mark_hidden, wrap_hidden
from jsrepl.transpile.cell.marks import FIXED_KEY, LOOKS_LIKE_A_MARK, format_key, mark_class, mark_function
from jsrepl.transpile.errors import TranspileError
from jsrepl.transpile.parse.edits import Edits
from jsrepl.transpile.parse.lexer import Lexer
from jsrepl.transpile.parse.nodes import FUNCTION_DECLARATIONS, FUNCTIONS, find_token, get_code_end, get_field
from jsrepl.transpile.reading import read_unit

# Methods that invoke a callback without retaining it.
_PASSING_CALL = (
    rb"(?:\.(?:map|filter|forEach|reduce|reduceRight|sort|toSorted|find|findIndex|findLast|findLastIndex|some|every"
    rb"|flatMap|from|groupBy|replace|replaceAll|then|catch|finally)|setTimeout|new Promise)"
)
_PASSES_ON = re.compile(_PASSING_CALL + rb"\s*\Z")
_PLAIN = rb"(?:[^(){=]++|=(?!>)|\([^(){>]*+\))*+"
_PASSED_ARROW = rb"%b\s*+\((?:(?:\{[^{}(>]*+\}|[\w$.]++),)?\s*+(?:async\b\s*+)?(?:[\w$]++|\([^()>]*+\))\s*+=>"
_STATEMENT_HEAD = rb"(?:if|for|while|switch|catch)(?<![\w$]if)(?<![\w$]for)\s*+\(%b\)\s*+(?:/\*\$<\*/)?\{" % _PLAIN
_KEPT = rb"=>|function\b|class\b|async[\s*]++[\w$\[]|\)\s*+\{"
# The group matches within each function that could be kept. Most cells have none, which spares them a second parse.
_MAY_BE_KEPT = re.compile(rb"(?=[.=)acfinsw])(?:%b|%b|(%b))" % (_PASSED_ARROW % _PASSING_CALL, _STATEMENT_HEAD, _KEPT))
_MAY_HOLD_A_FUNCTION = re.compile(rb"=>|function|class|async|\)\s*\{")
_NOT_CALLED = re.compile(rb"(?<![\w$\x80-\xff])(?:new\s+([\w$\x80-\xff]++)|([\w$\x80-\xff]++)(?!\s*\())")
_UNKNOWABLE_SCOPE = re.compile(rb"\bwith\s*\(|\beval\s*\(|\\u")
BLOCKS = frozenset({"statement_block", "switch_body", "for_statement", "for_in_statement", "catch_clause"})
_STARTS_A_STATEMENT = (b"(", b"[", b"`", b"+", b"-", b"/", b"*")
# Functions in more scopes than this stay unmarked, which keeps the output linear.
_MAX_SCOPES = 64


class _NodePath(NamedTuple):
    """A node and those around it. Asking the tree for a parent searches from its root."""

    node: Node
    parent: _NodePath | None


class _DynamicScopeError(Exception):
    """The script's scopes cannot be determined from its text."""


def register_closures(script: str) -> Edits | None:
    """Returns the insertions for a script that is one function expression, or None if it needs or can take none."""
    source = script.encode()
    after_wrapper = source.find(b"{") + 1
    if not _MAY_HOLD_A_FUNCTION.search(source, after_wrapper) or LOOKS_LIKE_A_MARK.search(source):
        return None
    offsets = [match.start() for match in _MAY_BE_KEPT.finditer(source, after_wrapper) if match[1]]
    if not offsets:
        return None
    try:
        unit = read_unit(script, is_cell=False)
        # Whatever was erased, the parser took for a type, and the engine will not.
        if unit.output != source:
            return None
        hoisted: dict[Node, dict[bytes, bool]] = {}
        edits = _Registrar(source, unit.root, hoisted).run(offsets)
        return _Registrar(source, unit.root, hoisted).run(offsets) if hoisted else edits
    except TranspileError, _DynamicScopeError:
        return None


def is_transient_callback(source: bytes, arguments: Node) -> bool:
    """Returns whether `arguments` belong to a call that invokes its callback without retaining it."""
    start = arguments.start_byte
    return bool(_PASSES_ON.search(source, max(0, start - 40), start))


class _Registrar:
    """Marks and registers the functions and classes of one script."""

    def __init__(self, source: bytes, root: Node, hoisted: dict[Node, dict[bytes, bool]]) -> None:
        # A function's body -> the variables that sloppy code gives it for functions in its blocks. Running adds to it.
        self._hoisted = hoisted
        self._source = source
        self._root = root
        self._edits = Edits(source)
        # Local functions that are only ever called, by name. One is registered if a registered function captures it.
        self._only_called: dict[bytes, list[Callable[[], None]]] = {}
        self._captured: list[bytes] = []
        self._methods: dict[Node, list[bytes]] = {}
        self._classes: list[tuple[Node, list[Capture]]] = []
        self._declarations: dict[Node, dict[bytes, Node]] = {}

    def run(self, offsets: list[int]) -> Edits:
        """Visits only the nodes that hold one of the offsets."""
        pending = [(_NodePath(self._root, None), Scope(None, {}))]
        is_sloppy = False
        while pending:
            path, scope = pending.pop()
            scope = self._enter(path, scope)
            is_sloppy |= scope.depth > 0 and not scope.is_strict
            if scope.depth < _MAX_SCOPES:
                for child in path.node.named_children:
                    index = bisect.bisect_left(offsets, child.start_byte)
                    if index < len(offsets) and offsets[index] < child.end_byte:
                        pending.append((_NodePath(child, path), scope))
        self._check_scopes_are_known(is_sloppy)
        while self._captured:
            for register in self._only_called.pop(self._captured.pop(), ()):
                register()
        for parent_node, arguments in self._methods.items():
            self._wrap(parent_node, b"$repl.m(", b",%b)" % b",".join(arguments))
        # Last, so that dormant code goes outside what else wraps a field's value.
        for node, captured in self._classes:
            mark_class(self._edits, node, captured)
        return self._edits

    def _check_scopes_are_known(self, is_sloppy: bool) -> None:
        if not (is_sloppy or b"\\u" in self._source):
            return
        for match in _UNKNOWABLE_SCOPE.finditer(self._source):
            node = self._root.descendant_for_byte_range(match.start(), match.start() + 2)
            kind = node.type if node else ""
            if kind == "with" or (kind.endswith("identifier") and match[0] == b"\\u"):
                raise _DynamicScopeError
            # In sloppy code, `eval` can declare variables.
            if kind == "identifier" and is_sloppy:
                raise _DynamicScopeError

    def _enter(self, path: _NodePath, scope: Scope) -> Scope:
        """Marks the node if it is a function or a class, and returns the scope of what is inside it."""
        node, source = path.node, self._source
        kind = node.type
        if kind in FUNCTIONS:
            self._visit_function(path, scope)
            return create_function_scope(node, scope, source)
        if kind in CLASSES:
            if (captured := self._find_captures(node, scope)) is not None:
                self._classes.append((node, captured))
            return create_class_scope(node, scope, source)
        if kind not in BLOCKS:
            return scope
        names = self._hoisted.get(node, {}) | get_block_names(node, source, holds_vars=_is_function_body(path))
        return Scope(scope, names) if names else scope

    def _hoist(self, name: bytes, block: _NodePath) -> None:
        """Records a hoisted function.

        In sloppy code, a function in a block is also a variable of the function around it, if no name clashes.
        """
        if block.node.type not in ("statement_block", "switch_case", "switch_default"):
            raise _DynamicScopeError
        path = block.parent if block.node.type == "statement_block" else block.parent and block.parent.parent
        while path and not _is_function_body(path):
            if path.node.type in BLOCKS and name in get_block_names(path.node, self._source, holds_vars=False):
                raise _DynamicScopeError
            path = path.parent
        if path and path.parent and name not in get_parameter_names(path.parent.node, self._source):
            self._hoisted.setdefault(path.node, {})[name] = True
        else:
            raise _DynamicScopeError

    def _find_captures(self, node: Node, scope: Scope) -> list[Capture] | None:
        captured = find_captures(node, scope, self._source)
        self._captured += (capture.name for capture in captured or ())
        return captured

    def _visit_function(self, path: _NodePath, scope: Scope) -> None:
        node, parent_node = path.node, path.parent
        assert parent_node
        if node.type == "method_definition":
            if parent_node.node.type == "object":
                self._register_method(node, parent_node, scope)
        elif node.type in FUNCTION_DECLARATIONS:
            is_plain = node.type == "function_declaration" and not find_token(node, "async")
            if is_plain and not (scope.is_strict or _is_function_body(parent_node)):
                self._hoist(get_node_text(get_field(node, "name"), self._source), parent_node)
            if parent_node.node.type == "statement_block":
                self._register_unless_only_called(
                    get_field(node, "name"), 0, partial(self._register_declaration, node, parent_node.node, scope)
                )
        else:
            while parent_node.node.type == "parenthesized_expression" and parent_node.parent:
                parent_node = parent_node.parent
            if not scope.depth or self._is_transient(node, parent_node):
                return
            register = partial(self._register_expression, node, parent_node.node, scope)
            if parent_node.node.type == "variable_declarator":
                self._register_unless_only_called(get_field(parent_node.node, "name"), 1, register)
            else:
                register()

    @cached_property
    def _word_counts(self) -> Counter[bytes]:
        """How often each word stands in the script other than in a plain call."""
        return Counter(created or other for created, other in _NOT_CALLED.findall(self._source))

    def _register_unless_only_called(self, name: Node, own_mentions: int, register: Callable[[], None]) -> None:
        word = get_node_text(name, self._source)
        if word.startswith(b"$repl$") and word[6:].isdigit():
            return  # It only defines a top-level function.
        if self._word_counts[word] > own_mentions:
            register()
        else:
            self._only_called.setdefault(word, []).append(register)

    def _is_transient(self, function: Node, parent_node: _NodePath) -> bool:
        kind = parent_node.node.type
        if kind == "arguments":
            return is_transient_callback(self._source, parent_node.node)
        while parent_node.node.type in ("member_expression", "subscript_expression") and parent_node.parent:
            # `new function () {}.x` cannot take a call in the function's place.
            if parent_node.parent.node.type == "new_expression" and parent_node.node.start_byte == function.start_byte:
                return True
            parent_node = parent_node.parent
        return kind in ("call_expression", "new_expression")

    def _mark(self, function: Node, form: bytes, scope: Scope, captured: list[Capture]) -> None:
        mark_function(self._edits, function, form if scope.is_strict else form.upper(), captured)

    def _wrap(self, node: Node, before: bytes, after: bytes) -> None:
        wrap_hidden(self._edits, node.start_byte, get_code_end(node), before, after)

    def _register_expression(self, function: Node, parent_node: Node, scope: Scope) -> None:
        captured = self._find_captures(function, scope)
        label = b"" if function.child_by_field_name("name") else self._infer_name(function, parent_node)
        if captured is None or (captured and label is None):
            return
        self._mark(function, b"e", scope, captured)
        if not captured:
            return
        # As a property's value, it gets the name that it would have got from its context.
        before, after = (b"{%b:" % label, b"}%b" % label) if label else (b"", b"")
        self._wrap(function, b"$repl.f(" + before, b"%b,%b)" % (after, build_accessor(captured)))
        end = get_code_end(function)
        following = Lexer(self._source, end).token
        if function.type == "arrow_function" and (
            following.startswith(_STARTS_A_STATEMENT) or following in (b"in", b"instanceof")
        ):
            # A line break after an arrow ends the statement, but would not after the inserted call.
            self._edits.wrap_span(-1, end, b"", b";")

    def _infer_name(self, function: Node, parent_node: Node) -> bytes | None:
        """Returns the key that names an anonymous function as its context does: empty for no name, None if unknown."""
        source = self._source
        target = parent_node.children[0]
        match parent_node.type:
            case "pair" | "public_field_definition":
                key = parent_node.child_by_field_name("key") or get_field(parent_node, "name")
                if key.type == "computed_property_name":
                    is_simple = parent_node.type == "pair" and key.named_children[0].type == "identifier"
                    is_simple = is_simple and key.end_byte <= function.start_byte
                    return (
                        get_node_text(key, source)
                        if is_simple or FIXED_KEY.fullmatch(source, *key.byte_range)
                        else None
                    )
                return None if b"__proto__" in get_node_text(key, source) else format_key(key, source)
            case "augmented_assignment_expression":
                operator = get_field(parent_node, "operator")
                if not source.endswith((b"&&=", b"||=", b"??="), 0, operator.end_byte):
                    return b""
            case (
                "variable_declarator"
                | "assignment_expression"
                | "assignment_pattern"
                | "object_assignment_pattern"
                | "required_parameter"
            ):
                pass
            case _:
                return b""
        if target.type == "parenthesized_expression":
            return None
        return format_key(target, source) if target.type.endswith(("identifier", "identifier_pattern")) else b""

    def _register_declaration(self, function: Node, block: Node, scope: Scope) -> None:
        name = get_node_text(get_field(function, "name"), self._source)
        if (captured := self._find_captures(function, scope)) is None:
            return
        # Of two with one name, only the last is ever seen.
        if self._find_last_declarations(block)[name] != function:
            return
        self._mark(function, b"d", scope, captured)
        if captured:
            opening = get_directives(block)
            end = get_code_end(opening[-1]) if opening else block.start_byte + 1
            self._edits.wrap_span(
                end - 1, end, b"", mark_hidden(b";$repl.f(%b,%b);" % (name, build_accessor(captured)))
            )

    def _find_last_declarations(self, block: Node) -> dict[bytes, Node]:
        if block not in self._declarations:
            functions = (child for child in block.named_children if child.type in FUNCTION_DECLARATIONS)
            self._declarations[block] = {
                get_node_text(get_field(function, "name"), self._source): function for function in functions
            }
        return self._declarations[block]

    def _register_method(self, method: Node, parent_node: _NodePath, scope: Scope) -> None:
        key = get_field(method, "name")
        if key.type == "computed_property_name" and not FIXED_KEY.fullmatch(self._source, *key.byte_range):
            return
        captured = self._find_captures(method, scope)
        if captured is None or (
            any(capture.name == b"Symbol" for capture in captured) and key.type == "computed_property_name"
        ):
            return
        self._mark(method, b"m", scope, captured)
        if captured:
            part = b"get" if find_token(method, "get") else b"set" if find_token(method, "set") else b"value"
            arguments = b'%b,"%b",%b' % (format_key(key, self._source)[1:-1], part, build_accessor(captured))
            self._methods.setdefault(parent_node.node, []).append(arguments)


def _is_function_body(path: _NodePath) -> bool:
    """Returns whether a block is the one that `var` declarations belong to."""
    above = path.parent.node.type if path.parent else ""
    return path.node.type == "statement_block" and (above in FUNCTIONS or above == "class_static_block")
