"""Tables that would give wrong rows with no sign of it, if they were read plainly."""

import datetime
import io
import json
import zipfile

import openpyxl
import pytest

from jsrepl.cli.directory import DirectoryBackend
from jsrepl.runtime import ReplSession


def create_workbook(rows, *merges, edits=()):
    """`edits` are replacements in its XML and part names, to make it as other programs save one."""
    book, saved, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    book.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(edited, "w") as archive:
        for name in source.namelist():
            xml = source.read(name).decode().replace("<v></v>", "<v />").replace("<v/>", "<v />")
            for old, new in edits:
                xml, name = xml.replace(old, new), name.replace(old, new)
            archive.writestr(name, xml)
    return edited.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Gives the rows of CSV text or of a workbook's bytes, or the error's message."""
    directory = tmp_path_factory.mktemp("tables")
    with ReplSession(backend=DirectoryBackend(directory, 2**20)) as session:

        def read(content, function="readRows", **options):
            name, data = ("a.csv", content.encode()) if isinstance(content, str) else ("a.xlsx", content)
            (directory / name).write_bytes(data)
            return session.eval(f"await {function}('/{name}', {json.dumps(options)}).catch(e => e.message)").value

        yield read


GROUPS = [["Region", "Sales", None], [None, "Q1", "Q2"], ["N", 1, 2], ["S", 3, 4]]
STATEMENT = [["Client", "Acme"], ["Year", 2024], ["day", "text", "sum", "left"], ["2024-01-01", "a", 1, 2]]
LITERAL_QUOTES = 'id\tsize\n1\t"large\n2\t12"\n'
STACKED = [["sku", "count"], ["a", 1], [], ["Returns"], ["day", "sum"], ["2024-01-05", 2]]
DOUBTFUL = {
    "title of two cells": ("Rota,,May\nWho,Day,Site\nAnn,Mon,Oslo\n", "{header: 2}", {"header": 2}, {"Who": "Ann"}),
    "unnamed columns": ("who,,\nAnn,Mon,Oslo\nBo,Tue,Rome\n", "{header: 1}", {"header": 1}, {"column3": "Oslo"}),
    "one column of lists": ("tags\nA|B|C\nD|E|F\nG|H|I\n", "{header: 1}", {"header": 1}, {"tags": "A|B|C"}),
    "pairs above": ("Owner,Ann\nUnit,kg\n\nItem,Mass\ntea,5\n", "{header: 4}", {"header": 4}, {"Mass": "5"}),
    "pairs adjacent": ("Owner,Ann\nUnit,kg\nItem,Mass\na,5\nb,6\n", "{header: 3}", {"header": 3}, {"Mass": "5"}),
    "stacked": (create_workbook(STACKED), "{header: 1, limit: 1}", {"header": 1, "limit": 1}, {"count": 1}),
    "repeated header": ("k,n\na,1\nk,n\nb,2\n", "{header: 3}", {"header": 3}, {"n": "2"}),
    "literal quotes": (LITERAL_QUOTES, "{quote: false}", {"quote": False}, {"size": '"large'}),
    "no header": ("1,2024-01-01\n2,2024-01-02\n", "header: [", {"header": ["n", "day"]}, {"n": "1"}),
    "no header, with text": ("Ann,5.5\nBob,6\n", "header: [", {"header": ["who", "n"]}, {"who": "Ann"}),
    "units": ("place,sum\n,EUR\nN,1\nS,2\n", "{header: 1, offset: 1}", {"header": 1, "offset": 1}, {"sum": "1"}),
    "title and two rows": ("Report\n\nA,B\na,b\n1,2\n3,4\n", "{header: 4}", {"header": 4}, {"b": "2"}),
    "groups": (create_workbook(GROUPS, "A1:A2", "B1:C1"), "{header: 2}", {"header": 2}, {"Region": "N", "Q2": 2}),
    "preamble": (create_workbook(STATEMENT), "{header: 3}", {"header": 3}, {"left": 2}),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubtful_header_names_the_option_that_settles_it(read, case):
    content, advice, options, fields = DOUBTFUL[case]
    assert advice in read(content)
    assert read(content, **options)[0].items() >= fields.items()


@pytest.mark.parametrize(
    "content",
    [
        "country,2023,2024\nPeru,1,2\nChad,2001,4\nFiji,5,6\n",
        "country,1/22/20,1/23/20\nPeru,1,2\nChad,3,4\nFiji,5,6\n",
        "id,10,20\n1,1,2\n2,3,4\n3,5,6\n",
        "name,score,age\nAnn,N/A,\nBob,1,2\nCy,3,4\n",
        "name,code,age\nAnn,A1,30\nBob,12,2\nCy,13,4\n",
    ],
)
def test_a_plain_header_is_not_doubted(read, content):
    header, *lines = (line.split(",") for line in content.splitlines())
    assert read(content) == [dict(zip(header, cells, strict=True)) for cells in lines]


def test_text_that_is_merged_down_is_in_each_row_and_a_number_counts_once(read):
    rows = [["Report"], [], ["region", "city", "total"], ["N", "a", 5], [None, "b"], [None, "c", 1]]
    assert read(create_workbook(rows, "A1:C2", "A4:A5", "C4:C5")) == [
        {"region": "N", "city": "a", "total": 5},
        {"region": "N", "city": "b", "total": None},
        {"region": None, "city": "c", "total": 1},
    ]


CALCULATED = (' fullCalcOnLoad="1"', "")


@pytest.mark.parametrize(
    ("edits", "value"),
    [
        ([], "#NOT CALCULATED =A2<3"),
        ([("<v />", ""), CALCULATED], "#NOT CALCULATED =A2<3"),
        ([("<v />", "<v>0</v>")], "#NOT CALCULATED =A2<3"),
        ([("<v />", "<v>0</v>"), CALCULATED], 0),
        ([("<v />", "<v>7</v>")], 7),
        ([('r="B2"', 'r="B2" t="str"'), CALCULATED], None),
    ],
)
def test_a_formula_gives_its_saved_value_or_says_that_it_has_none(read, edits, value):
    assert read(create_workbook([["a", "b"], [1, "=A2<3"]], edits=edits)) == [{"a": 1, "b": value}]


def test_a_file_of_another_kind_is_named(read):
    assert "is HTML or XML" in read("<!DOCTYPE html>\n<html>Sign in</html>\n")
    for encoding in ("utf-8", "koi8-r"):
        assert "is zip data, not text. readRows" in read(create_workbook([["a"]]), "readFile", encoding=encoding)


def test_a_byte_order_mark_overrides_the_encoding(read):
    assert read("é".encode("utf-16"), "readFile", encoding="latin1") == "é"
    assert read("\ufeffa\né\n", encoding="latin1") == [{"a": "é"}]


def test_a_workbook_from_another_program_keeps_its_dates_names_and_errors(read):
    rows = [["Net_x0020_sum", "day", "span"], ["#DIV/0!", datetime.date(2024, 1, 5), datetime.timedelta(hours=30)]]
    # Format 31 is a built-in date of East Asian locales.
    edits = [("styles.xml", "formats.xml"), ('<xf numFmtId="164"', '<xf numFmtId="31"')]
    assert read(create_workbook(rows, edits=edits)) == [{"Net sum": "#DIV/0!", "day": "2024-01-05", "span": "30:00:00"}]


def test_a_quoted_line_break_in_tsv_needs_no_option(read):
    assert read('id\ttext\n1\t"a\nb"\n') == [{"id": "1", "text": "a\nb"}]
    assert read(LITERAL_QUOTES, quote=True) == [{"id": "1", "size": "large\n2\t12"}]


@pytest.mark.parametrize(
    ("content", "options", "note"),
    [
        ("Stock report\n\nsku,count\na,1\n", {}, 'line 3, ["sku", "count"], and the 1 row(s) above it were skipped'),
        ("Oslo,Norway\nLima,Peru\n", {}, 'line 1, ["Oslo", "Norway"]. If that line is data'),
        ("city,country\nOslo,Norway\n\nriver,sea\nNile,Med\n", {}, "Line 4 follows an empty line"),
        ("sku,count\na,1\nb,2\nTotal,3\n", {}, 'on line 4, looks like a total: ["Total", "3"]'),
        ("Stock report\n\nsku,count\na,1\n", {"header": 3}, None),
        ("Sku,Count\na,1\n\nb,2\nc,3\n", {}, None),
        ('city,street\nOslo,"A\nB"\nLima,C\nRome,D\n', {}, None),
    ],
)
def test_the_reply_says_once_which_header_was_used_unless_it_is_evident(tmp_path, content, options, note):
    (tmp_path / "a.csv").write_text(content, newline="")
    with ReplSession(backend=DirectoryBackend(tmp_path, 2**20)) as session:
        result = session.eval(f"for (const _ of 'ab') await readRows('/a.csv', {json.dumps(options)})")
    assert result.error is None
    assert [note in text for text in result.notes] == ([True] if note else [])
