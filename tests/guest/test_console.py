"""What the console does that Node's does not: bounded calls, and state that lasts one cell."""

import re

ROWS = "Array.from({ length: 20_000 }, (_, id) => ({ id, name: `n${id}` }))"


def test_large_arguments_share_the_limit_and_small_ones_survive(run):
    stdout = run(f"const rows = {ROWS}; console.log('before', rows, 'between', rows, 'after')").stdout
    cut_rows = r"\[\n  \{ id: 0,[^\]]*more items[^\]]*'n19999' \}\n\]"
    assert re.fullmatch(rf"before {cut_rows} between {cut_rows} after\n?", stdout)


def test_a_long_string_keeps_its_ends(run):
    stdout = run("console.log('<' + 'x'.repeat(1e7) + '>')").stdout
    head, missing, tail = re.fullmatch(r"(<x+) \.\.\. (\d+) more characters \.\.\. (x+>)\n?", stdout).groups()
    assert len(head) + int(missing) + len(tail) == 10_000_002


def test_very_many_arguments_keep_their_ends(run):
    stdout = run(f"console.log(...{ROWS})").stdout
    assert stdout.startswith("{ id: 0, name: 'n0' } { id: 1,")
    assert stdout.rstrip().endswith("{ id: 19999, name: 'n19999' }")


def test_a_long_table_loses_its_middle_rows(run):
    lines = run(f"console.table({ROWS})").stdout.splitlines()
    (gap,) = [line for line in lines if "more" in line]
    assert gap == f"... {20_000 - (len(lines) - 5)} more rows ..."
    assert lines[3].split() == ["│", "0", "│", "0", "│", "'n0'", "│"]
    assert lines[-2].split() == ["│", "19999", "│", "19999", "│", "'n19999'", "│"]
    assert len({len(line) for line in lines if line != gap}) == 1


def test_a_table_shows_nested_cells_in_full(run):
    assert "│ { a: { b: [ 1, 2, 3, 4 ] } } │" in run("console.table([{ cell: { a: { b: [1, 2, 3, 4] } } }])").stdout


def test_rows_too_wide_for_a_table_print_as_a_list(run):
    assert run("console.table([{ a: 'x'.repeat(3000) }, { a: 1 }])").stdout.startswith("[\n  {\n    a: 'xxx")


def test_counters_groups_and_timers_last_one_cell(run):
    run("console.count(); console.time(); console.group()")
    assert run("console.count(); console.timeEnd()").stdout.splitlines() == [
        "default: 1",
        "Warning: No such label 'default' for console.timeEnd()",
    ]


def test_timers_and_trace(run):
    code = "console.time('t'); console.timeLog('t', { a: 1 }); console.timeEnd('t'); console.trace('at %d', 1)"
    assert re.fullmatch(r"t: \d+ms \{ a: 1 \}\nt: \d+ms\nTrace: at 1\n?", run(code).stdout)
