"""What a reply says of `jsrepl.result(n)` holds in every mode, also where variables do not last."""

import pytest

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.runtime.pool import idle
from support.agents import APPROVE
from support.scripted import create_cell
from support.tools import Shop

FAILING = "const mine = await tools.pay({amount: %d}); null.x"
BOTH = "[await jsrepl.result(1), await jsrepl.result(2)].join()"


@pytest.mark.parametrize("mode", ["thread", "turn", "call"])
def test_two_failed_cells_of_one_message_each_keep_their_results(chat, mode):
    conversation = chat(Shop(), CodeInterpreterMiddleware(ptc=True, mode=mode), interrupt_on={"pay": True})
    conversation.turn(
        [create_cell(FAILING % 5), create_cell(FAILING % 6)], create_cell(BOTH), create_cell("typeof mine")
    )
    conversation.decide(APPROVE)
    idle.clear()
    first, second, both, variable = conversation.decide(APPROVE)
    assert ('#1 ({"amount":5})' in first, '#2 ({"amount":6})' in second) == (True, True)
    assert both == "<result>paid 5,paid 6</result>"
    assert variable == f"<result>{'undefined' if mode == 'call' else 'string'}</result>"


@pytest.mark.parametrize("mode", ["turn", "call"])
def test_a_cancelled_cells_results_last_while_guarded_and_its_variables_do_not(chat, mode):
    conversation = chat(Shop(), CodeInterpreterMiddleware(ptc=True, mode=mode), interrupt_on={"contact": True})
    conversation.turn(
        create_cell("const early = 1"), create_cell("await tools.pay({amount: 5}); await tools.contact({name: 'ann'})")
    )
    assert conversation.value("[typeof early, await jsrepl.result(1)]") == ["undefined", "paid 5"]
    for _ in range(7):
        assert len(conversation.value("await jsrepl.result()")) == 2
    assert conversation.value("await jsrepl.result()") == []
    conversation.turn("done")
    assert conversation.state["jsrepl_journal"] == []
