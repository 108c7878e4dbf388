"""Replicas of an agent, for test_replicas.py: `python replica.py JOBS` prints one result for each job.

Each job gets a process of its own, forked from this one, which has done nothing but the slow imports.
"""

import asyncio
import gc
import json
import os
import sys

from langchain_core.tools import tool
from langgraph.types import Command

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import Chat, create_input
from support.savers import open_saver
from support.tools import Shop


def run_conversation(operation, saver):
    shop = Shop()

    @tool
    def fragile() -> str:
        """Takes the replica down, if the job says so."""
        if operation.get("crash"):
            print(json.dumps({"log": shop.log}), flush=True)
            os._exit(0)
        return "survived"

    options = {"tools": [*shop.tools, fragile], "interrupt_on": {"pay": True}, "thread": operation["thread"]}
    arguments = (
        create_input(*operation["steps"])
        if "steps" in operation
        else Command(resume=operation["resume"])
        if "resume" in operation
        else None
    )
    return Chat(CodeInterpreterMiddleware(ptc=True), checkpointer=saver, **options), arguments, shop.log


async def serve(operation):
    asynchronous = operation["saver"].startswith("async")
    async with open_saver(operation["address"], asynchronous=asynchronous) as saver:
        conversation, arguments, log = run_conversation(operation, saver)
        agent = conversation.agent
        conversation.output = (
            await agent.ainvoke(arguments, conversation.config)
            if asynchronous
            else agent.invoke(arguments, conversation.config)
        )
    print(json.dumps({"replies": conversation.replies, "requests": conversation.requests, "log": log}), flush=True)


Chat(CodeInterpreterMiddleware())  # Building an agent imports more.
gc.freeze()
for each in json.loads(sys.argv[1]):
    if os.fork() == 0:
        asyncio.run(serve(each))
        os._exit(0)
    assert os.wait()[1] == 0
