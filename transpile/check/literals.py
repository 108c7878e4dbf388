"""Turns the arguments of calls, as far as they are written out, into Python data."""

from tree_sitter import Node

from jsrepl.transpile.check.abstract_values import AbstractValue, ArrayValue, ObjectLiteral, PromiseValue
from jsrepl.transpile.check.analysis import OPAQUE, PromiseMisuse, ToolUse
from jsrepl.transpile.check.walker import Walker
from jsrepl.transpile.parse.nodes import unwrap_expression

type _KeyPath = tuple[str | int, ...]


class LiteralReader:
    """`{ id, tags: ["a"] }` gives `{"id": OPAQUE, "tags": ["a"]}`.

    It runs after the walk, which by then has seen everything that may change an object held in a variable.
    """

    def __init__(self, walker: Walker) -> None:
        self._walker = walker
        # Reading each once keeps the work linear where objects share parts.
        self._read: set[AbstractValue] = set()
        self._offsets: dict[_KeyPath, int] = {}
        self._has_scalars = False

    def record_calls(self) -> None:
        for function, offset, guard, arguments in self._walker.host_calls:
            self._offsets, self._has_scalars = {}, False
            values = [self._read_value(node, value, ()) for node, value in arguments]
            if function.startswith("tools."):
                use = ToolUse(
                    function, offset, guard, values[0] if values else OPAQUE, self._offsets, self._has_scalars
                )
                self._walker.analysis.tool_uses.append(use)

    def _read_value(self, node: Node | None, value: AbstractValue, key_path: _KeyPath, is_held: bool = False) -> object:
        """Returns `is_held` is for a part of something that came from a variable, through which code may have changed
        it.
        """
        if node is None or (type(value) is ArrayValue and value.may_lack_elements):
            return OPAQUE
        if value is None:
            scalar = self._read_scalar(node)
            self._has_scalars |= scalar is not OPAQUE
            return scalar
        analysis = self._walker.analysis
        promise = value.element if type(value) is ArrayValue else value
        if type(promise) is PromiseValue:
            analysis.promise_misuses.append(PromiseMisuse(promise.function, node.start_byte, promise is not value))
            return OPAQUE
        is_held = is_held or unwrap_expression(node).type not in ("object", "array")
        if value in self._read or (is_held and analysis.adds_any_field):
            return OPAQUE
        if type(value) is ObjectLiteral and not value.is_escaped and "toJSON" not in value.entries:
            self._read.add(value)
            return self._read_object(value, key_path, is_held)
        if type(value) is ArrayValue:
            self._read.add(value)
            # Without `written`, one element stands for all, and it has no node of its own.
            written = value.written or ([(node, value.element)] if type(value.element) is ObjectLiteral else None)
            if written:
                self._offsets.update({(*key_path, index): item.start_byte for index, (item, _) in enumerate(written)})
                return [self._read_value(*item, (*key_path, index), is_held) for index, item in enumerate(written)]
        return OPAQUE

    def _read_object(self, literal: ObjectLiteral, key_path: _KeyPath, is_held: bool) -> dict[str, object]:
        data = {}
        for key, (key_node, node, value) in literal.entries.items():
            # A key whose value is `undefined` is not sent.
            if (node and node.type == "undefined") or (is_held and key in self._walker.analysis.expected_absent):
                continue
            self._offsets[*key_path, key] = key_node.start_byte
            data[key] = self._read_value(node, value, (*key_path, key), is_held)
        return data

    def _read_scalar(self, node: Node) -> object:
        if node.type == "as_expression" and self._walker.get_text(node).endswith("const"):
            node = node.children[0]
        if node.type == "number":
            text = self._walker.get_text(node)
            return int(text) if text.isdigit() and len(text) < 16 else OPAQUE
        string = self._walker.read_string(node)
        return OPAQUE if string is None else string
