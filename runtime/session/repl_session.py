"""`ReplSession`: the public interface of a session, for any Python program."""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar, Self

from jsrepl.runtime.builtins.modules import ModulesOption
from jsrepl.runtime.discovery.embeddings import EmbeddingsOption
from jsrepl.runtime.discovery.listing import DEFAULT_MAX_PROMPT_CHARS
from jsrepl.runtime.journal.records import JOURNAL
from jsrepl.runtime.limits import (
    DEFAULT_MAX_RESULT_CHARS,
    DEFAULT_MEMORY_LIMIT,
    DEFAULT_STACK_SIZE,
    DEFAULT_TIMEOUT,
    DEFAULT_WALL_TIMEOUT,
    Engine,
    check_count,
)
from jsrepl.runtime.operations.driver import Operation, offload, run_async, run_sync
from jsrepl.runtime.result import Call, CellResult
from jsrepl.runtime.session.approvals import Decision, NeedsApprovalOption, create_approval_policy
from jsrepl.runtime.session.audit.cell_record import CellRecord, index_cells
from jsrepl.runtime.session.core import CellOptions, Session
from jsrepl.runtime.session.options import DEFAULT_MAX_PTC_CALLS, ReplOptions
from jsrepl.runtime.session.state import NOTHING_PENDING
from jsrepl.runtime.session.stores.store import StoreOption, open_store
from jsrepl.runtime.session.stores.stored_state import StoredState, create_state
from jsrepl.runtime.tools.patterns import ToolPatterns
from jsrepl.runtime.toolsets.files import Backend, FileToolset
from jsrepl.runtime.toolsets.functions import FunctionToolset, ToolsOption
from jsrepl.runtime.toolsets.inputs import check_variable_name
from jsrepl.runtime.toolsets.toolset import CombinedToolset, Toolset


class _Unset:
    """The default of an argument for which None has a meaning."""

    def __repr__(self) -> str:
        return "<the session's>"


_UNSET = _Unset()


class ReplSession:
    """Runs TypeScript cells that share their top-level variables, one at a time and in the order of their calls.

    Args:
        tools: Functions, sync or async, that code calls as `tools.*`: a list, or a dict by name. `Tool` adds a schema.
        needs_approval: Names or globs of tools whose calls pause the cell, or a sync or async function of a `Call`.
        read_only: Names or globs of tools that have no side effects, so that their calls may be repeated.
        store: The path of a SQLite file, or a postgresql:// URL, that makes the session durable call by call.
        session_id: The session's name in `store`.
        backend: A deepagents backend, or anything with its `download_files` and `upload_files`. It gives code files.
        import_base: The backend's directory in which a cell's relative imports start. None refuses them.

    The other options are those of `CodeInterpreterMiddleware`. A bad one raises ValueError or TypeError.
    """

    _named: ClassVar[dict[str, ReplSession]] = {}

    def __init__(
        self,
        *,
        tools: ToolsOption | None = None,
        needs_approval: NeedsApprovalOption = None,
        read_only: Collection[str] = (),
        store: StoreOption | None = None,
        session_id: str | None = None,
        backend: Backend | None = None,
        modules: ModulesOption | None = None,
        import_base: str | None = "/",
        timeout: float | None = DEFAULT_TIMEOUT,
        wall_timeout: float | None = DEFAULT_WALL_TIMEOUT,
        memory_limit: int = DEFAULT_MEMORY_LIMIT,
        max_stack_size: int = DEFAULT_STACK_SIZE,
        max_ptc_calls: int | None = DEFAULT_MAX_PTC_CALLS,
        max_result_chars: int = DEFAULT_MAX_RESULT_CHARS,
        max_prompt_chars: int = DEFAULT_MAX_PROMPT_CHARS,
        capture_console: bool = True,
        embeddings: EmbeddingsOption = None,
        engine: Engine = "process",
    ) -> None:
        options = ReplOptions.create(
            modules=modules,
            import_base=import_base,
            timeout=timeout,
            wall_timeout=wall_timeout,
            memory_limit=memory_limit,
            max_stack_size=max_stack_size,
            max_ptc_calls=max_ptc_calls,
            max_result_chars=max_result_chars,
            max_prompt_chars=max_prompt_chars,
            capture_console=capture_console,
            embeddings=embeddings,
            engine=engine,
        )
        self._backend = backend
        self._state = create_state(store, session_id)
        toolset: Toolset = FunctionToolset(tools or {})
        if backend is not None:
            toolset = CombinedToolset([toolset, FileToolset(backend, memory_limit, self._state.files)])
        if (patterns := ToolPatterns("read_only", read_only)).patterns:
            toolset.read_only = {*toolset.read_only, *patterns.select_functions(toolset.map_tool_names())}
        self._session = Session(
            options, toolset, create_approval_policy(needs_approval, toolset), state=self._state, keep_values=True
        )
        self._id: str | None = None
        self._finalizer = weakref.finalize(self, self._session.close)

    @property
    def prompt(self) -> str:
        """The instructions that a model needs to write cells for this session, through a tool named `js_eval`."""
        return self._session.build_prompt()

    def eval(
        self,
        code: str,
        *,
        reuse_calls: bool | None = None,
        inputs: Mapping[str, object] | None = None,
        timeout: float | _Unset | None = _UNSET,
        store_as: str | None = None,
        on_output: Callable[[str], None] | None = None,
    ) -> CellResult:
        """Runs one cell.

        Args:
            reuse_calls: For calls that repeat those of a failed cell. True returns their stored results, False makes
                them again, and None stops the cell with `RepeatedCall`.
            inputs: Python data to bind to variables first. They stay bound whatever becomes of the cell.
            timeout: Seconds of JavaScript time, instead of the session's.
            store_as: The name of a variable that is to hold the cell's value.
            on_output: Gets the console's new output whenever the cell waits, and then the rest at its end.

        Returns:
            A result with a value; one with an `error` that was thrown, where what ran before it stands; one with a
            `SyntaxError` or `CheckError`, where nothing ran; or one that is `rolled_back`, for a cell that was stopped.

        Raises:
            TypeError, ValueError: An argument is wrong, or an input is not data.
            RuntimeError: The session is closed, or one of its own tools called this.
            KeyboardInterrupt: The cell was stopped and rolled back. The next result lists the calls that it had made.
        """
        return run_sync(self._run_cell(code, reuse_calls, inputs, timeout, store_as, on_output))

    async def aeval(
        self,
        code: str,
        *,
        reuse_calls: bool | None = None,
        inputs: Mapping[str, object] | None = None,
        timeout: float | _Unset | None = _UNSET,
        store_as: str | None = None,
        on_output: Callable[[str], None] | None = None,
    ) -> CellResult:
        """Does what `eval` does, without blocking the event loop. Cancelling it has the effect of Ctrl-C there."""
        return await run_async(self._run_cell(code, reuse_calls, inputs, timeout, store_as, on_output))

    def _run_cell(
        self,
        code: str,
        reuse_calls: bool | None,
        inputs: Mapping[str, object] | None,
        timeout: float | _Unset | None,
        store_as: str | None,
        on_output: Callable[[str], None] | None,
    ) -> Operation[CellResult]:
        limits = (
            None if isinstance(timeout, _Unset) else dataclasses.replace(self._session.options.limits, timeout=timeout)
        )
        variable = None if store_as is None else check_variable_name(store_as)
        return self._session.run_cell(code, CellOptions(limits, variable, on_output, reuse_calls=reuse_calls), inputs)

    def resume_cell(
        self, decisions: Mapping[str, Decision] | None = None, *, on_output: Callable[[str], None] | None = None
    ) -> CellResult:
        """Continues a cell that is paused, or that a crash interrupted, until it ends or pauses again.

        Args:
            decisions: One per pending call, by its id: True, False, `Reject(message)`, or a dict of edited arguments.

        Raises:
            TypeError, ValueError: A decision is missing, unknown or invalid. Nothing ran.
            RuntimeError: There is no such cell, for example because another process has resumed it.
            StoreError: The store failed, or another process is running the session.
        """
        return run_sync(
            self._session.resume_cell({} if decisions is None else decisions, CellOptions(on_output=on_output))
        )

    async def aresume_cell(
        self, decisions: Mapping[str, Decision] | None = None, *, on_output: Callable[[str], None] | None = None
    ) -> CellResult:
        """Does what `resume_cell` does, without blocking the event loop."""
        cell_options = CellOptions(on_output=on_output)
        return await run_async(self._session.resume_cell({} if decisions is None else decisions, cell_options))

    def cancel_cell(self) -> CellResult:
        """Rolls back a paused or interrupted cell. Returns a `Cancelled` error that lists the cell's calls."""
        return run_sync(self._session.cancel_cell("The cell was cancelled."))

    def get_pending_calls(self) -> list[Call]:
        """Returns the calls of the paused cell that wait for a decision."""
        return self._session.get_pending_calls()

    def has_unfinished_cell(self) -> bool:
        """Returns whether a cell has started and not ended, so that `resume_cell` or `cancel_cell` applies."""
        return self._session.has_unfinished_cell()

    def list_cells(self) -> list[CellRecord]:
        """Returns the cells that have ended, oldest first. Without a store, only the latest are kept."""
        return index_cells(self._state.read_history())

    def prune_history(self, keep_last: int = 0) -> int:
        """Deletes all but the last `keep_last` cells from `list_cells`, and returns how many. Variables stay."""
        check_count("keep_last", keep_last, minimum=0)
        return run_sync(self._session.run_exclusively(self._state.prune_history(keep_last)))

    @staticmethod
    def list_sessions(store: StoreOption) -> list[str]:
        """Returns the ids of the sessions in `store`, sorted."""
        return open_store(store).list_sessions()

    @staticmethod
    def delete_session(store: StoreOption, session_id: str) -> bool:
        """Deletes a session and its history from `store`, and returns whether it existed."""
        return open_store(store).delete_session(session_id)

    def flush_writes(self, backend: Backend | None = None) -> list[str]:
        """Writes the buffered files to `backend`, by default the session's own, and returns their paths.

        Raises ValueError if there is no backend, and OSError if some could not be written. Those stay buffered.
        """
        backend = self._backend if backend is None else backend
        if backend is None:
            raise ValueError("This session has no backend. Pass one to flush_writes.")
        if not isinstance(self._state, StoredState):
            return self._state.files.flush(backend)
        return run_sync(self._session.run_exclusively(self._flush_and_save(backend)))

    def _flush_and_save(self, backend: Backend) -> Operation[list[str]]:
        try:
            return self._state.files.flush(backend)
        finally:
            yield from self._state.save()

    def _import_state(self, load: Callable[[], None]) -> Operation[None]:
        if isinstance(self._state, StoredState) and not self._state.is_new:
            raise ValueError(f"The store already has the session {self._state.session_id!r}. Choose another id.")
        load()
        yield from self._state.save()

    def to_json(self) -> str:
        """Returns the variables and unflushed files. It compacts first, if replay would cost more.

        Tools, the backend and limits are for `from_json` to be given again.
        """
        return self._session.to_json()

    async def ato_json(self) -> str:
        """Does what `to_json` does, without blocking the event loop."""
        return await run_async(offload(self.to_json))

    @classmethod
    def from_json(cls, text: str | bytes, **options: Any) -> Self:
        """Returns a session that continues from `to_json()`, with the constructor's options.

        ValueError for any other text.

        If part of the journal cannot be restored, the first cell's result has a note that says which.
        """
        session = cls(**options)
        run_sync(session._session.run_exclusively(session._import_state(lambda: session._state.load_json(text))))
        return session

    @classmethod
    def from_state(cls, values: Mapping[str, Any], **options: Any) -> Self:
        """Returns a session with a copy of an agent's variables, from `agent.get_state(config).values`.

        It takes the constructor's options, and has only the tools given there. The agent's thread is never changed.
        A thread that has run no cell gives an empty session. Anything but a mapping raises TypeError.
        """
        if not isinstance(values, Mapping):
            raise TypeError(f"from_state takes agent.get_state(config).values; got {type(values).__name__}.")
        session = cls(**options)
        load = functools.partial(session._state.commit, values.get(JOURNAL) or (), NOTHING_PENDING)
        run_sync(session._session.run_exclusively(session._import_state(load)))
        return session

    @classmethod
    def get(cls, session_id: str) -> ReplSession | None:
        """Returns the open session that `get_or_create` made under this id, or None."""
        return cls._named.get(session_id)

    @classmethod
    def get_or_create(cls, session_id: str, **options: Any) -> ReplSession:
        """Returns the session of that id in this process, until it is closed.

        `options` apply only when it is created.
        """
        if (session := cls.get(session_id)) is None:
            session = cls(**options, session_id=session_id)
            session._id = session_id
        return cls._named.setdefault(session_id, session)

    def close(self) -> None:
        """Ends the worker, once a running cell is done. `to_json` and earlier results' values still work."""
        if self._id is not None and self._named.get(self._id) is self:
            del self._named[self._id]
        try:
            if isinstance(self._state, StoredState) and self._finalizer.alive:
                self._session.store_snapshot()
        finally:
            self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if isinstance(self._state, StoredState):
            await run_async(offload(self.close))
        else:
            self.close()
