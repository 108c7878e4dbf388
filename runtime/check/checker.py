"""Decides whether a cell is refused, and formats the error.

Most cells need one fast pass: a static analysis, and an inspection of the session only if the cell uses its
variables. That pass assumes that no name is reassigned and no built-in replaced, and it samples large arrays. If it
finds anything, a second pass runs without those assumptions, and only its diagnostics are reported.
"""

import itertools
import re
from collections.abc import Set as AbstractSet
from functools import partial

from jsrepl.runtime.check.diagnostics import MAX_DIAGNOSTICS, Diagnostic, iterate_diagnostics
from jsrepl.runtime.check.inspect_globals import GlobalsInfo, inspect_globals
from jsrepl.runtime.host import HostApi
from jsrepl.runtime.operations.driver import Operation, compute, offload
from jsrepl.runtime.pool.handle import WorkerHandle
from jsrepl.runtime.result import CellError, truncate
from jsrepl.runtime.tools.names import TOOL_PREFIX
from jsrepl.transpile import CompiledCell
from jsrepl.transpile.check.analysis import CellAnalysis, Path
from jsrepl.transpile.check.visitors import analyze_cell
from jsrepl.transpile.errors import locate_offset
from jsrepl.transpile.excerpt import format_source_excerpt

# The globals that cells commonly use. Any other is allowed too, but requires inspecting the session.
COMMON_GLOBALS = frozenset(
    [
        "Array",
        "BigInt",
        "Boolean",
        "Buffer",
        "Date",
        "Error",
        "Infinity",
        "Intl",
        "JSON",
        "Map",
        "Math",
        "NaN",
        "Number",
        "Object",
        "Promise",
        "Proxy",
        "RangeError",
        "Reflect",
        "RegExp",
        "Set",
        "String",
        "Symbol",
        "TextDecoder",
        "TextEncoder",
        "TypeError",
        "URL",
        "URLSearchParams",
        "Uint8Array",
        "atob",
        "btoa",
        "clearTimeout",
        "console",
        "crypto",
        "decodeURIComponent",
        "display",
        "encodeURIComponent",
        "globalThis",
        "isFinite",
        "isNaN",
        "jsrepl",
        "parseFloat",
        "parseInt",
        "performance",
        "queueMicrotask",
        "setImmediate",
        "setInterval",
        "setTimeout",
        "structuredClone",
        "tools",
    ]
)


def check_cell(
    compiled: CompiledCell, worker: WorkerHandle, api: HostApi, host_globals: frozenset[str]
) -> Operation[CellError | None]:
    """Returns the error that refuses the cell, or None. Raises CellAbortedError if the worker fails."""
    size = 3 * len(compiled.unit.source)
    analyze = partial(analyze_cell, compiled.unit, COMMON_GLOBALS | host_globals, host_globals)
    analysis = yield from compute(size, partial(analyze, frozenset()))
    if analysis is None:
        return None
    callers = host_globals | {"tools"}
    calls_directly = not callers.isdisjoint(analysis.free_names)
    if not (calls_directly or analysis.calls_session_code or analysis.imports):
        return None
    session = GlobalsInfo()
    if analysis.name_uses:
        names = {name for name, _, _ in analysis.name_uses}
        session = yield from inspect_globals(worker, names, _get_session_reads(analysis), exhaustive=False)
    if not (yield from compute(size, partial(any, iterate_diagnostics(analysis, api, session)))):
        return None

    session = yield from inspect_globals(worker, analysis.free_names, _get_session_reads(analysis), exhaustive=True)
    if not (calls_directly or analysis.imports or _mentions(session.code, callers)):
        return None
    untracked = analysis.unstable | (session.replaced & (COMMON_GLOBALS | callers))
    if untracked and (analysis := (yield from compute(size, partial(analyze, untracked)))) is None:
        return None
    found = itertools.islice(iterate_diagnostics(analysis, api, session), MAX_DIAGNOSTICS + 1)
    return (yield from offload(lambda: _format_error(compiled.unit.source, sorted(set(found)))))


def _get_session_reads(analysis: CellAnalysis) -> set[Path]:
    return {path for path, _ in analysis.reads if not path[0].startswith(TOOL_PREFIX)}


def _mentions(code: str, names: AbstractSet[str]) -> bool:
    return not names.isdisjoint(re.findall(r"[\w$]+", code))


def _format_error(source: bytes, found: list[Diagnostic]) -> CellError | None:
    if not found:
        return None
    positions = [locate_offset(source, offset) for offset, _ in found[:MAX_DIAGNOSTICS]]
    what = "this" if len(found) == 1 else "these"
    lines = [
        f"Nothing ran: no call was made, and no variable changed. Fix {what} and send the whole cell again.",
        *(
            f"line {line}: {truncate(message, 600)}"
            for (line, _, _), (_, message) in zip(positions, found, strict=False)
        ),
        *["… and more."] * (len(found) > MAX_DIAGNOSTICS),
    ]
    line, column, text = positions[0]
    details = f"    at cell:{line}:{column}\n{format_source_excerpt(text, column)}"
    return CellError("CheckError", "\n".join(dict.fromkeys(lines)), line, column, details)
