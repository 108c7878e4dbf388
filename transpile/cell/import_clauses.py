"""Reads import statements, for cells and modules alike."""

import re
from typing import NamedTuple

from tree_sitter import Node

from jsrepl.transpile.cell.hidden import wrap_hidden
from jsrepl.transpile.parse.nodes import find_token, get_field, get_named_children
from jsrepl.transpile.parse.unit import Unit

_IMPORT = re.compile(rb"import")


class Import(NamedTuple):
    """One import statement."""

    statement: Node
    specifier: str
    # Local name -> the export that it stands for, or None for the whole module.
    names: dict[str, str | None]


def read_imports(unit: Unit, statements: list[Node]) -> list[Import]:
    """Returns the imports of values, less those that are marked `type`."""
    found = []
    for statement in statements:
        if statement.type != "import_statement" or find_token(statement, "type"):
            continue
        required = find_token(statement, "import_require_clause")
        clause = required or find_token(statement, "import_clause")
        names = _read_clause_names(unit, clause) if clause else {}
        only_types = clause and not names and any(map(get_named_children, get_named_children(clause)))
        if only_types:
            unit.erase_statement(statement)
        else:
            found.append(Import(statement, get_name(unit, get_field(required or statement, "source")), names))
    return found


def _read_clause_names(unit: Unit, clause: Node) -> dict[str, str | None]:
    names: dict[str, str | None] = {}
    for part in get_named_children(clause):
        if part.type == "identifier":
            names[get_name(unit, part)] = "default"
        elif part.type == "namespace_import":
            names[get_name(unit, get_named_children(part)[0])] = None
        elif part.type == "named_imports":
            names.update({alias: name for name, alias in read_specifiers(unit, part)})
    return names


def read_specifiers(unit: Unit, braces: Node) -> list[tuple[str, str]]:
    """Reads names: `{ a, b as c, type T }` gives (a, a) and (b, c)."""
    specifiers = [specifier for specifier in get_named_children(braces) if not find_token(specifier, "type")]
    pairs = [(get_field(specifier, "name"), specifier.child_by_field_name("alias")) for specifier in specifiers]
    return [(get_name(unit, name), get_name(unit, alias or name)) for name, alias in pairs]


def get_name(unit: Unit, node: Node) -> str:
    """Returns an identifier's name, or a string's content."""
    text = unit.get_text(node).decode(errors="replace")
    if node.type != "string":
        return text
    if "\\" in text:
        raise unit.create_error(node, "Write this without a backslash: a path has `/` between its parts")
    return text[1:-1]


def redirect_dynamic_imports(unit: Unit, loader: bytes) -> list[Node]:
    """Makes `import(x)` a call of `loader.import`. Returns the uses of `import.meta`."""
    metas = []
    for keyword in list(unit.find_tokens(_IMPORT, unit.root)):
        node = keyword.parent
        if keyword.type != "import" or node is None:
            continue
        if node.type == "import":
            wrap_hidden(unit, *node.byte_range, loader + b".", b"")
        elif node.type == "meta_property":
            metas.append(node)
    return metas
