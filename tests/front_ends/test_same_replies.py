"""The same cells get the same replies from every front end."""

import functools

import pytest

from support.front_ends import FRONT_ENDS, disconnect_from_shop

CATCH = ".catch((error) => [error.name, error.tool, error.ran, error.message].join(' | '))"
PAY = "await tools.shopPay({ cents: 1 })"
# Name -> the session's options, its cells (each optionally with `reuse_calls`), and a part of the last reply.
CASES = {
    "value": ({}, ["const n: number = 20", "console.log(n); n + 1"], "<stdout>\n20\n</stdout>\n<result>21</result>"),
    "data": ({}, ["await tools.shopGetOrder({ order_id: 7 })"], "{ id: 7, total: 12.5, tags: [ 'a', null ] }"),
    "text stays text": ({}, ["typeof await tools.shopEcho({ text: '42' })"], "string"),
    "coercion": ({}, ["await tools.shopPay({ cents: '12' })"], "paid 12"),
    "fan-out": (
        {},
        ["(await Promise.all(Array.from({ length: 20 }, (_, cents) => tools.shopPay({ cents })))).at(-1)"],
        "paid 19",
    ),
    "syntax error": ({}, ["const = 1"], '<error type="SyntaxError">'),
    "check": ({}, ["await tools.shopPay({ cents: 1, dryRun: true })"], '<error type="CheckError">'),
    "unknown key": (
        {},
        [f'await tools.shopPay(JSON.parse(\'{{"cents": 1, "dryRun": true}}\')){CATCH}'],
        "TypeError | shop_pay | false | tools.shopPay did not run. Unknown key `dryRun`. Did you mean `dry_run`?",
    ),
    "wrong type": (
        {},
        ["await tools.shopPay({ cents: 'many' }).catch((error) => [error.name, error.tool, error.ran].join(' | '))"],
        "TypeError | shop_pay | false",
    ),
    "tool error": ({}, ["await tools.shopFail().catch((error) => error.tool)"], "shop_fail"),
    "unknown tool": ({}, [f"await tools[['shop', 'Pai'].join('')](){CATCH}"], "Did you mean tools.shopPay?"),
    "failed cell": ({}, ["await tools.shopPay({ cents: 1 }); throw new Error('late')"], "tools.shopPay: 1 finished"),
    "kept result": ({}, ["await tools.shopPay({ cents: 1 }); null.x", "await jsrepl.result(1)"], "paid 1"),
    "repeated call": ({}, [f"{PAY}; null.x", PAY], '<error type="RepeatedCall">'),
    "reuse": ({}, [f"{PAY}; null.x", (PAY, True), PAY, f"{PAY}; null.x", (PAY, True)], "results of 1 call(s)"),
    "deliberate repeat": ({}, [f"{PAY}; null.x", (PAY, False), PAY], "<result>paid 1</result>"),
    "error text": ({}, ["await tools.shopEcho({ text: 'Error: refused' }); 'done'"], "looks like an error"),
    "rollback": ({"timeout": 0.05}, ["let n = 1", "n = 2; for (;;) {}", "n"], "<result>1</result>"),
    "budget": ({"max_ptc_calls": 1}, ["for (const cents of [1, 2]) await tools.shopPay({ cents })"], "Exceeded"),
    "no budget": ({"max_ptc_calls": 0}, ["await tools.shopPay({ cents: 1 })"], "PTCCallBudgetExceeded"),
    "truncation": ({"max_result_chars": 60}, ["'ab'.repeat(100)"], "characters"),
    "search": ({}, ["(await jsrepl.search('pays an amount'))[0].name"], "tools.shopPay"),
}


@pytest.fixture(scope="module", autouse=True)
def shop_connection():
    yield
    disconnect_from_shop()


def collect_replies(front_end, options, cells):
    with FRONT_ENDS[front_end](**options) as run_cell:
        return [run_cell(cell) if isinstance(cell, str) else run_cell(cell[0], reuse_calls=cell[1]) for cell in cells]


@functools.cache
def collect_expected_replies(case):
    return collect_replies("eval", *CASES[case][:2])


@pytest.mark.parametrize("front_end", [name for name in FRONT_ENDS if name != "eval"])
@pytest.mark.parametrize("case", CASES)
def test_replies_are_those_of_a_plain_session(front_end, case):
    options, cells, expected_part = CASES[case]
    replies = collect_replies(front_end, options, cells)
    assert replies == collect_expected_replies(case)
    assert expected_part in replies[-1]


@pytest.mark.parametrize("front_end", [name for name in FRONT_ENDS if name != "mcp"])
def test_pydantic_refusals_read_the_same(front_end):
    (reply,) = collect_replies(front_end, {}, [f"await tools.shopPay({{ cents: 1.5 }}){CATCH}"])
    assert "TypeError | shop_pay | false | tools.shopPay did not run. `cents`: Input should be a valid integer" in reply


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("option", [{"max_ptc_calls": -1}, {"timeout": 0}, {"engine": "v8"}, {"max_prompt_chars": "a"}])
def test_invalid_options_are_refused(front_end, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        collect_replies(front_end, option, [])
