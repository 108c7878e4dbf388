import asyncio
import contextlib
import math
import threading

import pytest
from deepagents.backends import FilesystemBackend

from jsrepl.runtime import ReplSession
from jsrepl.runtime.pool import connection, idle


def test_variables_persist_and_sessions_are_apart(open_session):
    first, second = open_session(), open_session()
    first.eval("const a: number = 20")
    assert first.eval("a + 1").value == 21
    assert second.eval("typeof a").value == "undefined"


async def test_aeval_gives_what_eval_gives(session):
    code = "console.log('hi'); await new Promise(r => setTimeout(r, 2)); [1, 'a']"
    result = await session.aeval(code)
    assert result == session.eval(code)
    assert result.reply == "<stdout>\nhi\n</stdout>\n<result>[ 1, 'a' ]</result>"


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("undefined", None),
        ("({a: [1, null, undefined], b: undefined})", {"a": [1, None, None]}),
        ("[2n ** 70n, Infinity, -Infinity]", [2**70, math.inf, -math.inf]),
        ("new Map([['k', new Set([1])]])", {"k": [1]}),
        ("new Map([[{id: 1}, 2]])", [[{"id": 1}, 2]]),
        ("new Map([[1, 'a'], ['1', 'b']])", [[1, "a"], ["1", "b"]]),
        ("[new Date(0), new Int8Array([7]), /a/g]", ["1970-01-01T00:00:00.000Z", [7], "/a/g"]),
        ("'a\\0b\\ud800'", "a\0b\ud800"),
    ],
)
def test_value_is_python_data(session, code, value):
    assert session.eval(code).value == value


def test_value_that_is_not_data_says_so_and_costs_nothing(session):
    result = session.eval("const o: any = {}; o.o = o; o")
    assert "Circular" in result.text
    with pytest.raises(ValueError, match="circular"):
        _ = result.value
    assert session.eval("o.o === o").value is True


def test_deep_value_raises_nothing_but_value_error():
    # How deep is too deep depends on the version of Python.
    with ReplSession() as session, contextlib.suppress(ValueError):
        assert session.eval("let list = []; for (let i = 0; i < 3000; i++) list = [list]; list").value


def test_ctrl_c_as_a_call_starts_is_raised_as_it_is(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with ReplSession(tools={"one": lambda: 1}) as session:
        session.eval("let n = 1")
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", interrupt)
            with pytest.raises(KeyboardInterrupt):
                session.eval("n = 2; await tools.one()")
        assert session.eval("n").text == "1"


def test_value_is_the_cells_own_however_late_it_is_read(session):
    earlier = session.eval("const xs = [1]; xs")
    later = session.eval("xs.push(2); xs")
    assert earlier.value == [1]
    session.close()
    assert later.value == [1, 2]


def test_what_reading_a_value_changes_is_restored(session, engine):
    assert session.eval("let reads = 0; ({ get n() { return ++reads } })").value == {"n": 1}
    with ReplSession.from_json(session.to_json(), engine=engine) as copy:
        assert copy.eval("reads").value == session.eval("reads").value == 1


def test_const_is_constant_until_declared_again(session):
    session.eval("const n = 1")
    assert session.eval("n = 2").error.type == "TypeError"
    assert session.eval("let n = 2; n++; n").value == 3


def test_failed_initialiser_keeps_the_earlier_value(session):
    session.eval("const rows = [1]")
    assert session.eval("const rows = JSON.parse('{')").error.type == "SyntaxError"
    assert session.eval("rows").value == [1]


def test_hiding_a_global_is_said_once_and_breaks_nothing(open_session):
    session = open_session(tools={"one": lambda: 1})
    result = session.eval("const tools = 1, JSON = 2, Object = 3, URL = 4")
    assert result.notes == [
        "This cell hid tools, JSON, Object, URL. The original is still "
        "jsrepl.tools, jsrepl.JSON, jsrepl.Object, jsrepl.URL."
    ]
    result = session.eval("const tools = 5; [tools, await jsrepl.tools.one(), new jsrepl.URL('http://a/b').pathname]")
    assert (result.value, result.notes) == ([5, 1, "/b"], [])
    assert "another name" in session.eval("const jsrepl = 1").error.message


@pytest.mark.parametrize("code", ["require('fs')", "await fetch('http://localhost')"])
def test_ways_out_name_what_to_use(session, code):
    message = session.eval(code).error.message
    assert "readFile" in message
    assert "tools.*" in message


def test_console_can_be_left_out(open_session):
    assert open_session(capture_console=False).eval("console.log('x'); 1").reply == "<result>1</result>"


def test_threads_take_turns_on_one_session(session):
    session.eval("let n = 0")
    code = "{ const seen = n; await new Promise(r => setTimeout(r, 1)); n = seen + 1 }"
    threads = [threading.Thread(target=session.eval, args=(code,)) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert session.eval("n").value == 8


async def test_tasks_take_turns_on_one_session(session):
    session.eval("let n = 0")
    await asyncio.gather(*(session.aeval("await new Promise(r => setTimeout(r, 1)); ++n") for _ in range(5)))
    assert session.eval("n").value == 5


def test_closing_during_a_cell_leaves_no_worker(open_session):
    idle.clear()
    before = connection.count_open_connections()
    session = open_session(tools={"close": lambda: session.close()})
    assert session.eval("await tools.close(); 1").text == "1"
    assert connection.count_open_connections() <= before


def test_writes_during_a_flush_wait_for_the_next(tmp_path):
    class Busy(FilesystemBackend):
        def upload_files(self, files):
            session.eval("await writeFile('/a', 'new'); await writeFile('/b', 'late')")
            return super().upload_files(files)

    with ReplSession(backend=FilesystemBackend(root_dir=tmp_path, virtual_mode=True)) as session:
        session.eval("await writeFile('/a', 'old')")
        assert session.flush_writes(Busy(root_dir=tmp_path, virtual_mode=True)) == ["/a"]
        assert session.flush_writes() == ["/a", "/b"]
    assert [(tmp_path / name).read_text() for name in "ab"] == ["new", "late"]


def test_named_sessions_last_until_closed():
    assert ReplSession.get("named") is None
    with ReplSession.get_or_create("named", timeout=1) as session:
        session.eval("const a = 1")
        assert ReplSession.get_or_create("named") is ReplSession.get("named") is session
    assert ReplSession.get("named") is None
    with pytest.raises(RuntimeError, match="closed"):
        session.eval("a")


def test_writes_wait_for_flush_and_survive_to_json(tmp_path):
    backend = FilesystemBackend(root_dir=tmp_path, virtual_mode=True)
    (tmp_path / "in.csv").write_bytes("\ufeffa,é\r\n".encode())
    (tmp_path / "in.bin").write_bytes(b"\xff\x00")
    with ReplSession(backend=backend) as session:
        assert session.eval(
            "await writeFile('out/a.csv', await readFile('/in.csv')); readFile('/out/a.csv')"
        ).value == ("a,é\r\n")
        assert session.eval("readFile('/in.bin', {encoding: 'base64'})").value == "/wA="
        assert "base64" in session.eval("readFile('/in.bin')").error.message
        assert "/nope" in session.eval("readFile('/nope')").error.message
        assert "not a valid path" in session.eval("writeFile('/../x', '')").error.message
        assert "JSON.stringify" in session.eval("writeFile('/x', {})").error.message
    assert not (tmp_path / "out").exists()
    with ReplSession.from_json(session.to_json(), backend=backend) as copy:
        assert copy.flush_writes(backend) == ["/out/a.csv"]
        assert copy.flush_writes(backend) == []
    assert (tmp_path / "out/a.csv").read_bytes() == "a,é\r\n".encode()


@pytest.mark.parametrize(
    "options",
    [
        {"timeout": 0},
        {"timeout": "5"},
        {"wall_timeout": math.nan},
        {"memory_limit": 64},
        {"max_stack_size": 1},
        {"max_result_chars": 0},
        {"max_ptc_calls": -1},
        {"engine": "v8"},
    ],
)
def test_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ReplSession(**options)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not the output"),
        ("[]", "not the output"),
        ('{"type": "jsrepl-session", "v": 99}', "newer version"),
        ('{"type": "jsrepl-session", "v": 1}', "damaged"),
        ('{"type": "jsrepl-session", "v": 1, "journal": [], "files": {"/a": null}}', "damaged"),
    ],
)
def test_from_json_names_what_is_wrong(text, cause):
    with pytest.raises(ValueError, match=cause):
        ReplSession.from_json(text)
