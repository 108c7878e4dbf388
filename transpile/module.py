"""Strips the types from a module. It keeps its imports and exports, as under tsc's `verbatimModuleSyntax`."""

from jsrepl.transpile.parse.unit import Unit
from jsrepl.transpile.reading import read_unit


def strip_types(source: str) -> str:
    """Turns a TypeScript module into a JavaScript module with the same lines. Raises TranspileError."""
    return render_module(read_unit(source, is_cell=False))


def render_module(unit: Unit) -> str:
    # Function declarations hoist, so they can follow the last line.
    return unit.render() + (f"\n{unit.helpers.decode()}\n" if unit.helpers else "")
