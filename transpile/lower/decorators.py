"""Lowers standard decorators and `accessor`, in place, so that each decorator is evaluated where it was written.

    @sealed class A { @log m() {} }

    let A = ((state, A) => (state.decorate([sealed]), class {
      static { A = state.apply(this) }  static [state.add("method", 0, [log], "m")]() {}  m() {}
      static { state.finish() }
    }, A))($repl$decorators("A"))

That is shortened, and the real text stays on the source's lines. `state` comes from decorators.js. A member's
decorators become the computed key of a throwaway method, and static blocks at each end of the body apply them.
"""

from functools import cache
from pathlib import Path

from tree_sitter import Node

from jsrepl.transpile.erase.imports import erase_export_keywords
from jsrepl.transpile.lower.members import Member
from jsrepl.transpile.parse.nodes import (
    ASSERTIONS,
    CLASS_DECLARATIONS,
    FUNCTION_DECLARATIONS,
    find_token,
    get_field,
    get_named_children,
    split_dotted_name,
    unwrap_expression,
)
from jsrepl.transpile.parse.unit import Unit

_STATE = b"$repl$state"
_WITHOUT_OUTER_THIS = FUNCTION_DECLARATIONS | {
    "class_body",
    "decorator",
    "function_expression",
    "generator_function",
    "method_definition",
    "type_annotation",
    "type_arguments",
}


@cache
def _read_helper() -> bytes:
    """Returns decorators.js on one line, so that no line of the source moves."""
    lines = (Path(__file__).with_suffix(".js")).read_bytes().splitlines()
    return b" ".join(line.strip() for line in lines if not line.lstrip().startswith(b"//"))


def lower_class(unit: Unit, node: Node, members: list[Member]) -> list[Node]:
    """Lowers a class's decorators and accessors. Returns the decorators' expressions, which may hold types."""
    parent = node.parent
    assert parent is not None
    statement = parent if parent.type == "export_statement" else node
    decorators = [
        child for container in dict.fromkeys([statement, node]) for child in container.children if _is_decorator(child)
    ]
    name = node.child_by_field_name("name")
    # The state also holds the computed key that an accessor's getter and setter share.
    with_state = [m for m in members if m.decorators or (m.kind == "accessor" and _is_computed(m))]
    for member in members:
        if member.kind == "accessor" and member not in with_state:
            _lower_accessor(unit, member, unit.get_text(member.name), name)
    if not decorators and not with_state:
        return []
    unit.helpers = _read_helper()
    for index, member in enumerate(with_state):
        _lower_member(unit, member, index, name)
    _lower_decorated_class(unit, statement, node, decorators)
    return [
        get_named_children(one)[0] for one in decorators + [one for member in with_state for one in member.decorators]
    ]


def _is_decorator(node: Node) -> bool:
    return node.type == "decorator"


def _is_computed(member: Member) -> bool:
    return member.name.type == "computed_property_name"


def _list_decorators(unit: Unit, decorators: list[Node]) -> None:
    for decorator in decorators:
        unit.set_byte(decorator.start_byte, " ")
        expression = unwrap_expression(get_named_children(decorator)[0])
        if expression.type == "member_expression":
            # `@registry.add` is called with `registry` as its `this`.
            owner = b".".join(map(unit.get_text, split_dotted_name(get_field(expression, "object"))))
            unit.wrap(expression, b"", b".bind(%b)" % owner)
        unit.wrap(decorator, b"", b",")


def _lower_decorated_class(unit: Unit, statement: Node, node: Node, decorators: list[Node]) -> None:
    body = get_field(node, "body")
    identifier = node.child_by_field_name("name")
    # Inside the body the name must mean the decorated class, so the class itself is anonymous.
    variable = unit.get_text(identifier) if identifier else b"$repl$class"
    if identifier:
        unit.erase(identifier)
    _list_decorators(unit, decorators)
    before = b"((%b, %b) => (%b.decorate([" % (_STATE, variable, _STATE)
    after = b', %b))($repl$decorators("%b"))' % (variable, variable if identifier else _infer_class_name(unit, node))
    if decorators:
        unit.wrap(decorators[-1], b"", b"]), ")
        for this in _find_static_this(body):
            unit.replace(this, variable)
    else:
        before += b"]), "
    unit.wrap(
        body.children[0],
        b"",
        b" static { %b = %b.apply(this); } #$repl$start = %b.start(this);" % (variable, _STATE, _STATE),
    )
    unit.wrap(body.children[-1], b"; static { %b.finish(); } " % _STATE)
    scope = statement.parent
    is_exported = statement != node and scope == unit.root and not unit.is_cell
    is_default = any(child.type == "default" for child in statement.children)
    erase_export_keywords(unit, statement)
    if node.type not in CLASS_DECLARATIONS:
        before, after = (b"export default (" if is_exported else b"(") + before, after + b")"
    elif not (unit.is_cell and scope == unit.root):
        before = b"%blet %b = %b" % (b"export " if is_exported and not is_default else b"", variable, before)
        after += b"; export default %b;" % variable if is_exported and is_default else b";"
    unit.wrap_span(statement.start_byte, body.end_byte, before, after)


def _find_static_this(body: Node) -> list[Node]:
    """Returns each `this` in a static initialiser, where it means the class that the decorators returned."""
    pending = [
        member
        for member in body.named_children
        if member.type == "class_static_block"
        or (member.type == "public_field_definition" and find_token(member, "static"))
    ]
    found = []
    while pending:
        node = pending.pop()
        if node.type == "this":
            found.append(node)
        elif node.type not in _WITHOUT_OUTER_THIS:
            pending += node.named_children[:1] if node.type in ASSERTIONS else node.named_children
    return found


def _infer_class_name(unit: Unit, node: Node) -> bytes:
    parent = node.parent
    assert parent is not None
    target = parent.children[0]
    if target.type in ("identifier", "property_identifier") and parent.type != "sequence_expression":
        return unit.get_text(target)
    return b"default" if parent.type == "export_statement" else b""


def _lower_member(unit: Unit, member: Member, index: int, class_name: Node | None) -> None:
    node, name = member.node, member.name
    text = unit.get_text(name)
    static = b"static " if member.is_static else b""
    is_private = name.type == "private_property_identifier"
    if member.kind == "method" and text == b"constructor":
        raise unit.create_error(member.decorators[0], "A constructor cannot be decorated: decorate the class instead")
    if _is_computed(member):
        details = b"void 0"
        unit.wrap(get_named_children(name)[0], b"%b.setKey(%d, " % (_STATE, index), b")")
    elif is_private:
        details = b'"%b", {has: (o) => %b in o, get: (o) => o.%b, set: (o, v) => { o.%b = v; }}' % ((text,) * 4)
    else:
        details = b'"%b"' % text if name.type == "property_identifier" else text
    _list_decorators(unit, member.decorators)
    opening = b'; static [%b.add("%b", %d, [' % (_STATE, member.kind.encode(), member.is_static)
    closing = b"], %b)]() {} " % details
    if member.decorators:
        unit.wrap_span(member.decorators[0].start_byte, member.decorators[-1].end_byte, opening, closing)

    key = b"[%b.key(%d)]" % (_STATE, index)
    after = b""
    if is_private and member.kind != "field":
        # A private method cannot be replaced, so it is defined under a symbol and reached through an accessor.
        unit.replace(name, key)
        after = _build_private_forwarders(member.kind, static, text, b"%b.member(%d)" % (_STATE, index))
    if member.kind == "accessor":
        _lower_accessor(unit, member, key, class_name)
    if member.kind in ("field", "accessor"):
        call = b"%b.init(%d, this, " % (_STATE, index)
        if value := node.child_by_field_name("value"):
            unit.wrap(value, call, b")")
        else:
            unit.wrap(node, b"", b" = %bvoid 0)" % call)
        after += b"%b#$repl$ready%d = %b.ready(%d, this);" % (static, index, _STATE, index)
    unit.wrap(node, b"" if member.decorators else opening + closing, b"; " + after)


def _build_private_forwarders(kind: str, static: bytes, name: bytes, member: bytes) -> bytes:
    if kind == "method":
        return b"%bget %b() { return %b.value; }" % (static, name, member)
    getter = b"%bget %b() { return %b.get.call(this); }" % (static, name, member)
    setter = b"%bset %b(v) { %b.set.call(this, v); }" % (static, name, member)
    return {"getter": getter, "setter": setter}.get(kind, getter + setter)


def _lower_accessor(unit: Unit, member: Member, key: bytes, class_name: Node | None) -> None:
    """Lowers `accessor x = 1` is a getter, a setter and a private field."""
    storage = b"#$repl$%d" % member.name.start_byte
    static = b"static " if member.is_static else b""
    # As under tsc, a subclass reaches its base's static accessor. A decorator may have replaced a named class.
    owner = b"this"
    if member.is_static and key.startswith(b"[" + _STATE):
        owner = _STATE + b".original()"
    elif member.is_static and class_name:
        owner = b"(%b in this ? this : %b)" % (storage, unit.get_text(class_name))
    slot = b"%b.%b" % (owner, storage)
    unit.wrap(
        member.name,
        b"get ",
        b"() { return %b; } %bset %b(v) { %b = v; } %b%b" % (slot, static, key, slot, static, storage),
    )
