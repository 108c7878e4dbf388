"""Footers, literal quotes and damaged JSON Lines: the rows with a note, or an error if the file is ambiguous."""

import json

import pytest

from jsrepl.cli.directory import DirectoryBackend
from jsrepl.runtime import ReplSession

LOG = '{"id": 1234567890123456118}\n{"id": 2}\n'
LOG_ROWS = [{"id": 1234567890123456118}, {"id": 2}]
ANN = {"who": "Ann", "n": "1"}


@pytest.fixture(scope="module")
def read_rows(tmp_path_factory):
    """Returns a function that gives the rows or the error's message, and the reply's notes."""
    directory = tmp_path_factory.mktemp("tables")
    with ReplSession(backend=DirectoryBackend(directory, 2**20)) as session:

        def read_rows(name, content, **options):
            (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            result = session.eval(f"await readRows('/{name}', {json.dumps(options)}).catch(error => error.message)")
            return result.value, " ".join(result.notes)

        yield read_rows


@pytest.mark.parametrize(
    ("name", "content", "options", "expected_rows", "expected_note"),
    [
        ("a.jsonl", LOG + '{"id": 3', {}, LOG_ROWS, "The last line, 3, is incomplete and was skipped"),
        ("a.log", (LOG + '{"id": "€').encode()[:-1], {}, LOG_ROWS, "The last line, 3, is incomplete"),
        ("a.jsonl", LOG + '{"i', {"offset": 2}, [], "The last line, 3"),
        ("a.jsonl", f'd": 0}}\n{LOG}[]\n', {"skipInvalid": True}, LOG_ROWS, "Skipped 2 invalid line(s): 1, 4."),
        ("a.jsonl", f"x\n{LOG}", {"skipInvalid": True, "offset": 1}, LOG_ROWS[1:], "Skipped 1 invalid"),
        ("a.csv", "who,n\nAnn,1\n\nEnd of statement\nPage 1\n", {}, [ANN], '["End of statement"], ["Page 1"]'),
        ("a.csv", "n,who\n1,Ann\n(1 row)\n", {}, [ANN], "The footer from line 3 was skipped"),
        ("a.csv", "who,n\n\nNo transactions\n", {}, [], "The footer from line 3 was skipped"),
        ("a.csv", "who,n\nAnn,1\n\nEnd,\n", {}, [ANN, {"who": "End", "n": ""}], "may be a footer"),
        ("a.tsv", 'who\tn\n"A" B\t1\n', {}, [{"who": '"A" B', "n": "1"}], "ordinary characters"),
        ("a.tsv", 'who\tn\n"A\t1\nB\t2"\n', {"header": False, "offset": 2}, [["B", '2"']], "ordinary characters"),
    ],
    ids=range(11),
)
def test_a_file_with_one_reading_gives_its_rows_and_a_note(
    read_rows, name, content, options, expected_rows, expected_note
):
    rows, notes = read_rows(name, content, **options)
    assert rows == expected_rows
    assert expected_note in notes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", LOG + '{"id\n' + LOG, "{skipInvalid: true}"),
        ("a.jsonl", LOG + '{"id": 3}{"id": 4}', "Extra data at column 10"),
        ("a.json", '{"id": "1', "Unterminated string starting at column 8"),
        ("a.csv", "who,n\nAnn,1\nBob\n", "has 1 cell(s)"),
        ("a.csv", "n,who\n1,Ann\n\n2\n", "has 1 cell(s)"),
        ("a.csv", "n,who\n1,Ann\n3,Cy\n2;Bob\n", "has 1 cell(s)"),
        ("a.csv", "n,who\n1,Ann\n\nPage two\n2,Bob\n", "has 1 cell(s)"),
        ("a.tsv", 'n\twho\n1\t"Ann"\n2\t"Bo', "do not pair up"),
        ("a.tsv", 'n\twho\n1\t"A" B\tC\n', "do not pair up"),
    ],
    ids=range(9),
)
def test_an_ambiguous_file_is_refused(read_rows, name, content, message):
    assert message in read_rows(name, content)[0]


def test_the_reply_says_when_notes_were_omitted(tmp_path):
    for index in range(5):
        (tmp_path / f"{index}.jsonl").write_text(LOG + "{")
    with ReplSession(backend=DirectoryBackend(tmp_path, 2**20)) as session:
        notes = session.eval("for (const {path} of await listFiles('/')) await readRows(path)").notes
    assert ["has more notes" in note for note in notes] == [False, False, False, True]
