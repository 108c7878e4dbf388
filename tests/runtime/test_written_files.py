"""writeRows and listFiles in a session."""

import datetime
import json
import sys
import types

import openpyxl
import pytest
from deepagents.backends import FilesystemBackend

from jsrepl.cli.directory import DirectoryBackend
from jsrepl.runtime import ReplSession

TEXTS = ["=1+1", "'=1", "@A1", "-A1", "+1-555", " =1", "007", "-1.5", "-", "1E5", 'a,"b"\tc\r\nd\re', "é😀", "_x0041_"]
TEXTS += ["<r><t>a</t></r>", "<r>&</r>", "{=A1}", "https://example.com", "'tis"]


@pytest.fixture
def session(tmp_path):
    with ReplSession(backend=DirectoryBackend(tmp_path, 2**24)) as session:
        yield session


@pytest.mark.parametrize("extension", ["csv", "tsv", "jsonl", "json", "xlsx"])
def test_text_reads_back_as_it_was_written(session, extension):
    rows = [{"=name": text, "n": str(index)} for index, text in enumerate(TEXTS)]
    code = f"await writeRows('/a.{extension}', {json.dumps(rows)}); await readRows('/a.{extension}')"
    assert session.eval(code).value == rows


def test_a_workbook_has_typed_cells_and_no_formulas(session, tmp_path):
    rows = "[{a: '=1+1', b: '007', c: 1.5, d: true, e: 12345678901234567n}, {a: {k: [1]}, f: new Date(0), c: null}]"
    session.eval(f"await writeRows('/a.xlsx', {rows}, {{sheet: 'Sums'}})")
    session.flush_writes()
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx")["Sums"]
    assert list(sheet.values) == [
        tuple("abcdef"),
        ("=1+1", "007", 1.5, True, "12345678901234567", None),
        ('{"k":[1]}', None, None, None, None, datetime.datetime(1970, 1, 1)),
    ]
    assert [cell.data_type for cell in sheet[2]] == [*"ssnbsn"]


def load_sheets(path):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}


@pytest.mark.parametrize("function", ["Object.groupBy", "Map.groupBy"])
def test_an_object_of_rows_writes_one_sheet_per_key(session, tmp_path, function):
    rows = "[{k: 'B', v: 1}, {k: 'date', v: new Date(0)}, {k: 'B', v: 2}]"
    assert (
        session.eval(f"await writeRows('/a.xlsx', {function}({rows}, row => row.k), {{columns: ['v']}})").error is None
    )
    session.flush_writes()
    expected = {"B": [("v",), (1,), (2,)], "date": [("v",), (datetime.datetime(1970, 1, 1),)]}
    assert load_sheets(tmp_path / "a.xlsx") == expected


@pytest.mark.parametrize("is_flushed", [False, True])
def test_the_sheet_option_never_deletes_another_sheet(session, tmp_path, is_flushed):
    assert session.eval("for (const n of [1, 2]) await writeRows('/a.xlsx', [{n}], {sheet: 'A'})").error is None
    if is_flushed:
        session.flush_writes()
    assert "{A: rowsA, B: rowsB}" in session.eval("await writeRows('/a.xlsx', [{n: 3}], {sheet: 'B'})").reply
    session.flush_writes()
    assert load_sheets(tmp_path / "a.xlsx") == {"A": [("n",), (2,)]}


def test_only_a_date_that_excel_can_store_becomes_a_date_cell(session, tmp_path):
    text = "2026-02-04T10:30:00.000Z"
    cells = f"d, '{text}', [d], {{date: d}}, new Date('1850-01-01'), new Date(8e15)"
    session.eval(f"const d = new Date('{text}'); await writeRows('/a.xlsx', [[{cells}]])")
    session.flush_writes()
    date, *others = load_sheets(tmp_path / "a.xlsx")["Sheet1"][0]
    assert date == datetime.datetime(2026, 2, 4, 10, 30)
    assert others[:4] == [text, f'["{text}"]', f'{{"date":"{text}"}}', "1850-01-01T00:00:00.000Z"]
    assert others[4].startswith("+255")
    assert session.eval("await writeRows('/a.csv', [[d]]); await readFile('/a.csv')").value == f"{text}\n"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("writeRows", "Option `columns`"), ("readRows", "Option `quote`"), ("display", "display(media")],
)
def test_describe_gives_the_options_of_a_builtin(session, name, expected):
    assert expected in session.eval(f"await jsrepl.describe('{name}')").value


def test_describe_rejects_a_builtin_that_is_not_enabled(session):
    assert "There is no tool 'llm'" in session.eval("await jsrepl.describe('llm')").reply


def test_an_error_names_the_function_and_has_the_tool_as_a_property(session):
    code = "await readRows('/none').catch(error => [error.message, error.tool])"
    assert session.eval(code).value == ["readRows: File '/none' not found.", "read_file"]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("[{a: '=1+1', b: -1}, {b: '-2', c: false}]", "a,b,c\n'=1+1,-1,\n,-2,false\n"),
        ("[{a: 1, b: [2, 3]}], {columns: ['b']}", 'b\n"[2,3]"\n'),
        ("[], {columns: ['a', 'b']}", "a,b\n"),
        ("[['a', 'b'], [1]]", "a,b\n1\n"),
        ("[{a: 'x😀'.slice(0, 2)}]", "a\nx\ufffd\n"),
        ("[]", ""),
    ],
)
def test_the_text_of_a_csv_file(session, arguments, text):
    assert session.eval(f"await writeRows('/a.csv', {arguments}); await readFile('/a.csv')").value == text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'/a.csv', {a: 1}", "with an array of objects"),
        ("'/a.csv', {A: []}", "{A: rowsA, B: rowsB}"),
        ("'/a.xlsx', {}", "1 to 1,000 sheets"),
        ("'/a.xlsx', {'A/B': []}", "got 'A/B'. Rename that key"),
        ("'/a.xlsx', {a: [], A: []}", "differ in more than case"),
        ("'/a.xlsx', {A: []}, {sheet: 'B'}", "Leave out `sheet`"),
        ("'/a.xlsx', [{a: new Date(NaN)}]", "Invalid Date"),
        ("'/a.xls', []", "ends in .csv, .tsv"),
        ("'/a.csv', [{a: 1}, null]", "row 1 is"),
        ("'/a.csv', [{a: 0 / 0}]", "NaN or Infinity"),
        ("'/a.jsonl', [{a: new Uint8Array(1)}]", "cannot write bytes"),
        ("'/a.csv', [{name: 1}], {columns: ['nam']}", "Did you mean 'name'?"),
        ("'/a.csv', [], {sheet: 'A'}", "has no sheets"),
        ("'/a.xlsx', [], {sheet: 'A/B'}", "1 to 31 characters"),
        ("'/a.xlsx', [{a: 'x'.repeat(40000)}]", "row 2 and column 1 exceeds Excel's limits"),
        ("'/a.csv', Array.from({length: 2001}, (_, n) => ({[`k${n}`]: 1}))", "2,001 distinct keys"),
    ],
)
def test_rows_that_cannot_be_written_say_why(session, arguments, message):
    assert message in session.eval(f"await writeRows({arguments}).catch(error => error.message)").value
    assert session.flush_writes() == []


@pytest.mark.parametrize("is_deepagents_backend", [False, True])
def test_a_listing_includes_unflushed_writes(tmp_path, is_deepagents_backend):
    for name in ("old", "replaced"):
        (tmp_path / name).write_text("abc")
    backend = (
        FilesystemBackend(tmp_path, virtual_mode=True) if is_deepagents_backend else DirectoryBackend(tmp_path, 99)
    )
    code = """await writeFile("/replaced", "é"); await writeFile("/new/a", "");
        await Promise.all([".", "new/", "/none", "/old", "/new/a"].map(path =>
            listFiles(path).then(entries => entries.map(Object.values), error => error.code)))"""
    with ReplSession(backend=backend) as session:
        assert session.eval(code).value == [
            [["/new", True, 0], ["/old", False, 3], ["/replaced", False, 2]],
            [["/new/a", False, 0]],
            "ENOENT",
            "ENOTDIR",
            "ENOTDIR",
        ]


@pytest.mark.skipif(sys.platform == "win32", reason="Symbolic links need a privilege")
def test_a_listing_stays_inside_the_root(tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "a").touch()
    for name, target in {"inside": root / "a", "outside": tmp_path, "broken": root / "none"}.items():
        (root / name).symlink_to(target)
    with ReplSession(backend=DirectoryBackend(root, 99)) as session:
        assert session.eval("(await listFiles('/')).map(entry => entry.path)").value == ["/a", "/inside"]
        assert "outside the root" in session.eval("await listFiles('/outside').catch(String)").value


def test_a_backend_without_ls_gives_no_list_files():
    with ReplSession(backend=types.SimpleNamespace(download_files=list, upload_files=list)) as session:
        assert session.eval("[typeof listFiles, typeof writeRows]").value == ["undefined", "function"]
