"""A cell and the other tool calls of its message take effect in the message's order."""

import threading

import pytest
from deepagents.backends import FilesystemBackend
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import APPROVE, Chat
from support.scripted import create_call, create_cell
from support.tools import Shop

WRITE = create_call("write_file", file_path="/f.txt", content="one two")
EDIT = create_call("edit_file", file_path="/f.txt", old_string="one", new_string="ONE")
APPEND = create_cell("await writeFile('/f.txt', await readFile('/f.txt') + ' A')")
EDIT_APPENDED = create_call("edit_file", file_path="/f.txt", old_string="A A", new_string="B")


def set_owner_in_cell(name):
    return create_cell(f"await tools.setOwner({{name: '{name}'}})")


@pytest.mark.parametrize("on_disk", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["state", "disk"])
def test_edits_before_and_after_a_cell_are_all_kept(chat, tmp_path, on_disk):
    options = {"backend": FilesystemBackend(tmp_path, virtual_mode=True)} if on_disk else {}
    conversation = chat(CodeInterpreterMiddleware(), **options)
    conversation.turn(WRITE, [EDIT, APPEND], [APPEND, EDIT_APPENDED, APPEND])
    content = (tmp_path / "f.txt").read_text() if on_disk else conversation.files["/f.txt"]
    assert content == "ONE two B A"


@pytest.mark.parametrize("calls", [[EDIT, APPEND], [APPEND, EDIT]], ids=["edit first", "cell first"])
def test_the_order_survives_a_checkpointer_that_reverses_the_writes_of_a_step(calls):
    class ReversingSaver(InMemorySaver):
        def put_writes(self, config, writes, task_id, task_path=""):
            super().put_writes(config, writes, task_id, task_path.translate(str.maketrans("01", "10")))

    conversation = Chat(CodeInterpreterMiddleware(), checkpointer=ReversingSaver())
    conversation.turn(WRITE, calls)
    assert conversation.files == {"/f.txt": "ONE two A"}


def test_a_key_without_a_reducer_ends_with_the_last_value(chat):
    conversation = chat(Shop(), CodeInterpreterMiddleware(ptc=True), deep=False)
    replies = conversation.turn([create_call("set_owner", name="ann"), set_owner_in_cell("bo")])
    assert (replies, conversation.state["owner"]) == (["was None", "<result>was ann</result>"], "bo")
    calls = [set_owner_in_cell("cy"), create_call("set_owner", name="di"), create_call("add_item", item="tea")]
    assert (conversation.turn(calls)[1], conversation.state["owner"]) == ("was cy", "di")


def test_a_call_after_a_paused_cell_runs_once_the_cell_has_ended(chat):
    shop = Shop()
    conversation = chat(shop, CodeInterpreterMiddleware(ptc=True), interrupt_on={"pay": True})
    cell = create_cell("await tools.addItem({item: 'tea'}); await tools.pay({amount: 1})")
    conversation.turn([create_call("contact", name="ann"), cell, create_call("add_item", item="jam")])
    assert conversation.requests == [("pay", {"amount": 1})]
    assert conversation.decide(APPROVE)[1:] == ["<result>paid 1</result>", "had 1"]
    assert (shop.log, conversation.state["basket"]) == (["contact ann", "pay 1"], ["tea", "jam"])


def test_calls_with_no_cell_between_them_stay_concurrent():
    barrier = threading.Barrier(2, timeout=20)

    @tool
    def meet() -> str:
        """Returns once two calls are running."""
        barrier.wait()
        return "met"

    pair = [create_call("meet")] * 2
    conversation = Chat(CodeInterpreterMiddleware(), tools=[meet], deep=False)
    assert conversation.turn([*pair, create_cell("1"), *pair]) == ["met", "met", "<result>1</result>", "met", "met"]


@pytest.mark.slow
def test_waiting_calls_leave_a_thread_for_a_task_of_the_cell():
    @tool
    def double(n: int) -> int:
        """Doubles `n` in a task of the graph."""
        return task(lambda: 2 * n, name="double")().result(timeout=20)

    conversation = Chat(Shop(), CodeInterpreterMiddleware(ptc=True), tools=[double], deep=False)
    waiting = [create_call("pay", amount=1)] * 33  # More than any default thread pool has.
    assert conversation.turn([create_cell("await tools.double({n: 2})"), *waiting])[0] == "<result>4</result>"
