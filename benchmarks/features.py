"""Times each feature through each interface, at a usual size and at ten times that."""

import contextlib
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from deepagents.backends import FilesystemBackend
from growth import OpenedSampler, Sampler, format_measured_growth
from harness import OURS, Agent, CellModel
from langchain_core.tools import StructuredTool
from mcp_peers import WORDS, JsonRpcClient, create_description, create_tool_name, write_config
from rows import print_table, time_checked

from jsrepl import ReplSession
from jsrepl.cli.directory import DirectoryBackend
from jsrepl.runtime.discovery import ranking

HEADER = ["Feature", "Agent", "`ReplSession`", "`jsrepl run`", "`jsrepl mcp`"]
COMMAND = Path(sys.executable).with_name("jsrepl")
PROMPT = "the prompt"  # In place of a cell.


class Workload(NamedTuple):
    code: str
    expect: str
    tools: int = 0
    needs_llm: bool = False


def _create_function(number: int) -> Callable[..., int]:
    def tool(order_id: int, note: str = "") -> int:
        return order_id

    tool.__name__, tool.__doc__ = create_tool_name(number), create_description(number)
    return tool


# Building 5,000 tools takes many seconds, and two features need them.
@cache
def _create_tool(number: int) -> StructuredTool:
    function = _create_function(number)
    return StructuredTool.from_function(function, name=f"s_{function.__name__}")


def prepare_check(_: Path, size: int) -> Workload:
    line = "const v{0} = [1, 2].map((n: number) => ({{ id: n + {0} }})).filter((row) => row.id > 1);\n"
    body = "".join(line.format(n) for n in range(size // 80))
    return Workload(f"{body}await tools.sGroup0Tool0({{ order_id: v0.length }}) + ' checked'", "1 checked", tools=1)


def prepare_search(_: Path, size: int) -> Workload:
    return Workload(f"(await jsrepl.search('{create_description(17)[:40]}'))[0].name", "Tool17", tools=size)


def prepare_prompt(_: Path, size: int) -> Workload:
    return Workload(PROMPT, "tools.", tools=size)


def prepare_imports(directory: Path, size: int) -> Workload:
    for n in range(size):
        helpers = "".join(f"export function f{k}(x: number): number {{ return x * {k} }}\n" for k in range(30))
        (directory / f"m{n}.ts").write_text(helpers)
    (directory / "all.ts").write_text("".join(f"export {{ f2 as g{n} }} from './m{n}.ts';\n" for n in range(size)))
    return Workload("import * as all from '/all.ts'; `${Object.keys(all).length} modules`", f"{size} modules")


def prepare_read_rows(directory: Path, size: int) -> Workload:
    generator = random.Random(size)
    row_format = '{:07},{},"{}, {}",{:.2f}'
    lines = [row_format.format(n, *generator.choices(WORDS, k=3), generator.random() * 900) for n in range(size // 42)]
    (directory / "data.csv").write_text("\n".join(["id,name,note,price", *lines]))
    return Workload("`${(await readRows('/data.csv')).length} rows`", f"{len(lines)} rows")


def prepare_zones(_: Path, size: int) -> Workload:
    code = f"""const day = new Intl.DateTimeFormat('en-CA', {{ timeZone: 'Australia/Lord_Howe' }});
        `${{new Set(Array.from({{ length: {size} }}, (_, n) => day.format(n * 864e5))).size}} days`"""
    return Workload(code, f"{size} days")


def prepare_llm(_: Path, size: int) -> Workload:
    calls = f"Array.from({{ length: {size} }}, () => llm('wait 0'))"
    return Workload(f"`${{(await Promise.all({calls})).length}} answers`", f"{size} answers", needs_llm=True)


def prepare_closures(_: Path, size: int) -> Workload:
    """The wait makes the history heavy enough for compaction."""
    code = f"""const counters = Array.from({{ length: {size} }}, (_, n) => ({{ next: () => ++n }}));
        for (const end = performance.now() + 250; performance.now() < end; ) for (let n = 0; n < 1e4; n++);
        `${{counters.length}} closures`"""
    return Workload(code, f"{size} closures")


def create_sampler(run: Callable[[], object], expected: str) -> Sampler:
    return partial(time_checked, run, expected)


@contextlib.contextmanager
def open_in_agent(workload: Workload, directory: Path) -> Iterator[Sampler]:
    """Times a whole turn, which includes deepagents' own work."""
    tools = [*map(_create_tool, range(workload.tools))]
    backend = FilesystemBackend(directory, virtual_mode=True, max_file_size_mb=100)
    options = {"llm": CellModel()} if workload.needs_llm else {"code_only": bool(tools)}
    agent = Agent(OURS, tools=tools, backend=backend, **options)
    agent.start_conversation().run_turn("0")

    def run() -> str:
        conversation = agent.start_conversation()
        conversation.run_turn("0" if workload.code == PROMPT else workload.code)
        return conversation.reply

    yield create_sampler(run, "0" if workload.code == PROMPT else workload.expect)


@contextlib.contextmanager
def open_in_session(workload: Workload, directory: Path) -> Iterator[Sampler | None]:
    tools = {f"s_{item.__name__}": item for item in map(_create_function, range(workload.tools))}
    ranking._get_index_for_texts.cache_clear()  # The agent has indexed the same tools.

    def run() -> str:
        with ReplSession(tools=tools, backend=DirectoryBackend(directory, 2**28)) as session:
            return session.prompt if workload.code == PROMPT else session.eval(workload.code).reply

    yield None if workload.needs_llm else create_sampler(run, workload.expect)


@contextlib.contextmanager
def open_in_command(workload: Workload, directory: Path) -> Iterator[Sampler | None]:
    """Times the whole process."""
    command = [COMMAND, "run", "-", "--root", str(directory)]
    run = partial(subprocess.check_output, command, input=workload.code, text=True)
    yield None if workload.tools or workload.needs_llm else create_sampler(run, workload.expect)


@contextlib.contextmanager
def open_gateway(directory: Path, tool_count: int, *arguments: str) -> Iterator[JsonRpcClient]:
    """Starts `jsrepl mcp`, in front of a server of `tool_count` tools unless that is 0."""
    config_arguments = ["--config", write_config(directory, "--tools", str(tool_count))] if tool_count else []
    command = [COMMAND, "mcp", *config_arguments, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        client = JsonRpcClient(process.stdin, process.stdout)
        client.initialize()
        try:
            yield client
        finally:
            process.stdin.close()
            process.stdout.read()


@contextlib.contextmanager
def open_in_mcp(workload: Workload, directory: Path) -> Iterator[Sampler | None]:
    if workload.needs_llm:
        yield None
        return
    with open_gateway(directory, workload.tools, "--root", str(directory), "--yes") as client:
        client.run_cell("jsrepl.search.name")  # Waits until the server has listed its tools.

        def run() -> str:
            if workload.code == PROMPT:
                return client.send_request("tools/list")["tools"][0]["description"]
            return client.run_cell(workload.code)

        yield create_sampler(run, workload.expect)


INTERFACES = [open_in_agent, open_in_session, open_in_command, open_in_mcp]
# A second run would find the search index built, or the modules imported.
_CACHED_WORK = (prepare_search, prepare_imports)
FEATURES = [
    ("A checked cell of 3 kB", prepare_check, 3000),
    ("A search of 500 tools", prepare_search, 500),
    ("The prompt for 500 tools", prepare_prompt, 500),
    ("Importing 10 modules of 2 kB", prepare_imports, 10),
    ("`readRows`, 2 MB", prepare_read_rows, 2_000_000),
    ("1,000 dates in a named zone", prepare_zones, 1000),
    ("`llm()`, 20 at once", prepare_llm, 20),
    ("A cell of 250 ms, and compacting 1,000 closures", prepare_closures, 1000),
]


def measure_rows(features: Iterable[tuple[str, Callable, int]], interfaces: list[Callable]) -> Iterator[list[str]]:
    for title, prepare, size in features:
        yield [title, *_measure_interfaces(prepare, size, interfaces)]


def _measure_interfaces(prepare: Callable, size: int, interfaces: list[Callable]) -> list[str]:
    with tempfile.TemporaryDirectory() as root:

        @cache
        def prepare_size(count: int) -> tuple[Workload, Path]:
            (directory := Path(root, str(count))).mkdir()
            return prepare(directory, count), directory

        def open_sampler(open_in: Callable, count: int) -> OpenedSampler:
            return open_in(*prepare_size(count))

        return [
            format_measured_growth(partial(open_sampler, open_in), size, first_run_only=prepare in _CACHED_WORK)
            for open_in in interfaces
        ]


if __name__ == "__main__":
    print_table(HEADER, measure_rows(FEATURES, INTERFACES))
