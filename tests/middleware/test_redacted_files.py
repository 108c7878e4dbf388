"""Redaction of files that are long, compressed, or hold JSON."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
import zlib
from compression import zstd

import pytest
from deepagents.backends import FilesystemBackend
from langchain.agents.middleware import PIIMiddleware, wrap_tool_call

from jsrepl import CodeInterpreterMiddleware
from support.agents import Chat


def create_chat(directory, *redactors):
    return Chat(CodeInterpreterMiddleware(), *redactors, backend=FilesystemBackend(directory, virtual_mode=True))


@pytest.mark.parametrize("ending", ["\n", ";"])
def test_a_long_text_is_redacted_in_pieces_of_few_matches(tmp_path, ending):
    """The middleware copies a text once for each match in it, so their product is what a read costs."""
    stock, seen = PIIMiddleware("email").detector, []

    def detector(text):
        seen.append((len(matches := stock(text)), len(text)))
        return matches

    (tmp_path / "a.csv").write_text("".join(f"{n},user{n}@example.com{ending}" for n in range(6000)), newline="")
    agent = create_chat(tmp_path, PIIMiddleware("email", detector=detector, apply_to_tool_results=True))
    reply = agent.run(f"""const wanted = Array.from({{length: 6000}}, (_, n) => n + ',[REDACTED_EMAIL]' + {ending!r});
        await readFile('/a.csv') === wanted.join('')""")
    assert reply == "<result>true</result>"
    assert [count for count, _ in seen if count > 100] == [6000]  # Only the search for places to cut.


def test_an_escape_in_a_json_file_hides_nothing_and_stays_whole(tmp_path):
    row = {"mail": 'To:\nann@example.com "x"', "card": "Card:\t4111 1111 1111 1111", "path": "C:\\new", "n": 1}
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(row)}\n" * 2)
    (tmp_path / "a.json").write_text(json.dumps([row], indent=1))
    agent = create_chat(
        tmp_path, *(PIIMiddleware(kind, apply_to_tool_results=True) for kind in ("email", "credit_card"))
    )
    row |= {"mail": 'To:\n[REDACTED_EMAIL] "x"', "card": "Card:\t[REDACTED_CREDIT_CARD]"}
    assert agent.value("await readRows('/a.jsonl')") == [row, row]
    assert agent.value("await readFile('/a.json')") == json.dumps([row], indent=1)
    assert agent.value("(await import('/a.json')).default") == [row]


def create_zip(data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", data)
    return file.getvalue()


def create_tar_of_gzip(data):
    file, member, compressed = io.BytesIO(), tarfile.TarInfo("a.gz"), gzip.compress(data)
    member.size = len(compressed)
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(member, io.BytesIO(compressed))
    return file.getvalue()


ENCODERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
    "zlib": lambda data: zlib.compress(data, 3),
    "zip": create_zip,
    "nested": lambda data: create_zip(create_tar_of_gzip(data)),
    "utf-16": lambda data: data.decode().encode("utf-16-le"),
}
SENSITIVE, HARMLESS = b"write to ann@example.com\n" * 9, b"nothing to hide\n" * 9


@wrap_tool_call
def mask_addresses(request, handler):
    output = handler(request)
    if request.tool_call["name"] != "read_file":
        return output
    return output.model_copy(update={"content": output.content.replace("ann@example.com", "[ADDRESS]")})


def read_as_bytes(directory, files, *redactors):
    """Returns the names of the files whose exact bytes code gets, having checked that both encodings agree."""
    for name, data in files.items():
        (directory / name).write_bytes(data)
    agent = create_chat(directory, *redactors)
    results = agent.value(f"""await Promise.all({list(files)}.map(name => Promise.all([
        readFile(name, "bytes"), readFile(name, "base64").then(Uint8Array.fromBase64),
    ].map(read => read.then(bytes => bytes.reduce((sum, byte) => sum + byte, 0), e => /redact/.test(e.message))))))""")
    for data, result in zip(files.values(), results, strict=True):
        assert result in ([sum(data)] * 2, [True] * 2)
    return [name for name, result in zip(files, results, strict=True) if result[0] is not True]


def test_compressed_bytes_are_refused_only_where_middleware_may_redact_them(tmp_path):
    files = {name: encode(SENSITIVE) for name, encode in ENCODERS.items()}
    files |= {"7z": b"7z\xbc\xaf\x27\x1c", "truncated": gzip.compress(SENSITIVE)[:-4]}
    pii_middleware = PIIMiddleware("email", apply_to_tool_results=True)
    assert read_as_bytes(tmp_path, files) == list(files)
    assert read_as_bytes(tmp_path, files, mask_addresses) == []
    files |= {"pdf": b"%PDF-1.7 <</Filter /FlateDecode>>", "formula": b"x^2 + 1", "png": b"\x89PNG\0"}
    assert read_as_bytes(tmp_path, files, pii_middleware) == ["formula", "png"]


def test_an_archive_that_custom_middleware_leaves_unchanged_is_read(tmp_path):
    files = {name: encode(HARMLESS) for name, encode in ENCODERS.items()}
    assert read_as_bytes(tmp_path, files, mask_addresses) == list(files)


def test_compressed_text_is_redacted_and_no_encoding_bypasses_that(tmp_path):
    for name in ("gzip", "zip", "utf-16"):
        (tmp_path / name).write_bytes(ENCODERS[name](SENSITIVE))
    agent = create_chat(tmp_path, PIIMiddleware("email", apply_to_tool_results=True))
    assert agent.value("await readFile('/gzip', {offset: 8})") == "write to [REDACTED_EMAIL]\n"
    assert "is zip data, not text" in agent.run("await readFile('/zip', {encoding: 'koi8-r'})")
    assert "redacts part of this binary file" in agent.run("await readFile('/utf-16')")
