"""Each x.ts in fixtures/golden ends in its value, and x.js is its script. Run this file to write the scripts again."""

import json
from pathlib import Path

import pytest

from jsrepl.transpile import transpile

SOURCES = sorted((Path(__file__).parents[2] / "fixtures/golden").glob("*.ts"))

each_source = pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)


@each_source
def test_script_is_the_golden_one(source):
    assert transpile(source.read_text("utf-8")) + "\n" == source.with_suffix(".js").read_text("utf-8")


@each_source
def test_golden_script_gives_the_stated_value(source, run):
    stated = json.loads(source.read_text("utf-8").rpartition("// => ")[2])
    script = source.with_suffix(".js").read_text("utf-8")
    assert run(f"(0, eval)({json.dumps(script + '($repl)')})") == stated
    assert run(source.read_text("utf-8")) == stated


if __name__ == "__main__":
    for path in SOURCES:
        path.with_suffix(".js").write_text(transpile(path.read_text("utf-8")) + "\n", "utf-8", newline="\n")
