"""QuickJS compiled to WebAssembly, as a second layer of isolation inside the worker."""

from collections.abc import Sequence

import wasmtime

# The public classes run microtasks only under asyncio, and count wall time.
from quickjs_rs._engine import JSError, MarshalError, QjsContext, QjsRuntime

from jsrepl.runtime.worker.engine import (
    GUEST_BYTES,
    Engine,
    GuestError,
    GuestEvent,
    clock,
    read_guest_sources,
    read_zones,
)


class WasmEngine(Engine):
    """Each worker boots a guest of its own, in an instance of the module that the fork server compiled."""

    confines_itself = True

    def __init__(self, zone_file: str) -> None:
        self._deadline: float | None = None
        self._sources = list(read_guest_sources())
        self._zones = read_zones(zone_file)
        # Compiles the module, once for all workers.
        QjsContext(QjsRuntime()).close()

    def prepare(self, memory: int, stack: int) -> None:
        runtime = QjsRuntime(memory_limit=memory + GUEST_BYTES)
        runtime.set_interrupt_handler(self._is_past_deadline)
        self._context = QjsContext(runtime)
        load = self._context.eval_handle(self._sources[0][1])
        for name, source in self._sources[1:]:
            load.call(name, source)
        load.call("time/zone-source").call(self._zones)
        self._entry = load.call("core/main")

    def set_limits(self, memory: int, stack: int) -> None:
        """Does nothing: this build takes its limits once, in `prepare`."""

    def run(self, events: Sequence[GuestEvent], deadline: float | None, run_jobs: bool = True) -> object:
        self._deadline = deadline
        result = None
        try:
            for event in events:
                handle = self._entry.call(*event)
                result = handle.to_python() if handle.type_of == "string" else None
                handle.dispose()
                # Each call runs a bounded number of jobs, and returns that number.
                jobs = int(run_jobs)
                while jobs > 0 and not self._is_past_deadline():
                    jobs = self._context.run_pending_jobs()
                if jobs < 0 or self._is_past_deadline():
                    raise GuestError("interrupted")
        except JSError as error:
            # This binding makes an Error of a thrown null, which is a sign of a full heap.
            raise GuestError(f"{error.args[0]}: {error.args[1]}".removeprefix("Error: ")) from None
        except MarshalError as error:
            raise MemoryError from error
        except wasmtime.Trap:
            raise GuestError("the wasm engine ran out of stack. Use a loop in place of deep recursion") from None
        return result

    def _is_past_deadline(self) -> bool:
        return self._deadline is not None and clock() >= self._deadline
