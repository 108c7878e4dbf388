"""Work is counted here, not timed. A pass that went quadratic would still run into pytest's timeout."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from jsrepl.transpile import TranspileError, reading, strip_types, transpile
from jsrepl.transpile.parse import cpu_budget, lexer
from jsrepl.transpile.parse.source import MAX_BYTES

FAULTS = "hits += [i < n, i > -1].length as A.B.C\n[0].map(() => hits += i < unique.length && unique[i] > -1);\n"


@pytest.fixture
def count_calls(monkeypatch):
    def count(owner, name):
        calls = []
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: calls.append(None) or original(*arguments))
        return calls

    return count


def test_a_cell_of_the_largest_size_runs(run):
    code = "const text: string = '%s'; text.length"
    length = MAX_BYTES - len(code % "")
    assert run(code % ("a" * length)) == length


@pytest.mark.parametrize("source", ["a" * (MAX_BYTES + 1), "é" * (MAX_BYTES // 2 + 1)], ids=["ASCII", "two bytes each"])
def test_a_larger_source_is_refused_unparsed(source, count_calls):
    parses = count_calls(reading, "parse")
    with pytest.raises(TranspileError, match=r"larger than 2 MiB.*readFile"):
        transpile(source)
    assert not parses


@pytest.mark.parametrize(
    ("opening", "middle", "closing"),
    [("(", "x!", ")"), ("[", "x!", "]"), ("if (a) {", "await b", "}"), ("() =>", "x!", ""), ("1 +", "x!", "")],
)
def test_nesting_is_read_without_recursion_and_then_refused(opening, middle, closing):
    assert "!" not in transpile(opening * 1200 + middle + closing * 1200)
    with pytest.raises(TranspileError, match="nests more than 2500 levels"):
        transpile(opening * 3000 + middle + closing * 3000)


def test_a_type_may_nest_to_any_depth(run):
    assert run(f"const a: {'A<' * 3000}T{'>' * 3000} = 1; a") == 1


def test_namespaces_have_a_limit_of_their_own(run):
    path = ".".join(f"N{level}" for level in range(16))
    assert run(f"namespace {path} {{ export const a = 1 }} {path}.a") == 1
    with pytest.raises(TranspileError, match="more than 16 levels"):
        transpile(f"namespace {path} {{ namespace M {{ export const a = 1 }} }}")


def test_hundreds_of_repairs_take_no_more_parses_than_one(run, count_calls):
    parses = count_calls(reading, "parse")
    transpile(FAULTS)
    for_one = len(parses)
    assert run("let hits = 0, i = 0, n = 1, unique = [1];\n" + FAULTS * 300 + "hits") == 900
    assert len(parses) == 2 * for_one


@pytest.mark.parametrize(
    "piece", [FAULTS, "a < b, ", "a: (", "a < (b: ", "x as (", "a<", "(a): b ? ", "type A = {", "`${", '"a\n']
)
def test_tokens_are_read_a_bounded_number_of_times(piece, count_calls):
    reads = count_calls(lexer.Lexer, "advance")
    counts = []
    for copies in (150, 300):
        reads.clear()
        with pytest.raises(TranspileError):
            transpile(piece * copies + "%")
        counts.append(len(reads))
    assert counts[1] <= 2.5 * counts[0]


def test_the_parser_gives_up_on_input_that_takes_it_quadratic_time(monkeypatch):
    monkeypatch.setattr(cpu_budget, "_GRACE_SECONDS", 0.01)
    with pytest.raises(TranspileError, match="too tangled"):
        transpile("/* " * 20_000)


def test_unclosed_objects_do_not_overflow_a_small_stack():
    script = """
import threading
from jsrepl.transpile.parse import grammar
threading.stack_size(512 * 1024)
threading.Thread(target=lambda: print(grammar.parse(b"{a:" * 15_000).has_error, threading.stack_size())).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True 524288\n"


def test_threads_do_not_share_a_parser():
    sources = [f"let a{n}: T = {n};\n" * 100 * n for n in range(1, 9)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(strip_types, sources)) == [source.replace(": T", "   ") for source in sources]


def test_importing_loads_only_what_a_plain_cell_needs():
    script = "import sys, jsrepl.transpile as t; t.transpile('let a: T = 1'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    lazy = {f"jsrepl.transpile.{name}" for name in ["decorators", "objects", "syntax_errors", "deep_stack"]}
    assert not loaded & {"jsrepl.runtime", "langchain_core", "quickjs", "dataclasses", *lazy}
