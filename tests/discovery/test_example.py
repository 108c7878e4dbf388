"""The example of many tools runs without a key."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
def test_code_finds_one_tool_in_a_thousand(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["many_tools.py"])
    names = runpy.run_path(str(EXAMPLES / "many_tools.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert len(names["tools"]) == 1000
    assert "Promise<{ items: { id: number; status: string; amount: number }[] }>" in output
    assert "<result>40 open invoices come to 82000 kroner.</result>" in output
