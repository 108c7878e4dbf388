"""readFile, writeFile and the search tools, on each backend and under the agent's rules."""

import base64
import gzip
import json

import openpyxl
import pytest
from deepagents.backends import CompositeBackend, FilesystemBackend, StateBackend, StoreBackend
from deepagents.backends.protocol import ReadResult
from deepagents.backends.utils import create_file_data
from deepagents.middleware.filesystem import FilesystemMiddleware, FilesystemPermission
from langchain.agents.middleware import PIIMiddleware, before_model
from langchain_core.messages import ToolMessage
from langgraph.store.memory import InMemoryStore

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.runtime import ReplSession
from support.agents import APPROVE, REJECT, Chat, create_edit
from support.scripted import create_call, create_cell, create_script

TEXTS = ["", " \n", "one\r\ntwo\rthree\n\n", "é😀\0", "x" * 100_000 + "\n" * 3000]
BASE64 = "{encoding: 'base64'}"


def create_disk_backend(directory):
    return FilesystemBackend(root_dir=directory, virtual_mode=True)


def create_stored_files(**files):
    return {f"/{name}": create_file_data(text) for name, text in files.items()}


BACKENDS = {
    "state": lambda directory: StateBackend(),
    "disk": create_disk_backend,
    "store": lambda directory: StoreBackend(namespace=lambda runtime: ("files",)),
    "composite": lambda directory: CompositeBackend(
        default=StateBackend(), routes={"/data/": create_disk_backend(directory)}
    ),
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_cell_tools_and_subagents_see_each_others_exact_text(chat, tmp_path, backend):
    options = {"backend": BACKENDS[backend](tmp_path), "store": InMemoryStore()}
    conversation = chat(CodeInterpreterMiddleware(), **options)
    round_trip = f"""const same = [];
        for (const text of {json.dumps(TEXTS)}) {{
            await writeFile("/data/a", text);
            same.push(await readFile("/data/a") === text);
        }}
        await writeFile("/data/a", "from code");
        same.join()"""
    change = create_script(
        create_call("edit_file", file_path="/data/a", old_string="the model", new_string="a subagent")
    )
    replies = conversation.turn(
        create_cell(round_trip),
        create_call("edit_file", file_path="/data/a", old_string="code", new_string="the model"),
        create_cell(
            f"await task({{description: {json.dumps(change)}, subagentType: 'general-purpose'}}); readFile('data/a')"
        ),
        create_cell("await readFile('/data/missing.txt')"),
    )
    assert replies[0] == "<result>true,true,true,true,true</result>"
    assert replies[2] == "<result>from a subagent</result>"
    assert "not found" in replies[3]


def test_files_as_people_save_them(tmp_path):
    rows = [{"id": number, "name": "é" * 40} for number in range(50_000)]
    (tmp_path / "big.json").write_text(json.dumps(rows, ensure_ascii=False), encoding="utf-8-sig")
    binary = bytes(range(256))
    for name in ("a.png", "a.bin"):
        (tmp_path / name).write_bytes(binary)
    (tmp_path / "old.csv").write_bytes("café".encode("utf-16"))
    conversation = Chat(CodeInterpreterMiddleware(), backend=create_disk_backend(tmp_path))
    assert conversation.value("JSON.parse(await readFile('/big.json')).at(-1)") == rows[-1]
    encoded = base64.b64encode(binary).decode()
    assert (
        conversation.value(f"[await readFile('/a.png', {BASE64}), await readFile('/a.bin', 'base64')]") == [encoded] * 2
    )
    assert conversation.value(f"(await readFile('/big.json', {BASE64})).slice(0, 4)") == "77u/"
    assert conversation.value("await readFile('/old.csv')") == "café"
    assert "is not UTF-8 text" in conversation.run("await readFile('/a.bin')")
    assert conversation.value("(await readFile('/a.bin', {encoding: 'bytes'})).toHex()") == binary.hex()
    conversation.run("await writeFile('/cut.txt', 'a😀'.slice(0, 2))")
    assert (tmp_path / "cut.txt").read_text(encoding="utf-8") == "a\ufffd"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("readFile()", "Call readFile(path)"),
        ("readFile('/a', {encoding: 'rot13'})", "There is no encoding 'rot13'"),
        ("readFile('/a', {encodng: 'latin1'})", "Did you mean `encoding`?"),
        ("readFile('/a', {limit: -1})", "limit takes a non-negative integer"),
        ("readFile('/a', {encoding: 'base64', offset: 1})", "do not go with base64"),
        ("readRows('/a', {seperator: ';'})", "Did you mean `separator`?"),
        ("readRows('/a', {delimiter: ';'})", "Write `separator` for `delimiter`"),
        ("readRows('/a', {cast: true})", "The keys are: encoding, separator"),
        ("readRows('/a', {columns: true})", "names of the columns to keep"),
        ("readRows('/a', {header: 0})", "(from 1)"),
        ("readFile('../a')", "traversal"),
        ("readFile('/a', {encoding: 'bytes', limit: 1})", "do not go with bytes"),
        ("listFiles('/', {recursive: true})", "call it again for each one that has `isDirectory`"),
        ("listFiles('/*.csv')", "no options or wildcards"),
        ("writeFile('/a.XLSX', 'a,b')", "Write a workbook with writeRows"),
        ("writeFile('/a.csv.gz', 'a,b')", "would be a damaged file"),
        ("writeFile('/a', {a: 1})", "JSON.stringify"),
        ("writeFile('/a', 'eA==', {encoding: 'base64'})", "takes no options"),
        ("writeFile('/a', 'x', {flag: 'a'})", "takes no options"),
    ],
)
def test_a_wrong_call_says_what_to_write(code, message):
    conversation = Chat(CodeInterpreterMiddleware(), deep=False)
    assert message in conversation.run(code)
    assert conversation.files == {}


def test_permissions_hold_for_reads(routed_chat, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_bytes(b"secret \xff")
    (tmp_path / "link").symlink_to(tmp_path / "private/key")
    deny = FilesystemPermission(operations=["read"], paths=["/private/**"], mode="deny")
    conversation = routed_chat(CodeInterpreterMiddleware(), backend=create_disk_backend(tmp_path), permissions=[deny])
    paths = ["/private/key", "private//key", "/link"]
    errors = conversation.value(f"await Promise.all({paths}.map(path => readFile(path, {BASE64}).catch(String)))")
    assert ["permission denied" in error for error in errors] == [True] * 3


def test_a_read_can_be_approved_edited_or_rejected(chat):
    conversation = chat(CodeInterpreterMiddleware(), interrupt_on={"read_file": True})
    code = "(await Promise.all([...'aaaa'].map(name => readFile('/' + name).catch(() => 'refused')))).join()"
    conversation.run(code, files=create_stored_files(a="first", b="second\nthird\n"))
    assert conversation.requests == [("read_file", {"file_path": "/a"})] * 4
    edits = [create_edit("read_file", file_path="/b", limit=1), create_edit("read_file", file_path="/b")]
    assert "<result>first,second\n,second\nthird\n,refused</result>" in conversation.decide(APPROVE, *edits, REJECT)[0]


@before_model
def mask(state, runtime):
    results = [
        message for message in state["messages"] if isinstance(message, ToolMessage) and message.name == "read_file"
    ]
    return {"messages": [result.model_copy(update={"content": result.text.replace("@", " at ")}) for result in results]}


@pytest.mark.parametrize("redactor", [PIIMiddleware("email", apply_to_tool_results=True), mask], ids=["PII", "hook"])
def test_what_would_be_redacted_never_reaches_code(chat, tmp_path, redactor):
    (tmp_path / "a.txt").write_text("\n" * 5000 + "to ann@example.com")
    (tmp_path / "a.csv").write_bytes(b"\xff ann@example.com")
    conversation = chat(redactor, CodeInterpreterMiddleware(), backend=create_disk_backend(tmp_path))
    texts = f"[await readFile('/a.txt'), atob(await readFile('/a.txt', {BASE64}))]"
    assert conversation.value(f"{texts}.map(text => [text.includes('to '), text.includes('@')])") == [[True, False]] * 2
    assert "redacts part of this binary file" in conversation.run(f"await readFile('/a.csv', {BASE64})")


def test_calls_on_one_file_keep_their_order(chat, tmp_path):
    conversation = chat(CodeInterpreterMiddleware(ptc=["edit_file"]), backend=create_disk_backend(tmp_path))
    edits = "[...'abcdefgh'].map(c => tools.editFile({file_path: '/a', old_string: c, new_string: c.toUpperCase()}))"
    assert (
        conversation.value(f"(await Promise.all([writeFile('/a', 'abcdefgh'), ...{edits}, readFile('/a')])).at(-1)")
        == "ABCDEFGH"
    )


def test_a_file_written_in_a_loop_is_stored_once():
    conversation = Chat(CodeInterpreterMiddleware())
    conversation.run("for (let i = 0; i < 50; i++) await writeFile('/log', String(i))")
    writes = [
        write for item in conversation.agent.checkpointer.list(conversation.config) for write in item.pending_writes
    ]
    assert [value["/log"]["content"] for _, key, value in writes if key == "files"] == ["49"]


def test_an_agent_without_file_tools_uses_its_backend_option_or_state(chat, tmp_path):
    code = "await writeFile('/a.txt', 'hello'); await readFile('/a.txt')"
    in_state = chat(CodeInterpreterMiddleware(), deep=False)
    assert in_state.run(code) == "<result>hello</result>"
    assert (in_state.files, in_state.model.offered) == ({"/a.txt": "hello"}, ["js_eval"])
    for directory, backend in [
        ("fixed", create_disk_backend(tmp_path / "fixed")),
        ("made", lambda runtime: create_disk_backend(tmp_path / "made")),
    ]:
        assert chat(CodeInterpreterMiddleware(backend=backend), deep=False).run(code) == "<result>hello</result>"
        assert (tmp_path / directory / "a.txt").read_text() == "hello"


def test_a_backend_that_differs_from_the_file_tools_is_an_error(tmp_path):
    assert (
        Chat(
            CodeInterpreterMiddleware(backend=create_disk_backend(tmp_path)), backend=create_disk_backend(tmp_path)
        ).value("1")
        == 1
    )
    with pytest.raises(ValueError, match="Leave backend= out"):
        Chat(
            CodeInterpreterMiddleware(backend=create_disk_backend(tmp_path / "other")),
            backend=create_disk_backend(tmp_path),
        ).turn()


@pytest.mark.parametrize(
    ("middleware", "present"),
    [
        ([CodeInterpreterMiddleware(files=False)], [False, False]),
        ([CodeInterpreterMiddleware(files=["writeFile"])], [False, True]),
        ([CodeInterpreterMiddleware(), FilesystemMiddleware(tools=["read_file"])], [True, False]),
    ],
)
def test_each_file_function_can_be_off(middleware, present):
    conversation = Chat(*middleware)
    assert conversation.value("[typeof readFile, typeof writeFile].map(kind => kind === 'function')") == present
    assert [name in conversation.system_prompt for name in ("readFile", "writeFile")] == present


def test_searches_give_data(routed_chat):
    conversation = routed_chat(CodeInterpreterMiddleware(ptc=["ls", "glob", "grep"]))
    searches = """await Promise.all([
        tools.ls({path: "/"}), tools.glob({pattern: "*.md"}), tools.glob({pattern: "*.py"}),
        ...["files_with_matches", "content", "count"].map(output_mode => tools.grep({pattern: "tea", output_mode})),
        tools.grep({pattern: "a|b"}), tools.grep({pattern: "tea", max_count: 1, output_mode: "count"}),
    ])"""
    path = "/it's: 1.md"
    assert conversation.value(searches, files={path: create_file_data("tea\n\n  2: tea:")}) == [
        [path],
        [path],
        [],
        [path],
        [{"path": path, "line": 1, "text": "tea"}, {"path": path, "line": 3, "text": "  2: tea:"}],
        {path: 2},
        [],
        {path: 1},
    ]


def test_an_incomplete_search_is_an_error():
    conversation = Chat(CodeInterpreterMiddleware(ptc="safe"))
    files = create_stored_files(**{f"{number}{'x' * 100}": "tea" for number in range(1200)})
    assert "incomplete" in conversation.run("await tools.grep({pattern: 'tea', output_mode: 'count'})", files=files)
    assert "incomplete" in conversation.run("await tools.glob({pattern: '*'})")


def test_an_agent_and_a_session_answer_alike(tmp_path):
    (tmp_path / "old.txt").write_bytes("one €\r\ntwo\rthree\nfour".encode("cp1252"))
    code = """await Promise.all([
        writeFile("a.csv", "n;m\\n1;2"), writeFile("/b.bin", new Uint8Array([0, 255])),
    ]).then(written => Promise.all([
        written, readRows("/a.csv"), readFile("/b.bin", "base64"), ...["/a.csv"].map(readFile),
        readFile("/old.txt", {encoding: "latin1", limit: 1}), readFile("/old.txt", {encoding: "latin1", offset: 2}),
        readFile("/old.txt"), readFile("/none"), readRows("/none"), readRows("/a.csv", {columns: ["x"]}), readFile(1),
    ].map(each => Promise.resolve(each).catch(e => [e.name, e.message, e.code ?? null]))))"""
    with ReplSession(backend=create_disk_backend(tmp_path)) as session:
        values = session.eval(code).value
    assert Chat(CodeInterpreterMiddleware(), backend=create_disk_backend(tmp_path)).value(code) == values
    written = ["Updated file /a.csv", "Updated file /b.bin"]
    assert values[:6] == [written, [{"n": "1", "m": "2"}], "AP8=", "n;m\n1;2", "one €\r\n", "three\nfour"]
    assert [code for _, _, code in values[6:]] == [None, "ENOENT", "ENOENT", None, None]


def test_a_session_stores_and_flushes_its_binary_files(tmp_path):
    with ReplSession(backend=create_disk_backend(tmp_path)) as session:
        session.eval("await writeFile('/a.bin', Buffer.from([0, 255])); await writeFile('/a.txt', 'é')")
        stored = session.to_json()
    with ReplSession.from_json(stored, backend=create_disk_backend(tmp_path)) as session:
        session.flush_writes()
    assert [(tmp_path / name).read_bytes() for name in ("a.bin", "a.txt")] == [b"\0\xff", "é".encode()]


@pytest.mark.parametrize("backend", BACKENDS)
def test_bytes_are_written_exactly(chat, tmp_path, backend):
    conversation = chat(CodeInterpreterMiddleware(), backend=BACKENDS[backend](tmp_path), store=InMemoryStore())
    conversation.run("await writeFile('/data/a.png', Uint8Array.from({length: 256}, (_, n) => n))")
    assert (
        conversation.value(f"await readFile('/data/a.png', {BASE64})") == base64.b64encode(bytes(range(256))).decode()
    )


def test_the_rules_hold_for_bytes_and_rows(chat, tmp_path):
    (tmp_path / "private.csv").write_text("a\n1")
    deny = FilesystemPermission(operations=["read", "write"], paths=["/private*"], mode="deny")
    conversation = chat(
        CodeInterpreterMiddleware(),
        backend=create_disk_backend(tmp_path),
        permissions=[deny],
        interrupt_on={"write_file": True},
    )
    assert "permission denied" in conversation.run("await readRows('/private.csv')")
    conversation.run(
        "Promise.all(['/private.csv', '/a', '/b'].map(p => writeFile(p, new Uint8Array([255])).catch(String)))"
    )
    assert [args["content"] for _, args in conversation.requests] == ["/w=="] * 3
    edits = [
        create_edit("write_file", file_path="/moved", content="/w=="),
        create_edit("write_file", file_path="/b", content="x"),
    ]
    [reply] = conversation.decide(APPROVE, *edits)
    assert "permission denied" in reply
    assert "changed this binary content" in reply
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"private.csv": b"a\n1", "moved": b"\xff"}


def test_rows_are_redacted_in_every_format_or_refused(chat, tmp_path):
    text = 'note,to\n"line\n4111 1111 1111 1111",ann@example.com\n'
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode()))
    (tmp_path / "b.csv").write_bytes(text.encode("utf-16"))
    for name, card in [("c.xlsx", "line\n4111 1111 1111 1111"), ("number.xlsx", 4111111111111111)]:
        book = openpyxl.Workbook()
        book.active.append(["note", "to"])
        book.active.append([card, "ann@example.com"])
        book.save(tmp_path / name)
    redactors = [PIIMiddleware(kind, apply_to_tool_results=True) for kind in ("email", "credit_card")]
    conversation = chat(*redactors, CodeInterpreterMiddleware(), backend=create_disk_backend(tmp_path))
    reads = "readRows('/a.csv.gz'), readRows('/b.csv', {encoding: 'utf-16', limit: 1}), readRows('/c.xlsx')"
    row = {"note": "line\n[REDACTED_CREDIT_CARD]", "to": "[REDACTED_EMAIL]"}
    assert conversation.value(f"await Promise.all([{reads}])") == [[row]] * 3
    assert "redacts a value" in conversation.run("await readRows('/number.xlsx')")


def test_a_backends_own_refusal_holds(tmp_path):
    class Guarded(FilesystemBackend):
        def read(self, file_path, offset=0, limit=2000):
            return ReadResult(error="Ask the owner first.")

    (tmp_path / "a").write_text("secret")
    conversation = Chat(CodeInterpreterMiddleware(), backend=Guarded(tmp_path, virtual_mode=True))
    assert "Ask the owner first." in conversation.run("await readFile('/a')")


@pytest.mark.parametrize(
    ("deep", "has_backend", "present"),
    [(True, False, [True, False]), (False, False, [False] * 2), (False, True, [True] * 2)],
)
def test_another_write_file_never_gets_files_of_its_own(tmp_path, caplog, deep, has_backend, present):
    def write_file(path: str, content: str) -> str:
        """Writes a file on a server."""

    interpreter = CodeInterpreterMiddleware(backend=create_disk_backend(tmp_path) if has_backend else None)
    conversation = Chat(interpreter, tools=[write_file], deep=deep)
    assert conversation.value("[typeof readFile, typeof writeFile].map(kind => kind === 'function')") == present
    assert caplog.text.count("would see different files") == (0 if has_backend else 2 if deep else 5)


def test_calls_on_one_file_are_ordered_however_its_path_is_written(chat):
    conversation = chat(CodeInterpreterMiddleware(ptc=["edit_file"]))
    code = """await writeFile("/d/a.txt", "0 1 2 3 4 5");
        const paths = ["/d/a.txt", "/d/./a.txt", "d//a.txt"];
        await Promise.all([0, 1, 2, 3, 4, 5].map((n) =>
          tools.editFile({ file_path: paths[n % 3], old_string: `${n}`, new_string: "x" })));
        await readFile("/d/a.txt")"""
    assert conversation.run(code) == "<result>x x x x x x</result>"


@pytest.mark.parametrize("backend", BACKENDS)
def test_written_rows_and_directories_are_listed_on_each_backend(chat, tmp_path, backend):
    conversation = chat(CodeInterpreterMiddleware(), backend=BACKENDS[backend](tmp_path), store=InMemoryStore())
    conversation.run("writeRows('/data/a.csv', [{n: 1}]); await writeRows('/data/out/a.xlsx', [{id: '007', n: 1.5}])")
    assert conversation.value("[await listFiles('data'), await readRows('/data/out/a.xlsx')]") == [
        [
            {"path": "/data/a.csv", "isDirectory": False, "size": 4},
            {"path": "/data/out", "isDirectory": True, "size": 0},
        ],
        [{"id": "007", "n": 1.5}],
    ]


def test_a_listing_obeys_permissions_and_redaction_and_is_not_truncated(chat, tmp_path):
    names = [f"{number:03}{'x' * 200}" for number in range(450)]
    (tmp_path / "private").mkdir()
    for name in (*names, "z.key", "z ann@example.com", "private/a"):
        (tmp_path / name).touch()
    deny = FilesystemPermission(operations=["read"], paths=["/private", "/private/**", "/*.key"], mode="deny")
    conversation = chat(
        CodeInterpreterMiddleware(),
        PIIMiddleware("email", apply_to_tool_results=True),
        backend=create_disk_backend(tmp_path),
        permissions=[deny],
    )
    code = "await listFiles().then(entries => [entries.length, entries.at(-1).path])"
    assert conversation.value(code) == [len(names) + 1, "/z [REDACTED_EMAIL]"]
    assert "permission denied" in conversation.run("await listFiles('/private')")
    assert conversation.value("await listFiles('/none').catch(error => error.code)") == "ENOENT"


def test_concurrent_writes_of_one_sheet_each_delete_no_sheet(chat, tmp_path):
    deny = FilesystemPermission(operations=["read"], paths=["/private*"], mode="deny")
    conversation = chat(CodeInterpreterMiddleware(), backend=create_disk_backend(tmp_path), permissions=[deny])
    first, second, unreadable = conversation.value("""await Promise.all(
        [["/a.xlsx", "A"], ["/a.xlsx", "B"], ["/private.xlsx", "A"]].map(([path, sheet]) =>
            writeRows(path, [{n: 1}], {sheet}).catch(error => error.message)))""")
    assert first == "Updated file /a.xlsx"
    assert "would delete its other content" in second
    assert "permission denied for read" in unreadable
    assert openpyxl.load_workbook(tmp_path / "a.xlsx").sheetnames == ["A"]


def test_a_reviewer_sees_and_edits_the_rows_of_a_workbook(chat, tmp_path):
    conversation = chat(
        CodeInterpreterMiddleware(), backend=create_disk_backend(tmp_path), interrupt_on={"write_file": True}
    )
    conversation.run("await Promise.allSettled(['/a.xlsx', '/b.xlsx'].map(path => writeRows(path, [{sum: 900}])))")
    assert [args["content"] for _, args in conversation.requests] == ['[["sum"],\n[900]]\n'] * 2
    [reply] = conversation.decide(
        create_edit("write_file", file_path="/a.xlsx", content='[["sum"], [90]]'),
        create_edit("write_file", file_path="/b.xlsx", content="sum"),
    )
    assert "not a JSON array of rows" in reply
    assert [file.name for file in tmp_path.iterdir()] == ["a.xlsx"]
    assert list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.values) == [("sum",), (90,)]
