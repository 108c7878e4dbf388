"""Compiles an imported file, of any kind, into one expression that the guest evaluates. Every line keeps its number.

An ES module is rewritten by es_module.py. Any other file is CommonJS, which covers UMD:

    exports.a = require("b")

    (function($repl$module){const require=(name)=>$repl.require($repl$module,name);
    return function(module,exports){exports.a = require("b")}})
"""

import re
from typing import Any, NamedTuple

from tree_sitter import Node

from jsrepl.transpile.cell.awaits import check_awaits
from jsrepl.transpile.cell.closures import register_closures
from jsrepl.transpile.cell.import_clauses import get_name, redirect_dynamic_imports
from jsrepl.transpile.cell.instrumentation import instrument_code
from jsrepl.transpile.errors import TranspileError
from jsrepl.transpile.module import render_module
from jsrepl.transpile.modules.es_module import EsModule
from jsrepl.transpile.parse.nodes import FUNCTIONS, TYPE_DECLARATIONS, find_token, get_named_children
from jsrepl.transpile.parse.unit import Unit
from jsrepl.transpile.reading import read_unit

_AWAIT = re.compile(rb"\bawait\b")
_REQUIRE = re.compile(rb"require")
_HASHBANG = re.compile(r"\A\ufeff?(#!.*)?")
_MODULE_SYNTAX = re.compile(r"(?:^|[;}])\s*(?:import|export)\s*[\s{*\"']", re.MULTILINE)


class CompiledModule(NamedTuple):
    """A module's script, and the facts that the guest links it by (see runtime/js/modules/linking.js)."""

    script: str
    facts: dict[str, Any]


def compile_module(source: str, *, is_typescript: bool) -> CompiledModule:
    """Raises TranspileError for a file that is not valid."""
    script, facts = _lower_module(source, is_typescript)
    closures = register_closures(script)
    return CompiledModule(closures.render() if closures else script, facts)


def _lower_module(source: str, is_typescript: bool) -> CompiledModule:
    source = _HASHBANG.sub("", source, count=1)
    try:
        unit = read_unit(source, is_cell=False)
    except TranspileError:
        if is_typescript or _MODULE_SYNTAX.search(source):
            raise
        # Old JavaScript may use what TypeScript forbids. The engine will say if it is really wrong.
        return _wrap_common_js(source, [])
    # A file with annotations is TypeScript, whatever its name.
    is_typescript = is_typescript or unit.output.count(b":") != unit.source.count(b":")
    has_module_syntax = any(node.type in ("import_statement", "export_statement") for node in unit.root.children)
    type_exports = _find_type_exports(unit)
    if unit.awaits:
        check_awaits(unit)
    if not is_typescript:
        # In JavaScript `a<b>(c)` is two comparisons, so nothing may be erased.
        unit = Unit(unit.source, unit.masked, unit.root, is_cell=False)
    elif unit.declared_objects or unit.helpers:
        # Enums, namespaces and decorators are lowered to text that declares and exports names of its own.
        unit = read_unit(render_module(unit), is_cell=False)

    metas = redirect_dynamic_imports(unit, b"$repl.inModule($repl$module)")
    for meta in metas:
        unit.replace(meta, b"$repl$module.meta")
    is_async = _awaits_at_top_level(unit)
    if has_module_syntax or is_async or metas:
        module = EsModule(unit, type_exports, is_typescript=is_typescript)
        instrument_code(unit)
        return CompiledModule(*module.finish(is_async=is_async))
    instrument_code(unit)
    return _wrap_common_js(unit.render(), _find_required_names(unit))


def _wrap_common_js(text: str, requests: list[str]) -> CompiledModule:
    head = "(function($repl$module){const require=(name)=>$repl.require($repl$module,name);"
    script = f"{head}return function(module,exports){{{text}\n}}}})"
    return CompiledModule(script, {"kind": "commonjs", "requests": requests})


def _find_required_names(unit: Unit) -> list[str]:
    """Returns the names in each `require("…")`. Reading is asynchronous, so these are read before the module runs."""
    names = []
    for name in unit.find_tokens(_REQUIRE, unit.root):
        arguments = name.next_named_sibling if name.type == "identifier" else None
        if (
            arguments
            and arguments.type == "arguments"
            and [node.type for node in get_named_children(arguments)] == ["string"]
        ):
            names.append(unit.get_text(get_named_children(arguments)[0])[1:-1].decode(errors="replace"))
    return list(dict.fromkeys(names))


def _find_type_exports(unit: Unit) -> list[str]:
    """Returns the names of exported types. Importing one of these is no mistake, though there is no value."""
    names = []
    for statement in unit.root.children:
        if statement.type != "export_statement":
            continue
        declaration = statement.child_by_field_name("declaration")
        if declaration and declaration.type in TYPE_DECLARATIONS and (name := declaration.child_by_field_name("name")):
            names.append("default" if find_token(statement, "default") else get_name(unit, name))
        elif clause := find_token(statement, "export_clause"):
            marked = [
                node for node in get_named_children(clause) if find_token(node, "type") or find_token(statement, "type")
            ]
            names += [get_name(unit, get_named_children(node)[-1]) for node in marked]
    return names


def _awaits_at_top_level(unit: Unit) -> bool:
    for match in _AWAIT.finditer(unit.output):
        node: Node | None = unit.get_node_at(match.start())
        if node and (node.is_extra or node.type.endswith(("fragment", "pattern", "identifier"))):
            continue
        while node and node.type not in FUNCTIONS:
            node = node.parent
        if node is None:
            return True
    return False
