"""Hosts that are killed, or whose checkpointer fails, at each point of a cell in turn. For test_fault_matrix.py.

`python faulty_hosts.py JOB` prints one line for each point. Every host is a process of its own, forked from this one.
"""

import asyncio
import contextlib
import functools
import gc
import itertools
import json
import os
import signal
import sys
import tempfile
import time
import uuid
from pathlib import Path

from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import APPROVE, Chat, create_input, extract_result_text
from support.savers import open_saver
from support.scripted import create_call, create_cell, create_script
from support.tools import Shop

ERRAND = create_script(create_call("act", label="5 inner", key=""), "5 sent")
# A label starts with its stage. Code has seen the results of one stage before it starts the next.
CODE = f"""
const args = label => ({{ label, key: `${{crypto.randomUUID()}} ${{Date.now()}} ${{lucky}}` }});
const seen = [await tools.act(args("1 first")), await readFile("/note"), await tools.act(args("2 second"))];
seen.push(...await Promise.all(["3 a", "3 b", "3 slow"].map(label => tools.act(args(label)))));
seen.push(...await Promise.all([tools.gated(args("4 a")), tools.gated(args("4 b")), tools.act(args("4 free"))]));
await task({{ description: {json.dumps(ERRAND)}, subagentType: "general-purpose" }}).catch(() => {{}});
[...seen, await tools.act(args("6 last"))].join()
"""
FIRST = "const lucky = Math.random(); await writeFile('/note', 'noted')"
LISTING = """
const calls = await jsrepl.result();
for (const each of calls) each.value = await jsrepl.result(each.n).catch((error) => error.message);
JSON.stringify(calls)
"""


class Host:
    """Counts the points that it passes, and meets its fault at one of them."""

    fault = point = diary = None

    def __init__(self):
        self.points = itertools.count()

    def write(self, *event):
        with open(self.diary, "a", encoding="utf-8") as diary:
            diary.write(json.dumps(event) + "\n")

    def pass_point(self, *, at_a_write=False):
        if (self.fault == "kill" or (self.fault and at_a_write)) and next(self.points) == self.point:
            self.write("fault")
            if self.fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise ConnectionError("the database is away")

    def watch(self, saver, asynchronous):
        """There is a point before each write, and one after it: a write may land and still be reported as failed."""

        def blocking(write):
            @functools.wraps(write)
            def watched(*args, **kwargs):
                self.pass_point(at_a_write=True)
                result = write(*args, **kwargs)
                self.pass_point(at_a_write=True)
                return result

            return watched

        def awaitable(write):
            @functools.wraps(write)
            async def watched(*args, **kwargs):
                self.pass_point(at_a_write=True)
                result = await write(*args, **kwargs)
                self.pass_point(at_a_write=True)
                return result

            return watched

        for name in ("aput", "aput_writes") if asynchronous else ("put", "put_writes"):
            setattr(saver, name, (awaitable if asynchronous else blocking)(getattr(saver, name)))


HOST = Host()


def record_effect(label: str, key: str, runtime: ToolRuntime) -> Command:
    """Does something that must not be done twice."""
    HOST.write("start", label, key, runtime.tool_call_id)
    HOST.pass_point()
    time.sleep(0.02 if "slow" in label else 0)
    HOST.write("end", label)
    HOST.pass_point()
    message = ToolMessage(f"did {label}", tool_call_id=runtime.tool_call_id)
    return Command(update={"messages": [message], **({} if "inner" in label else {"basket": [label]})})


TALK = Chat(
    Shop(),
    CodeInterpreterMiddleware(ptc=True, engine="inline"),
    tools=[tool("act")(record_effect), tool("gated")(record_effect)],
    interrupt_on={"gated": True},
)


async def invoke(operation, arguments):
    agent = TALK.agent
    TALK.output = (
        await agent.ainvoke(arguments, TALK.config) if operation["async"] else agent.invoke(arguments, TALK.config)
    )


async def get_state(operation):
    return (
        await TALK.agent.aget_state(TALK.config) if operation["async"] else TALK.agent.get_state(TALK.config)
    ).values


async def run_conversation(operation, arguments):
    await invoke(operation, arguments)
    while TALK.interrupts:
        HOST.write("approved", [args["label"] for _, args in TALK.requests])
        await invoke(operation, Command(resume={"decisions": [APPROVE] * len(TALK.requests)}))


async def run_first_host(operation, point):
    HOST.fault, HOST.point = operation["fault"], point
    HOST.watch(TALK.agent.checkpointer, operation["async"])
    with contextlib.suppress(ConnectionError):
        await run_conversation(operation, create_input([create_cell(FIRST), create_cell(CODE)]))


async def run_second_host(operation, recovery):
    if recovery == "resume":
        await run_conversation(
            operation,
            None
            if (await get_state(operation)).get("messages")
            else create_input([create_cell(FIRST), create_cell(CODE)]),
        )
        report = {"replies": TALK.replies}
    else:
        await invoke(operation, create_input(create_cell(LISTING)))
        reported = [prompt.text for prompt in TALK.model.prompts[0] if isinstance(prompt, ToolMessage)]
        report = {"told": reported, "calls": json.loads(extract_result_text(TALK.replies[-1]))}
    HOST.write("report", {**report, "basket": (await get_state(operation)).get("basket", [])})


def run_in_new_process(operation, host, argument):
    async def serve():
        async with open_saver(operation["address"], asynchronous=operation["async"]) as TALK.agent.checkpointer:
            await host(operation, argument)

    if (pid := os.fork()) == 0:
        asyncio.run(serve())
        os._exit(0)
    assert os.waitpid(pid, 0)[1] in (0, signal.SIGKILL)


def main(operation, directory):
    for point in itertools.count(operation["first"], operation["stride"]):
        TALK.config["configurable"]["thread_id"] = thread = uuid.uuid4().hex
        HOST.diary = Path(directory, thread)
        run_in_new_process(operation, run_first_host, point)
        if '["fault"]' not in HOST.diary.read_text(encoding="utf-8"):
            return
        HOST.write("restart")
        run_in_new_process(operation, run_second_host, operation["recovery"])
        print(
            json.dumps([json.loads(line) for line in HOST.diary.read_text(encoding="utf-8").splitlines()]), flush=True
        )


gc.freeze()
with tempfile.TemporaryDirectory() as scratch:
    main(json.loads(sys.argv[1]), scratch)
