"""Instances of the guest's own classes come through compaction, or block it where that would not be exact."""

import pytest

from jsrepl.runtime import ReplSession
from support.journals import force_compaction, get_record_kinds, restore_session

KEPT = {
    "const it = new URL('http://a/b?q=1#h'), query = it.searchParams; query.append('r', 'x y')": (
        "query.set('q', '2'); [it.href, query === it.searchParams]"
    ),
    "const it = new URLSearchParams('a=1&a=2')": "it.getAll('a')",
    "const it = new TextDecoder(), encoder = new TextEncoder(); it.decode(Uint8Array.of(195), { stream: true })": (
        "[it.decode(Uint8Array.of(169)), encoder.encode('é').length]"
    ),
    "const { format } = new Intl.NumberFormat('de', { style: 'currency', currency: 'EUR' })": "format(1234.5)",
    "const it = new Intl.DateTimeFormat(['sv-SE'], { timeZone: 'Asia/Tokyo', timeStyle: 'short' })": "it.format(0)",
    "const [a, b] = [1, 2].map(() => new Intl.Collator('en', { numeric: true })), compare = a.compare": (
        "[compare === a.compare, compare === b.compare, compare('9', '10')]"
    ),
    "const all = [new Intl.PluralRules('en'), new Intl.ListFormat(), new Intl.RelativeTimeFormat()]": (
        "[all[0].select(2), all[1].format(['a', 'b']), all[2].format(-1, 'day')]"
    ),
    "const it = new AbortController(), { signal } = it": "it.abort(); signal.aborted",
    "const { subtle } = crypto": "(await subtle.digest('SHA-1', new Uint8Array())).byteLength",
}
NOT_KEPT = [
    "const it = new AbortController(); it.abort()",
    "const it = new AbortController(); it.signal.addEventListener('abort', console.log)",
    "const it = new Intl.NumberFormat('en', Object.create({ style: 'percent' }))",
]


@pytest.mark.parametrize("code", KEPT)
def test_kept(session, run, code):
    with ReplSession() as live:
        expected = live.eval(f"{code}; {KEPT[code]}").value
    with force_compaction():
        run(code)
    assert get_record_kinds(session) == ["base"]
    with restore_session(session) as later:
        assert later.eval(KEPT[code]).value == expected is not None


@pytest.mark.parametrize("code", NOT_KEPT)
def test_not_kept(session, run, code):
    with force_compaction():
        run(code)
    assert "base" not in get_record_kinds(session)
