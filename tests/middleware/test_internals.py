"""The private parts of LangGraph, LangChain and deepagents that middleware/compat/ leans on."""

import inspect
import re
from pathlib import Path

import pytest
from deepagents.backends import StateBackend
from deepagents.middleware.filesystem import FilesystemMiddleware
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware, ToolRetryMiddleware
from langchain_core.tools import tool
from langgraph.config import get_config
from langgraph.types import Command, Overwrite

from jsrepl.middleware.compat import graph
from jsrepl.middleware.compat.file_tools import get_tool_backend
from jsrepl.middleware.compat.wrappers import get_tool_wrappers
from support.scripted import create_call
from support.tools import Shop


@pytest.fixture
def seen(chat, asynchronous):
    """What a tool sees of the agent around it."""
    seen = {}

    @tool
    def look() -> str:
        """Looks around."""
        task = graph.GraphTask(get_config())
        before, _, after = task.get_siblings()
        wrappers = get_tool_wrappers(task.tool_node, asynchronous=asynchronous)
        seen.update(
            task=task,
            siblings=[[item.tool_call["name"] for item in group] for group in (before, after)],
            owners=[inspect.unwrap(wrapper, stop=inspect.ismethod).__self__ for wrapper in wrappers],
        )
        return "ok"

    middleware = [Shop(), ToolRetryMiddleware(), PIIMiddleware("email"), HumanInTheLoopMiddleware({"ask": True})]
    seen["chat"] = chat(*middleware, tools=[look])
    assert (
        seen["chat"].turn([create_call("pay", amount=1), create_call("look"), create_call("contact", name="a")])[1]
        == "ok"
    )
    return seen


def test_a_task_sees_its_graph(seen):
    task = seen["task"]
    assert task.saver is seen["chat"].agent.checkpointer
    assert task.namespace == ""
    assert {"messages", "files", "basket"} <= task.channels.keys()
    assert seen["siblings"] == [["pay"], ["contact"]]
    assert isinstance(get_tool_backend(task.tool_node.tools_by_name["read_file"]), StateBackend)
    assert get_tool_backend(task.tool_node.tools_by_name["pay"]) is None


def test_hooks_and_wrappers_come_in_list_order(seen):
    assert [type(hook.middleware) for hook in seen["task"].get_hooks("after_model")] == [
        PIIMiddleware,
        HumanInTheLoopMiddleware,
    ]
    assert [hook.can_jump_to("end") for hook in seen["task"].get_hooks("before_model")] == [True]
    files, *between, approval = seen["owners"]
    assert list(map(type, between)) == [ToolRetryMiddleware, PIIMiddleware]
    assert isinstance(files, FilesystemMiddleware)
    assert (files._tool_token_limit_before_evict, vars(files)["_tool_token_limit_before_evict"]) == (None, 20000)
    assert approval.edit_notice is None
    assert vars(approval)["edit_notice"]


def test_updates_are_read_in_each_form():
    assert graph.extract_writes(Command(update=[("a", 1)])) == graph.extract_writes({"a": 1}) == [("a", 1)]
    assert graph.unwrap_overwrite(Overwrite([1])) == graph.unwrap_overwrite({"__overwrite__": [1]}) == (True, [1])


def test_outside_an_agent_the_error_says_so():
    with pytest.raises(RuntimeError, match="create_agent or create_deep_agent"):
        graph.GraphTask({"configurable": {}})


def test_no_other_module_uses_private_parts():
    private = re.compile(r"__pregel|(?<!self)\._[a-z]|from \S+ import .*\b_[a-z]")
    compat = Path(graph.__file__).parent
    sources = [path for path in compat.parent.rglob("*.py") if path.parent != compat]
    assert [path.name for path in sources if private.search(path.read_text(encoding="utf-8"))] == []
