"""Keeps our state keys off every stream, and passes the graph's checkpointer through a wrapper.

LangGraph streams private keys like any other, and emits the first values before any middleware runs. It also loads and
stores the state in `get_state` and `update_state`, where no middleware runs at all. So we wrap two of its methods. That
changes nothing for a graph without the journal.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.pregel import Pregel
from langgraph.pregel._checkpoint import put_writes_accepts_task_path as put_writes_accepts_task_path
from langgraph.pregel._loop import PregelLoop

from jsrepl.middleware.compat.probing import relies_on
from jsrepl.runtime.journal.records import JOURNAL

DeltaSnapshot: Any = _DeltaSnapshot


def is_private_key(key: str) -> bool:
    return key.startswith("jsrepl_")


@functools.cache
@relies_on("how LangGraph starts a run")
def patch_langgraph(wrap_saver: Callable[[Any], Any]) -> None:
    """Hides the private keys from streams and node inputs, and applies `wrap_saver` to the checkpointer."""
    initialize_loop, resolve_checkpointer = PregelLoop.__init__, Pregel._resolve_checkpointer

    @functools.wraps(initialize_loop)
    def initialize_with_hidden_keys(self: PregelLoop, *args: Any, **kwargs: Any) -> None:
        initialize_loop(self, *args, **kwargs)
        if JOURNAL in self.specs:
            _hide_private_keys(self)

    @functools.wraps(resolve_checkpointer)
    def resolve_wrapped_checkpointer(self: Any, *args: Any, **kwargs: Any) -> Any:
        saver = resolve_checkpointer(self, *args, **kwargs)
        return wrap_saver(saver) if JOURNAL in self.channels and isinstance(saver, BaseCheckpointSaver) else saver

    PregelLoop.__init__ = initialize_with_hidden_keys  # type: ignore[method-assign]
    Pregel._resolve_checkpointer = resolve_wrapped_checkpointer  # type: ignore[method-assign]


@relies_on("which keys LangGraph streams")
def _hide_private_keys(loop: Any) -> None:
    loop.output_keys, loop.stream_keys = _drop_private_keys(loop.output_keys), _drop_private_keys(loop.stream_keys)
    # A node's input is in the `tasks` stream, in `astream_events` and in traces.
    for node in loop.nodes.values():
        if JOURNAL in node.channels:
            node.channels = _drop_private_keys(node.channels)


def _drop_private_keys(keys: str | Sequence[str]) -> str | list[str]:
    return keys if isinstance(keys, str) else [key for key in keys if not is_private_key(key)]
