"""The check before a cell's first side effect: a cell that can make calls is refused if it is certainly wrong."""

__lazy_modules__ = ["jsrepl.runtime.check.checker"]

import functools

from jsrepl.runtime.check.checker import check_cell
from jsrepl.runtime.host import HostApi
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.pool.handle import WorkerHandle
from jsrepl.runtime.result import CellError
from jsrepl.transpile import CompiledCell


def check_before_run(compiled: CompiledCell, worker: WorkerHandle, api: HostApi) -> Operation[CellError | None]:
    """Returns a CheckError, or None if the cell may run. It changes no variable. Raises CellAbortedError."""
    host_globals = _get_host_globals(api.functions)
    if not api.functions or not _may_make_calls(compiled.unit.source, worker, host_globals):
        return None
    try:
        return (yield from check_cell(compiled, worker, api, host_globals))
    except (OSError, ImportError) as error:
        return convert_host_error(error)


def convert_host_error(error: OSError | ImportError) -> CellError:
    """Returns the error for a cell that the host could not read. A lazy import fails if no file descriptor is left."""
    return CellError("WorkerCrashed", f"Nothing ran: the host could not read the cell ({error}). Send it again later.")


@functools.lru_cache(maxsize=32)
def _get_host_globals(functions: tuple[str, ...]) -> frozenset[str]:
    """Returns the global functions, such as `readFile`, among `functions`."""
    return frozenset(name for name in functions if "." not in name)


def _may_make_calls(source: bytes, worker: WorkerHandle, host_globals: frozenset[str]) -> bool:
    """Returns False if a text search shows that the cell makes no call, which avoids the static analysis."""
    if b"tools" in source or b"import" in source or any(name.encode() in source for name in host_globals):
        return True
    # It may call a function that an earlier cell left.
    return b"(" in source and (worker.cell_count > 0 or worker.has_snapshot)
