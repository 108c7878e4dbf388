"""The examples that work on more data than a context holds."""

import runpy
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def run_example(name, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


def test_large_csv(monkeypatch, capsys):
    monkeypatch.setenv("ORDERS", "20000")
    west = sum(500 + number * 37 % 9000 for number in range(20_000) if number % 5 >= 3) // 100
    output = run_example("large_csv.py", monkeypatch, capsys)
    assert f"<result>West earns most: ${west:,}. Its best seller is item-6.</result>" in output
    assert output.endswith("orders.csv has 1 MB.\n")


def test_long_document(monkeypatch, capsys):
    output = run_example("long_document.py", monkeypatch, capsys)
    assert "<result>The lamp failed on days 412, 6020, 9377, by 48 parts of the logbook.</result>" in output
    assert "clockwork" not in output
