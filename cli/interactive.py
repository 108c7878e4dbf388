"""`jsrepl` alone: a REPL on the terminal."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from pygments.lexers.javascript import TypeScriptLexer
from pygments.token import Comment, Literal, Operator, Punctuation

from jsrepl.cli.running import ResultPrinter, Runner
from jsrepl.cli.sources import read_source
from jsrepl.runtime import ReplSession
from jsrepl.transpile import TranspileError, compile_cell, transpile

_PATH_BEFORE_CURSOR = re.compile(r"(?<![\w$.)\]])((?:[^\W\d][\w$]*\.|\$[\w$]*\.)*)([\w$]*)$")
_MAX_COMPLETIONS = 2000
_COMMAND = re.compile(r"\.([a-z]+)(\s.*)?")
_ASSIGNS_UNDERSCORE = re.compile(r"^\s*_\s*=(?![=>])", re.MULTILINE)
_HELP = """\
.exit       Leave the REPL, as Ctrl-D does
.help       Show this
.load FILE  Run a file as one cell
_           The last cell's value
Tab completes, Alt-Enter adds a line, Ctrl-R searches the history, and Ctrl-C stops a cell."""


def is_unfinished(code: str) -> bool:
    """Returns whether more lines could make a cell of code that is not one yet."""
    try:
        transpile(code)
    except TranspileError:
        lexed = ((kind[:1], text) for kind, text in TypeScriptLexer().get_tokens(code) if text.strip())
        tokens = [(family, text) for family, text in lexed if family != Comment]
        brackets = "".join(text for family, text in tokens if family == Punctuation)
        backticks = tokens.count((Literal, "`"))
        dangling = any(family == Operator or text in (",", ".", "=>") for family, text in tokens[-1:])
        return dangling or backticks % 2 == 1 or sum(map(brackets.count, "([{")) > sum(map(brackets.count, ")]}"))
    return False


class NameCompleter(Completer):
    """Completes globals, and properties after a dotted path."""

    def __init__(self, session: ReplSession) -> None:
        self._session = session
        self._names_script = Path(__file__).with_name("names.js").read_text(encoding="utf-8").rstrip(";\n")

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        match = _PATH_BEFORE_CURSOR.search(document.current_line_before_cursor)
        if not match or not match[0]:
            return
        owner, prefix = match[1].removesuffix(".") or "jsrepl.globalThis", match[2]
        names = self._session.eval(f"({self._names_script})({owner})", timeout=1).value or []
        for name in sorted({name for name in names if name.startswith(prefix)})[:_MAX_COMPLETIONS]:
            yield Completion(name, -len(prefix))


def _create_key_bindings() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter")
    def run_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        # Two blank lines give up, so that an unfinished cell can show its error.
        if (
            not _COMMAND.fullmatch(buffer.text.strip())
            and is_unfinished(buffer.text)
            and not re.search(r"\n *\n *$", buffer.text)
        ):
            buffer.newline()
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def add_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline()

    return keys


def _open_history() -> History:
    file = Path.home() / ".jsrepl_history"
    try:
        file.touch(mode=0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(file)


class _InputHandler:
    """What a line at the prompt does: one of the dot commands, or else a cell."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        # As in Node, `_` is left alone once it is the user's own.
        self._last_value: str | None = "_"

    def handle_input(self, text: str) -> None:
        """Raises EOFError for `.exit`."""
        match _COMMAND.fullmatch(text.strip()):
            case None:
                self._run(text, None)
            case found if found[1] == "exit":
                raise EOFError
            case found if found[1] == "help":
                print(_HELP)
            case found if found[1] == "load" and found[2]:
                self._load(str(Path(found[2].strip()).expanduser()))
            case _:
                print("The commands are .help, .exit and .load FILE.", file=sys.stderr)

    def _load(self, file: str) -> None:
        try:
            self._run(read_source(file), file)
        except SystemExit as refusal:
            print(refusal.code, file=sys.stderr)

    def _run(self, code: str, file: str | None) -> None:
        if self._last_value and "_" in code and _assigns_underscore(code):
            self._last_value = None
            print("`_` is now your variable, and no longer holds the last value.", file=sys.stderr)
        self._runner.run(code, ResultPrinter(file), store_as=self._last_value)


def _assigns_underscore(code: str) -> bool:
    try:
        return "_" in compile_cell(code).names or bool(_ASSIGNS_UNDERSCORE.search(code))
    except TranspileError:
        return False


def run_interactive(runner: Runner) -> None:
    prompt: PromptSession[str] = PromptSession(
        "> ",
        multiline=True,
        prompt_continuation="… ",
        lexer=PygmentsLexer(TypeScriptLexer),
        completer=NameCompleter(runner.session),
        complete_while_typing=False,
        history=_open_history(),
        key_bindings=_create_key_bindings(),
    )
    print("TypeScript REPL. Type .help for the commands and keys.")
    commands = _InputHandler(runner)
    with runner.session:
        while True:
            code = ""
            try:
                if (code := prompt.prompt()).strip():
                    commands.handle_input(code)
            except KeyboardInterrupt:
                if code:
                    print("\nStopped. Variables are as they were before the cell.", file=sys.stderr)
            except EOFError:
                return
