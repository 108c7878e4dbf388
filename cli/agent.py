"""`jsrepl agent`: one prompt for a deep agent that has js_eval and a directory. Only its answer goes to stdout."""

import asyncio
from pathlib import Path
from typing import Any

from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, FilesystemBackend, StateBackend
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from jsrepl.cli.approvals import Approver
from jsrepl.cli.models import open_model
from jsrepl.cli.progress import show_event, show_update
from jsrepl.cli.terminal import escape_controls
from jsrepl.middleware import CodeInterpreterMiddleware

_GATED_TOOLS = ("write_file", "edit_file", "delete")
# deepagents sets large results and old history aside as files. They stay out of the user's directory.
_ARTIFACTS = "/.jsrepl"
_THREAD: RunnableConfig = {"configurable": {"thread_id": "terminal"}}


def run_agent(prompt: str, model_id: str, root: Path, config: Path | None, *, yes: bool, **overrides: Any) -> None:
    try:
        interpreter = CodeInterpreterMiddleware.from_config(
            config, auto_approve=yes, enable_interpreter=True, **overrides
        )
        assert interpreter is not None
        with open_model(model_id) as model:
            print(escape_controls(_run_conversation(_build_agent(model, interpreter, root, yes=yes), prompt)))
    except BrokenPipeError:
        raise
    except (ValueError, OSError) as error:
        raise SystemExit(escape_controls(f"jsrepl: {error}")) from None


def _build_agent(model: BaseChatModel, interpreter: CodeInterpreterMiddleware, root: Path, *, yes: bool) -> Any:
    directory = FilesystemBackend(root, virtual_mode=True)
    return create_deep_agent(
        model,
        backend=CompositeBackend(directory, {f"{_ARTIFACTS}/": StateBackend()}, artifacts_root=_ARTIFACTS),
        middleware=[interpreter],
        interrupt_on=None if yes else dict.fromkeys(_GATED_TOOLS, True),
        checkpointer=InMemorySaver(),
    )


def _run_conversation(agent: Any, prompt: str) -> str:
    approver = Approver()
    agent_input: object = {"messages": [("user", prompt)]}
    # On an event loop, Ctrl-C cancels a request or a cell concurrently. Questions are asked between its runs.
    with asyncio.Runner() as runner:
        while True:
            runner.run(_stream_run(agent, agent_input))
            state = agent.get_state(_THREAD)
            if not state.interrupts:
                return str(state.values["messages"][-1].text)
            agent_input = Command(resume={pause.id: approver.review_request(pause.value) for pause in state.interrupts})


async def _stream_run(agent: Any, agent_input: object) -> None:
    async for namespace, mode, data in agent.astream(
        agent_input, _THREAD, stream_mode=["updates", "custom"], subgraphs=True
    ):
        if mode == "custom":
            show_event(data)
        else:
            show_update(data, in_subagent=bool(namespace))
