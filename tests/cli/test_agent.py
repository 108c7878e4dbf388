import os
import sys
from pathlib import Path

import pexpect
import pytest
from typer.testing import CliRunner

from jsrepl.cli.app import app
from support.processes import restore_sigint
from support.scripted import ScriptedModel, create_call, create_cell, create_script

LIST_FILES = create_script(create_call("ls", path="/"))
WITH_SCRIPTED_MODEL = """
from jsrepl.cli import main, models
from support.scripted import ScriptedModel
models.init_chat_model = lambda name, **options: ScriptedModel(**options)
main()
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / ".deepagents").mkdir()
    (tmp_path / "project").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("DEEPAGENTS_HOME", raising=False)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def agent(monkeypatch):
    def run(flags, *steps, **model):
        monkeypatch.setattr("jsrepl.cli.models.init_chat_model", lambda _, **more: ScriptedModel(**model, **more))
        arguments = ["agent", create_script(*steps), "--model", "scripted", *flags.split()]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


def test_it_shows_its_work_and_prints_the_answer(agent, project):
    (project / "n.json").write_text("[2, 3]")
    code = f"""const ns: number[] = JSON.parse(await readFile("/n.json"));
await task({{ description: {LIST_FILES!r}, subagentType: "general-purpose", label: "look" }});
await writeFile("/sum.txt", String(ns[0] + ns[1])); ns.length"""
    done = agent("--interpreter-tools all -y", create_cell(code), "The sum is 5.")
    assert (done.exit_code, done.stdout, (project / "sum.txt").read_text()) == (0, "The sum is 5.\n", "5")
    expected = [
        "js_eval",
        *(f"  │ {line}" for line in code.splitlines()),
        '  → read_file {"file_path": "/n.json"',
        "  → subagent general-purpose (look)",
        '    → ls {"path": "/"}',
        "  ✓ subagent general-purpose (look) took",
        '  → write_file {"file_path": "/sum.txt", "content": "5"}',
        "js_eval replies",
        "  │ <result>2</result>",
    ]
    assert [line[: len(start)] for line, start in zip(done.stderr.splitlines(), expected, strict=True)] == expected


def test_flags_override_the_config(agent, tmp_path):
    probe = create_cell("[typeof readFile, typeof task, 'x'.repeat(200)].join()")
    assert "undefined,undefined," + "x" * 200 in agent("", probe).stderr
    (tmp_path / ".deepagents/config.toml").write_text("[interpreter]\nptc = 'safe'\nmax_result_chars = 150")
    configured = agent("", probe).stderr
    assert ("function,undefined," in configured, "x" * 200 in configured) == (True, False)
    assert "undefined,function," + "x" * 200 in agent("--interpreter-tools task --max-result-chars 300", probe).stderr


@pytest.mark.parametrize("flag", ["--code-only", "--no-code-only"])
def test_code_only_moves_a_tools_whole_description_into_the_prompt(agent, flag):
    def respond(messages):
        return next(line for line in messages[0].text.splitlines() if "glob pattern" in line and "/**" in line)

    plain = agent("--interpreter-tools glob", respond=respond).stdout
    assert (len(agent(f"--interpreter-tools glob {flag}", respond=respond).stdout) > len(plain)) == (
        flag == "--code-only"
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--interpreter-tools all", "ptc_acknowledge_unsafe"),
        ("--interpreter-tools safe,globb", "Did you mean 'glob'?"),
        ("--interpreter-tools grep,all", 'but not "all"'),
        ("--config broken.toml", "line 2"),
    ],
)
def test_bad_settings_get_one_line(agent, project, flags, cause):
    (project / "broken.toml").write_text("[interpreter]\nptc = safe\n")
    done = agent(flags, "unreached")
    [line] = done.output.splitlines()
    assert (done.exit_code, cause in line) == (1, True)


def test_a_failing_model_gets_one_line(agent):
    def respond(messages):
        raise ConnectionError("no route\nto it")

    done = agent("", respond=respond)
    assert (done.exit_code, done.output) == (1, "Cannot use the model scripted: no route to it\n")


def test_without_a_terminal_gated_calls_are_refused(agent, project):
    steps = (
        [create_call("ls", path="/"), create_cell("await writeFile('/a', 'x')")],
        create_call("write_file", file_path="/b", content="x"),
    )
    done = agent("--interpreter-tools write_file", *steps)
    assert (done.stderr.count("Refused"), done.stderr.count("js_eval\n"), list(project.iterdir())) == (2, 1, [])


def test_the_directory_is_the_limit_and_gets_no_litter(agent, project, tmp_path):
    (tmp_path / "outside.txt").write_text("pri" + "vate")
    (project / "link").symlink_to(tmp_path)
    reads = "(await Promise.allSettled(['../outside.txt', '/link/outside.txt'].map((path) => readFile(path))))"
    steps = create_cell(f"{reads}.map((read) => read.status).join()"), create_cell("'long '.repeat(40000)")
    done = agent("--interpreter-tools safe --max-result-chars 300000", *steps)
    assert "<result>rejected,rejected</result>" in done.stderr
    assert "/.jsrepl/large_tool_results/" in done.stderr
    assert [path.name for path in project.iterdir()] == ["link"]


def test_text_stays_text(agent):
    text = "\x1b[2J\r\x9b\u202e[bold]x[/bold]"
    code = f"console.log(`{text}`); await writeFile(`/{text}`, `{text}`)"
    done = agent("--interpreter-tools write_file", create_cell(code), text)
    assert done.stdout == "\\u001b[2J\\u000d\\u009b\\u202e[bold]x[/bold]\n"
    assert "needs approval" in done.stderr
    assert not set("\x1b\r\x9b\u202e") & set(done.stderr)


@pytest.mark.slow
def test_approvals_and_ctrl_c_on_a_terminal(project):
    steps = (
        create_cell(
            "await Promise.allSettled(['a', 'b'].map((name) => writeFile(`/${name}`, 'x'.repeat(3000) + 7 * 6)))"
        ),
        create_cell(
            "await writeFile('/c', ''); await writeFile('/d', ''); await tools.glob({pattern: '*'}); for (;;) {}"
        ),
    )
    flags = ["--model", "scripted", "--interpreter-tools", "safe,write_file", "--timeout", "0"]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent.parent)}
    arguments = ["-c", WITH_SCRIPTED_MODEL, "agent", create_script(*steps), *flags]
    with pexpect.spawn(
        sys.executable, arguments, env=environment, encoding="utf-8", timeout=60, preexec_fn=restore_sigint
    ) as terminal:
        for displayed, result in [("1,002 more", "s"), ("x42", "y"), ("file_path: /b", ""), ("file_path: /c", "a")]:
            terminal.expect_exact(displayed)
            terminal.expect_exact("Allow it?")
            terminal.sendline(result)
        terminal.expect_exact("→ glob")
        terminal.sendintr()
        terminal.expect(pexpect.EOF)
        assert "Traceback" not in terminal.before
    assert terminal.exitstatus == 130
    assert sorted(path.name for path in project.iterdir()) == ["a", "c", "d"]
