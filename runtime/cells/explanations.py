"""The messages for a syntax error and for each reason to abort a cell. Each says what to do next."""

from jsrepl.runtime.limits import MIB, Limits
from jsrepl.runtime.result import CellError, truncate
from jsrepl.runtime.steps.events import CellAbortedError
from jsrepl.transpile import TranspileError
from jsrepl.transpile.excerpt import format_source_excerpt

# With no memory left even for an Error, QuickJS throws null. That is the only such failure that code can catch.
NULL_MAY_BE_MEMORY = (
    "This cell came near the memory limit. If it caught an error that was null, memory ran out: work in smaller pieces."
)


def convert_syntax_error(error: TranspileError) -> CellError:
    details = f"    at cell:{error.line}:{error.column}\n{format_source_excerpt(error.source_line, error.column)}"
    return CellError("SyntaxError", truncate(error.message, 1000), error.line, error.column, truncate(details, 1000))


def describe_abort(stop: CellAbortedError, limits: Limits) -> str:
    if stop.error_type == "Timeout" and stop.detail == "wall":
        return (
            f"The cell could not finish within {limits.wall_timeout:g} s, waits included. "
            "Wait less, or split the work across cells."
        )
    if stop.error_type == "Timeout":
        return (
            f"The cell exceeded its {limits.timeout or 0:g} s of JavaScript time. "
            "Look for an infinite loop, or split the work across cells."
        )
    if stop.error_type == "OutOfMemory":
        return (
            f"The REPL's {limits.memory_limit / MIB:g} MB of memory ran out. "
            "Work in smaller pieces (readRows and readFile take offset and limit), "
            "and free large variables by declaring them again as null."
        )
    if stop.error_type == "Deadlock":
        return (
            "The cell awaits a promise that nothing can settle: no call or timer is pending. "
            "Look for a path that never calls resolve, such as an async callback that threw."
        )
    if stop.error_type == "WorkerCrashed":
        return f"The process that runs JavaScript failed: {stop.detail}."
    return stop.detail
