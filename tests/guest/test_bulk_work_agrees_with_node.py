"""Library work on many seeded rows, which takes the guest's fast paths and crosses their batch sizes, beside Node."""

import subprocess

import pytest

SETUP = r"""
let seed = 29;
const pick = (items) => items[(seed = (seed * 48271) % 2147483647) % items.length];
// Mostly Latin, with some characters from U+0300 on, so that keys of both kinds are compared.
const characters = [..."aaAbBeEsSzZ  019-_.'éÉèëßøØłŁæİıñʼ", "e\u0301", "\u0308", "я", "Ω", "漢", "😀"];
const texts = Array.from({ length: 1200 }, (_, index) =>
  Array.from({ length: index % 6 }, () => pick(characters)).join(""));
"""
WORK = {
    "localeCompare": "texts.toSorted((a, b) => a.localeCompare(b))",
    "localeCompare with options": "texts.toSorted((a, b) => a.localeCompare(b, 'en', { numeric: true }))",
    "Promise.allSettled": """await Promise.allSettled(texts.flatMap((text, index) => {
        const promise = (async () => { if (index % 2) await text; if (index > 1100) throw text; return text })();
        return pick([[promise], [promise, promise], [promise, text]]);
    }))""",
    "structuredClone": """(() => {
        const rows = texts.map((text, id) => ({ id, text, tags: [text] }));
        for (const row of rows) row.next = pick([pick(rows), Object.freeze(pick(rows).tags), null]);
        const copies = structuredClone(structuredClone(rows));
        const objects = copies.flatMap((copy) => [copy, copy.tags]);
        return copies.map((copy) => [copy.text, copy.tags, objects.indexOf(copy.next)]);
    })()""",
}


@pytest.mark.parametrize("name", WORK)
def test_gives_the_value_that_node_gives(run, name):
    value = f"JSON.stringify({WORK[name]})"
    command = ["node", "--input-type=module", "-e", f"{SETUP} process.stdout.write({value})"]
    expected = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert run(f"{SETUP} {value}").value == expected
