"""Lowers enums, namespaces and `import a = N.b` to what tsc emits, each part on the line where it was written.

    namespace N { export const a = 1; export function f() { return a } }
    var N; (function (N) { N.a = 1; function f() { return N.a } N.f = f; })(N || (N = {}));

Declarations of one name in one scope merge, and each sees what the others export.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from tree_sitter import Node

from jsrepl.transpile.erase.imports import erase_export_keywords
from jsrepl.transpile.erase.scopes import find_references, get_declared_names, get_name_path
from jsrepl.transpile.lower.enums import get_member_names, lower_members
from jsrepl.transpile.parse.lexer import WORD
from jsrepl.transpile.parse.nodes import (
    CLASS_DECLARATIONS,
    FUNCTION_DECLARATIONS,
    NAMESPACES,
    TYPE_DECLARATIONS,
    VARIABLE_DECLARATIONS,
    find_token,
    get_code_end,
    get_declaration,
    get_field,
    get_named_children,
)
from jsrepl.transpile.parse.unit import Unit

_MAX_NESTING = 16

# A scope's id, then the names that lead from it to an object.
type _Key = tuple[int | bytes, ...]


def lower_objects(unit: Unit) -> None:
    """Lowers all that the walk noted in `unit.declared_objects`. Raises TranspileError if they nest too deeply."""
    _limit_nesting(unit)
    _ObjectLowerer(unit).lower()


def _limit_nesting(unit: Unit) -> None:
    """Raises TranspileError for deep nesting.

    Each level reads all that it holds, so the time is the size times the depth.
    """
    open_ends: list[int] = []
    for node in sorted(unit.declared_objects, key=lambda node: node.start_byte):
        open_ends = [end for end in open_ends if end > node.start_byte]
        open_ends += [node.end_byte] * (len(get_name_path(node)) if node.type in NAMESPACES else 1)
        if len(open_ends) > _MAX_NESTING:
            raise unit.create_error(
                node, f"Namespaces and enums nest more than {_MAX_NESTING} levels deep: use plain objects"
            )


def _has_values(namespace: Node) -> bool:
    pending = [namespace]
    while pending:
        for statement in get_named_children(get_field(pending.pop(), "body")):
            node = get_declaration(statement)
            if node.type in NAMESPACES:
                pending.append(node)
            elif (
                node.type not in ("interface_declaration", "type_alias_declaration")
                and statement.type != "import_alias"
            ):
                return True
    return False


def _get_statement_and_scope(node: Node) -> tuple[Node, Node]:
    parent = node.parent
    assert parent is not None
    if parent.type in ("export_statement", "expression_statement"):
        node, parent = parent, parent.parent
        assert parent is not None
    return node, parent


def _get_exported_names(statement: Node) -> list[Node]:
    if statement.type != "export_statement":
        return []
    node = get_declaration(statement)
    if node.type == "ambient_declaration":
        return get_declared_names(get_named_children(node)[0])
    return [] if node.type in NAMESPACES and not _has_values(node) else get_declared_names(node)


class _ObjectLowerer:
    """The enums and namespaces of one source, with what each exports."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._exports: dict[_Key, set[bytes]] = defaultdict(set)
        # By the id of a namespace's body: its key, and the parameter that holds it.
        self._keys: dict[int, _Key] = {}
        self._parameter_names: dict[int, bytes] = {}
        self._declared: dict[int, set[bytes]] = {}
        # Uses of exported names, by offset. An inner declaration comes later, and wins.
        self._qualified: dict[int, tuple[Node, bytes]] = {}
        self._used_names: dict[int, set[bytes]] = {}
        self._words: set[bytes] = set()
        self._suffixes: dict[bytes, Iterator[int]] = defaultdict(lambda: count(1))

    def lower(self) -> None:
        unit = self._unit
        live = []
        for node in unit.declared_objects:
            statement, scope = _get_statement_and_scope(node)
            if unit.is_erased(node.start_byte, node.start_byte + 2):
                continue
            if node.type in NAMESPACES and not _has_values(node):
                unit.erase_statement(statement)
            else:
                live.append((node, statement, scope))
        live.sort(key=lambda entry: entry[0].start_byte)
        keys = [self._collect_exports(*entry) if entry[0].type != "import_alias" else () for entry in live]
        for (node, statement, scope), key in zip(live, keys, strict=True):
            if node.type == "import_alias":
                self._lower_alias(node, statement, scope)
            else:
                self._lower_object(node, statement, scope, key)
        for start, (use, parameter_name) in self._qualified.items():
            label = b"" if use.type == "identifier" else unit.get_text(use) + b": "
            if not unit.is_erased(*use.byte_range):
                unit.wrap_span(start, start, label + parameter_name + b".", b"")

    def _collect_exports(self, node: Node, statement: Node, scope: Node) -> _Key:
        unit = self._unit
        path = get_name_path(node)
        if path[0].type == "string":
            raise unit.create_error(node, "A module named by a string can only be declared: write `declare module`")
        key = self._keys.get(scope.id, (scope.id,)) if statement.type == "export_statement" else (scope.id,)
        key += (unit.get_text(path[0]),)
        for name in map(unit.get_text, path[1:]):
            self._exports[key].add(name)
            key += (name,)
        body = get_field(node, "body")
        self._keys[body.id] = key
        if node.type in NAMESPACES:
            self._exports[key].update(
                unit.get_text(name) for inner in get_named_children(body) for name in _get_exported_names(inner)
            )
        else:
            self._exports[key].update(get_member_names(unit, body))
        return key

    def _lower_object(self, node: Node, statement: Node, scope: Node, key: _Key) -> None:
        unit = self._unit
        body = get_field(node, "body")
        path = [unit.get_text(name) for name in get_name_path(node)]
        owner = self._parameter_names.get(scope.id) if statement.type == "export_statement" else None
        opening = self._declare(path[0], statement, scope)
        closing = b""
        locals_ = self._get_local_names(body) if node.type in NAMESPACES else set()
        uses = find_references(unit, body)
        for index, name in enumerate(path):
            exported = self._exports[key[: len(key) - len(path) + index + 1]]
            parameter_name = name
            if name in uses.shadowed or name in locals_ or (name in exported and node.type in NAMESPACES):
                parameter_name = self._create_unused_name(name)
            for use in uses.nodes:
                if unit.get_text(use) in exported and unit.get_text(use) not in locals_:
                    self._qualified[use.start_byte] = (use, parameter_name)
            target = b"%b.%b" % (owner, name) if owner else name
            argument = b"%b%b || (%b = {})" % (name + b" = " if owner else b"", target, target)
            opening += b"%b(function (%b) {" % (b" var %b; " % name if index else b"", parameter_name)
            closing = b"})(%b);" % argument + closing
            owner = parameter_name
        unit.erase_span(statement.start_byte, body.start_byte + 1)
        end = get_code_end(body)
        unit.set_byte(end - 1, " ")
        unit.wrap_span(statement.start_byte, end, opening, closing)
        self._parameter_names[body.id] = parameter_name
        if node.type in NAMESPACES:
            self._lower_exports(body, parameter_name)
        else:
            lower_members(unit, body, parameter_name)

    def _create_unused_name(self, name: bytes) -> bytes:
        if not self._words:
            self._words.update(WORD.findall(self._unit.source))
        return next(
            unused for number in self._suffixes[name] if (unused := b"%b_%d" % (name, number)) not in self._words
        )

    def _get_local_names(self, body: Node) -> set[bytes]:
        """Returns what a namespace's body declares as real variables. Exported variables live on the object alone."""
        return {
            self._unit.get_text(name)
            for statement in get_named_children(body)
            if statement.type != "export_statement"
            or get_declaration(statement).type not in (*VARIABLE_DECLARATIONS, "import_alias")
            for name in get_declared_names(statement)
        }

    def _declare(self, name: bytes, statement: Node, scope: Node) -> bytes:
        """Visits the text that declares a name, unless it merges with an earlier declaration."""
        unit = self._unit
        if scope.id not in self._declared:
            siblings = map(get_declaration, scope.named_children)
            mergeable = FUNCTION_DECLARATIONS | CLASS_DECLARATIONS
            self._declared[scope.id] = {
                unit.get_text(get_field(node, "name")) for node in siblings if node.type in mergeable
            }
        if name in self._declared[scope.id]:
            return b";"
        self._declared[scope.id].add(name)
        if scope != unit.root:
            return b"let %b; " % name
        if unit.is_cell:
            unit.object_globals[statement.start_byte] = name
            return b""
        return b"%bvar %b; " % (b"export " if statement.type == "export_statement" else b"", name)

    def _lower_exports(self, body: Node, parameter_name: bytes) -> None:
        unit = self._unit
        for statement in get_named_children(body):
            node = get_declaration(statement)
            if statement.type != "export_statement" or node.type in TYPE_DECLARATIONS:
                continue
            if node == statement:
                raise unit.create_error(statement, "A namespace exports declarations only: put `export` before one")
            erase_export_keywords(unit, statement)
            if node.type in VARIABLE_DECLARATIONS:
                declarators = get_named_children(node)
                unit.erase(node.children[0])
                is_pattern = declarators[0].children[0].type != "identifier"
                before, after = (b";(", b");") if is_pattern else (b"", b";")
                unit.wrap_span(node.start_byte, get_code_end(declarators[-1]), before, after)
            elif node.type in FUNCTION_DECLARATIONS | CLASS_DECLARATIONS:
                name = unit.get_text(get_field(node, "name"))
                unit.wrap(statement, b"", b" %b.%b = %b;" % (parameter_name, name, name))

    def _lower_alias(self, node: Node, statement: Node, scope: Node) -> None:
        """Lowers `import a = B.c` is a variable. One that is never used as a value may name a type, and vanishes.

        A later cell may yet use a cell's own, so that one stays, and is allowed to fail.
        """
        unit = self._unit
        name = get_named_children(node)[0]
        is_global = unit.is_cell and scope == unit.root
        is_unused = statement == node and unit.get_text(name) not in self._get_used_names(scope)
        if is_unused and not is_global:
            unit.erase_statement(statement)
            return
        unit.erase(find_token(node, "import") or node)
        if is_global:
            unit.object_globals[statement.start_byte] = unit.get_text(name)
            if is_unused:
                unit.wrap(node, b"try{", b"}catch{}")
        elif statement == node or scope == unit.root:
            unit.wrap(node, b"var")

    def _get_used_names(self, scope: Node) -> set[bytes]:
        unit = self._unit
        if scope.id not in self._used_names:
            aliases = {get_named_children(node)[0] for node in scope.named_children if node.type == "import_alias"}
            self._used_names[scope.id] = {
                unit.get_text(use) for use in find_references(unit, scope).nodes if use not in aliases
            }
        return self._used_names[scope.id]
