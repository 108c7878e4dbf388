import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_scores(example):
    output = example("scores.py")
    assert output.endswith("Model:\n    Birch leads with 94 points. Cedar is 6 behind.\n\n")
    assert "71" not in output


def test_fan_out(example):
    output = example("fan_out.py")
    assert f"<result>{10 * (sum(range(41)) - 13)} units in stock. No answer from warehouse 13.</result>" in output
    assert output.endswith(f"get_stock ran {40 + 8 + 2} times.\n")


def test_large_file(example):
    output = example("large_file.py")
    west = sum(500 + number * 37 % 9000 for number in range(72_000) if number % 5 >= 3) // 100
    assert f"<result>Across 72,000 orders, West earns most: ${west:,}.</result>" in output
    assert f"orders.json has 5.0 MB.\nrevenue.csv:\nWest,{west}.00\n" in output


def test_map_reduce(example):
    output = example("map_reduce.py")
    assert output.count("labeller finished") == 6
    assert "<result>Complaints: battery 3, screen 2, delivery 1.</result>" in output


@pytest.mark.slow
def test_approval_across_a_restart(tmp_path):
    command = [sys.executable, EXAMPLES / "approval.py"]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert (done.returncode, done.stderr) == (0, "")
    before, after = (
        sorted(line for line in part.splitlines() if " runs" in line) for part in done.stdout.split("Restarting.")
    )
    assert (before, after) == (["list_orders runs"], ["refund runs for A1", "refund runs for A3"])
    assert "<result>Refunded $65 on 2 orders.</result>" in done.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "cause"),
    [("anthropic:claude", "ANTHROPIC_API_KEY"), ("groq:llama", "langchain-groq"), ("nonsense", "provider")],
)
def test_a_model_that_cannot_be_used_gets_one_line(example, monkeypatch, tmp_path, model, cause):
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "LANGSMITH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with pytest.raises(SystemExit) as stop:
        example("scores.py", "--model", model)
    [line] = stop.value.code.splitlines()
    assert line.startswith(f"Cannot use the model {model}: ")
    assert cause in line


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "package", "call", "result"),
    [
        ("with_pydantic_ai.py", "pydantic_ai", "pay_prize {'team': 'Birch'}", "paid Birch"),
        ("with_openai_agents.py", "agents", 'send_apologies {"order_ids": [7, 14, 21]}', "714"),
    ],
)
def test_other_frameworks(name, package, call, result):
    pytest.importorskip(package)
    output = subprocess.check_output([sys.executable, EXAMPLES / name], text=True)
    assert output == f"Approving {call}\nThe REPL said <result>{result}</result>\n"
