"""Helpers that read the syntax tree: a node's parts, the names in a pattern, and so on. None edits or recurses."""

from tree_sitter import Node

FUNCTION_DECLARATIONS = frozenset({"function_declaration", "generator_function_declaration"})
FUNCTION_EXPRESSIONS = frozenset({"arrow_function", "function_expression", "generator_function"})
FUNCTIONS = FUNCTION_DECLARATIONS | FUNCTION_EXPRESSIONS | {"method_definition"}
CLASS_DECLARATIONS = frozenset({"class_declaration", "abstract_class_declaration"})
VARIABLE_DECLARATIONS = frozenset({"lexical_declaration", "variable_declaration"})
NAMESPACES = frozenset({"internal_module", "module"})
TYPE_DECLARATIONS = frozenset(
    {"interface_declaration", "type_alias_declaration", "ambient_declaration", "function_signature"}
)
ASSERTIONS = frozenset({"as_expression", "satisfies_expression"})
LOOPS = frozenset({"for_statement", "for_in_statement", "while_statement", "do_statement"})
_HOLDS_STATEMENTS = LOOPS | {
    "statement_block",
    "if_statement",
    "else_clause",
    "try_statement",
    "catch_clause",
    "finally_clause",
    "switch_statement",
    "switch_body",
    "switch_case",
    "switch_default",
    "labeled_statement",
    "export_statement",
}


def get_field(node: Node, name: str) -> Node:
    """Returns a child that the grammar guarantees."""
    child = node.child_by_field_name(name)
    assert child is not None, f"{node.type} has no {name}"
    return child


def get_named_children(node: Node) -> list[Node]:
    """Returns the named children, less comments."""
    return [child for child in node.named_children if not child.is_extra]


def find_token(node: Node, kind: str) -> Node | None:
    """Returns the first child of a kind, such as a keyword."""
    for child in node.children:
        if child.type == kind:
            return child
    return None


def get_code_end(node: Node) -> int:
    """Returns where a node's code ends.

    The grammar counts the comment in `function f() {} // why` as part of the function.
    """
    end = node.end_byte
    while (last := node.descendant_for_byte_range(end - 1, end)) and last.is_extra and (container := last.parent):
        end = max(child.end_byte for child in container.children if child.end_byte < end and not child.is_extra)
    return end


def get_declaration(statement: Node) -> Node:
    """Returns the statement without `export`, and without the expression statement that the grammar puts around a
    namespace.
    """
    kind = statement.type
    if kind == "export_statement":
        return statement.child_by_field_name("declaration") or statement
    if kind == "expression_statement" and (inner := statement.children[0]).type == "internal_module":
        return inner
    return statement


def unwrap_expression(expression: Node) -> Node:
    """Returns the expression inside any parentheses and type assertions."""
    while expression.type in ASSERTIONS or expression.type == "parenthesized_expression":
        expression = get_named_children(expression)[0]
    return expression


def split_dotted_name(name: Node) -> list[Node]:
    """Returns the three names of `A.B.C`."""
    path = []
    while name.type in ("nested_identifier", "member_expression"):
        name, last = get_named_children(name)
        path.append(last)
    return [name, *reversed(path)]


def get_bound_names(pattern: Node) -> list[Node]:
    """Returns the names that a declarator, a parameter or a pattern binds, in order."""
    found = []
    pending = [pattern]
    while pending:
        node = pending.pop()
        match node.type:
            case "identifier" | "shorthand_property_identifier_pattern" | "undefined":
                found.append(node)
            case "variable_declarator":
                pending.append(get_field(node, "name"))
            case "required_parameter" | "optional_parameter":
                pending.append(get_field(node, "pattern"))
            case "pair_pattern":
                pending.append(get_field(node, "value"))
            case "assignment_pattern" | "object_assignment_pattern":
                pending.append(get_field(node, "left"))
            case (
                "object_pattern"
                | "array_pattern"
                | "rest_pattern"
                | "formal_parameters"
                | "lexical_declaration"
                | "variable_declaration"
            ):
                pending += reversed(node.named_children)
    return found


def find_var_declarations(statement: Node) -> list[Node]:
    """Returns the `var` statements and `for (var … of …)` loops that hoist out of a statement, in order."""
    found = []
    pending = [statement]
    while pending:
        node = pending.pop()
        kind = node.type
        if kind == "variable_declaration" or (kind == "for_in_statement" and find_token(node, "var")):
            found.append(node)
        if kind in _HOLDS_STATEMENTS:
            pending += reversed(node.named_children)
    return found
