"""Turns TypeScript into JavaScript. A program keeps its meaning and its lines, or is refused with a TranspileError."""

from jsrepl.transpile.cell.script import CompiledCell, compile_cell, transpile
from jsrepl.transpile.errors import TranspileError
from jsrepl.transpile.module import strip_types

__all__ = ["CompiledCell", "TranspileError", "compile_cell", "strip_types", "transpile"]
