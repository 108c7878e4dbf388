"""Times stores, approvals, reuse, history and replay through each interface, at a usual size and at ten times that.

Every interface keeps its state in a new SQLite file.
"""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from features import COMMAND, create_sampler, open_gateway
from growth import Sampler, format_measured_growth
from harness import OURS, REUSE_MARKER, Agent, make_tool
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from mcp_peers import write_config
from rows import print_table, time_checked

from jsrepl import CellRecord, ReplSession, replay_cell
from jsrepl.middleware import list_cells

# The adapters run in the test suite's scripted agents.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.adapters import OpenAiAgent, PydanticAgent

HEADER = ["Session feature", "Agent", "`ReplSession`", "pydantic-ai", "OpenAI Agents", "`jsrepl mcp`", "Command"]
# The tools have the names that the gateway gives to those of mcp_peers.py. Only the second needs approval.
ALLOWED_TOOL, GATED_TOOL = "s_group0_tool0", "s_group1_tool1"
ALLOWED_CALL, GATED_CALL = "tools.sGroup0Tool0({ order_id })", "tools.sGroup1Tool1({ order_id })"


def echo(order_id: int) -> int:
    """Returns `order_id`."""
    return order_id


TOOLS = {ALLOWED_TOOL: echo, GATED_TOOL: echo}


class FrontEnd(NamedTuple):
    # Takes code and `reuse_calls`, approves every pending call, and returns the reply.
    run_cell: Callable[[str, bool | None], str]
    list_cells: Callable[[], list[CellRecord]] | None = None


@contextlib.contextmanager
def open_agent(directory: Path) -> Iterator[FrontEnd]:
    tools = [make_tool(name, echo, "invoke") for name in TOOLS]
    config = {"configurable": {"thread_id": "1"}}
    with SqliteSaver.from_conn_string(str(directory / "state.db")) as saver:
        middleware = [HumanInTheLoopMiddleware({GATED_TOOL: True})]
        graph = Agent(OURS, "invoke", tools=tools, middleware=middleware, checkpointer=saver).graph

        def run_cell(code: str, reuse_calls: bool | None) -> str:
            output = graph.invoke({"messages": [("user", REUSE_MARKER + code if reuse_calls else code)]}, config)
            while interrupts := output.get("__interrupt__"):
                decisions = {
                    interrupt.id: {"decisions": [{"type": "approve"} for _ in interrupt.value["action_requests"]]}
                    for interrupt in interrupts
                }
                output = graph.invoke(Command(resume=decisions), config)
            return output["messages"][-2].text

        yield FrontEnd(run_cell, partial(list_cells, graph, config))


@contextlib.contextmanager
def open_session(directory: Path) -> Iterator[FrontEnd]:
    with ReplSession(tools=TOOLS, needs_approval=[GATED_TOOL], store=directory / "state.db", session_id="1") as session:

        def run_cell(code: str, reuse_calls: bool | None) -> str:
            result = session.eval(code, reuse_calls=reuse_calls)
            while result.pending_calls:
                result = session.resume_cell({call.id: True for call in result.pending_calls})
            return result.reply

        yield FrontEnd(run_cell, session.list_cells)


@contextlib.contextmanager
def open_adapter(agent_class: type, directory: Path) -> Iterator[FrontEnd]:
    agent = agent_class(TOOLS, needs_approval=[GATED_TOOL], store=directory / "state.db")

    def run_cell(code: str, reuse_calls: bool | None) -> str:
        run = agent.run({"code": code, "reuse_calls": reuse_calls}, conversation_id="1")
        while run.pending:
            run = agent.resume(run.state, run.approve_all(), conversation_id="1")
        return run.replies[-1]

    yield FrontEnd(run_cell)


@contextlib.contextmanager
def open_stored_gateway(directory: Path) -> Iterator[FrontEnd]:
    with open_gateway(directory, 2, "--state", str(directory / "state.db"), "--allow", ALLOWED_TOOL) as client:
        yield FrontEnd(client.run_cell)


FRONT_ENDS = [
    open_agent,
    open_session,
    partial(open_adapter, PydanticAgent),
    partial(open_adapter, OpenAiAgent),
    open_stored_gateway,
]


def create_loop(call: str, count: int) -> str:
    return f"for (let order_id = 0; order_id < {count}; order_id++) await {call};"


def prepare_calls_in_sequence(call: str, front_end: FrontEnd, count: int) -> Sampler:
    return create_sampler(partial(front_end.run_cell, f"{create_loop(call, count)} 'done'", None), "<result>done<")


def prepare_concurrent_approvals(front_end: FrontEnd, count: int) -> Sampler:
    code = f"(await Promise.all(Array.from({{ length: {count} }}, (_, order_id) => {GATED_CALL}))).length"
    return create_sampler(partial(front_end.run_cell, code, None), f"<result>{count}<")


def prepare_reuse(front_end: FrontEnd, count: int) -> Sampler:
    loop = create_loop(ALLOWED_CALL, count)

    def time_retry() -> float:
        assert "TypeError" in front_end.run_cell(f"{loop} null.x", None)
        retry = partial(front_end.run_cell, f"{loop} 'done'", True)
        return time_checked(retry, f"Reused the stored results of {count} call")

    return time_retry


def _run_cells(front_end: FrontEnd, count: int) -> None:
    for index in range(count):
        front_end.run_cell(f"const order_id = {index}; await {ALLOWED_CALL}", None)


def prepare_list_cells(front_end: FrontEnd, count: int) -> Sampler:
    _run_cells(front_end, count)
    # One more cell has warmed the front end up.
    return create_sampler(lambda: f"{len(front_end.list_cells())} cells", f"{count + 1} cells")


def _record_cell(front_end: FrontEnd, call_count: int) -> CellRecord:
    front_end.run_cell(f"{create_loop(ALLOWED_CALL, call_count)} 'done'", None)
    return front_end.list_cells()[-1]


def prepare_replay(front_end: FrontEnd, count: int) -> Sampler:
    record = _record_cell(front_end, count)
    return create_sampler(lambda: replay_cell(record).reply, "<result>done<")


def _create_command_sampler(expected: str, *arguments: object) -> Sampler:
    return create_sampler(partial(subprocess.check_output, [COMMAND, *map(str, arguments)], text=True), expected)


def prepare_history_command(directory: Path, count: int) -> Sampler:
    with open_session(directory) as front_end:
        _run_cells(front_end, count)
    return _create_command_sampler(f"order_id = {count - 1};", "history", directory / "state.db", "1")


def prepare_replay_command(directory: Path, count: int) -> Sampler:
    with open_session(directory) as front_end:
        (directory / "record.json").write_text(_record_cell(front_end, count).to_json(), encoding="utf-8")
    return _create_command_sampler("<result>done<", "replay", directory / "record.json")


def prepare_gateway_start(directory: Path, tool_count: int) -> Sampler:
    def start_and_call() -> float:
        with contextlib.ExitStack() as stack:
            gateway = open_gateway(directory, tool_count, "--yes")
            code = f"const order_id = 7; await {ALLOWED_CALL}"
            return time_checked(lambda: stack.enter_context(gateway).run_cell(code), "<result>7<")

    return start_and_call


def prepare_run_command_start(directory: Path, tool_count: int) -> Sampler:
    (directory / "cell.ts").write_text(f"const order_id = 1234; await {ALLOWED_CALL}")
    config = write_config(directory, "--tools", str(tool_count))
    return _create_command_sampler("1234", "run", directory / "cell.ts", "--config", config, "--yes")


# A title, the usual size, the work through a front end, and the work through a command.
FEATURES = [
    ("A stored cell of 25 calls in sequence", 25, partial(prepare_calls_in_sequence, ALLOWED_CALL), None),
    ("10 concurrent calls, approved", 10, prepare_concurrent_approvals, None),
    ("3 calls approved one by one", 3, partial(prepare_calls_in_sequence, GATED_CALL), None),
    ("`reuse_calls`, 25 calls", 25, prepare_reuse, None),
    ("`list_cells` or `jsrepl history`, 10 cells", 10, prepare_list_cells, prepare_history_command),
    ("`replay_cell` or `jsrepl replay`, 25 calls", 25, prepare_replay, prepare_replay_command),
]


@contextlib.contextmanager
def _open_in_command(prepare: Callable[[Path, int], Sampler] | None, size: int) -> Iterator[Sampler | None]:
    with tempfile.TemporaryDirectory() as directory:
        yield prepare(Path(directory), size) if prepare else None


@contextlib.contextmanager
def _open_in_front_end(open_front_end: Callable, prepare: Callable, size: int) -> Iterator[Sampler | None]:
    if prepare in (prepare_list_cells, prepare_replay) and open_front_end not in (open_agent, open_session):
        yield None
        return
    with tempfile.TemporaryDirectory() as directory, open_front_end(Path(directory)) as front_end:
        _run_cells(front_end, 1)
        yield prepare(front_end, size)


def measure_rows() -> Iterator[list[str]]:
    for title, size, prepare, prepare_command in FEATURES:
        openers = [partial(_open_in_front_end, open_front_end, prepare) for open_front_end in FRONT_ENDS]
        openers.append(partial(_open_in_command, prepare_command))
        yield [title, *(format_measured_growth(open_sampler, size) for open_sampler in openers)]
    starts = prepare_gateway_start, prepare_run_command_start
    cells = [format_measured_growth(partial(_open_in_command, prepare), 100) for prepare in starts]
    yield ["From process start to the first call's result, 100 MCP tools", "", "", "", "", *cells]


if __name__ == "__main__":
    print_table(HEADER, measure_rows())
