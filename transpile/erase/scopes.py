"""Computes which names a scope declares, and which uses of a name refer to something outside every inner scope."""

from collections import Counter
from typing import NamedTuple

from tree_sitter import Node

from jsrepl.transpile.parse.nodes import (
    ASSERTIONS,
    CLASS_DECLARATIONS,
    FUNCTION_DECLARATIONS,
    FUNCTION_EXPRESSIONS,
    FUNCTIONS,
    NAMESPACES,
    TYPE_DECLARATIONS,
    VARIABLE_DECLARATIONS,
    find_token,
    find_var_declarations,
    get_bound_names,
    get_declaration,
    get_field,
    get_named_children,
    split_dotted_name,
)
from jsrepl.transpile.parse.unit import Unit

_USES = frozenset({"identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"})
_NO_VALUES = TYPE_DECLARATIONS | {
    "abstract_method_signature",
    "asserts_annotation",
    "export_clause",
    "implements_clause",
    "import_statement",
    "index_signature",
    "method_signature",
    "type_annotation",
    "type_arguments",
    "type_parameters",
    "type_predicate_annotation",
}
_NAMED = FUNCTION_DECLARATIONS | CLASS_DECLARATIONS | NAMESPACES | {"enum_declaration"}


class References(NamedTuple):
    """What `find_references` finds."""

    # The identifiers that no inner scope binds, with the declarations in the scope itself.
    nodes: list[Node]
    # The names that some inner scope declares.
    shadowed: set[bytes]


def find_references(unit: Unit, scope: Node) -> References:
    """Returns the uses of names within a scope that no scope inside it declares. Names in types do not count."""
    found = References([], set())
    hidden: Counter[bytes] = Counter()
    # A list of names marks the end of the scope that declares them.
    pending: list[Node | list[bytes]] = [*scope.named_children]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            hidden.subtract(node)
        elif (kind := node.type) in _USES:
            if not hidden[unit.get_text(node)]:
                found.nodes.append(node)
        elif kind not in _NO_VALUES:
            if names := [unit.get_text(name) for name in _get_inner_declarations(node)]:
                found.shadowed.update(names)
                hidden.update(names)
                pending.append(names)
            pending += node.named_children[:1] if kind in ASSERTIONS else node.named_children
    return found


def get_declared_names(statement: Node) -> list[Node]:
    """Returns the names that a statement declares in its own block."""
    node = get_declaration(statement)
    if node.type in VARIABLE_DECLARATIONS:
        return get_bound_names(node)
    if node.type == "import_alias":
        return get_named_children(node)[:1]
    return get_name_path(node)[:1] if node.type in _NAMED else []


def get_name_path(declaration: Node) -> list[Node]:
    """Returns the parts of a declaration's name: three for `namespace A.B.C`."""
    return split_dotted_name(get_field(declaration, "name"))


def _get_inner_declarations(node: Node) -> list[Node]:
    kind = node.type
    if kind in FUNCTIONS:
        names = get_bound_names(node.child_by_field_name("parameters") or get_field(node, "parameter"))
        for declaration in find_var_declarations(get_field(node, "body")):
            names += get_bound_names(declaration.child_by_field_name("left") or declaration)
        name = node.child_by_field_name("name")
        return [*names, name] if name and kind in FUNCTION_EXPRESSIONS else names
    if kind == "statement_block":
        return [name for statement in node.named_children for name in get_declared_names(statement)]
    if kind == "switch_body":
        return [
            name for case in node.named_children for inner in case.named_children for name in get_declared_names(inner)
        ]
    if kind == "for_statement":
        return get_declared_names(get_field(node, "initializer"))
    if kind == "for_in_statement" and (find_token(node, "const") or find_token(node, "let")):
        return get_bound_names(get_field(node, "left"))
    if kind == "catch_clause" and (parameter := node.child_by_field_name("parameter")):
        return get_bound_names(parameter)
    if kind == "class" and (name := node.child_by_field_name("name")):
        return [name]
    return []
