"""Each private part of LangGraph that compat/graph.py relies on is changed in turn. The error must be the clear one."""

import functools
import inspect
import sys
import types

import langchain.agents.factory
import langgraph.channels.binop
import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph._internal import _constants
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.middleware.compat import graph
from jsrepl.middleware.compat.probing import UnsupportedReleaseError
from support.agents import Chat, create_input
from support.scripted import ScriptedModel, create_call, create_cell
from support.tools import Shop

GONE = object()


class Changed:
    """An object, with some of its attributes replaced or GONE."""

    def __init__(self, original, **changes):
        self.original, self.changes = original, changes

    def __getattr__(self, name):
        value = self.changes[name] if name in self.changes else getattr(self.original, name)
        if value is GONE:
            raise AttributeError(name)
        return value


def override_keys(config, **changes):
    keys = {**config["configurable"], **changes}
    return {**config, "configurable": {key: value for key, value in keys.items() if value is not GONE}}


def override_call(config, **changes):
    old = config["configurable"]["__pregel_call"]
    keywords = {key: value for key, value in {**old.keywords, **changes}.items() if value is not GONE}
    return override_keys(config, __pregel_call=functools.partial(old.func, *old.args, **keywords))


def get_loop(config):
    return config["configurable"]["__pregel_call"].keywords["schedule_task"].__self__


def override_loop(config, /, **changes):
    return override_call(config, schedule_task=types.MethodType(print, Changed(get_loop(config), **changes)))


def override_outer_loop(config, **changes):
    return override_loop(config, config=override_loop(get_loop(config).config, **changes))


def override_tasks(config, **changes):
    return override_loop(config, tasks={key: Changed(task, **changes) for key, task in get_loop(config).tasks.items()})


def override_hooks(config, **changes):
    nodes = get_loop(config).nodes
    hooks = {name: Changed(node, bound=Changed(node.bound, **changes)) for name, node in nodes.items() if "." in name}
    return override_loop(config, nodes={**nodes, **hooks})


def remove_attribute(change, names):
    return {f"{change.__name__}: no {name}": functools.partial(change, **{name: GONE}) for name in names.split()}


CHANGES = {
    **remove_attribute(
        override_keys, "__pregel_call __pregel_scratchpad __pregel_task_id __pregel_send checkpoint_ns checkpoint_map"
    ),
    **remove_attribute(override_call, "schedule_task futures"),
    **remove_attribute(
        override_loop, "channels checkpointer durability nodes tasks is_nested config input submit checkpoint"
    ),
    **remove_attribute(
        override_loop, "checkpoint_id_saved checkpoint_metadata checkpoint_pending_writes _put_checkpoint_fut"
    ),
    **remove_attribute(override_loop, "_delta_channels_forced_snapshot"),
    **remove_attribute(override_keys, "__pregel_read"),
    **remove_attribute(override_outer_loop, "input is_nested durability checkpoint _put_checkpoint_fut"),
    **remove_attribute(override_tasks, "id name input writes"),
    **remove_attribute(override_hooks, "func afunc"),
    "another kind of scratchpad": lambda config: override_keys(config, __pregel_scratchpad={}),
    "a task has several calls": lambda config: override_tasks(config, input=[create_call("a"), create_call("b")]),
    "a task's input is a dict": lambda config: override_tasks(config, input={"tool_call": create_call("a")}),
    "the outer graph is out of reach": lambda config: override_loop(config, config={"configurable": {}}),
    "a new node": lambda config: override_loop(config, nodes={**get_loop(config).nodes, "review": None}),
}


def use_everything(config):
    task = graph.GraphTask(config)
    task.get_hooks("after_model")
    task.get_siblings()
    task.get_snapshot_counters("messages")
    task.get_pending_saves()
    task.get_root_checkpoint_id()
    task.send_once([])
    task.force_snapshots([])
    task.add_worker_thread()
    task.redirect_reads(task.channels)
    graph.is_own_interrupt(
        task.create_subtask_config("tools:x", read=print, send=print, resume_values=[], shown_ids=[])
    )


@pytest.fixture(scope="module")
def errors():
    """What each change leads to, inside a tool of a real agent that is a subgraph."""
    errors = {}

    @tool
    def look() -> str:
        """Tries each change."""
        for name, change in {"nothing": lambda config: override_outer_loop(config), **CHANGES}.items():
            config = change(get_config())
            try:
                errors[name] = use_everything(config)
            except Exception as error:
                errors[name] = error
        return "ok"

    inner = Chat(tools=[look], interrupt_on={"other": True}, checkpointer=None).agent
    outer = StateGraph(MessagesState).add_node("inner", inner).set_entry_point("inner").compile(InMemorySaver())
    outer.invoke(create_input(create_call("look")), {"configurable": {"thread_id": "1"}})
    assert errors["nothing"] is None
    return errors


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_part_of_the_running_graph_is_refused(errors, change):
    assert isinstance(errors[change], UnsupportedReleaseError)


def test_a_gated_tool_does_not_run_when_langchain_renames_its_hooks(monkeypatch):
    source = inspect.getsource(langchain.agents.factory)
    assert '.after_model"' in source
    factory = types.ModuleType("renamed_factory")
    monkeypatch.setitem(sys.modules, factory.__name__, factory)
    exec(source.replace('.after_model"', '.post_model"'), vars(factory))
    shop = Shop()
    middleware = [shop, CodeInterpreterMiddleware(ptc=True), HumanInTheLoopMiddleware({"pay": True})]
    agent = factory.create_agent(ScriptedModel(), middleware=middleware)
    with pytest.raises(UnsupportedReleaseError, match=r"HumanInTheLoopMiddleware\.post_model"):
        agent.invoke(create_input(create_cell("await tools.pay({amount: 1})")))
    assert shop.log == []


@pytest.mark.parametrize("constant", ["CONFIG_KEY_READ", "CONFIG_KEY_RESUMING", "CONFIG_KEY_RESUME_MAP", "INTERRUPT"])
def test_a_renamed_key_that_nothing_would_miss_is_refused(monkeypatch, constant):
    conversation = Chat(CodeInterpreterMiddleware(), deep=False)
    monkeypatch.setattr(graph, "_constants", Changed(_constants, **{constant: "renamed"}))
    with pytest.raises(UnsupportedReleaseError, match=constant):
        conversation.run("1")


def test_a_changed_form_of_updates_is_refused(monkeypatch):
    monkeypatch.delattr(Command, "_update_as_tuples")
    monkeypatch.setattr(langgraph.channels.binop, "_get_overwrite", lambda value: None)
    with pytest.raises(UnsupportedReleaseError, match="Command"):
        graph.extract_writes(Command(update={}))
    with pytest.raises(UnsupportedReleaseError, match="Overwrite"):
        graph.unwrap_overwrite([])
