"""The one walk over the tree, which erases types and hands each piece of syntax to its visitor.

    function f(this: T, a?: number): void {}   interface I {}   let b!: string
    function f(         a         )       {}   ;                let b

A visitor edits its node and returns the children that are still to be visited. The walk goes a level at a time, so it
never recurses, and it never enters a type.
"""

from collections.abc import Callable, Sequence

from tree_sitter import Node

from jsrepl.transpile.erase import expressions, imports
from jsrepl.transpile.lower import classes
from jsrepl.transpile.parse.grammar import LANGUAGE, get_kind_id, get_kind_ids
from jsrepl.transpile.parse.lexer import Lexer
from jsrepl.transpile.parse.nodes import find_token, get_field
from jsrepl.transpile.parse.unit import Unit

MAX_DEPTH = 2500
_STATEMENTS_AT_ONCE = 32

type Visitor = Callable[[Unit, Node], Sequence[Node]]

_TOKENS = frozenset(kind for kind in range(LANGUAGE.node_kind_count) if not LANGUAGE.node_kind_is_named(kind))
_LEAVES = _TOKENS | get_kind_ids(
    "identifier property_identifier shorthand_property_identifier shorthand_property_identifier_pattern "
    "private_property_identifier number string string_fragment escape_sequence regex comment this true false null"
)
_TYPES = get_kind_ids("type_annotation type_parameters type_predicate_annotation asserts_annotation")
# The smallest construct that a visitor acts on, `x!`, has three nodes. Smaller expressions are not entered.
_MOST_NODES_WITHOUT_TYPES = [0] * LANGUAGE.node_kind_count
for _kind in get_kind_ids("arguments array member_expression object pair template_substitution"):
    _MOST_NODES_WITHOUT_TYPES[_kind] = 5
_THIS = get_kind_id("this")
_ANNOTATION = get_kind_id("type_annotation")


def erase_types(unit: Unit) -> None:
    """Edits the unit, and notes on it what later passes need. Raises TranspileError for what cannot run."""
    statements = unit.root.children
    if len(statements) <= _STATEMENTS_AT_ONCE:
        return _walk(unit, statements)
    # A node keeps the children that it has listed. Copies let each part's nodes be freed once it is walked.
    for start in range(0, len(statements), _STATEMENTS_AT_ONCE):
        _walk(unit, [node.walk().node or node for node in statements[start : start + _STATEMENTS_AT_ONCE]])


def _walk(unit: Unit, level: list[Node]) -> None:
    # This loop is most of the time that is not parsing, so its commonest cases are written out.
    visitors, output, blanks = _VISITORS, unit.output, unit.blanks
    for _ in range(MAX_DEPTH):
        below: list[Node] = []
        for node in level:
            kind = node.kind_id
            if kind in _LEAVES:
                continue
            if visitor := visitors[kind]:
                below += visitor(unit, node)
            elif kind in _TYPES:
                start, end = node.byte_range
                output[start:end] = blanks[start:end]
            elif node.descendant_count > _MOST_NODES_WITHOUT_TYPES[kind]:
                below += node.children
        if not below:
            return
        level = below
    raise unit.create_error(
        level[0], f"The code nests more than {MAX_DEPTH} levels deep: split it into smaller statements"
    )


def _visit_type_declaration(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `interface I {}`, `type T = U`, `declare …` and an overload's signature"""
    unit.erase_statement(node)
    return ()


def _visit_function(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `function f() {}` and an object's method, which cell/top_level.py may mark"""
    unit.functions.append(node)
    return node.children


def _visit_parameter(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `this: T` among parameters"""
    children = node.children
    if children[0].kind_id != _THIS:
        return children
    after = Lexer(unit.masked, node.end_byte)
    unit.erase_span(node.start_byte, after.end if after.token == b"," else node.end_byte)
    return ()


def _visit_optional_parameter(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `a?: T`"""
    unit.erase(find_token(node, "?") or node)
    return node.children


def _visit_declarator(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `let a!: T`"""
    children = node.children
    # Only a declarator without a value can have a `!`.
    if children[-1].kind_id == _ANNOTATION and (mark := find_token(node, "!")):
        unit.erase(mark)
    return children


def _visit_misplaced_modifier(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `private a`, outside a class"""
    if not unit.is_erased(*node.byte_range):
        word = unit.get_text(node).decode()
        raise unit.create_error(node, f"`{word}` belongs on a class member or a constructor's parameter: remove it")
    return ()


def _visit_parameter_decorator(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `@d a` among parameters"""
    raise unit.create_error(node, "Standard decorators apply to classes and their members only: remove this one")


def _visit_enum(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `enum E {}`, which lower/objects.py rewrites after the walk"""
    unit.declared_objects.append(node)
    return (get_field(node, "body"),)


def _visit_namespace(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `namespace N {}`, likewise"""
    body = node.child_by_field_name("body")
    if body is None:
        unit.ambiguous_offsets.append(node.start_byte)
        return ()
    unit.declared_objects.append(node)
    return (body,)


def _visit_import_alias(unit: Unit, node: Node) -> Sequence[Node]:
    """Visits `import a = N.b`, likewise"""
    unit.declared_objects.append(node)
    return ()


_VISITORS: list[Visitor | None] = [None] * LANGUAGE.node_kind_count
_BY_KIND: dict[Visitor, str] = {
    _visit_type_declaration: "interface_declaration type_alias_declaration ambient_declaration function_signature",
    _visit_function: "function_declaration function_expression generator_function generator_function_declaration "
    "method_definition",
    _visit_parameter: "required_parameter",
    _visit_optional_parameter: "optional_parameter",
    _visit_declarator: "variable_declarator",
    _visit_misplaced_modifier: "accessibility_modifier override_modifier",
    _visit_parameter_decorator: "decorator",
    _visit_enum: "enum_declaration",
    _visit_namespace: "internal_module module",
    _visit_import_alias: "import_alias",
    classes.visit_class: "class class_declaration abstract_class_declaration",
    expressions.visit_angle_assertion: "type_assertion",
    expressions.visit_arrow: "arrow_function",
    expressions.visit_assertion: "as_expression satisfies_expression",
    expressions.visit_await: "await_expression",
    expressions.visit_binary: "binary_expression",
    expressions.visit_non_null: "non_null_expression",
    expressions.visit_parentheses: "parenthesized_expression",
    expressions.visit_type_arguments: "type_arguments",
    expressions.visit_update: "update_expression",
    imports.visit_export: "export_statement",
    imports.visit_import: "import_statement",
}
for _visitor, _kinds in _BY_KIND.items():
    for _kind in get_kind_ids(_kinds):
        _VISITORS[_kind] = _visitor
