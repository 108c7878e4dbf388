"""Nothing that a file or shell tool cut reaches code as if it were whole, whatever deepagents changes."""

import base64
import functools
import subprocess
import sys
from pathlib import Path

import pytest
from deepagents.backends import FilesystemBackend
from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, ReadResult
from deepagents.backends.sandbox import BaseSandbox
from deepagents.backends.utils import create_file_data
from deepagents.middleware import filesystem, subagents
from deepagents.middleware.filesystem import FilesystemMiddleware, FilesystemPermission
from langchain.agents.middleware import HostExecutionPolicy, PIIMiddleware, ShellToolMiddleware
from pydantic import create_model

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.middleware.compat.probing import UnsupportedReleaseError
from jsrepl.middleware.compat.search_text import check_search_format
from support.agents import Chat

needs_a_shell = pytest.mark.skipif(sys.platform == "win32", reason="The sandbox's commands are for a POSIX shell.")


class Sandbox(BaseSandbox):
    """deepagents' own sandbox logic, on this machine, with its offloaded results in `folder`."""

    id = "test"
    enable_capture_offload = True

    def __init__(self, directory):
        self.results = f"{directory}/large_tool_results"

    def execute(self, command, *, timeout=None):
        command = command.replace("/large_tool_results", self.results)
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        return ExecuteResponse(done.stdout, done.returncode, truncated="overflow" in command and "CUT" in done.stdout)

    def download_files(self, paths):
        files = [Path(path.replace("/large_tool_results", self.results)) for path in paths]
        return [FileDownloadResponse(str(file), file.read_bytes()) for file in files]

    def upload_files(self, files):
        raise NotImplementedError


@needs_a_shell
def test_an_offloaded_output_and_a_large_binary_file_arrive_whole(chat, tmp_path):
    conversation = chat(CodeInterpreterMiddleware(ptc=["execute"]), backend=Sandbox(tmp_path))
    numbers = "".join(f"{n}\n" for n in range(1, 40_001))
    output = conversation.value(
        "await tools.execute({command: 'seq 40000; exit 3'}).then(t => [t.length, t.slice(-45)])"
    )
    complete = f"{numbers}\n[Command failed with exit code 3]"
    assert output == [len(complete), complete[-45:]]
    assert len(list((tmp_path / "large_tool_results").iterdir())) == 1

    pdf = b"%PDF" + b"\xff" * 600_000
    (tmp_path / "a.pdf").write_bytes(pdf)
    assert conversation.value(f"(await readFile('{tmp_path}/a.pdf', 'base64')).length") == len(base64.b64encode(pdf))
    assert conversation.value(f"await readFile('{tmp_path}/none').catch(e => e.code)") == "ENOENT"


@needs_a_shell
def test_an_output_that_was_cut_rejects_and_says_that_it_ran(tmp_path):
    sandbox = Sandbox(tmp_path)
    sandbox.enable_capture_offload = False
    shell = ShellToolMiddleware(tmp_path, execution_policy=HostExecutionPolicy(max_output_lines=5))
    conversation = Chat(shell, CodeInterpreterMiddleware(ptc=["execute", "shell"]), backend=sandbox)
    calls = "tools.execute({command: 'echo CUT overflow'}), tools.shell({command: 'seq 9'})"
    messages = conversation.value(f"await Promise.all([{calls}].map(call => call.catch(e => e.message)))")
    assert ["The command ran, but its output was truncated" in message for message in messages] == [True, True]
    assert conversation.value("await tools.shell({command: 'seq 2'})").split() == ["1", "2"]


def test_grep_gives_long_lines_whole_and_redacted(chat, tmp_path):
    lines = ["tea" + "x" * 2500, "é" * 3000 + " tea " + "y" * 3000 + " ann@example.com", "[9 chars clipped] tea"]
    (tmp_path / "a.txt").write_bytes("\r\n".join(lines).encode())
    redactor = PIIMiddleware("email", apply_to_tool_results=True)
    interpreter = CodeInterpreterMiddleware(ptc=["grep"], max_result_chars=20_000)
    conversation = chat(redactor, interpreter, backend=FilesystemBackend(tmp_path, virtual_mode=True))
    texts = conversation.value(
        "(await tools.grep({pattern: 'tea', output_mode: 'content'})).map(m => m.text.trimEnd())"
    )
    assert texts == [line.replace("ann@example.com", "[REDACTED_EMAIL]") for line in lines]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("_format_file_paths", lambda paths: "\n".join(paths) or "No files found"),
        ("_format_glob_tool_result", lambda paths, **_: str(paths)),
        ("truncate_if_too_long", lambda result: result[:5] if isinstance(result, list) else result),
        ("format_grep_matches", lambda matches, mode: "Nothing matched"),
        ("_clip_grep_line", lambda text, *_, **__: text[:2000] + "…"),
        ("GREP_LINE_CHAR_LIMIT", 500),
        ("GREP_TRUNCATION_NOTE", "There are more."),
    ],
)
def test_a_search_whose_text_has_changed_is_refused(monkeypatch, name, change):
    if not hasattr(filesystem, name):
        pytest.skip("This release of deepagents does not clip lines.")
    monkeypatch.setattr(filesystem, name, change)
    check_search_format.cache_clear()
    with pytest.raises(UnsupportedReleaseError, match="the text of ls, glob and grep"):
        Chat(CodeInterpreterMiddleware(ptc=["ls"])).run("await tools.ls({path: '/'})")


@needs_a_shell
@pytest.mark.parametrize(
    ("method", "result"),
    [
        ("_execute_artifact", None),
        ("_interpret_capture_output", "The output is in /a. It starts: 1 2 3"),
        ("_interpret_capture_output", "1 2 3\n[Command succeeded with exit code 0]\n[There was more]"),
    ],
)
def test_a_command_whose_message_has_changed_is_refused(monkeypatch, tmp_path, method, result):
    monkeypatch.setattr(FilesystemMiddleware, method, staticmethod(lambda *_, **__: result))
    conversation = Chat(CodeInterpreterMiddleware(ptc=["execute"]), backend=Sandbox(tmp_path))
    with pytest.raises(UnsupportedReleaseError, match="the result of 'execute'"):
        conversation.run("await tools.execute({command: 'true'})")


def test_a_decoding_error_in_new_words_refuses_the_read(monkeypatch, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xff")
    monkeypatch.setattr(FilesystemBackend, "read", lambda *_, **__: ReadResult(error="This is not text."))
    conversation = Chat(CodeInterpreterMiddleware(), backend=FilesystemBackend(tmp_path, virtual_mode=True))
    assert "This is not text." in conversation.run("await readFile('/a.txt', 'base64')")


def patch_file_tools(monkeypatch, change):
    """Makes deepagents build its file tools with `change(function)` for their functions."""

    def create_changed(self, create):
        tool = create(self)
        return tool.model_copy(update={"func": change(tool.func)})

    for name in ("_create_read_file_tool", "_create_write_file_tool"):
        changed = functools.partialmethod(create_changed, getattr(FilesystemMiddleware, name))
        monkeypatch.setattr(FilesystemMiddleware, name, changed)


def test_a_deny_rule_holds_when_the_tools_variable_is_renamed(monkeypatch):
    def rename(function):
        names = tuple("owner" if name == "self" else name for name in function.__code__.co_freevars)
        function.__code__ = function.__code__.replace(co_freevars=names)
        return function

    patch_file_tools(monkeypatch, rename)
    deny = FilesystemPermission(operations=["write"], paths=["/**"], mode="deny")
    conversation = Chat(CodeInterpreterMiddleware(), permissions=[deny])
    assert "permission denied" in conversation.run("await writeFile('/a', 'x')", files={"/b": create_file_data("b")})
    assert conversation.files == {"/b": "b"}


def test_a_file_tool_that_hides_its_backend_is_refused(monkeypatch):
    patch_file_tools(monkeypatch, lambda function: lambda **args: function(**args))
    with pytest.raises(UnsupportedReleaseError, match="the file tool"):
        Chat(CodeInterpreterMiddleware()).run("await writeFile('/a', 'x')")


@pytest.mark.parametrize("change", ["arguments", "key"])
def test_a_task_tool_that_has_changed_is_refused(monkeypatch, change):
    if change == "key":
        monkeypatch.delattr(subagents, "SUBAGENT_RESPONSE_FORMAT_CONFIG_KEY")
    else:
        monkeypatch.setattr(subagents, "TaskToolSchema", create_model("Task", prompt=str, subagent_type=str))
    with pytest.raises(UnsupportedReleaseError, match="the subagent tool"):
        Chat(CodeInterpreterMiddleware()).run("1")
