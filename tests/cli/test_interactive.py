import os
import sys

import pexpect
import pytest
from prompt_toolkit.document import Document

from jsrepl.cli.interactive import NameCompleter, is_unfinished
from jsrepl.runtime import ReplSession
from support.processes import restore_sigint


@pytest.mark.parametrize("code", ["function f() {", "[1,\n2", "const s = `a", "1 +", "const f = () =>", "f('}', // )"])
def test_unfinished(code):
    assert is_unfinished(code)


@pytest.mark.parametrize("code", ["", "1 + 1", "'{'", "i++", "const = 1", "f(1))"])
def test_finished_or_beyond_help(code):
    assert not is_unfinished(code)


def test_completion():
    with ReplSession() as session:
        session.eval("const scores = { alpha: 1 }, Object = 0")

        def complete(text):
            return [completion.text for completion in NameCompleter(session).get_completions(Document(text), None)]

        assert complete("1 + sco") == ["scores"]
        assert complete("scores.al") == ["alpha"]
        assert complete("Math.flo") == ["floor"]
        assert complete("nothing.here") == []


@pytest.mark.slow
def test_on_a_terminal(tmp_path):
    environment = {**os.environ, "HOME": str(tmp_path), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    arguments = ["-c", "from jsrepl.cli import main; main()"]
    with pexpect.spawn(
        sys.executable, arguments, env=environment, encoding="utf-8", timeout=30, preexec_fn=restore_sigint
    ) as terminal:

        def enter(text):
            # Bracketed paste is switched on when the prompt is ready.
            terminal.expect_exact("\x1b[?2004h")
            terminal.send(text + "\r")

        enter("let n: number = [\r1111 * 2\r][0]; n")
        terminal.expect_exact("2222")
        enter("n = 0; for (;;) {}")
        terminal.expect_exact("\x1b[?2004l")
        terminal.expect([pexpect.TIMEOUT], timeout=1)
        terminal.sendintr()
        terminal.expect_exact("Stopped.")
        enter("n * 2")
        terminal.expect_exact("4444")
        enter("_ + 1111")
        terminal.expect_exact("5555")
        (tmp_path / "more.ts").write_text("const m: number = n * 3; m")
        enter(f".load {tmp_path / 'more.ts'}")
        terminal.expect_exact("6666")
        enter(".load missing.ts")
        terminal.expect_exact("No such file")
        enter(".help")
        terminal.expect_exact("The last cell's value")
        enter("const _ = 7000")
        enter("777")
        enter("_ + 777")
        terminal.expect_exact("7777")
        enter(".exit")
        terminal.expect(pexpect.EOF)
    assert "n * 2" in (tmp_path / ".jsrepl_history").read_text()
