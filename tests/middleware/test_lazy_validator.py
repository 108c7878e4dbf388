"""jsonschema is imported on demand, and never on the event loop, also for a call that another process stored."""

import sys
from pathlib import Path

import pytest

from support.processes import run_host

_PRELUDE = f"""
    import asyncio, json, sys
    sys.path.append({str(Path(__file__).parent.parent)!r})
    from blockbuster import BlockBuster
    from deepagents import create_deep_agent
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain.messages import ToolMessage
    from langchain.tools import ToolRuntime
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.types import Command
    from jsrepl.middleware import CodeInterpreterMiddleware
    from support.agents import APPROVE, create_input
    from support.scripted import ScriptedModel, create_cell

    config = {{"configurable": {{"thread_id": "a"}}}}
"""


@pytest.mark.skipif(sys.version_info < (3, 15), reason="Imports are eager.")
@pytest.mark.slow
def test_a_stored_call_of_a_builtin_that_is_no_longer_offered_does_not_block_the_event_loop(tmp_path):
    path = str(tmp_path / "checkpoints.db")
    run_host(f"""{_PRELUDE}
    async def pause():
        async with AsyncSqliteSaver.from_conn_string({path!r}) as saver:
            middleware, interrupt_on = [CodeInterpreterMiddleware()], {{"task": True}}
            agent = create_deep_agent(
                ScriptedModel(), middleware=middleware, interrupt_on=interrupt_on, checkpointer=saver
            )
            arguments = {{"description": "Count.", "subagentType": "any", "responseSchema": {{"type": "number"}}}}
            await agent.ainvoke(create_input(create_cell(f"await task({{json.dumps(arguments)}})")), config)

    asyncio.run(pause())
    """)
    printed = run_host(f"""{_PRELUDE}
    def task(description: str, subagent_type: str, runtime: ToolRuntime) -> Command:
        "Has the name of the subagent tool, but does not give code `task()`."
        return Command(update={{"messages": [ToolMessage('{{"value": 7}}', tool_call_id=runtime.tool_call_id)]}})

    async def resume():
        async with AsyncSqliteSaver.from_conn_string({path!r}) as saver:
            middleware = [CodeInterpreterMiddleware(), HumanInTheLoopMiddleware({{"task": True}})]
            agent = create_agent(ScriptedModel(), [task], middleware=middleware, checkpointer=saver)
            # Importing jsonschema reads the files of its metaschemas.
            BlockBuster().functions["io.TextIOWrapper.read"].activate()
            output = await agent.ainvoke(Command(resume={{"decisions": [APPROVE]}}), config)
            print(output["messages"][-2].text)

    asyncio.run(resume())
    """)
    assert printed == "<result>7</result>"
