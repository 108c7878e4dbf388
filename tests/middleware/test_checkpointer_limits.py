"""Threads work on checkpointers that limit the size of a value, or that forget writes on a second `put`."""

import base64
import random

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver

from jsrepl import ReplSession
from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.runtime.pool import idle
from support.agents import APPROVE, Chat, create_input
from support.journals import force_compaction
from support.savers import get_postgres_address
from support.scripted import create_cell
from support.tools import Shop

PAY = "await tools.pay({amount: %d})"
LENGTHS = "texts.map(text => text.length)"


@tool
def download(seed: int, size: int) -> str:
    """Returns `size` characters that compress poorly."""
    return base64.b64encode(random.Random(seed).randbytes(size * 3 // 4)).decode()


class ForgetfulSaver(InMemorySaver):
    """Discards a checkpoint's pending writes when it is `put`, as Redis's saver does. `fails` selects failures."""

    fails = staticmethod(lambda writes: False)

    def put(self, config, checkpoint, metadata, new_versions):
        address = config["configurable"]["thread_id"], config["configurable"]["checkpoint_ns"], checkpoint["id"]
        # LangGraph's own writes race with the first `put` of their checkpoint.
        self.writes[address] = {
            key: write
            for key, write in self.writes[address].items()
            if write[1] not in ("jsrepl_pause", "jsrepl_chunk")
        }
        return super().put(config, checkpoint, metadata, new_versions)

    def put_writes(self, config, writes, task_id, task_path=""):
        if self.fails(dict(writes)):
            raise ConnectionError
        super().put_writes(config, writes, task_id, task_path)


def create_chat(saver, shop=None, **options):
    middleware = shop or Shop(), CodeInterpreterMiddleware(ptc=True, memory_limit=256 * 2**20)
    return Chat(*middleware, tools=[download], checkpointer=saver, interrupt_on={"pay": True}, **options)


def check_large_variables(conversation, size):
    """Takes three results of `size` characters through a pause, a snapshot, a fork and a copy of the thread."""
    agent, expected = conversation.agent, [size] * 3
    conversation.run(
        f"const texts = await Promise.all([1, 2, 3].map(seed => tools.download({{seed, size: {size}}}))); {PAY % 1}"
    )
    idle.clear()
    with force_compaction():
        assert conversation.decide(APPROVE) == ["<result>paid 1</result>"]
    assert conversation.run("1 + 1") == "<result>2</result>"

    # LangGraph snapshots the journal when a step that wrote to it is run again, and in a copy.
    step = next(state for state in agent.get_state_history(conversation.config, limit=6) if state.next == ("tools",))
    assert conversation.invoke(None, step.config) == ["<result>2</result>"]
    idle.clear()
    assert conversation.value(LENGTHS) == expected
    values = conversation.state
    conversation.config = {"configurable": {"thread_id": f"copy of {conversation.config['configurable']['thread_id']}"}}
    agent.update_state(conversation.config, values, as_node="model")
    agent.checkpointer.delete_thread(step.config["configurable"]["thread_id"])
    idle.clear()
    assert conversation.value(LENGTHS) == expected
    with ReplSession.from_state(conversation.state, memory_limit=256 * 2**20) as session:
        assert session.eval(LENGTHS).value == expected


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("jsrepl.middleware.storage.chunking_saver.CHUNK_BYTES", 20_000)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.slow
def test_no_stored_value_is_larger_than_a_chunk(asynchronous):
    saver = ForgetfulSaver()
    saver.delete_thread = lambda thread_id: None
    check_large_variables(create_chat(saver, asynchronous=asynchronous), 60_000)
    stored = [*saver.blobs.values(), *(write[2] for writes in saver.writes.values() for write in writes.values())]
    assert max(len(data) for _, data in stored) == 20_000


@pytest.mark.usefixtures("small_chunks")
def test_lost_chunks_are_reported_and_the_conversation_continues():
    saver = InMemorySaver()
    conversation = create_chat(saver)
    conversation.run("const text = await tools.download({seed: 1, size: 60000}); 0")
    for writes in saver.writes.values():
        for key in [key for key, write in writes.items() if write[1] == "jsrepl_chunk"]:
            del writes[key]
    assert "could not be restored" in conversation.run("const n = 1")
    assert conversation.run("n + 1") == "<result>2</result>"


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.slow
def test_prune_keeps_the_chunks_that_are_needed():
    with PostgresSaver.from_conn_string(get_postgres_address()) as saver:
        saver.setup()
        conversation = create_chat(saver)
        check_large_variables(conversation, 60_000)
        conversation.run(f"texts.push(await tools.download({{seed: 4, size: 60000}})); {PAY % 2}; {LENGTHS}.join()")
        saver.prune([conversation.config["configurable"]["thread_id"]])
        idle.clear()
        assert conversation.decide(APPROVE) == ["<result>60000,60000,60000,60000</result>"]


@pytest.mark.parametrize("lost", ["jsrepl_journal", "__interrupt__"])
def test_a_crash_after_a_resume_repeats_no_call_if_put_discards_writes(asynchronous, lost):
    saver, shop = ForgetfulSaver(), Shop()
    conversation = create_chat(saver, shop, asynchronous=asynchronous)
    ending = PAY % 2 if lost == "__interrupt__" else "0"
    conversation.run(f"await tools.contact({{name: 'ann'}}); {PAY % 1}; {ending}")
    saver.fails = lambda writes: lost in writes
    with pytest.raises(ConnectionError):
        conversation.decide(APPROVE)
    del saver.fails
    conversation.invoke(None)
    assert shop.log == ["contact ann", "pay 1"]
    assert conversation.requests == ([("pay", {"amount": 2})] if lost == "__interrupt__" else [])


@pytest.fixture(scope="module")
def mongodb_saver():
    from langgraph.checkpoint.mongodb import MongoDBSaver

    from support.mongodb import run_mongod

    with run_mongod() as client:
        yield MongoDBSaver(client)


@pytest.mark.slow
def test_variables_exceed_mongodbs_document_limit(mongodb_saver):
    check_large_variables(create_chat(mongodb_saver), 8_000_000)


@pytest.mark.slow
def test_files_exceed_mongodbs_document_limit(mongodb_saver):
    conversation = create_chat(mongodb_saver, asynchronous=True)
    code = "for (const n of [1, 2, 3]) await writeFile(`/${n}`, 'x'.repeat(6e6))"
    conversation.invoke(create_input([create_cell(code), create_cell("await writeFile('/1', 'short')")]))
    assert {path: len(content) for path, content in conversation.files.items()} == {"/1": 5, "/2": 6e6, "/3": 6e6}
    conversation.invoke(create_input([create_cell(code), create_cell("await writeFile('/1', 'y'.repeat(6e6))")]))
    assert conversation.value("(await readFile('/1')).slice(-1)") == "y"
