"""Makes a cell return its completion value, as `eval` would give it. A final `{…}` that can be an object is one.

    a; b + 1                a; return (b + 1)
    { a, b }                return ({ a, b })
    if (a) b; else c        if (a) $repl$value=(0,b); else $repl$value=(0,c)

In the last form, the script ends by returning `$repl$value`.
"""

import re

from tree_sitter import Node

from jsrepl.transpile.parse.grammar import parse
from jsrepl.transpile.parse.nodes import (
    LOOPS,
    VARIABLE_DECLARATIONS,
    find_token,
    get_declaration,
    get_field,
    get_named_children,
)
from jsrepl.transpile.parse.unit import Unit

VALUE = b"$repl$value"
_RESET = VALUE + b"=void 0;"
_JUMP = re.compile(rb"break|continue")
_COMPOUND = LOOPS | {"if_statement", "try_statement", "switch_statement"}


def capture_value(unit: Unit, statements: list[Node]) -> bool:
    """Makes the last statements return their value or store it in VALUE. True when they store it."""
    if not statements:
        return False
    if (
        expression := _get_completion_expression(statements[-1]) or _find_object_in_braces(unit, statements)
    ) is not None:
        unit.wrap(expression, b"return (", b")")
        return False
    # Each entry is a run of statements, and whether VALUE may hold something when the run starts.
    pending = [(statements, False)]
    while pending:
        run, is_set = pending.pop()
        _capture_run(unit, run, is_set, pending)
    return True


def _find_object_in_braces(unit: Unit, statements: list[Node]) -> Node | None:
    """Returns the last statement, when it is a block such as `{ a, b }` that is also an object."""
    block = statements[-1]
    if block.type != "statement_block":
        return None
    inside = get_named_children(block)
    if not inside:
        return block if len(statements) == 1 else None
    first = inside[0].children[0].type
    if len(inside) > 1 or first not in ("identifier", "sequence_expression", "statement_identifier"):
        return None
    alone = parse(b"(%b\n)" % unit.masked[block.start_byte : block.end_byte])
    return block if alone is not None and not alone.has_error else None


def _capture_run(unit: Unit, run: list[Node], is_set: bool, pending: list[tuple[list[Node], bool]]) -> None:
    """Works back from the end of a run. Only a jump lets a statement before the last valued one decide."""
    run = list(run)
    jumps = False
    while run:
        statement = inner = run.pop()
        if inner.type in VARIABLE_DECLARATIONS:
            continue
        while inner.type == "labeled_statement":
            inner = get_field(inner, "body")
        if inner.type == "statement_block":
            run += get_named_children(inner)
        elif inner.type in ("break_statement", "continue_statement"):
            jumps = True
        elif (expression := _get_completion_expression(inner)) is not None:
            # The comma keeps an anonymous function from being named after the variable.
            unit.wrap(expression, VALUE + b"=(0,", b")")
            if not jumps and not _has_jumps(unit, run):
                return
            jumps = True
        elif inner.type in _COMPOUND:
            jumps = jumps or _has_jumps(unit, run)
            if is_set or jumps:
                unit.wrap(statement, b"{" + _RESET, b"}")
            pending += _get_branches(unit, inner)
            if not jumps:
                return


def _has_jumps(unit: Unit, run: list[Node]) -> bool:
    if not run or (run[0].parent == unit.root and run[-1].parent == unit.root):
        return False
    return _JUMP.search(unit.source, run[0].start_byte, run[-1].end_byte) is not None


def _get_branches(unit: Unit, statement: Node) -> list[tuple[list[Node], bool]]:
    match statement.type:
        case "if_statement":
            otherwise = statement.child_by_field_name("alternative")
            return [
                ([get_field(statement, "consequence")], False),
                (get_named_children(otherwise) if otherwise else [], False),
            ]
        case "try_statement":
            blocks = [get_field(statement, "body")]
            if handler := statement.child_by_field_name("handler"):
                blocks.append(get_field(handler, "body"))
                unit.wrap(blocks[1].children[0], b"", _RESET)
            return [([block], False) for block in blocks]
        case "switch_statement":
            return [
                (case.children_by_field_name("body"), True) for case in get_named_children(get_field(statement, "body"))
            ]
        case _:
            return [([get_field(statement, "body")], True)]


def _get_completion_expression(statement: Node) -> Node | None:
    """Returns the expression whose value a statement completes with."""
    if statement.type == "export_statement":
        return statement.child_by_field_name("value") if find_token(statement, "default") else None
    if statement.type != "expression_statement" or get_declaration(statement) != statement:
        return None
    return statement.children[0]
