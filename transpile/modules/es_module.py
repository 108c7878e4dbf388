"""Turns an ES module into a generator function. Its first step passes its exports, and its second runs it.

    import { a as b } from "./a"        (function*($repl$module,$repl$i){"use strict";
    export let count = b()              $repl$module.getters={"count":()=>count,"default":()=>$repl$default};yield;
    export default count                       let count = (0,$repl$i.b)()
                                        const $repl$default={default:count}.default;})

So functions are hoisted before any module of a cycle runs, and bindings are live. The guest fills `$repl$i`.
"""

import json
from typing import Any

from tree_sitter import Node

from jsrepl.transpile.cell.hidden import wrap_hidden
from jsrepl.transpile.cell.import_clauses import get_name, read_imports, read_specifiers
from jsrepl.transpile.erase.imports import erase_export_keywords
from jsrepl.transpile.erase.scopes import find_references, get_declared_names
from jsrepl.transpile.parse.nodes import (
    find_token,
    find_var_declarations,
    get_code_end,
    get_declaration,
    get_named_children,
)
from jsrepl.transpile.parse.nodes import get_bound_names as names_bound_by
from jsrepl.transpile.parse.unit import Unit

_DEFAULT = "$repl$default"
_STATEMENT_LISTS = ("program", "statement_block", "switch_case", "switch_default")


class EsModule:
    """Rewrites a module's imports and exports, and notes what the guest needs to link it."""

    def __init__(self, unit: Unit, type_exports: list[str], *, is_typescript: bool) -> None:
        self._unit = unit
        self._types = type_exports
        # Each specifier, by where it first stands.
        self._requests: list[tuple[int, str]] = []
        # Local or exported name -> [specifier, the name there, or None for the whole module].
        self._imports: dict[str, tuple[str, str | None]] = {}
        self._reexports: dict[str, tuple[str, str | None]] = {}
        self._stars: list[str] = []
        # Exported name -> local name.
        self._exports: dict[str, str] = {}
        self._statements = [node for node in get_named_children(unit.root) if not unit.is_erased(*node.byte_range)]
        self._default_value: tuple[Node, Node] | None = None
        for statement in self._statements:
            if statement.type == "export_statement":
                self._rewrite_export(statement)
        self._rewrite_imports(drops_unused=is_typescript)

    def finish(self, *, is_async: bool) -> tuple[str, dict[str, Any]]:
        """Returns the script, and the facts for linking it. Other passes come before this."""
        unit = self._unit
        if self._default_value:
            statement, value = self._default_value
            # The property names an anonymous function "default".
            unit.wrap_span(
                statement.start_byte, get_code_end(value), b";const %b={default:" % _DEFAULT.encode(), b"}.default;"
            )
        variables, constants = self._get_declared_names()
        for exported, local in list(self._exports.items()):
            if local in self._imports:
                self._reexports[exported] = self._imports[self._exports.pop(exported)]
            elif local not in variables and local not in constants:
                self._types.append(exported)
                del self._exports[exported]
        getters = ",".join(f"{json.dumps(exported)}:()=>{local}" for exported, local in self._exports.items())
        head = f'({"async " * is_async}function*($repl$module,$repl$i){{"use strict";'
        script = f"{head}$repl$module.getters={{__proto__:null,{getters}}};yield;{unit.render()}\n}})"
        return script, {
            "kind": "async" if is_async else "module",
            "requests": list(dict.fromkeys(specifier for _, specifier in sorted(self._requests))),
            "imports": [[name, *origin] for name, origin in self._imports.items()],
            "reexports": self._reexports,
            "stars": self._stars,
            "live": {exported: True for exported, local in self._exports.items() if local in variables},
            "types": self._types,
        }

    def _rewrite_export(self, statement: Node) -> None:
        unit = self._unit
        is_default = find_token(statement, "default") is not None
        if value := statement.child_by_field_name("value"):
            erase_export_keywords(unit, statement)
            self._default_value = statement, value
            self._exports["default"] = _DEFAULT
            return
        if statement.child_by_field_name("declaration"):
            erase_export_keywords(unit, statement)
            names = [get_name(unit, name) for name in get_declared_names(statement)]
            self._exports.update({"default" if is_default else name: name for name in names})
            return
        unit.erase_statement(statement)
        clause = find_token(statement, "export_clause")
        pairs = read_specifiers(unit, clause) if clause else []
        source = statement.child_by_field_name("source")
        if source is None:
            self._exports.update({exported: local for local, exported in pairs})
            return
        specifier = get_name(unit, source)
        if complete := find_token(statement, "namespace_export"):
            self._reexports[get_name(unit, complete.children[-1])] = specifier, None
        elif clause is None:
            self._stars.append(specifier)
        elif get_named_children(clause) and not pairs:
            return
        self._reexports.update({exported: (specifier, name) for name, exported in pairs})
        self._requests.append((statement.start_byte, specifier))

    def _rewrite_imports(self, *, drops_unused: bool) -> None:
        unit = self._unit
        imports = read_imports(unit, self._statements)
        imported = {local.encode() for found in imports for local in found.names}
        uses = (
            [node for node in find_references(unit, unit.root).nodes if unit.get_text(node) in imported]
            if imported
            else []
        )
        uses = [node for node in uses if not unit.is_erased(*node.byte_range)]
        used = {get_name(unit, node) for node in uses} | set(self._exports.values())
        for statement, specifier, names in imports:
            unit.erase_statement(statement)
            # As in tsc, a name that is not used as a value may be a type, so it is not imported.
            retained = {local: (specifier, name) for local, name in names.items() if local in used or not drops_unused}
            if retained or not names:
                self._imports.update(retained)
                self._requests.append((statement.start_byte, specifier))
        for node in uses:
            self._read_from_imports(node)

    def _read_from_imports(self, name: Node) -> None:
        unit, parent = self._unit, name.parent
        before, after = b"$repl$i.", b""
        if name.type != "identifier":
            before = unit.get_text(name) + b":" + before
        elif parent and parent.type == "call_expression" and parent.start_byte == name.start_byte:
            # The comma leaves `this` undefined. The semicolon keeps the line before from being called.
            before, after = b";" * _starts_statement(parent) + b"(0," + before, b")"
        wrap_hidden(unit, *name.byte_range, before, after)

    def _get_declared_names(self) -> tuple[set[str], set[str]]:
        """Returns the top-level names that can be assigned, and the others."""
        unit = self._unit
        variables: set[str] = set()
        constants = {_DEFAULT}
        for statement in self._statements:
            names = {get_name(unit, name) for name in get_declared_names(statement)}
            (variables if find_token(get_declaration(statement), "let") else constants).update(names)
            for declaration in find_var_declarations(statement):
                bound = names_bound_by(declaration.child_by_field_name("left") or declaration)
                variables.update(get_name(unit, name) for name in bound)
        return variables, constants


def _starts_statement(node: Node) -> bool:
    while (parent := node.parent) and parent.start_byte == node.start_byte and node.type != "expression_statement":
        node = parent
    return node.type == "expression_statement" and parent is not None and parent.type in _STATEMENT_LISTS
