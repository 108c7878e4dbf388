"""Conversations that a release left in a SQLite checkpointer, kept under fixtures/checkpoints/.

`python -m support.stored_threads FILE`, run in tests/, writes a sample in today's formats. Old samples never change.
"""

import contextlib
import sqlite3
import sys
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import APPROVE, Chat
from support.journals import force_compaction
from support.scripted import create_call, create_cell, create_script
from support.tools import Shop

SAMPLES = sorted((Path(__file__).parents[2] / "fixtures" / "checkpoints").glob("*.sql"))


def open_thread(connection, thread):
    """The conversation, and the log of the tools that really run in it."""
    shop = Shop()
    options = {"interrupt_on": {"pay": True}, "checkpointer": SqliteSaver(connection), "thread": thread}
    options["subagents"] = [{"name": "payer", "description": "Pays.", "system_prompt": "Pay.", "tools": shop.tools}]
    return Chat(shop, CodeInterpreterMiddleware(ptc=True), **options), shop.log


def write_threads(connection):
    conversation, _ = open_thread(connection, "history")
    conversation.run(
        "const best = await tools.getScore({team: 'birch'}); const lucky = Math.floor(Math.random() * 1e9)"
    )
    conversation.run(
        "await writeFile('/lucky.txt', `${lucky} ${'x'.repeat(3000)}`); let text = await readFile('/lucky.txt')"
    )
    conversation.run(
        "function twice(n: number) { return 2 * n }; await tools.contact({name: 'ann'}); await new Promise(() => {})"
    )

    conversation, _ = open_thread(connection, "base")
    with force_compaction():
        conversation.run("class Box { constructor(public n: number) {} }; const boxes = new Map([['a', new Box(4)]])")
    conversation.run("const rows = [{n: 1n}, {n: new Date(0)}]")

    conversation, _ = open_thread(connection, "approval")
    paying = """
        await tools.addItem({item: 'pear'});
        const first = await tools.pay({amount: early});
        const rest = await Promise.all([tools.pay({amount: 2}), tools.pay({amount: 3}), readFile('/note.txt')]);
        [first, ...rest].join()"""
    conversation.turn([create_cell("const early = 1; await writeFile('/note.txt', 'noted')"), create_cell(paying)])
    conversation.decide(APPROVE)

    conversation, _ = open_thread(connection, "question")
    conversation.run("await tools.ask({question: 'size'})")
    conversation.resume("large")

    conversation, _ = open_thread(connection, "subagent")
    description = create_script(create_call("pay", amount=7))
    conversation.run(
        f"await tools.getScore({{team: 'ash'}}); await task({{description: {description!r}, subagentType: 'payer'}})"
    )

    # Format 1 kept nothing of a cell that had not paused, so its sample lacks this thread.
    conversation, log = open_thread(connection, "cut off")
    saver = conversation.agent.checkpointer

    def put_writes_until_the_third_call(config, writes, task_id, task_path=""):
        if len(log) == 3:
            raise ConnectionError
        SqliteSaver.put_writes(saver, config, writes, task_id, task_path)

    saver.put_writes = put_writes_until_the_third_call
    with contextlib.suppress(ConnectionError):
        conversation.run("""
            await tools.addItem({item: 'plum'}); const seen = [];
            for (const name of ['ann', 'x'.repeat(3000), crypto.randomUUID()]) seen.push(await tools.contact({name}));
            seen.map(each => each.email.length).join()""")


if __name__ == "__main__":
    with sqlite3.connect(":memory:", check_same_thread=False) as database:
        write_threads(database)
        Path(sys.argv[1]).write_text("\n".join(database.iterdump()) + "\n", encoding="utf-8")
