"""What the web globals and locale support do beyond agreeing with Node: refuse clearly, scale, and replay."""

import os

import pytest

from jsrepl.runtime import ReplSession


@pytest.mark.parametrize(
    ("code", "cause", "advice"),
    [
        ("(1).toLocaleString('de-CH')", "de-CH", "de-DE"),
        ("1n.toLocaleString(['it', 'en-US'])", "it", '"en-US"'),
        ("[1].toLocaleString('en-AU')", "en-AU", '"en-US"'),
        ("new Date(0).toLocaleDateString('nl-NL')", "nl-NL", "toISOString"),
        ("new Date(0).toLocaleDateString('de-DE', { month: 'long' })", "de-DE", '"en-US"'),
        ("new Date(0).toLocaleDateString('en-GB', { dateStyle: 'medium' })", "en-GB", '"en-US"'),
        ("new Date(0).toLocaleDateString('en-GB', { weekday: 'long' })", "en-GB", '"en-US"'),
        ("(1).toLocaleString('fr', { style: 'unit', unit: 'day' })", "A unit in fr", '"en-US"'),
        ("new Date(0).toLocaleString('en', { timeZone: 'Asia/Tokyo', timeStyle: 'full' })", "long name", '"short"'),
        ("'a'.localeCompare('b', 'sv')", "sv", '"en-US"'),
        ("'a'.localeCompare('b', 'en-US-u-kn')", "en-US-u-kn", '"en-US"'),
        ("'I'.toLocaleLowerCase('tr')", "tr", "toLowerCase()"),
        ("new Intl.ListFormat('es')", "es", '"en-US"'),
        ("new Date(0).toLocaleString('en-US', { timeZone: 'PST' })", "PST", "America/Los_Angeles"),
        ("new Intl.DateTimeFormat('en', { calendar: 'hebrew' })", "calendar", '"gregory"'),
        ("new Intl.DateTimeFormat('en', { year: 'numeric', day: 'numeric' })", "year, day", "Add the fields"),
        ("new Intl.DateTimeFormat('en', { dayPeriod: 'long' })", "dayPeriod", "hour12"),
        ("new Intl.DateTimeFormat().formatRange(0, 1)", "formatRange", "join"),
        ("new Intl.NumberFormat().formatRange(0, 1)", "formatRange", "join"),
        ("new Intl.NumberFormat('en', { numberingSystem: 'arab' })", "numberingSystem", '"latn"'),
        ("new Intl.NumberFormat('en', { style: 'unit', unit: 'gram-per-acre' })", "gram-per-acre", "yourself"),
        ("(1).toLocaleString('en', { style: 'currency', currency: 'PLN', currencyDisplay: 'name' })", "PLN", '"code"'),
        ("new Intl.Collator('en', { collation: 'emoji' })", "collation", "leave it out"),
        ("new Intl.Segmenter()", "Intl.Segmenter", "[...text]"),
        ("new TextDecoder('shift_jis')", "shift_jis", "utf-8"),
        ("crypto.subtle.importKey('raw', new Uint8Array())", "crypto.subtle.importKey", "call a tool"),
        ("crypto.createHash('sha256')", "crypto.createHash", "crypto.subtle.digest"),
    ],
)
def test_what_is_not_supported_says_what_to_write(session, code, cause, advice):
    error = session.eval(code).error
    assert error.type == "RangeError"
    assert cause in error.message
    assert advice in error.message


@pytest.mark.parametrize(
    ("code", "value"),
    [
        # Node 26 departs from the standard in the first.
        (
            "['h11', 'h24'].map((hourCycle) => new Date(0).toLocaleTimeString('en', { hourCycle }))",
            ["0:00:00 AM", "24:00:00"],
        ),
        ("new Date(0).toLocaleTimeString('en-US', { hour12: false })", "00:00:00"),
        ("new TextDecoder('windows-1252').decode(new Uint8Array([0x80, 0x93, 0x9f]))", "€“Ÿ"),
        ("new URL('s3://bucket/..').href", "s3://bucket/"),
        ("[URL.canParse('x#y', 'mailto:a@b'), new URL('#y', 'mailto:a@b').href]", [False, "mailto:a@b#y"]),
        ("let list = null; for (let i = 0; i < 5e4; i++) list = { list }; structuredClone(list) !== list", True),
        ("new Intl.DateTimeFormat().format() === new Date().toLocaleDateString()", True),
        ("const URL = 1, Uint8Array = 2; Buffer.from('é').toString('hex')", "c3a9"),
    ],
)
def test_value(run, code, value):
    assert run(code).value == value


def test_megabytes_convert_within_the_default_limits(run):
    run("const text = 'plain, é, 日本語 and 😀\\n'.repeat(100_000); const bytes = Buffer.from(text)")
    assert run("bytes.length").value == len("plain, é, 日本語 and 😀\n".encode()) * 100_000
    assert run("new TextDecoder().decode(bytes) === text").value
    assert run("['base64', 'hex', 'latin1'].every((as) => Buffer.from(bytes.toString(as), as).equals(bytes))").value


def test_a_large_sort_finishes_within_the_default_limits(run):
    run("const names = Array.from({ length: 10_000 }, (_, i) => `${i % 2 ? 'É' : 'e'}-${(i * 7919) % 10_000}`)")
    run("names.sort((a, b) => a.localeCompare(b, 'en', { numeric: true }))")
    assert run("names.every((name, i) => name.slice(2) === `${i}`)").value


def test_an_error_in_a_listener_is_reported_and_stops_no_other_listener(session):
    result = session.eval("""
        const controller = new AbortController();
        controller.signal.addEventListener("abort", () => { throw new Error("in the listener") });
        controller.signal.addEventListener("abort", () => console.log("second"));
        controller.abort();
    """)
    assert "second" in result.stdout
    assert "in the listener" in result.reply


def test_a_pending_abort_timeout_does_not_hold_the_cell(run):
    assert run("AbortSignal.timeout(600_000).aborted").reply == "<result>false</result>"


def test_random_values_differ_between_cells_and_sessions(run):
    with ReplSession() as other:
        ids = [run("crypto.randomUUID()").value for _ in range(2)] + [other.eval("crypto.randomUUID()").value]
    assert len(set(ids)) == 3


def test_objects_and_random_values_survive_a_restore(session, run):
    run("const id = crypto.randomUUID(), url = new URL('http://a/?q=1'), bytes = Buffer.from('hi')")
    run("const later = crypto.getRandomValues(new Uint32Array(40)), money = new Intl.NumberFormat()")
    state = "url.searchParams.set('id', id); [url.href, bytes.toString(), later.join(), money.format(1e3)]"
    with ReplSession.from_json(session.to_json()) as restored:
        assert restored.eval(state).value == run(state).value


# The start of the second block for each key, from RFC 8439, appendix A.1.
@pytest.mark.parametrize(
    ("key", "expected"), [(bytes(32), "9f07e7be5551387a98ba977c"), (bytes(31) + b"\1", "3aeb5224ecf849929b9d828d")]
)
def test_random_bytes_are_the_chacha20_stream_of_the_cell_key(run, monkeypatch, key, expected):
    urandom = os.urandom
    monkeypatch.setattr(os, "urandom", lambda size: key + urandom(size - 32) if size > 32 else urandom(size))
    code = "[5, 59, 12].map((size) => crypto.getRandomValues(new Uint8Array(size)).toHex()).at(-1)"
    assert run(code).value == expected
