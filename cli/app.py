"""The commands and their flags. The work of each is in a file of its own, imported only when it runs."""

__lazy_modules__ = [
    "jsrepl.cli.agent",
    "jsrepl.cli.history",
    "jsrepl.cli.interactive",
    "jsrepl.cli.running",
    "jsrepl.cli.transpiling",
]

import contextlib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from jsrepl import __version__
from jsrepl.cli.agent import run_agent
from jsrepl.cli.history import print_history, print_replay
from jsrepl.cli.interactive import run_interactive
from jsrepl.cli.running import ResultPrinter, Runner, get_import_base
from jsrepl.cli.sources import read_source
from jsrepl.cli.transpiling import print_transpiled
from jsrepl.runtime.limits import (
    DEFAULT_MAX_RESULT_CHARS,
    DEFAULT_MEMORY_LIMIT,
    DEFAULT_TIMEOUT,
    DEFAULT_WALL_TIMEOUT,
    MIB,
)
from jsrepl.runtime.session.options import DEFAULT_MAX_PTC_CALLS, ReplOptions
from jsrepl.runtime.toolsets.inputs import check_variable_name

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
mcp_app = typer.Typer(rich_markup_mode=None)
app.add_typer(mcp_app, name="mcp")

File = Annotated[str, typer.Argument(metavar="FILE", help="A TypeScript file, or - for standard input.")]
Root = Annotated[
    Path | None,
    typer.Option(
        exists=True, file_okay=False, help="The directory, and nothing outside it, that code can read and write."
    ),
]
_TIMEOUT = typer.Option(min=0, help="Seconds of JavaScript time per cell; 0 for no limit.")
_MEMORY_LIMIT = typer.Option(min=1, help="Megabytes of JavaScript heap.")
_MAX_CHARS = typer.Option(min=1, help="Longer output keeps only its start and its end.")
_MAX_CALLS = typer.Option(min=0, help="Calls of tools.* per cell.")
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Approve every call without asking.")]
Timeout = Annotated[float, _TIMEOUT]
WallTimeout = Annotated[float, typer.Option(min=0, help="Seconds per cell, waits included; 0 for no limit.")]
MemoryLimit = Annotated[int, _MEMORY_LIMIT]
MaxChars = Annotated[int, _MAX_CHARS]
EngineName = Annotated[str, typer.Option(help="process, wasm or inline.")]
MaxCalls = Annotated[int, _MAX_CALLS]
_SERVERS_FILE = typer.Option(exists=True, dir_okay=False, help="An MCP client's file of servers, JSON or TOML.")
Allow = Annotated[
    list[str] | None, typer.Option(metavar="GLOBS", help="Tools that need no approval, such as shopRefund,memory*.")
]
Modules = Annotated[
    list[str] | None, typer.Option(metavar="NAME=PATH", help="A library's single-file build, for code to import.")
]
StartupTimeout = Annotated[float, typer.Option(min=0.1, help="Seconds that an MCP server may take to start.")]

_MEGABYTES = DEFAULT_MEMORY_LIMIT // MIB
# A terminal is not a model's context.
_TERMINAL_CHARS = 1_000_000
# Claude Code truncates a longer description of a tool.
_DESCRIPTION_CHARS = 2048
_STARTUP_SECONDS = 60


def _build_limits(timeout: float, wall_timeout: float, megabytes: int, max_chars: int, engine: str) -> dict[str, Any]:
    return {
        "timeout": timeout or None,
        "wall_timeout": wall_timeout or None,
        "memory_limit": megabytes * MIB,
        "max_result_chars": max_chars,
        "engine": engine,
    }


def _parse_assignments(assignments: list[str] | None, flag: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments or ():
        name, separator, value = assignment.partition("=")
        if not separator or name in values:
            raise typer.BadParameter(f"Write NAME=VALUE, once for each name; got {name!r}.", param_hint=flag)
        values[name] = value
    return values


def _parse_inputs(assignments: list[str] | None) -> dict[str, object]:
    inputs = {}
    for name, text in _parse_assignments(assignments, "--input").items():
        try:
            inputs[check_variable_name(name)] = json.loads(text)
        except json.JSONDecodeError as error:
            message = f"The value of {name} is not JSON: {error.msg}. Quote a string twice: {name}='\"text\"'."
            raise typer.BadParameter(message, param_hint="--input") from None
        except ValueError as error:
            raise typer.BadParameter(str(error), param_hint="--input") from None
    return inputs


def _split_names(values: list[str] | None) -> list[str]:
    return ",".join(values or ()).replace(",", " ").split()


def _create_repl_options(**options: Any) -> ReplOptions:
    try:
        return ReplOptions.create(**options)
    except (ValueError, ImportError) as error:
        raise SystemExit(f"jsrepl: {error}") from None


def _get_given_options(context: typer.Context) -> dict[str, Any]:
    return {
        name: value
        for name, value in context.params.items()
        if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"
    }


@contextlib.contextmanager
def _require_mcp_extra() -> Iterator[None]:
    """Guards an import of `jsrepl.cli.mcp`. It cannot be lazy, since Python 3.14 ignores `__lazy_modules__`."""
    try:
        yield
    except ImportError as error:
        raise SystemExit(f"jsrepl: this command needs the mcp extra: install jsrepl[mcp] ({error}).") from None


@app.callback(invoke_without_command=True)
def repl(
    context: typer.Context,
    root: Root = None,
    timeout: Timeout = 0,
    wall_timeout: WallTimeout = 0,
    memory_limit_mb: MemoryLimit = _MEGABYTES,
    max_result_chars: MaxChars = 20_000,
    engine: EngineName = "process",
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A TypeScript REPL. With no command, it is interactive."""
    if version:
        print(f"jsrepl {__version__}")
        raise typer.Exit
    if context.invoked_subcommand:
        if _get_given_options(context):
            context.fail(f"Put the options after the command: jsrepl {context.invoked_subcommand} [OPTIONS] ...")
        return
    runner = Runner(root, **_build_limits(timeout, wall_timeout, memory_limit_mb, max_result_chars, engine))
    if sys.stdin.isatty():
        run_interactive(runner)
    else:
        runner.run_once(read_source("-"), ResultPrinter("-"))


@app.command()
def transpile(
    file: File,
    strip_only: Annotated[bool, typer.Option("--strip-only", help="Only turn TypeScript into JavaScript.")] = False,
) -> None:
    """Print what the engine would run."""
    print_transpiled(file, strip_only=strip_only)


@app.command()
def run(
    file: File,
    root: Root = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--input", metavar="NAME=JSON", help="A variable for the code to read.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the value as JSON, and the console on stderr.")
    ] = False,
    module: Modules = None,
    config: Annotated[Path | None, _SERVERS_FILE] = None,
    allow: Allow = None,
    yes: Yes = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    wall_timeout: WallTimeout = DEFAULT_WALL_TIMEOUT,
    memory_limit_mb: MemoryLimit = _MEGABYTES,
    max_ptc_calls: MaxCalls = DEFAULT_MAX_PTC_CALLS,
    max_result_chars: MaxChars = _TERMINAL_CHARS,
    startup_timeout: StartupTimeout = _STARTUP_SECONDS,
    engine: EngineName = "process",
) -> None:
    """Run a file as one cell, and print its output and its value. With --config, it can call MCP servers."""
    inputs, printer = _parse_inputs(assignments), ResultPrinter(file, as_json=as_json)
    options = _build_limits(timeout, wall_timeout, memory_limit_mb, max_result_chars, engine) | {
        "modules": _parse_assignments(module, "--module"),
        "import_base": get_import_base(file, root),
        "max_ptc_calls": max_ptc_calls,
    }
    if config is None:
        Runner(root, **options).run_once(read_source(file), printer, inputs)
        return
    with _require_mcp_extra():
        from jsrepl.cli.mcp.commands import run_job
        from jsrepl.cli.mcp.gateway import GatewayOptions
    gateway_options = GatewayOptions(
        _create_repl_options(**options), root, _split_names(allow), yes, keep_values=as_json
    )
    if not run_job(read_source(file), inputs, printer, config, gateway_options, startup_timeout):
        raise SystemExit(1)


@app.command()
def history(
    store: Annotated[str, typer.Argument(metavar="STORE", help="A SQLite file, or a postgresql:// URL.")],
    session: Annotated[str | None, typer.Argument(metavar="[SESSION]", help="A session's id.")] = None,
    cell: Annotated[str | None, typer.Argument(metavar="[CELL]", help="A cell's id, or its start.")] = None,
) -> None:
    """Print a store's sessions, a session's cells with their calls, or one cell's record as JSON."""
    print_history(store, session, cell)


@app.command()
def replay(
    record: Annotated[Path, typer.Argument(metavar="RECORD", help="A cell's record, from `jsrepl history`.")],
    code: Annotated[str | None, typer.Option(metavar="FILE", help="A changed cell to run instead.")] = None,
) -> None:
    """Run a recorded cell against its recorded results, and print its reply. No tool runs."""
    print_replay(record, code)


@app.command()
def agent(
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="What the agent should do.")],
    model: Annotated[str, typer.Option(metavar="ID", help="Such as anthropic:claude-sonnet-4-6.")],
    interpreter_tools: Annotated[
        str | None,
        typer.Option(metavar="VALUE", help="What code may call: safe, all, or names such as safe,write_file,task."),
    ] = None,
    code_only: Annotated[bool | None, typer.Option(help="Keep the tools that code may call from the model.")] = None,
    yes: Yes = False,
    root: Annotated[Path, typer.Option(exists=True, file_okay=False, help="The agent's directory.")] = Path(),
    config: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="In place of ~/.deepagents/config.toml.")
    ] = None,
    timeout: Annotated[float | None, _TIMEOUT] = None,
    memory_limit_mb: Annotated[int | None, _MEMORY_LIMIT] = None,
    max_ptc_calls: Annotated[int | None, _MAX_CALLS] = None,
    max_result_chars: Annotated[int | None, _MAX_CHARS] = None,
) -> None:
    """Give a prompt to a deep agent that has js_eval. Flags override [interpreter] in the config file."""
    if not prompt.strip():
        raise typer.BadParameter("It is empty.", param_hint="PROMPT")
    flags = {"memory_limit_mb": memory_limit_mb, "max_ptc_calls": max_ptc_calls, "max_result_chars": max_result_chars}
    overrides: dict[str, object] = {name: value for name, value in flags.items() if value is not None}
    if timeout is not None:
        overrides["timeout"] = timeout or None
    if code_only is not None:
        overrides["code_only"] = code_only
    if interpreter_tools is not None:
        names = _split_names([interpreter_tools])
        overrides["ptc"] = "all" if [name.lower() for name in names] == ["all"] else names

    run_agent(prompt, model, root, config, yes=yes, **overrides)


@mcp_app.callback(invoke_without_command=True)
def mcp(
    context: typer.Context,
    config: Annotated[Path | None, _SERVERS_FILE] = None,
    root: Root = None,
    state: Annotated[
        Path | None, typer.Option(dir_okay=False, help="A SQLite file that keeps the session across restarts.")
    ] = None,
    module: Modules = None,
    allow: Allow = None,
    yes: Yes = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    wall_timeout: WallTimeout = DEFAULT_WALL_TIMEOUT,
    memory_limit_mb: MemoryLimit = _MEGABYTES,
    max_ptc_calls: MaxCalls = DEFAULT_MAX_PTC_CALLS,
    max_result_chars: MaxChars = DEFAULT_MAX_RESULT_CHARS,
    max_prompt_chars: Annotated[
        int, typer.Option(min=1024, help="The length of js_eval's description, and of the server's instructions.")
    ] = _DESCRIPTION_CHARS,
    startup_timeout: StartupTimeout = _STARTUP_SECONDS,
    engine: EngineName = "process",
) -> None:
    """Serve js_eval over stdio to an MCP client, with your own MCP servers as its tools."""
    if context.invoked_subcommand:
        # So that `check` can be appended to the very command that a client runs.
        context.default_map = {context.invoked_subcommand: _get_given_options(context)}
        return
    start_time = time.monotonic()
    with _require_mcp_extra():
        from jsrepl.cli.mcp.commands import serve
        from jsrepl.cli.mcp.gateway import GatewayOptions
    repl_options = _create_repl_options(
        **_build_limits(timeout, wall_timeout, memory_limit_mb, max_result_chars, engine),
        modules=_parse_assignments(module, "--module"),
        max_ptc_calls=max_ptc_calls,
        max_prompt_chars=max_prompt_chars,
    )
    serve(config, GatewayOptions(repl_options, root, _split_names(allow), yes, state), startup_timeout, start_time)


@mcp_app.command()
def check(
    config: Annotated[Path, _SERVERS_FILE],
    root: Root = None,
    allow: Allow = None,
    yes: Yes = False,
    startup_timeout: StartupTimeout = _STARTUP_SECONDS,
) -> None:
    """Start each server, and print its state and which tools are allowed, asked about or denied."""
    with _require_mcp_extra():
        from jsrepl.cli.mcp.commands import check_servers
        from jsrepl.cli.mcp.gateway import GatewayOptions
    check_servers(config, GatewayOptions(_create_repl_options(), root, _split_names(allow), yes), startup_timeout)


@mcp_app.command()
def login(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The server's name in the file.")],
    config: Annotated[Path, _SERVERS_FILE],
) -> None:
    """Authorize a server with OAuth in your browser, and store its tokens."""
    with _require_mcp_extra():
        from jsrepl.cli.mcp.commands import log_in
    log_in(name, config)
