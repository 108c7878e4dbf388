"""Makes code report the rejections that the guest cannot observe (see runtime/js/failures/rejections.js).

    async function f() { a(); return b }    async function f() {try{{ a(); return $repl.returned(b) }}CATCH}
    async (x) => b                          async (x) => {try{return $repl.returned(b)}CATCH}
    async ({ id }) => { a() }               async ($0) => {try{var {0:{ id }}=[$0]; { a() }}CATCH}
    new Promise(executor)                   $repl.made(new Promise(executor))
    new Other(executor)                     the same, as is `super(executor)`: it may be an alias or a subclass
    throw value                             throw $repl.thrown(value)
    value.constructor.name                  $repl.examined(value).constructor.name

CATCH is `catch(e){throw $repl.escaped(e)}`. No `await` is added, so microtasks run in the same order.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from jsrepl.transpile.cell.catches import mark_catches
from jsrepl.transpile.cell.hidden import can_wrap_object, follows_new, mark_hidden, wrap_hidden
from jsrepl.transpile.parse.nodes import (
    FUNCTION_DECLARATIONS,
    FUNCTIONS,
    find_token,
    find_var_declarations,
    get_bound_names,
    get_code_end,
    get_field,
    get_named_children,
    unwrap_expression,
)
from jsrepl.transpile.parse.unit import Unit

_BUILT_IN_CLASS = rb"(?:Map|Set|WeakMap|WeakSet|Date|RegExp|URL|URLSearchParams|\w*(?:Array|Error)|Intl\.\w+)"
_KEYWORDS = re.compile(rb"async|throw|new(?! %b\s*\()|super|constructor" % _BUILT_IN_CLASS)
_WORDS = re.compile(rb"[\w$\x80-\xff]+")
_CATCH = b"}catch($repl$e){throw $repl.escaped($repl$e)}"
_NEVER_A_PROMISE = frozenset(
    [
        "array",
        "arrow_function",
        "await_expression",
        "false",
        "null",
        "number",
        "object",
        "string",
        "template_string",
        "true",
        "unary_expression",
        "undefined",
    ]
)
_STATEMENT_PARTS = ("_statement", "_clause", "statement_block", "switch_body", "switch_case", "switch_default")


def mark_promises(unit: Unit) -> None:
    mark_catches(unit)
    if not _KEYWORDS.search(unit.source):
        return
    functions, throws, examined, constructions = [], [], [], []
    for keyword in list(unit.find_tokens(_KEYWORDS, unit.root)):
        node = keyword.parent
        assert node is not None
        if keyword.type == "async" and node.type in FUNCTIONS:
            functions.append(node)
        elif keyword.type == "throw" and node.type == "throw_statement":
            throws.append(get_named_children(node)[0])
        elif keyword.type in ("new", "super") and _may_create_promise(unit, node):
            constructions.append(node)
        elif unit.get_text(keyword) == b"constructor" and _is_constructor_check(unit, node):
            examined.append(get_field(node, "object"))
    # Of two wraps around the same text, the later goes outside.
    for value in constructions:
        _wrap_in_helper(unit, value, b"made")
    for value in examined:
        _wrap_in_helper(unit, value, b"examined")
    for value in throws:
        if value.type != "new_expression":  # An Error knows where it was made.
            _wrap_in_helper(unit, value, b"thrown")
    for function in functions:
        _rewrite_async_function(unit, function)


def _may_create_promise(unit: Unit, call: Node) -> bool:
    """Returns whether `call`, which starts with `new` or `super`, may pass an executor to the Promise constructor."""
    arguments = call.child_by_field_name("arguments")
    if not arguments or follows_new(unit, call):
        return False
    constructor = call.child_by_field_name("constructor") or get_field(call, "function")
    # The tree of `new new A(1)(2)` hides the inner `new`, so its node ends too early.
    if unit.source.count(b"new", call.start_byte, constructor.start_byte) > 1:
        return False
    if unit.get_text(constructor).endswith(b"Promise"):
        return True
    values = [unwrap_expression(value) for value in get_named_children(arguments)]
    if not values:
        return False
    return values[0].type in FUNCTIONS or (len(values) == 1 and values[0].type not in _NEVER_A_PROMISE)


def _is_constructor_check(unit: Unit, member: Node) -> bool:
    """Returns whether this is `x.constructor`, read for its name or to compare it, which handles no promise."""
    user = member.parent
    if member.type != "member_expression" or not user or unit.get_text(get_field(member, "property")) != b"constructor":
        return False
    if not can_wrap_object(unit, member):
        return False
    is_named = user.type == "member_expression" and unit.get_text(get_field(user, "property")) == b"name"
    return is_named or user.type == "binary_expression"


def _wrap_in_helper(unit: Unit, expression: Node, helper: bytes) -> None:
    extra = expression.type == "sequence_expression"
    before = b"$repl.%b(%b" % (helper, b"(" * extra)
    wrap_hidden(unit, expression.start_byte, get_code_end(expression), before, b")" * (1 + extra))


def _rewrite_async_function(unit: Unit, function: Node) -> None:
    body = get_field(function, "body")
    is_block = body.type == "statement_block"
    if is_block and _has_duplicate_function(unit, body):
        return
    # A generator awaits what it returns, and throws to its caller for a bad argument.
    is_generator = find_token(function, "*") is not None
    if not is_generator:
        for value in find_returned_values(body) if is_block else [body]:
            if unwrap_expression(value).type not in _NEVER_A_PROMISE:
                _wrap_in_helper(unit, value, b"returned")
    start, end = body.start_byte, get_code_end(body)
    if not is_generator and _move_parameters(unit, function, body):
        wrap_hidden(unit, start, end, b"" if is_block else b"return(", b")" * (not is_block) + _CATCH + b"}")
    elif is_block:
        wrap_hidden(unit, start, end, b"{try{", _CATCH + b"}")
    else:
        wrap_hidden(unit, start, end, b"{try{return(", b")" + _CATCH + b"}")


def find_returned_values(body: Node) -> Iterator[Node]:
    pending = [body]
    while pending:
        node = pending.pop()
        if node.type == "return_statement":
            yield from get_named_children(node)
        elif node.type.endswith(_STATEMENT_PARTS):
            pending += node.named_children


def _has_duplicate_function(unit: Unit, body: Node) -> bool:
    """Returns whether `body` declares a function twice.

    A function's body may do so, but the `try` block that it would become may not.
    """
    names = [
        unit.get_text(get_field(node, "name")) for node in body.named_children if node.type in FUNCTION_DECLARATIONS
    ]
    if not names:
        return False
    variables = {unit.get_text(name) for name in _find_hoisted_variables(body)}
    return len(set(names)) < len(names) or not variables.isdisjoint(names)


def _find_hoisted_variables(body: Node) -> list[Node]:
    return [
        name
        for node in find_var_declarations(body)
        for name in get_bound_names(node.child_by_field_name("left") or node)
    ]


def _move_parameters(unit: Unit, function: Node, body: Node) -> bool:
    """Moves destructuring that can throw into the `try`, which it then opens. True if so."""
    listed = function.child_by_field_name("parameters")
    if listed is None:
        return False
    parameters = [node for node in get_named_children(listed) if get_field(node, "pattern").type != "this"]
    if not any(map(_may_throw, parameters)):
        return False
    # A `var` of the body would come into the scope of default values.
    words = set(_WORDS.findall(unit.get_text(listed))) if b"=" in unit.get_text(listed) else None
    if words and any(unit.get_text(name) in words for name in _find_hoisted_variables(body)):
        return False
    placeholders, names = [], []
    for index, parameter in enumerate(parameters):
        name = b"$repl$a%d" % index
        names.append(name)
        start, key = parameter.start_byte, b"%d:" % index
        if get_field(parameter, "pattern").type == "rest_pattern":
            placeholders.append(b"..." + name)
            _replace(unit, start, b"...", key)
        else:
            # A default value keeps the parameter out of the function's `length`.
            placeholders.append(name + b"=void 0" * (parameter.child_by_field_name("value") is not None))
            wrap_hidden(unit, start, parameter.end_byte, key, b"")
    arrow = find_token(function, "=>")
    # Where an arrow's head spans lines, a parenthesis may have been moved away from its parameters.
    opens_early, closes_late = (unit.is_erased(at, at + 1) for at in (listed.start_byte, listed.end_byte - 1))
    head = b"%b%b)%b{try{var{" % (b"(" * (not opens_early), b",".join(placeholders), b"=>" * bool(arrow))
    _replace(unit, listed.start_byte, b"(" * (not opens_early), head)
    _replace(
        unit, listed.end_byte - 1, b")" * (not closes_late), b"}=[%b];%b" % (b",".join(names), b"(0" * closes_late)
    )
    if arrow:
        _replace(unit, arrow.start_byte, b"=>", b";")
    return True


def _may_throw(parameter: Node) -> bool:
    default = parameter.child_by_field_name("value")
    is_pattern = get_field(parameter, "pattern").type in ("object_pattern", "array_pattern")
    return is_pattern or (default is not None and default.type not in _NEVER_A_PROMISE)


def _replace(unit: Unit, start: int, old: bytes, new: bytes) -> None:
    unit.erase_span(start, start + len(old))
    unit.wrap_span(start, start + 1, mark_hidden(new, replaces=old), b"")
