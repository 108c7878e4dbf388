import subprocess
import sys
from importlib.metadata import version

import pytest

from jsrepl.transpile import strip_types, transpile

SOURCE = 'const city: string = "Zürich";\nconsole.log(city);\ncity.length\n'


@pytest.fixture
def run_process(tmp_path):
    """Does what `run_command` does in a new process, which has its own streams, exit status and imports."""

    def run(*arguments, source=None, stdin=None, python=()):
        if source is not None:
            (tmp_path / "a.ts").write_bytes(source if isinstance(source, bytes) else source.encode())
        command = [sys.executable, *python, "-c", "from jsrepl.cli import main; main()", *arguments]
        return subprocess.run(command, cwd=tmp_path, input=stdin or "", capture_output=True, encoding="utf-8")

    return run


def test_transpile(run_process):
    assert run_process("transpile", "a.ts", source=SOURCE).stdout == transpile(SOURCE) + "\n"
    assert run_process("transpile", "--strip-only", "-", stdin=SOURCE).stdout == strip_types(SOURCE)
    assert run_process("transpile", "--strip-only", "--", "a.ts").stdout == strip_types(SOURCE)


@pytest.mark.parametrize("saved", [SOURCE.encode(), SOURCE.replace("\n", "\r\n").encode("utf-8-sig")])
def test_run_reads_files_as_people_save_them(run_command, saved):
    done = run_command("run", "a.ts", source=saved)
    assert (done.returncode, done.stdout, done.stderr) == (0, "Zürich\n6\n", "")


def test_piped_input_runs(run_process):
    assert run_process(stdin="const n: number = 2; n * 3").stdout == "6\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_named(run_command, encoding):
    done = run_command("run", "a.ts", source=SOURCE.encode(encoding))
    assert done.returncode == 1
    assert done.stderr.endswith("Save the file as UTF-8.\n")


@pytest.mark.parametrize("command", ["transpile", "run"])
def test_faults_and_imports(run_command, run_process, command):
    done = run_command(command, "a.ts", source="const a = 1;\nconst b = (2 +;\n")
    heading, line, caret = done.stderr.splitlines()
    column = len(caret)
    assert (done.returncode, done.stdout, line, caret.strip()) == (1, "", "const b = (2 +;", "^")
    assert heading.startswith(f"a.ts:2:{column}: SyntaxError: ")

    done = run_command(command, "missing.ts")
    assert (done.returncode, done.stderr) == (1, "missing.ts: No such file or directory\n")

    imports = run_process(command, "a.ts", source=SOURCE, python=("-X", "importtime")).stderr
    assert "jsrepl.transpile" in imports
    # Python 3.14 ignores `__lazy_modules__`.
    assert "langchain" not in imports or sys.version_info < (3, 15)


def test_runtime_error_keeps_the_output(run_process):
    done = run_process("run", "a.ts", source="console.log(1);\nfunction f() { throw new RangeError('no') }\nf()")
    assert (done.returncode, done.stdout) == (1, "1\n")
    assert done.stderr.startswith("a.ts:2:")
    assert "RangeError: no" in done.stderr
    assert "at a.ts:3:" in done.stderr


def test_limits_are_flags(run_command):
    assert "0.1 s of JavaScript time" in run_command("run", "a.ts", "--timeout", "0.1", source="for (;;) {}").stderr
    assert "2 MB" in run_command("run", "a.ts", "--memory-limit-mb", "2", source="new Uint8Array(1e7)").stderr
    assert "engine must be" in run_command("run", "a.ts", "--engine", "v8").stderr


def test_root_is_the_whole_filesystem(run_command, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    (root / "in.txt").write_text("inside")
    (tmp_path / "outside.txt").write_text("outside")
    (root / "link").symlink_to(tmp_path)
    source = f"""
        await writeFile("/out/copy.txt", await readFile("/in.txt"));
        await writeFile("/link/planted.txt", "x");
        const paths = ["../outside.txt", "/link/outside.txt", "{tmp_path}/outside.txt", "/"];
        (await Promise.allSettled(paths.map(path => readFile(path)))).map(r => r.status).join()"""
    done = run_command("run", "a.ts", "--root", "root", source=source)
    assert done.stdout == "rejected,rejected,rejected,rejected\n"
    assert (root / "out/copy.txt").read_text() == "inside"
    assert not (tmp_path / "planted.txt").exists()
    assert (done.returncode, "outside the root" in done.stderr) == (1, True)
    assert "--root" in run_command("run", "a.ts").stderr


def test_options_before_a_command(run_command):
    assert run_command("--version").stdout == f"jsrepl {version('jsrepl')}\n"
    assert "Put the options after the command" in run_command("--timeout", "1", "run", "a.ts", source=SOURCE).stderr
