"""The visitor for each kind of syntax, and `analyze_cell`, which runs the traversal."""

from collections.abc import Set as AbstractSet

from jsrepl.transpile.check import functions, invocations, operators, statements
from jsrepl.transpile.check.analysis import UNCALLED, CellAnalysis, PromiseMisuse
from jsrepl.transpile.check.literals import LiteralReader
from jsrepl.transpile.check.walker import Visit, Walker
from jsrepl.transpile.parse.grammar import LANGUAGE, get_kind_ids
from jsrepl.transpile.parse.unit import Unit

# A kind that is not here is a type, a token or a literal, or holds nothing that runs.
_BY_KIND: dict[Visit, str] = {
    Walker.look_up: "identifier",
    functions.visit_class: "class class_declaration abstract_class_declaration",
    functions.visit_function: "arrow_function function_expression generator_function method_definition",
    functions.visit_this: "this",
    invocations.visit_call: "call_expression",
    invocations.visit_new: "new_expression",
    operators.visit_array: "array",
    operators.visit_assertion: "as_expression satisfies_expression",
    operators.visit_assignment: "assignment_expression",
    operators.visit_augmented_assignment: "augmented_assignment_expression",
    operators.visit_await: "await_expression",
    operators.visit_binary: "binary_expression",
    operators.visit_children: (
        "class_body class_heritage class_static_block computed_property_name decorator else_clause enum_assignment "
        "enum_body expression_statement extends_clause finally_clause instantiation_expression labeled_statement "
        "public_field_definition sequence_expression switch_body switch_case switch_default template_substitution "
        "throw_statement type_assertion yield_expression"
    ),
    operators.visit_member: "member_expression",
    operators.visit_non_null: "non_null_expression",
    operators.visit_object: "object",
    operators.visit_parentheses: "parenthesized_expression",
    operators.visit_spread: "spread_element",
    operators.visit_subscript: "subscript_expression",
    operators.visit_template: "template_string",
    operators.visit_ternary: "ternary_expression",
    operators.visit_unary: "unary_expression",
    operators.visit_update: "update_expression",
    statements.visit_block: "statement_block",
    statements.visit_declared_object: "enum_declaration internal_module module",
    statements.visit_export: "export_statement",
    statements.visit_for_each: "for_in_statement",
    statements.visit_if: "if_statement",
    statements.visit_jump: "break_statement continue_statement",
    statements.visit_lexical: "lexical_declaration",
    statements.visit_loop: "do_statement for_statement while_statement",
    statements.visit_return: "return_statement",
    statements.visit_switch: "switch_statement",
    statements.visit_try: "try_statement",
    statements.visit_var: "variable_declaration",
}
_VISITORS: list[Visit | None] = [None] * LANGUAGE.node_kind_count
for _visitor, _kinds in _BY_KIND.items():
    for _kind in get_kind_ids(_kinds):
        _VISITORS[_kind] = _visitor


def analyze_cell(
    unit: Unit, provided: AbstractSet[str], host_globals: AbstractSet[str], untracked: AbstractSet[object]
) -> CellAnalysis | None:
    """Analyses a cell. Returns None if it nests too deeply.

    `provided` are the globals assumed to be the runtime's own, and `host_globals` those of them that call the host.
    The names and functions in `untracked` are assumed to hold any value.
    """
    walker = Walker(unit.source, _VISITORS, provided, host_globals, untracked)
    analysis = walker.analysis
    try:
        statements.visit_program(walker, unit.root)
        walker.guard = UNCALLED
        for closure in walker.closures:  # It grows as they are entered.
            if not closure.is_entered:
                functions.call_closure(walker, closure, ())
        walker.resolve_aliases()
        LiteralReader(walker).record_calls()
    except RecursionError:
        return None
    for promise, key, offset in walker.suspect_promises:
        is_meant = promise.is_handled if key is None else promise.is_altered or key in analysis.expected_absent
        if not is_meant:
            analysis.promise_misuses.append(PromiseMisuse(promise.function, offset, False))
    # A name may be spelled with an escape in one place and without in another.
    has_escaped_name = b"\\u" in unit.source and any(
        "\\" in name for name in analysis.free_names | analysis.declared_names
    )
    analysis.adds_any_global |= walker.loose_global_objects > 0 or has_escaped_name
    return analysis
