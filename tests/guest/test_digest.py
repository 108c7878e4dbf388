import hashlib

import pytest

from jsrepl.runtime.steps import requests
from support.journals import restore_session

HEX = "const hex = async (name, data) => Buffer.from(await crypto.subtle.digest(name, data)).toString('hex');"


@pytest.mark.parametrize("bits", [1, 256, 384, 512])
def test_digest_of_each_kind_of_bytes(run, bits):
    code = f"""{HEX}
        const bytes = new Uint8Array([0, 255, 128, 7])
        const inputs = [bytes, bytes.buffer, new DataView(bytes.buffer, 1, 2), Buffer.from("é"), new Uint16Array(0)]
        const digests = inputs.map((data, i) => hex(i % 2 ? {{ name: "sha-{bits}" }} : "SHA-{bits}", data))
        bytes.fill(1)
        await Promise.all(digests)
    """
    inputs = [b"\0\xff\x80\7"] * 2 + [b"\xff\x80", "é".encode(), b""]
    assert run(code).value == [hashlib.new(f"sha{bits}", data).hexdigest() for data in inputs]


def test_more_digests_than_calls_and_a_restore(session, run, monkeypatch):
    monkeypatch.setattr(requests, "MAX_CALLS", 3)
    run(f"{HEX} const all = await Promise.all([...'abcdefgh'].map((letter) => hex('SHA-1', Buffer.from(letter))))")
    with restore_session(session) as later:
        assert later.eval("all").value == [hashlib.sha1(letter.encode()).hexdigest() for letter in "abcdefgh"]


@pytest.mark.parametrize(
    ("arguments", "kind", "advice"),
    [("'MD5', new Uint8Array(1)", "NotSupportedError", "SHA-256"), ("'SHA-256', 'text'", "TypeError", "TextEncoder")],
)
def test_bad_arguments_say_what_to_write(session, arguments, kind, advice):
    error = session.eval(f"await crypto.subtle.digest({arguments})").error
    assert (error.type, advice in error.message) == (kind, True)
