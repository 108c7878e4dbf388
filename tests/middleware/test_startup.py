"""What a process does before its first cell. Each test needs a host in which nothing has run yet."""

import sys
from pathlib import Path

import pytest

from jsrepl.runtime.pool.launch import CAN_FORK
from support.processes import run_host

_TESTS_DIRECTORY = str(Path(__file__).parent.parent)
needs_fork = pytest.mark.skipif(not CAN_FORK, reason="There is no fork server.")


@needs_fork
@pytest.mark.slow
def test_the_constructor_starts_the_fork_server_unless_it_is_on_an_event_loop():
    printed = run_host(f"""
        import asyncio, sys
        sys.path.append({_TESTS_DIRECTORY!r})
        from jsrepl.middleware import CodeInterpreterMiddleware
        from support.processes import find_fork_servers, find_workers

        async def construct():
            CodeInterpreterMiddleware()

        asyncio.run(construct())
        CodeInterpreterMiddleware(engine="inline")
        print(len(find_fork_servers()))
        CodeInterpreterMiddleware()
        CodeInterpreterMiddleware()
        print(len(started := find_fork_servers()), len(find_workers()))
        print(ReplSession().eval("1 + 1").value, find_fork_servers() == started)
    """)
    assert printed.split() == ["0", "1", "0", "2", "True"]


@needs_fork
def test_an_unused_fork_server_is_replaced_after_the_host_changes_its_user():
    printed = run_host(f"""
        import os, sys
        sys.path.append({_TESTS_DIRECTORY!r})
        from jsrepl.runtime.pool.launch import start_fork_server
        from support.processes import find_fork_servers

        start_fork_server("process")
        (early,) = find_fork_servers()
        os.geteuid = lambda: os.getuid() + 1
        session = ReplSession()
        print(session.eval("1 + 1").value, early.is_running(), len(find_fork_servers()))
    """)
    assert printed.split() == ["2", "False", "1"]


@pytest.mark.skipif(sys.version_info < (3, 15), reason="Imports are eager.")
@pytest.mark.slow
def test_jsonschema_is_imported_for_the_first_model_call_and_off_the_event_loop():
    printed = run_host("""
        import asyncio, sys, threading
        from langchain.agents import create_agent
        from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
        from langchain_core.messages import AIMessage
        from jsrepl.middleware import CodeInterpreterMiddleware

        class Model(GenericFakeChatModel):
            def bind_tools(self, tools, **options):
                return self

        def run_cell(code):
            call = {"name": "js_eval", "args": {"code": code}, "id": "1"}
            model = Model(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done.")]))
            agent = create_agent(model, middleware=[CodeInterpreterMiddleware(llm=model)])
            return asyncio.run(agent.ainvoke({"messages": "Go."}))["messages"][-2].text

        on_main_thread = set()

        def record_import(event, arguments):
            if event == "import" and arguments[0].startswith(("jsonschema", "referencing")):
                on_main_thread.add(threading.current_thread() is threading.main_thread())

        sys.addaudithook(record_import)
        print(run_cell("1 + 1"), on_main_thread)
        print("not a usable JSON Schema" in run_cell("await llm('Hi', {responseSchema: {type: 7}})"), on_main_thread)
    """)
    assert printed.splitlines() == ["<result>2</result> set()", "True {False}"]
