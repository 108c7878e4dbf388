"""Our view of the running LangGraph: the task that js_eval runs in, the agent's hooks, and the run's checkpoints.

Nearly all of it is private to LangGraph. When a part is not as expected, the run stops with `UnsupportedReleaseError`,
so a call from code never runs without the agent's rules. test_graph_changes.py changes each part in turn.
"""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import langgraph.channels.binop
from langchain_core.messages import ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph._internal import _constants
from langgraph.channels import BaseChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import is_invalid_resume as is_invalid_resume
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from jsrepl.middleware.compat.probing import UnsupportedReleaseError, relies_on

type Write = tuple[str, Any]

_PLAIN_NODES = frozenset({"__start__", "model", "tools"})
_HOOK_KINDS = frozenset({"before_agent", "before_model", "after_model", "after_agent"})
# Keys that we set, or that may be absent. Nothing else would show that one had been renamed.
_UNCHECKED_KEYS = {
    "CONFIG_KEY_READ": "__pregel_read",
    "CONFIG_KEY_RESUMING": "__pregel_resuming",
    "CONFIG_KEY_RESUME_MAP": "__pregel_resume_map",
    "INTERRUPT": "__interrupt__",
}

_RUN_MEMORY: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


class Hook(NamedTuple):
    """A `before_model` or `after_model` node of the agent."""

    name: str
    node: Runnable[Any, Any]
    middleware: object
    functions: tuple[Any, ...]  # Its sync and async forms, as defined on a class.

    def can_jump_to(self, target: str) -> bool:
        return any(target in getattr(function, "__can_jump_to__", ()) for function in self.functions)


class ToolTask(NamedTuple):
    """The task that runs one tool call of the model's message."""

    tool_call: Mapping[str, Any]
    running: Any  # Its future, unless that is known to be done.
    writes: Sequence[Write]

    @property
    def finished(self) -> bool:
        return (self.running is None or self.running.done()) and any(key == "messages" for key, _ in list(self.writes))

    @property
    def reply(self) -> ToolMessage | None:
        """The result of a finished task."""
        values = [value if isinstance(value, list) else [value] for key, value in self.writes if key == "messages"]
        return next((item for value in values for item in value if isinstance(item, ToolMessage)), None)


class Siblings(NamedTuple):
    """The tasks of one model message, around the one that is running."""

    earlier: list[ToolTask]
    own: ToolTask
    later: list[ToolTask]


def _get_loop(config: RunnableConfig) -> Any:
    """Returns the running graph whose node was given this config."""
    return config["configurable"]["__pregel_call"].keywords["schedule_task"].__self__


class GraphTask:
    """The graph node that is running now, and the agent around it. Any method may raise UnsupportedReleaseError."""

    @relies_on("the graph that it runs in")
    def __init__(self, config: RunnableConfig) -> None:
        self.config = config
        self._conf = conf = config["configurable"]
        self._call = conf["__pregel_call"]
        self._loop = loop = _get_loop(config)
        self._scratchpad = conf["__pregel_scratchpad"]
        self.id: str = conf["__pregel_task_id"]
        self.namespace: str = conf["checkpoint_ns"].rpartition("|")[0]
        self.checkpoint_id: str = conf["checkpoint_map"][self.namespace]  # Of the checkpoint that this step began at.
        self.send: Callable[[Sequence[Write]], None] = conf["__pregel_send"]
        self.channels: Mapping[str, BaseChannel[Any, Any, Any]] = loop.channels
        self.saver: BaseCheckpointSaver[Any] | None = loop.checkpointer
        self.saves_only_at_exit: bool = loop.durability == "exit"
        self.tool_node: ToolNode = loop.nodes["tools"].bound
        for name in loop.nodes:
            # It may be a hook under a new name, which calls from code would then not pass.
            if name not in _PLAIN_NODES and name.rpartition(".")[2] not in _HOOK_KINDS:
                raise UnsupportedReleaseError(f"the agent's node {name!r}")
        for constant, key in _UNCHECKED_KEYS.items():
            if getattr(_constants, constant) != key:
                raise UnsupportedReleaseError(f"LangGraph's {constant}")

    @property
    def run_cache(self) -> dict[str, Any]:
        """A dict that lasts as long as this run of the graph."""
        return _RUN_MEMORY.setdefault(self._loop, {})

    def _iterate_loops(self) -> Iterator[Any]:
        """Yields this graph, and each that it is a subgraph of, from the inside out."""
        loop = self._loop
        yield loop
        while loop.is_nested:
            yield (loop := _get_loop(loop.config))

    @relies_on("the agent's hooks")
    def get_hooks(self, kind: str) -> list[Hook]:
        """Returns the agent's hooks of one kind, in the order of its middleware list."""
        found = []
        for name, node in self._loop.nodes.items():
            if name.endswith(f".{kind}"):
                methods = [method for method in (node.bound.func, node.bound.afunc) if method is not None]
                functions = tuple(getattr(method, "__func__", method) for method in methods)
                found.append(Hook(name, node.bound, getattr(methods[0], "__self__", None), functions))
        return found

    @relies_on("the tasks of the model's message")
    def get_siblings(self) -> Siblings:
        running = {task.id: future for future, task in list(self._call.keywords["futures"]().items()) if task}
        tasks = [task for task in list(self._loop.tasks.values()) if task.name == "tools"]
        found = []
        for task in tasks:
            (tool_call,) = task.input
            found.append(
                ToolTask({key: tool_call[key] for key in ("id", "name", "args")}, running.get(task.id), task.writes)
            )
        position = [task.id for task in tasks].index(self.id)
        return Siblings(found[:position], found[position], found[position + 1 :])

    @relies_on("the run's checkpoints")
    def get_snapshot_counters(self, key: str) -> tuple[int, int]:
        """Returns how many updates a `DeltaChannel` has had since its last snapshot, and how many steps have passed."""
        updates, steps = (self._loop.checkpoint_metadata.get("counters_since_delta_snapshot") or {}).get(key, (0, 0))
        # `update_state` sets the count of a channel that was never written to its snapshot frequency.
        channel: Any = self.channels[key]
        return updates % channel.snapshot_frequency, steps

    def count_steps_since_snapshot(self, key: str) -> int:
        """Returns how many checkpoints LangGraph has to read through to load this `DeltaChannel`."""
        return self.get_snapshot_counters(key)[1]

    @relies_on("the run's checkpoints")
    def get_pending_saves(self) -> list[Any]:
        """Returns the futures of the background saves that a restart needs in order to come back to this step."""
        return [
            loop._put_checkpoint_fut
            for loop in self._iterate_loops()
            if loop.checkpointer and loop.durability != "exit" and loop.checkpoint["id"] != loop.checkpoint_id_saved
        ]

    @relies_on("the run's checkpoints")
    def get_root_checkpoint_id(self) -> str:
        """Returns the id of the latest checkpoint of the outermost graph that is, or is being, saved."""
        *_, root = self._iterate_loops()
        return str(root.checkpoint_id_saved if root.durability == "exit" else root.checkpoint["id"])

    @relies_on("the tasks of the model's message")
    def send_once(self, writes: Sequence[Write]) -> None:
        """Sends updates that must stay out of the node's output, which `astream_events` shows.

        They replace those of an earlier call in this task, as when outer middleware repeats the model call.
        """
        sent = self._loop.tasks[self.id].writes
        for write in self.run_cache.pop(self.id, ()):
            with contextlib.suppress(ValueError):  # A retry of the task has cleared its writes.
                sent.remove(write)
        if writes:
            self.run_cache[self.id] = writes
            self.send(writes)

    @relies_on("the parts of a task")
    def redirect_reads(self, channels: Mapping[str, BaseChannel[Any, Any, Any]]) -> None:
        """Makes this task read the state from `channels`, as deepagents' state backend does, through any config."""
        read = self._conf["__pregel_read"]
        scratchpad, _, *rest = read.args
        read.__setstate__((read.func, (scratchpad, channels, *rest), read.keywords, None))

    @relies_on("the run's checkpoints")
    def force_snapshots(self, keys: Iterable[str]) -> None:
        """Makes the next checkpoint hold the whole value of these delta channels."""
        self._loop._delta_channels_forced_snapshot.update(keys)

    @relies_on("the run's threads")
    def add_worker_thread(self) -> None:
        """Makes up for the thread that this task blocks, which a `@task` of the call that it awaits may need."""
        pool = getattr(self._loop.submit.__self__, "executor", None)  # An async run has none.
        if pool is not None and not self.config.get("max_concurrency"):
            pool._max_workers += 1
            pool._adjust_thread_count()

    @property
    def resume_values_by_id(self) -> Mapping[str, Any]:
        """What `Command(resume={id: value})` gave."""
        return self._conf.get("__pregel_resume_map") or {}

    def _may_use_resume_value(self, shown_ids: Sequence[str]) -> bool:
        """Returns whether `Command(resume=value)` started this run, in answer to one of the `shown` interrupts.

        LangGraph keeps that value until the step ends, and a cell may pause many times in one step. So a later
        `invoke(None)`, or a resume by id, must not let an old approval answer a new question. Nor must a resume that is
        sent again after a crash, when the cell has stored its next question but LangGraph has not.
        """
        is_current = any(
            isinstance(loop.input, Command) and loop.input.resume is not None for loop in self._iterate_loops()
        )
        pending = {
            interrupt.id
            for task_id, key, value in list(self._loop.checkpoint_pending_writes)
            if (task_id, key) == (self.id, "__interrupt__")
            for interrupt in value
        }
        return (
            is_current
            and not self.resume_values_by_id
            and not (pending and shown_ids and pending.isdisjoint(shown_ids))
        )

    @relies_on("the parts of a task")
    def create_subtask_config(
        self,
        name: str,
        *,
        read: Callable[..., Any],
        send: Callable[[Sequence[Write]], None],
        resume_values: list[Any],
        shown_ids: Sequence[str] | None,
    ) -> RunnableConfig:
        """Returns a config under which code runs as if in a task of its own, with its own state, interrupts and
        subgraphs.

        `interrupt()` takes its values from `answers`, and appends to it. `shown` has the ids of the interrupts that the
        subtask is paused on, and is None unless it is being resumed.
        """
        takes_answer = shown_ids is not None and self._may_use_resume_value(shown_ids)
        scratchpad = dataclasses.replace(
            self._scratchpad,
            call_counter=itertools.count().__next__,
            interrupt_counter=itertools.count().__next__,
            subgraph_counter=itertools.count().__next__,
            resume=resume_values,
            get_null_resume=self._scratchpad.get_null_resume if takes_answer else _get_no_resume_value,
        )
        conf = {
            **self._conf,
            "checkpoint_ns": f"{self.namespace}|{name}" if self.namespace else name,
            "__pregel_scratchpad": scratchpad,
            "__pregel_read": read,
            "__pregel_send": send,
        }
        if shown_ids is not None:
            conf["__pregel_resuming"] = True
        config: RunnableConfig = {**self.config, "configurable": conf}
        # A `@task` is remembered by its position within its parent, so each subtask must be a parent of its own.
        parent = functools.partial(
            dataclasses.replace, self._call.args[0](), config={**config, "configurable": {**conf}}
        )
        conf["__pregel_call"] = functools.partial(self._call.func, parent, **self._call.keywords)
        return config


def _get_no_resume_value(consume: bool = False) -> None:
    return None


@relies_on("the parts of a task")
def is_own_interrupt(config: RunnableConfig) -> bool:
    """Returns whether an interrupt under a `subtask` config came from its own `interrupt()`, rather than from a
    subgraph.
    """
    scratchpad = config["configurable"]["__pregel_scratchpad"]
    return bool(scratchpad.interrupt_counter() > len(scratchpad.resume))


def extract_writes(update: Command[Any] | Mapping[str, Any] | None) -> list[Write]:
    """Returns the updates of state in what a hook or a tool returned."""
    return _extract_command_writes(update) if isinstance(update, Command) else list((update or {}).items())


@relies_on("LangGraph's Command")
def _extract_command_writes(command: Command[Any]) -> list[Write]:
    return list(command._update_as_tuples())


@relies_on("LangGraph's Overwrite")
def unwrap_overwrite(value: object) -> tuple[bool, Any]:
    """Returns whether a write is an `Overwrite`, in any of its forms, and the value in it."""
    replaces, replacement = langgraph.channels.binop._get_overwrite(value)
    return replaces, replacement
