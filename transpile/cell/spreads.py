"""Lets the variadic built-ins take more than the 65,535 arguments that QuickJS allows in one call.

    Math.max(0, ...values)          $repl.variadic(Math,"max").max([0, ...values])
    rows.push(...page)              $repl.variadic(rows,"push").push([...page])
    Math.max.apply(null, values)    $repl.variadic(Math.max,"apply").apply([null, values])

The other half is runtime/js/core/variadic.js, which calls any other method of such a name as usual.
"""

import re

from tree_sitter import Node

from jsrepl.transpile.cell.hidden import can_wrap_object, wrap_hidden
from jsrepl.transpile.parse.nodes import find_token, get_code_end, get_field
from jsrepl.transpile.parse.unit import Unit

_METHODS = rb"(?:max|min|push|unshift|concat|fromCharCode|fromCodePoint)"
# The group is the name of the method that is called.
_SPREAD_CALL = re.compile(rb"\.\s*+(%b)\s*+\(" % _METHODS)
_APPLY_CALL = re.compile(rb"\.%b\.(apply)\(" % _METHODS)


def mark_variadic_calls(unit: Unit) -> None:
    if b"..." in unit.source:
        for call in _find_calls(unit, _SPREAD_CALL):
            if find_token(get_field(call, "arguments"), "spread_element"):
                _pass_arguments_as_array(unit, call)
    if b".apply(" in unit.source:
        for call in _find_calls(unit, _APPLY_CALL):
            _pass_arguments_as_array(unit, call)


def _find_calls(unit: Unit, pattern: re.Pattern[bytes]) -> list[Node]:
    calls = []
    for match in pattern.finditer(unit.output):
        name = unit.get_node_at(match.start(1))
        member = name.parent if name.type == "property_identifier" else None
        if member and member.type == "member_expression" and can_wrap_object(unit, member):
            call = member.parent
            if call and call.type == "call_expression":
                calls.append(call)
    return calls


def _pass_arguments_as_array(unit: Unit, call: Node) -> None:
    member, arguments = get_field(call, "function"), get_field(call, "arguments")
    receiver, name = get_field(member, "object"), unit.get_text(get_field(member, "property"))
    wrap_hidden(unit, receiver.start_byte, get_code_end(receiver), b"$repl.variadic(", b',"%b")' % name)
    wrap_hidden(unit, arguments.start_byte, arguments.start_byte + 1, b"", b"[")
    wrap_hidden(unit, arguments.end_byte - 1, arguments.end_byte, b"]", b"")
