"""Queries the worker about the session's variables. Only it knows what `globalThis.x = 1` or a restore defined."""

import json
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import NamedTuple

from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.pool.handle import WorkerHandle
from jsrepl.runtime.steps.events import CellAbortedError
from jsrepl.transpile.check.analysis import Path


class GlobalsInfo(NamedTuple):
    """What the session holds under the names that a cell takes from it."""

    # The names that do not exist, and those that hold something other than what the runtime provides.
    missing: frozenset[str] = frozenset()
    replaced: frozenset[str] = frozenset()
    # For each read of a missing key, the keys that the objects do have. It is a sample unless `exhaustive` is set.
    actual_keys: Mapping[Path, list[str]] = MappingProxyType({})
    # Only with `exhaustive`: the source of the functions reachable from the names, and all global names.
    code: str = ""
    names: tuple[str, ...] = ()


def inspect_globals(
    worker: WorkerHandle, names: Collection[str], reads: Collection[Path], *, exhaustive: bool
) -> Operation[GlobalsInfo]:
    """Inspects `names` and `reads` without running session code, so nothing is recorded. Raises CellAbortedError."""
    paths = list(reads)
    query = json.dumps({"names": list(names), "reads": paths, "inFull": exhaustive})
    report, _ = yield from worker.step([("inspect", 0, query)], worker.limits.timeout, memory_factor=2)
    try:
        missing, replaced, missing_keys, code, all_names = json.loads(report.attachment or b"")
        return GlobalsInfo(
            frozenset(missing),
            frozenset(replaced),
            {path: [*map(str, keys)] for path, keys in zip(paths, missing_keys, strict=True) if keys},
            str(code),
            tuple(map(str, all_names)),
        )
    except ValueError, TypeError, LookupError, RecursionError:
        raise CellAbortedError("WorkerCrashed", "its report was malformed") from None
