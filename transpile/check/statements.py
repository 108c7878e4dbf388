"""Analyses statements: the scopes that they open, and the guards that they put around their parts."""

from collections.abc import Iterable

from tree_sitter import Node

from jsrepl.transpile.check.abstract_values import UNSET, AbstractValue
from jsrepl.transpile.check.analysis import CAUGHT, CONDITIONAL, UNCALLED
from jsrepl.transpile.check.functions import hoist_vars, visit_function
from jsrepl.transpile.check.operators import visit_condition
from jsrepl.transpile.check.patterns import bind_target
from jsrepl.transpile.check.walker import Walker, await_value
from jsrepl.transpile.erase.scopes import get_declared_names
from jsrepl.transpile.parse.grammar import get_field_id, get_kind_id, get_kind_ids
from jsrepl.transpile.parse.nodes import (
    FUNCTION_DECLARATIONS,
    find_token,
    get_bound_names,
    get_declaration,
    get_field,
    get_named_children,
)

_LEXICAL = get_kind_id("lexical_declaration")
_DECLARATOR = get_kind_id("variable_declarator")
_IDENTIFIER = get_kind_id("identifier")
_VALUE = get_field_id("value")
_DECLARES = get_kind_ids(
    "function_declaration generator_function_declaration class_declaration abstract_class_declaration "
    "enum_declaration export_statement import_alias internal_module module"
)
_EXPRESSION = get_kind_id("expression_statement")
_NAMESPACE = get_kind_id("internal_module")
_IMPORT = get_kind_id("import_statement")


def visit_program(walker: Walker, node: Node) -> None:
    walker.enter_scope({})
    hoist_vars(walker, node)
    visit_block(walker, node)


def visit_block(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `{ … }`"""
    statements = node.children
    outer = walker.enter_scope({}), walker.block_end
    walker.block_end = node.end_byte
    _hoist(walker, statements)
    visitors = walker.visitors
    for statement in statements:
        if visitor := visitors[statement.kind_id]:
            visitor(walker, statement)
    walker.scopes, walker.block_end = outer
    return None


def _hoist(walker: Walker, statements: Iterable[Node]) -> None:
    """Declares a block's names before its first statement, since a function may use one that comes later."""
    names, source = walker.scopes[0], walker.source
    for statement in statements:
        kind = statement.kind_id
        if kind == _LEXICAL:
            for declarator in statement.children:
                if declarator.kind_id == _DECLARATOR:
                    target = declarator.children[0]
                    for name in (target,) if target.kind_id == _IDENTIFIER else get_bound_names(target):
                        names[source[name.start_byte : name.end_byte].decode()] = None
        elif kind in _DECLARES or (kind == _EXPRESSION and statement.children[0].kind_id == _NAMESPACE):
            declaration = get_declaration(statement)
            value = visit_function(walker, declaration) if declaration.type in FUNCTION_DECLARATIONS else None
            for name in get_declared_names(statement):
                walker.declare(walker.get_text(name), value)
        elif kind == _IMPORT:
            _declare_imports(walker, statement)


def _declare_imports(walker: Walker, statement: Node) -> None:
    """Analyses `import a, { b as c } from "…"`. To declare `b` as well does no harm."""
    walker.analysis.imports |= not find_token(statement, "type")
    pending = [statement]
    while pending:
        node = pending.pop()
        if node.kind_id == _IDENTIFIER:
            walker.declare(walker.get_text(node), None)
        pending += node.children


def visit_lexical(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `const a = …, b = …`, and the same with `let`."""
    for declarator in node.children:
        if declarator.kind_id == _DECLARATOR:
            target, written = declarator.children[0], declarator.child_by_field_id(_VALUE)
            value = walker.visit(written) if written else UNSET
            if target.kind_id == _IDENTIFIER:
                walker.declare(walker.get_text(target), value)
            else:
                bind_target(walker, target, value, declares=True)
    return None


def visit_var(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `var a = …`, which assigns to a name that is already hoisted."""
    for declarator in get_named_children(node):
        if value := declarator.child_by_field_id(_VALUE):
            bind_target(walker, declarator.children[0], walker.visit(value), declares=False)
    return None


def visit_if(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `if (a) … else …`"""
    visit_condition(walker, get_field(node, "condition"))
    captured = get_field(node, "consequence")
    walker.visit_guarded(captured, CONDITIONAL)
    if otherwise := node.child_by_field_name("alternative"):
        walker.visit_guarded(otherwise, CONDITIONAL)
        walker.analysis.branches.append((captured.byte_range, otherwise.byte_range))
    elif walker.may_have_returned or walker.may_have_jumped:
        walker.analysis.branches.append((captured.byte_range, (node.end_byte, walker.block_end)))
    return None


def visit_switch(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `switch (a) { case …: … }`"""
    subject = get_field(node, "value")
    walker.use_as_data(walker.visit(subject), subject)
    body = get_field(node, "body")
    walker.analysis.choices.append(body.byte_range)
    outer = walker.enter_scope({}), walker.may_have_jumped
    _hoist(walker, [statement for case in body.children for statement in case.children])
    walker.visit_guarded(body, CONDITIONAL)
    walker.scopes, walker.may_have_jumped = outer
    return None


def visit_loop(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `for (…; …; …) …`, `while (…) …` and `do … while (…)`. A loop is no guard: its body is meant to run."""
    outer = walker.enter_scope({}), walker.may_have_jumped
    condition = node.child_by_field_name("condition")
    _hoist(walker, node.children)
    for part in get_named_children(node):
        if part == condition:
            visit_condition(walker, part)
        else:
            walker.visit(part)
    walker.scopes, walker.may_have_jumped = outer
    return None


def visit_for_each(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `for (const a of b) …`, `for await (…)` and `for (const a in b) …`"""
    subject = get_field(node, "right")
    value = walker.visit(subject)
    if get_field(node, "operator").type == "of":
        element = walker.read_element(value, subject)
        element = await_value(element) if find_token(node, "await") else element
    else:
        walker.analysis.lists_tools |= value == "tools"
        walker.read_element(value, subject)
        element = None
    outer = walker.enter_scope({}), walker.may_have_jumped
    keyword = node.child_by_field_name("kind")
    bind_target(walker, get_field(node, "left"), element, declares=keyword is not None and keyword.type != "var")
    walker.visit(get_field(node, "body"))
    walker.scopes, walker.may_have_jumped = outer
    return None


def visit_try(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `try { … } catch (error) { … } finally { … }`"""
    handler = node.child_by_field_name("handler")
    walker.visit_guarded(get_field(node, "body"), CAUGHT if handler else walker.guard)
    if handler:
        walker.analysis.fallbacks.append(((node.start_byte, handler.start_byte), handler.byte_range))
        outer = walker.enter_scope({})
        if parameter := handler.child_by_field_name("parameter"):
            bind_target(walker, parameter, None, declares=True)
        walker.visit_guarded(get_field(handler, "body"), CONDITIONAL)
        walker.scopes = outer
    if finalizer := node.child_by_field_name("finalizer"):
        walker.visit(finalizer)
    return None


def visit_return(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `return a`"""
    value = get_named_children(node)
    walker.returns.append(walker.visit(value[0]) if value else None)
    walker.may_have_returned = True
    return None


def visit_jump(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `break` and `continue`"""
    walker.may_have_jumped = True
    return None


def visit_declared_object(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `enum A {…}` and `namespace A {…}`, whose members see names from other declarations of `A`."""
    outer = walker.enter_scope({})
    walker.visit_guarded(get_field(node, "body"), UNCALLED)
    walker.scopes = outer
    return None


def visit_export(walker: Walker, node: Node) -> AbstractValue:
    """Analyses `export const a = …` and `export default a`, which a cell takes without the keywords."""
    if inner := node.child_by_field_name("declaration") or node.child_by_field_id(_VALUE):
        walker.visit(inner)
    return None
