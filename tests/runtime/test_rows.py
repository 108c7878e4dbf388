"""readRows, on files as people save them."""

import bz2
import datetime
import gzip
import io
import json
import random
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest

from jsrepl.cli.directory import DirectoryBackend
from jsrepl.runtime import ReplSession

MIB = 2**20
CLEAN = 'id,name,price\n007,"Lee, Ann",12.50\n008,"Zoë ""Z""\nSmith",\n'
ROWS = [{"id": "007", "name": "Lee, Ann", "price": "12.50"}, {"id": "008", "name": 'Zoë "Z"\nSmith', "price": ""}]
BODY = CLEAN.partition("\n")[2]


def split_by(separator):
    return CLEAN.replace(",", separator).replace(f"Lee{separator}", "Lee,")


def create_workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def replace_sheet_xml(cells):
    """A workbook whose sheet has this XML in place of its rows."""
    source, saved = zipfile.ZipFile(io.BytesIO(create_workbook())), io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in source.namelist():
            archive.writestr(name, source.read(name).replace(b"<sheetData>", b"<sheetData>" + cells))
    return saved.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Gives the rows of a file with this name and content, or the error's message."""
    directory = tmp_path_factory.mktemp("rows")
    with ReplSession(backend=DirectoryBackend(directory, 8 * MIB), memory_limit=8 * MIB) as session:

        def read(name, content, **options):
            (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            return session.eval(f"await readRows('/{name}', {json.dumps(options)}).catch(e => e.message)").value

        yield read


AS_SAVED = {
    "clean.csv": CLEAN,
    "UPPER.CSV": CLEAN,
    "no-extension": CLEAN.removesuffix("\n"),
    "semicolons.csv": split_by(";"),
    "pipes.txt": split_by("|"),
    "tabs.tsv": split_by("\t"),
    "tabs.csv": split_by("\t"),
    "spaces.csv": split_by(", "),
    "some-spaces.csv": split_by(", ").replace(', "Zo', ',"Zo'),
    "sep-line.csv": "\ufeffsep=:\r\n" + split_by(":"),
    "crlf.csv": "\ufeffid,name,price\r\n" + BODY.replace("50\n", "50\r\n").replace(",\n", ",\r\n"),
    "cr.csv": "id,name,price\r" + BODY.replace("50\n", "50\r").replace(",\n", ",\r"),
    "empty-rows.csv": "\n" + CLEAN.replace("50\n", "50\n\n,,\n  \n") + ",,\n\n",
    "title.csv": "Sales report\n" + CLEAN,
    "padded-title.csv": "Sales report;;\n;;\n" + split_by(";"),
    "preamble.csv": "Sales report\nExported,2024-01-05\n\n" + CLEAN,
    "trailing-commas.csv": "id,name,price\n"
    + BODY.replace("50\n", "50,\n").replace(",\n", ",,\n").replace("0,,", "0,"),
    "spaced-names.csv": "id , name ,price,\n" + BODY,
    "packed.CSV.GZ": gzip.compress(CLEAN.encode()),
    "packed.csv.bz2": bz2.compress(CLEAN.encode()),
    "utf-16.txt": split_by("\t").encode("utf-16"),
    "utf-16-be.csv": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "array.json": json.dumps(ROWS, indent=2),
    "array.txt": json.dumps(ROWS),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
    "lines.log.gz": gzip.compress("\n".join(map(json.dumps, ROWS)).encode()),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, name):
    assert read(name, AS_SAVED[name]) == ROWS


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("", []),
        ("a,b\n", []),
        ("name\nAnn\n\nBob\n", [{"name": "Ann"}, {"name": "Bob"}]),
        ("item;price\nTea;1,5\nJam;2,25\n", [{"item": "Tea", "price": "1,5"}, {"item": "Jam", "price": "2,25"}]),
        (",a\n0,x\n", [{"column1": "0", "a": "x"}]),
        (
            '__proto__,"}; x = {",2024\n|~^`\x1f,€,\u2028\n',
            [{"__proto__": "|~^`\x1f", "}; x = {": "€", "2024": "\u2028"}],
        ),
        (f"a,b\n{'x' * 200_000},1\n", [{"a": "x" * 200_000, "b": "1"}]),
    ],
    ids=range(7),
)
def test_unusual_tables(read, content, rows):
    assert read("a.csv", content) == rows


@pytest.mark.parametrize(
    ("content", "cause", "options", "rows"),
    [
        ("a,b\n1,2\n\n3,4,5\n", "line 4 of '/a.csv' has 3 cell(s)", {"header": False}, [[*"ab"], [*"12"], [*"345"]]),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 of '/a.csv' has 3 cell(s)", {"header": False, "offset": 2}, [[*"456"]]),
        ("a,b\n1,2\n3\n", "has 1 cell(s)", {"limit": 1}, [{"a": "1", "b": "2"}]),
        ("a,b,a\n1,2,3\n", "2 columns named 'a'", {"columns": ["b"]}, [{"b": "2"}]),
        ("a;b,c\n1;2,3\n", "could be split at ',' or at ';'", {"separator": ";"}, [{"a": "1", "b,c": "2,3"}]),
        ("tags\nx|y\nz|w\n", "on line 1 or on line 2", {"header": 2}, [{"x": "z", "y": "w"}]),
        ("tags\nv\nx|y\nz|w\n", "on line 1 or on line 3", {"header": 1, "offset": 2}, [{"tags": "z|w"}]),
        ("Who,,Sum,\na,b,c,d\n1,2,3,4\n", "on line 1 or on line 2", {"header": 2, "columns": ["d"]}, [{"d": "4"}]),
        (b"a\ncaf\xe9 \x80\n", "not UTF-8 text", {"encoding": "latin1"}, [{"a": "café €"}]),
        ('a,b\n"x" y,1\n', "do not pair up", {"quote": False}, [{"a": '"x" y', "b": "1"}]),
        ("a\nb\n".encode("utf-16-le"), "NUL bytes", {"encoding": "utf-16le"}, [{"a": "b"}]),
    ],
    ids=range(11),
)
def test_a_doubtful_file_names_the_cause_and_the_option_that_reads_it(read, content, cause, options, rows):
    message = read("a.csv", content)
    assert cause in message
    assert next(iter(options)) in message
    assert read("a.csv", content, **options) == rows


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", 'a,b\n1,2\n3,"4\n5,6\n', {}, "quotes of the row on line 3"),
        ("a.csv", CLEAN, {"columns": ["prise"]}, "Did you mean 'price'?"),
        ("a.csv", CLEAN, {"sheet": "A"}, "has no sheets"),
        ("a.csv", CLEAN, {"encoding": "utf-16"}, "is not UTF-16"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], {}, "damaged gzip"),
        ("a.jsonl", '{"a": 1}\n\n{"a": }\n', {}, "Line 3 of '/a.jsonl' is not a JSON object"),
        ("a.jsonl", '{"name": 1}\n', {"columns": ["nam"]}, "Did you mean 'name'?"),
        ("a.json", '[{"a": 1}, 2]', {}, "JSON.parse(await readFile(path))"),
        ("a.xls", b"\xd0\xcf\x11\xe0", {}, "is damaged, or is not a workbook"),
        ("a.xlsx", CLEAN, {}, "is not a workbook, despite its name"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_read_says_why(read, name, content, options, message):
    assert message in read(name, content, **options)


def test_parts_and_names(read):
    assert read("a.csv", "Title\n\n" + CLEAN, offset=1, limit=5, columns=["price", "id"]) == [
        {"price": "", "id": "008"}
    ]
    assert read("a.csv", CLEAN, limit=0) == read("a.csv", CLEAN, offset=9) == []
    assert read("a.csv", BODY, header=["id", "name", "price"]) == ROWS
    lines = '{"n": 1}\n{"n": 12345678901234567891, "m": [2]}\n{"n": 3}\n'
    assert read("a.ndjson", lines, offset=1, limit=1, columns=["n"]) == [{"n": 12345678901234567891}]
    array = f"[{','.join(lines.splitlines())}]"
    assert read("a.json", array, offset=1, limit=1, columns=["n"]) == [{"n": 12345678901234567891}]


def test_a_sheet_keeps_its_types(read):
    day = datetime.datetime(2024, 1, 5)
    table = [
        [None, "Sales report"],
        [],
        [None, "id", "sum", "paid", "when"],
        [None, "007", 12.5, True, day],
        [],
        [None, "a\nb\\n", 0.0, False, day.replace(hour=9)],
        [None, "c", 1],
    ]
    rows = [
        {"id": "007", "sum": 12.5, "paid": True, "when": "2024-01-05"},
        {"id": "a\nb\\n", "sum": 0, "paid": False, "when": "2024-01-05T09:00:00"},
        {"id": "c", "sum": 1, "paid": None, "when": None},
    ]
    assert json.dumps(read("A.XLSX", create_workbook(sales=table, hidden=[["x"]]))) == json.dumps(rows)
    two = create_workbook(notes=[["x"]], sales=table)
    assert 'several sheets. Pass one of ["Sheet", "notes", "sales"] as `sheet`' in read("a.xlsx", two)
    assert read("a.xlsx.gz", gzip.compress(two), sheet="Sales", header=3, offset=2, limit=1) == rows[2:]


def test_a_small_file_cannot_expand_without_limit(read):
    assert "expands to more than 8 MB" in read("a.csv.gz", gzip.compress(b"a\n" * MIB) * 2000)
    assert "expands to more than 8 MB" in read("a.xlsx", replace_sheet_xml(b" " * 9 * MIB))
    assert "expands to more than 8 MB" in read("a.xlsx", replace_sheet_xml(create_far_off_cells("XFD", 40)))


def create_far_off_cells(column, line):
    return f'<row r="1"><c r="A1"><v>1</v></c></row><row r="{line}"><c r="{column}{line}"><v>1</v></c></row>'.encode()


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not enforce RLIMIT_DATA")
@pytest.mark.parametrize("column", ["CV", "XFD"])
def test_a_far_off_cell_is_refused_without_its_rectangle_being_allocated(read, column):
    assert "needs more than 96 MB" in read("a.xlsx", replace_sheet_xml(create_far_off_cells(column, 900_000)))


ODS_CONTENT = """<office:document-content xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0"
xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0"
xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0"
><office:body><office:spreadsheet><table:table table:name="Stock"><table:table-row
><table:table-cell office:value-type="string"><text:p>sku</text:p></table:table-cell
><table:table-cell office:value-type="string"><text:p>count</text:p></table:table-cell
><table:table-cell office:value-type="string"><text:p>due</text:p></table:table-cell></table:table-row><table:table-row
><table:table-cell office:value-type="string"><text:p>007</text:p></table:table-cell
><table:table-cell office:value-type="float" office:value="3"
/><table:table-cell office:value-type="date" office:date-value="2024-01-05"/></table:table-row
></table:table></office:spreadsheet></office:body></office:document-content>"""


def test_xls_and_ods_read_like_xlsx(read):
    ods = io.BytesIO()
    with zipfile.ZipFile(ods, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", ODS_CONTENT)
    xls = Path(__file__).parents[2] / "fixtures/tables/stock.xls"
    expected = [{"sku": "007", "count": 3, "due": "2024-01-05"}]
    assert read("a.ods", ods.getvalue()) == read("a.xls", xls.read_bytes()) == expected


def test_a_file_that_does_not_fit_says_how_to_read_a_part(read):
    content = "n,kind\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(100_000))
    assert "as in readRows(path, {offset: 0, limit: 10000})" in read("a.csv", content)
    assert read("a.csv", content, offset=70_000, limit=25_000) == [
        {"n": str(n), "kind": "ab"[n % 2]} for n in range(70_000, 95_000)
    ]


def test_rows_are_restored_without_their_file_and_kept_for_a_failed_cell(tmp_path):
    (tmp_path / "a.csv").write_bytes(CLEAN.encode())
    with ReplSession(backend=DirectoryBackend(tmp_path, MIB)) as session:
        session.eval("const rows = await readRows('/a.csv'); throw new Error()")
        stored = session.to_json()
    with ReplSession.from_json(stored) as session:
        assert session.eval("[rows, await jsrepl.result(1)]").value == [ROWS, ROWS]


def test_a_wide_table_is_read_whatever_a_cell_has_patched(tmp_path):
    names = [f"c{n}" for n in range(16_000)]
    (tmp_path / "a.csv").write_text(f"{','.join(names)}\n" + f"{','.join(names).upper()}\n" * 2)
    with ReplSession(backend=DirectoryBackend(tmp_path, MIB)) as session:
        session.eval("String.prototype.split = Array.prototype.map = JSON.parse = null")
        assert session.eval("(await readRows('/a.csv'))[1].c15999").text == "C15999"


@pytest.mark.slow
@pytest.mark.parametrize(("megabytes", "times"), [(20, 1), (10, 2)])
@pytest.mark.parametrize("kind", ["orders", "numbers"])
def test_the_default_limits_hold_a_large_file(tmp_path, kind, megabytes, times):
    dice = random.Random(1)
    lines, size = ["a,b,c,d,e,f,g,h\n"], 0
    while size < megabytes * 10**6:
        if kind == "numbers":
            line = ",".join(f"{dice.random() * 100:.5f}" for _ in range(8))
        else:
            line = (
                f'{size},2024-01-{size % 28},u{size % 90_001}@example.com,North,"item, {size % 499}",3,{size / 8},payé'
            )
        lines.append(line + "\n")
        size += len(line) + 1
    (tmp_path / "a.csv").write_bytes("".join(lines).encode())
    with ReplSession(backend=DirectoryBackend(tmp_path, 256 * MIB), timeout=60) as session:
        for _ in range(times):
            assert session.eval("const rows = await readRows('/a.csv'); rows.length").text == str(len(lines) - 1)
        assert len(session.to_json()) < size
