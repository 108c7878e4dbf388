"""Each expression in fixtures/node/expected prints here what it printed in Node."""

import json
from pathlib import Path

import pytest

from jsrepl.runtime import ReplSession

FIXTURES = Path(__file__).parents[2] / "fixtures" / "node"
TOPICS = sorted(path.stem for path in (FIXTURES / "expected").glob("*.jsonl"))
MAY_REFUSE = {"date_format_any_fields"}


@pytest.fixture(scope="module", params=["process", pytest.param("wasm", marks=pytest.mark.slow)])
def session(request):
    with ReplSession(engine=request.param, timeout=60, max_result_chars=1_000_000) as session:
        yield session


@pytest.mark.parametrize("topic", TOPICS)
def test_prints_what_node_printed(run, topic):
    lines = (FIXTURES / "expected" / f"{topic}.jsonl").read_bytes().splitlines()
    expected = dict(json.loads(line) for line in lines)
    observe = (FIXTURES / "observe.js").read_text(encoding="utf-8")
    result = run(f"await ({observe})({json.dumps(list(expected))})")

    texts = result.stdout.rstrip("\n").removesuffix("\n␞").split("\n␞\n")
    printed = dict(zip(expected, texts, strict=True))
    if topic in MAY_REFUSE:
        printed = {expression: text for expression, text in printed.items() if text != "throws RangeError"}
        assert len(printed) > len(expected) / 4
    assert [(source, text, expected[source]) for source, text in printed.items() if text != expected[source]] == []
