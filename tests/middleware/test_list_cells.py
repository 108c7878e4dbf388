"""`list_cells` reads a thread's audit records, and none of its messages."""

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver

from jsrepl import CellRecord, replay_cell
from jsrepl.middleware import CodeInterpreterMiddleware, alist_cells, list_cells
from support.agents import Chat
from support.journals import force_compaction
from support.savers import get_postgres_address, open_saver
from support.scripted import create_cell


class OwnSaver(InMemorySaver):
    """A user's checkpointer, which might cache what it reads."""


@pytest.mark.parametrize(("saver_class", "reads_messages"), [(InMemorySaver, False), (OwnSaver, True)])
def test_only_an_unknown_checkpointer_deserializes_messages(monkeypatch, saver_class, reads_messages):
    chat = Chat(CodeInterpreterMiddleware(), deep=False, checkpointer=saver_class())
    replies = [chat.run("let total = 1"), chat.run("total + 1")]
    created, initialize = [], AIMessage.__init__

    def record_creation(message, *args, **kwargs):
        created.append(message)
        initialize(message, *args, **kwargs)

    monkeypatch.setattr(AIMessage, "__init__", record_creation)
    assert [cell.reply for cell in list_cells(chat.agent, chat.config)] == replies
    assert bool(created) is reads_messages
    assert chat.agent.get_state(chat.config).values["messages"] == chat.messages


def test_large_results_of_a_compacted_cell_are_stored_beside_its_audit_record():
    @tool
    def read(n: int) -> str:
        """Returns a long text."""
        return str(n) * 5000

    chat = Chat(CodeInterpreterMiddleware(ptc=True), deep=False, tools=[read])
    with force_compaction(True):
        reply = chat.run("(await tools.read({n: 1})).length + (await tools.read({n: 2})).length")
    assert [record["kind"] for record in chat.state["jsrepl_journal"]] == ["base"]
    (cell,) = list_cells(chat.agent, chat.config)
    assert not cell.body["blobs"]
    assert [call.result for call in cell.calls] == ["1" * 5000, "2" * 5000]
    assert replay_cell(CellRecord.from_json(cell.to_json())).reply == reply == "<result>10000</result>"


@pytest.mark.slow
async def test_cells_after_a_prune_replay_on_variables_that_only_a_channel_snapshot_holds(asynchronous):
    address = get_postgres_address()
    with PostgresSaver.from_conn_string(address) as saver, force_compaction():
        saver.setup()
        chat = Chat(CodeInterpreterMiddleware(), deep=False, checkpointer=saver)
        chat.run("const text = 'x'.repeat(40000); 0")
        chat.turn([create_cell("1"), create_cell("2")])  # Two snapshots in one step force a channel snapshot.
        saver.prune([chat.config["configurable"]["thread_id"]])
        chat.run("text.length")
        chat.run("text.length + 1")
    async with open_saver(address, asynchronous=asynchronous) as chat.agent.checkpointer:
        cells = await alist_cells(chat.agent, chat.config) if asynchronous else list_cells(chat.agent, chat.config)
    assert [replay_cell(cell).text for cell in cells[-2:]] == ["40000", "40001"]
