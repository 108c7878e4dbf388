"""The comments that tell compaction how to rebuild a function or a class. runtime/js/state/marks.js reads them.

    x => x + k        x/*$:e k*/ => x + k         a mark: the function's form, and what it captures
    class A { n = f() }      n = /*$#7 …*/f()     dormant code: it runs only in a class that compaction rebuilds

Stored scripts hold these, so their meaning never changes.
"""

import re

from tree_sitter import Node

from jsrepl.transpile.cell.bindings import Capture, build_accessor, get_node_text
from jsrepl.transpile.cell.hidden import mark_hidden
from jsrepl.transpile.cell.promises import find_returned_values
from jsrepl.transpile.parse.edits import Edits
from jsrepl.transpile.parse.nodes import find_token, get_code_end, get_field, get_named_children

LOOKS_LIKE_A_MARK = re.compile(rb"/\*\$[:#]")
# Evaluating such a key again gives the same, and has no effect.
FIXED_KEY = re.compile(rb'\[\s*(?:Symbol\.\w+|"[^"\\(=*]*")\s*\]')


def _format_mark(form: bytes, captured: list[Capture]) -> bytes:
    return b"/*$:%b*/" % b" ".join([form, *(capture.item for capture in captured)])


def find_mark_offset(function: Node) -> int:
    """Returns the offset after a function's first parenthesis, or after an arrow's bare parameter."""
    parameters = function.child_by_field_name("parameters")
    return parameters.start_byte + 1 if parameters else get_field(function, "parameter").end_byte


def mark_function(edits: Edits, function: Node, form: bytes, captured: list[Capture]) -> None:
    end = find_mark_offset(function)
    edits.wrap_span(end - 1, end, b"", _format_mark(form, captured))


def mark_class(edits: Edits, node: Node, captured: list[Capture]) -> None:
    """Makes a class register itself, and lets compaction evaluate it again with no effect.

    `class A { #n = f() }` becomes `class A {static{$repl.c(this, …)} #n = f() }`, where `…` reaches what the class
    captures and its private fields. Dormant code skips its parent, its initialisers and its constructor.
    """
    source = edits.source
    body = get_field(node, "body")
    keyed = [(member, key) for member in get_named_children(body) if (key := member.child_by_field_name("name"))]
    for _, key in keyed:
        is_computed = key.type == "computed_property_name"
        if b"*/" in get_node_text(key, source) or (is_computed and not FIXED_KEY.fullmatch(source, *key.byte_range)):
            return
        if is_computed and any(capture.name == b"Symbol" for capture in captured):
            return

    def insert_dormant(start: int, end: int, before: bytes, after: bytes) -> None:
        edits.wrap_span(start, end, *(b"/*$#%d %b*/" % (node.start_byte, code) for code in (before, after)))

    private = [
        (member, get_node_text(key, source)) for member, key in keyed if key.type == "private_property_identifier"
    ]
    of_instances = [(member, name) for member, name in private if not find_token(member, "static")]
    of_class = [(member, name) for member, name in private if find_token(member, "static")]
    clauses = find_token(node, "class_heritage")
    heritage = clauses and find_token(clauses, "extends_clause")
    if heritage:
        parent = get_field(heritage, "value")
        insert_dormant(parent.start_byte, get_code_end(parent), b"($repl.quiet.parent??(", b"))")
    form = b"c"
    for member in get_named_children(body):
        if member.type == "class_static_block":
            block = get_field(member, "body")
            insert_dormant(block.start_byte, block.end_byte, b"{if(0)", b"}")
    for member, key in keyed:
        name = get_node_text(key, source)
        if value := member.child_by_field_name("value"):
            if find_token(member, "static"):
                insert_dormant(value.start_byte, get_code_end(value), b"0&&(", b");")
            elif of_instances:
                # The property gives an anonymous function the name that the field would.
                label = b'["%b"]' % name if name[:1] == b"#" else format_key(key, source)
                insert_dormant(value.start_byte, get_code_end(value), b"$repl.quiet.on?0:{%b:" % label, b"}%b;" % label)
        elif name.strip(b"'\"") == b"constructor" and not find_token(member, "static"):
            parameters, block = get_field(member, "parameters"), get_field(member, "body")
            form = b"r" if any(find_returned_values(block)) else form
            if of_instances:
                opening = b"(...$repl$all){if($repl.quiet.on){%breturn}return(" % (b"super();" if heritage else b"")
                insert_dormant(parameters.start_byte, parameters.end_byte, opening, b"=>")
                insert_dormant(block.start_byte, block.end_byte, b"", b")(...$repl$all)}")
    keyword = find_token(node, "class") or node
    edits.wrap_span(
        keyword.start_byte, keyword.end_byte, b"", _format_mark(form, captured) + b"/*$#%d */" % node.start_byte
    )
    arguments = b",".join(
        [build_accessor(captured), _build_fields_accessor(of_instances), _build_fields_accessor(of_class)]
    )
    edits.wrap_span(body.start_byte, body.start_byte + 1, b"", mark_hidden(b"static{$repl.c(this,%b)}" % arguments))


def format_key(key: Node, source: bytes) -> bytes:
    """Returns a key in brackets, as it can stand both in an object and after one."""
    text = get_node_text(key, source)
    if key.type == "computed_property_name":
        return text
    return b"[%b]" % text if key.type in ("string", "number") else b'["%b"]' % text


def _build_fields_accessor(members: list[tuple[Node, bytes]]) -> bytes:
    """Returns an arrow that gives an object's private fields, or sets them.

    For an object that has none, it gives false.
    """
    if not members:
        return b"null"
    names = [name for member, name in members if member.type != "method_definition"]
    reads = b",".join(b"o.%b" % name for name in names)
    writes = b"".join(b"o.%b=v[%d]," % (name, index) for index, name in enumerate(names))
    return b"(o,v)=>%b in o&&(v?(%bv):[%b])" % (members[0][1], writes, reads)
