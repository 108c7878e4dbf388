"""The sessions behind an adapter's tool: one per conversation, in bounded memory."""

import logging
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextvars import ContextVar

from jsrepl.adapters.eval_arguments import EvalArguments
from jsrepl.adapters.toolset import FrameworkToolset, RunAborted
from jsrepl.runtime.limits import check_count
from jsrepl.runtime.log import get_logger
from jsrepl.runtime.operations.driver import Operation, offload, run_async, run_sync
from jsrepl.runtime.operations.semaphore import FifoSemaphore
from jsrepl.runtime.result import CellError, CellResult
from jsrepl.runtime.session.approvals import Decision
from jsrepl.runtime.session.core import CellOptions, Session
from jsrepl.runtime.session.options import ReplOptions
from jsrepl.runtime.session.stores.store import StoreOption, open_store
from jsrepl.runtime.session.stores.stored_state import StoredState
from jsrepl.runtime.toolsets.toolset import CombinedToolset

DEFAULT_MAX_CONVERSATIONS = 1000

_NO_TOOLS = CombinedToolset([])
_SIBLING_IS_PAUSED = "This cell did not run, because an earlier one was waiting for approval. Send it again if needed."
_IS_REENTRANT = "This cell did not run, because a cell of the same conversation is waiting for you. Use other tools."
# The toolset of each cell that has led to the current task, as when a tool runs an agent.
_enclosing_cells: ContextVar[tuple[object, ...]] = ContextVar("jsrepl_enclosing_cells", default=())


class _Conversation:
    """A session, and the model response that its latest cell came from."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.mutex = FifoSemaphore()
        self.latest_response: Hashable = None
        self.user_count = 0
        weakref.finalize(self, session.close)


class Conversations:
    """Runs and resumes cells by conversation id.

    It retains the `max_conversations` most recently used sessions, and as many paused ones besides, so that ordinary
    traffic never evicts a paused cell. An evicted session is loaded again from `store`, if there is one.
    `error_type` is the framework's exception for a mistake of the application.
    """

    def __init__(
        self, options: ReplOptions, store: StoreOption | None, max_conversations: int, error_type: type[Exception]
    ) -> None:
        check_count("max_conversations", max_conversations, minimum=1)
        self._options = options
        self._store = None if store is None else open_store(store)
        self._max_conversations = max_conversations
        self._error_type = error_type
        self._lock = threading.Lock()
        # A conversation is in exactly one of these. One with a cell that is running or queued is never evicted.
        self._active: dict[str, _Conversation] = {}
        self._idle = OrderedDict[str, _Conversation]()
        self._paused = OrderedDict[str, _Conversation]()

    async def run_cell(
        self, conversation_id: str, toolset: FrameworkToolset, response: Hashable, arguments: EvalArguments
    ) -> CellResult:
        """Runs a cell until it ends or pauses. `response` identifies the model response that it came from."""

        def run(conversation: _Conversation) -> Operation[CellResult]:
            # A new cell cancels a paused one, which here would be before any reviewer has seen it.
            if conversation.session.state.pending.calls and conversation.latest_response == response:
                return CellResult(error=CellError("Cancelled", _SIBLING_IS_PAUSED))
            conversation.latest_response = response
            return (
                yield from conversation.session.run_cell(arguments.code, CellOptions(reuse_calls=arguments.reuse_calls))
            )

        return await self._execute(conversation_id, toolset, run)

    async def resume_cell(
        self, conversation_id: str, toolset: FrameworkToolset, response: Hashable, decisions: Mapping[str, Decision]
    ) -> CellResult:
        """Applies `decisions` to the paused cell, and continues it. Undecided calls pause it again.

        A decision that is already stored is not applied again, so a repeated request approves nothing new.
        Raises `error_type` if there is no unfinished cell, or if it does not have one of the calls.
        """

        def resume(conversation: _Conversation) -> Operation[CellResult]:
            session = conversation.session
            is_unfinished = yield from offload(session.has_unfinished_cell)
            pending = session.state.pending
            pending_ids = {call.id for call in pending.calls}
            if not is_unfinished or decisions.keys() - pending_ids - pending.decisions.keys():
                raise self._error_type(self._describe_missing_cell(conversation_id))
            new = {call_id: decision for call_id, decision in decisions.items() if call_id in pending_ids}
            conversation.latest_response = response
            toolset.decisions = {**pending.decisions, **new}
            return (yield from session.resume_cell(new, CellOptions(allow_undecided=True)))

        return await self._execute(conversation_id, toolset, resume)

    async def _execute(
        self,
        conversation_id: str,
        toolset: FrameworkToolset,
        create_operation: Callable[[_Conversation], Operation[CellResult]],
    ) -> CellResult:
        def execute(conversation: _Conversation) -> Operation[CellResult]:
            conversation.session.toolset = toolset
            try:
                return (yield from create_operation(conversation))
            finally:
                # The toolset refers to the run's context, which must not outlive the run.
                conversation.session.toolset = _NO_TOOLS
                # So does a history of cells in memory, which nothing here can read.
                if self._store is None:
                    run_sync(conversation.session.state.prune_history(0))

        enclosing = _enclosing_cells.get()
        conversation = self._acquire(conversation_id)
        token = _enclosing_cells.set((*enclosing, toolset))
        try:
            if conversation.session.toolset in enclosing:
                return CellResult(error=CellError("Cancelled", _IS_REENTRANT))
            return await run_async(conversation.mutex.run_when_admitted(execute(conversation)))
        except RunAborted as aborted:
            error = aborted.error
        finally:
            _enclosing_cells.reset(token)
            self._release(conversation_id, conversation)
        raise error

    def _acquire(self, conversation_id: str) -> _Conversation:
        with self._lock:
            conversation = (
                self._active.get(conversation_id)
                or self._idle.pop(conversation_id, None)
                or self._paused.pop(conversation_id, None)
            )
            if conversation is None:
                state = StoredState(self._store, conversation_id) if self._store else None
                conversation = _Conversation(Session(self._options, _NO_TOOLS, state=state))
            conversation.user_count += 1
            self._active[conversation_id] = conversation
        return conversation

    def _release(self, conversation_id: str, conversation: _Conversation) -> None:
        """Retains `conversation` as the most recently used, and evicts the least recently used one of its kind."""
        with self._lock:
            conversation.user_count -= 1
            if conversation.user_count:
                return
            retained = self._paused if conversation.session.state.pending.calls else self._idle
            retained[conversation_id] = self._active.pop(conversation_id)
            evicted = retained.popitem(last=False) if len(retained) > self._max_conversations else None
        if evicted and self._store is None:
            get_logger().log(
                logging.WARNING if retained is self._paused else logging.INFO,
                "The conversation %r lost its %s, because max_conversations is %d. Pass store= to keep every one.",
                evicted[0],
                "paused cell and its variables" if retained is self._paused else "variables",
                self._max_conversations,
            )

    def _describe_missing_cell(self, conversation_id: str) -> str:
        message = (
            f"The conversation {conversation_id!r} has no paused cell with these calls, so nothing ran. "
            "The cell has ended, or a later cell has cancelled it."
        )
        if self._store is None:
            message += " Or it was paused in another process, or evicted from memory: pass store= to resume those."
        return message
