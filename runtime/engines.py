"""The engines that can run JavaScript, and what each can do. docs/security.md says what follows for users."""

import signal
from typing import NamedTuple


class EngineTraits(NamedTuple):
    """One row of the table of engines."""

    # The module that holds QuickJS, and what to install to get it.
    library: str
    requirement: str
    # Whether that module is a single file. If not, a worker needs the host's whole import path.
    is_single_file: bool
    # Whether JavaScript runs in a process of its own, rather than on a thread of the host.
    has_own_process: bool

    @property
    def has_kernel_timeout(self) -> bool:
        """Whether the kernel ends a cell that overruns its CPU time inside a built-in. If not, the host must."""
        return self.has_own_process and hasattr(signal, "setitimer")


ENGINES = {
    "process": EngineTraits("_quickjs", "jsrepl", is_single_file=True, has_own_process=True),
    "wasm": EngineTraits("quickjs_rs", "jsrepl[wasm]", is_single_file=False, has_own_process=True),
    "inline": EngineTraits("_quickjs", "jsrepl", is_single_file=True, has_own_process=False),
}
