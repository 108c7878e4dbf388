"""The local scopes of transpiled JavaScript, and the bindings that a function or a class captures from them."""

import re
from typing import NamedTuple

from tree_sitter import Node

from jsrepl.transpile.parse.nodes import (
    CLASS_DECLARATIONS,
    FUNCTION_DECLARATIONS,
    FUNCTIONS,
    find_token,
    find_var_declarations,
    get_bound_names,
    get_field,
)

CLASSES = CLASS_DECLARATIONS | {"class"}
# A word that is not a property's name.
_NAME = re.compile(rb"(?:(?<![\w$\x80-\xff.])|(?<=\.\.\.))[\w$\x80-\xff]+|#[\w$\x80-\xff]+")
_SPECIAL_NAME = re.compile(rb"\b(?:this|arguments|super|eval)\b")
_NOT_NAMES = frozenset(
    {"number", "property_identifier", "regex_flags", "regex_pattern", "statement_identifier", "string_fragment"}
)
_NEW_TARGET = re.compile(rb"\bnew\s*\.")
# An arrow takes these from the function around it.
_FROM_OWNER = frozenset({b"this", b"arguments", b"super"})
_OWNERS = (FUNCTIONS - {"arrow_function"}) | {"class_body"}
_USE_STRICT = (b'"use strict"', b"'use strict'")


class Scope:
    """One local scope. `names` tells, for each name that it declares, whether code may assign to it."""

    def __init__(self, parent: Scope | None, names: dict[bytes, bool], *, is_strict: bool = False) -> None:
        self.parent = parent
        self.names = names
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_strict: bool = is_strict or bool(parent and parent.is_strict)
        # Whether a name that the source itself declares is in reach. At a cell's top level, none is.
        self.has_locals: bool = bool(parent and parent.has_locals) or any(
            not name.startswith(b"$repl") for name in names
        )
        # The nearest class around this scope, with its name, and the `#private` names of all classes around it.
        self.enclosing_class: tuple[Scope, bytes] | None = parent.enclosing_class if parent else None
        self.private_names: frozenset[bytes] = parent.private_names if parent else frozenset()

    def find(self, name: bytes) -> Scope | None:
        scope: Scope | None = self
        while scope and name not in scope.names:
            scope = scope.parent
        return scope


class Capture(NamedTuple):
    """One binding that a function captures from an outer scope."""

    name: bytes
    # How its mark lists it: `name` if constant, `name:depth` if variable, `#name:depth` for a class, or `this`.
    item: bytes
    is_variable: bool = False


def get_node_text(node: Node, source: bytes) -> bytes:
    return source[node.start_byte : node.end_byte]


def get_directives(body: Node) -> list[Node]:
    """Returns the strings that open a function's body, such as `"use strict"`."""
    found = []
    for statement in body.named_children:
        if statement.is_extra:
            continue
        if statement.type != "expression_statement" or statement.children[0].type != "string":
            break
        found.append(statement)
    return found


def get_parameter_names(function: Node, source: bytes) -> dict[bytes, bool]:
    """Returns what a function binds for all of its text: its parameters and, in an expression, its own name."""
    name = (
        function.child_by_field_name("name") if function.type in ("function_expression", "generator_function") else None
    )
    names = {get_node_text(name, source): False} if name else {}
    parameters = function.child_by_field_name("parameters") or get_field(function, "parameter")
    return names | {get_node_text(binding, source): True for binding in get_bound_names(parameters)}


def create_function_scope(function: Node, outer_scope: Scope, source: bytes) -> Scope:
    body = get_field(function, "body")
    is_strict = (
        not outer_scope.is_strict
        and body.type == "statement_block"
        and any(source.startswith(_USE_STRICT, directive.start_byte) for directive in get_directives(body))
    )
    return Scope(outer_scope, get_parameter_names(function, source), is_strict=is_strict)


def create_class_scope(node: Node, outer_scope: Scope, source: bytes) -> Scope:
    name = node.child_by_field_name("name")
    own_name = get_node_text(name, source) if name else b""
    scope = Scope(outer_scope, {own_name: False} if name else {}, is_strict=True)
    scope.enclosing_class = scope, own_name
    scope.private_names |= _get_private_names(node, source)
    return scope


def _get_private_names(node: Node, source: bytes) -> set[bytes]:
    keys = (member.child_by_field_name("name") for member in get_field(node, "body").named_children)
    return {get_node_text(key, source) for key in keys if key and key.type == "private_property_identifier"}


def get_block_names(node: Node, source: bytes, *, holds_vars: bool) -> dict[bytes, bool]:
    """Returns what a block, a `switch`, a loop's head or a `catch` declares."""
    match node.type:
        case "statement_block":
            statements = node.named_children
        case "switch_body":
            statements = [statement for case in node.named_children for statement in case.named_children]
        case "for_statement":
            statements = [get_field(node, "initializer")]
        case "for_in_statement":
            keyword = find_token(node, "const") or find_token(node, "let")
            names = get_bound_names(get_field(node, "left")) if keyword else []
            return {
                get_node_text(name, source): bool(keyword and get_node_text(keyword, source) == b"let")
                for name in names
            }
        case _:
            parameter = node.child_by_field_name("parameter")
            return {get_node_text(name, source): True for name in get_bound_names(parameter)} if parameter else {}
    found: dict[bytes, bool] = {}
    for statement in statements:
        kind = statement.type
        if kind == "lexical_declaration":
            # The parser is shown `let` instead of `using`.
            is_let = source.startswith(b"let", statement.start_byte)
            found.update((get_node_text(name, source), is_let) for name in get_bound_names(statement))
        elif kind in FUNCTION_DECLARATIONS or kind in CLASS_DECLARATIONS:
            found[get_node_text(get_field(statement, "name"), source)] = True
    if holds_vars and source.find(b"var", *node.byte_range) >= 0:
        for declaration in find_var_declarations(node):
            declared = get_bound_names(declaration.child_by_field_name("left") or declaration)
            found.update((get_node_text(name, source), True) for name in declared)
    return found


def find_captures(node: Node, outer_scope: Scope, source: bytes) -> list[Capture] | None:
    """Returns what a function or a class captures from `outer_scope`, or None if that cannot be restored.

    A name that an inner scope hides may be listed too, which does no harm.
    """
    kind = node.type
    if kind == "arrow_function" and _NEW_TARGET.search(source, *node.byte_range):
        return None
    own = get_parameter_names(node, source) if kind in FUNCTIONS else {}
    if kind in CLASSES and (name := node.child_by_field_name("name")):
        own[get_node_text(name, source)] = False
    settled = {
        b"$repl",
        *own,
        *(_get_private_names(node, source) if kind in CLASSES and outer_scope.enclosing_class else ()),
    }
    found: dict[bytes, Capture] = {}
    start = get_field(node, "name").end_byte if kind in FUNCTION_DECLARATIONS else node.start_byte
    has_locals = (
        outer_scope.has_locals or outer_scope.enclosing_class or source.find(b"$repl$", start, node.end_byte) >= 0
    )
    for match in (_NAME if has_locals else _SPECIAL_NAME).finditer(source, start, node.end_byte):
        word = match[0]
        if word in settled:
            continue
        scope = outer_scope.find(word)
        if not (scope or word in _FROM_OWNER or word == b"eval" or word in outer_scope.private_names):
            settled.add(word)
            continue
        use = node.descendant_for_byte_range(*match.span())
        if not use or use.byte_range != match.span() or use.type in _NOT_NAMES:
            continue
        if word == b"eval":
            return None
        if word in _FROM_OWNER:
            borrows = kind == "arrow_function" or (word == b"super" and kind == "method_definition")
            if not borrows or _has_inner_owner(node, use):
                continue
            if word != b"this":
                return None
            found[word] = Capture(word, word)
        elif word in outer_scope.private_names:
            # Only code inside a class can use its private names, so it is rebuilt there.
            if (
                not outer_scope.enclosing_class
                or outer_scope.find(outer_scope.enclosing_class[1]) is not outer_scope.enclosing_class[0]
            ):
                return None
            home, home_name = outer_scope.enclosing_class
            found[home_name] = Capture(home_name, b"#%b:%d" % (home_name, home.depth))
        elif scope:
            is_variable = scope.names[word]
            found.setdefault(word, Capture(word, b"%b:%d" % (word, scope.depth) if is_variable else word, is_variable))
        else:
            continue
        settled.add(word)
    return list(found.values())


def _has_inner_owner(function: Node, use: Node) -> bool:
    """Returns whether a function or a class within `function` gives `use` its meaning."""
    node = function.child_with_descendant(use)
    while node and node != use:
        if node.type in _OWNERS:
            # A member's computed key still belongs to the code outside.
            return not _is_in_computed_key(node, use)
        node = node.child_with_descendant(use)
    return False


def _is_in_computed_key(owner: Node, use: Node) -> bool:
    member = owner.child_with_descendant(use) if owner.type == "class_body" else owner
    key = member and member.child_by_field_name("name")
    return bool(key and key.start_byte <= use.start_byte < key.end_byte)


def build_accessor(captured: list[Capture]) -> bytes:
    """Returns an arrow that gives what was captured as a list and, given such a list, sets the variables from it."""
    values = b"[%b]" % b",".join(capture.name for capture in captured)
    writes = [b"%b=$repl[%d]" % (capture.name, index) for index, capture in enumerate(captured) if capture.is_variable]
    return b"$repl=>$repl?(%b):%b" % (b",".join(writes), values) if writes else b"()=>" + values
