"""A call that a person answered in the tool's place has a result, yet the model must not take it for done."""

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.runtime.pool import idle
from support.agents import APPROVE
from support.tools import Shop


def test_the_reply_says_once_that_the_call_did_not_run(routed_chat):
    shop = Shop()
    conversation = routed_chat(shop, CodeInterpreterMiddleware(ptc=True), interrupt_on={"pay": True})
    conversation.run("const first = await tools.pay({amount: 1}); await tools.pay({amount: 2}); first.receipt.id")
    conversation.decide({"type": "respond", "message": "use the other account"})
    idle.clear()
    (reply,) = conversation.decide(APPROVE)
    assert shop.log == ["pay 2"]
    assert reply.count("did not run") == 1
    assert 'tools.pay {"amount": 1} did not run' in reply
    assert conversation.value("await jsrepl.result(1)") == "use the other account"
