"""A durable cell saves drafts, from any of which it continues no finished call made again."""

import itertools

import pytest

from jsrepl.runtime.cells.evaluator import Evaluator
from jsrepl.runtime.host import HostApi
from jsrepl.runtime.limits import Limits
from jsrepl.runtime.operations.driver import run_sync
from jsrepl.runtime.tools.call_result import CallResult
from support.handlers import FunctionHandler

API = HostApi(("tools.pay", "tools.look"), durable=True, read_only={"tools.look"})
EVALUATOR = Evaluator(Limits())


class Crash(BaseException):
    pass


class Host:
    """Crashes at its `fatal`th act: a call, or a save."""

    def __init__(self, fatal=None):
        self.journal, self.made, self.saved, self.saves = [], [], set(), 0
        self._acts, self._fatal = itertools.count(), fatal

    def _act(self):
        if next(self._acts) == self._fatal:
            raise Crash

    def dispatch(self, call):
        if call.name == "tools.pay":
            assert call.id not in self.saved
            self.made.append((call.id, call.args[0]))
        self._act()
        return CallResult.from_value([call.args[0], "x" * 3000])

    def save(self, records, answered):
        self._act()
        self.journal = self.journal + records
        self.saved.update(answered)
        self.saves += 1

    def run(self, code):
        return run_sync(EVALUATOR.run([], code, API, FunctionHandler(self.dispatch, self.save), "id")).result

    def resume(self):
        return run_sync(EVALUATOR.resume(self.journal, API, FunctionHandler(self.dispatch, self.save))).result


@pytest.mark.parametrize(
    ("code", "saves"),
    [
        ("1 + 1", 0),
        ("await tools.look(1); await tools.look(2)", 0),
        ("for (let n = 0; n < 5; n++) await tools.pay(crypto.randomUUID())", 6),
        ("await tools.look(1); await tools.pay(1); await tools.look(2)", 2),
        ("await tools.pay(1); await tools.pay(Date.now())", 4),
    ],
)
def test_drafts_are_few(code, saves):
    host = Host()
    assert host.run(code).error is None
    assert host.saves == saves


CELL = """const paid = [];
for (const key of [() => crypto.randomUUID(), Math.random, () => performance.now(), () => 4]) {
  paid.push((await tools.pay(key()))[0]);
  if (paid.length == 3) await tools.look(0);
}
JSON.stringify(paid)"""


@pytest.mark.parametrize("fatal", range(1, 12))
def test_a_crash_anywhere_repeats_only_the_call_in_flight(fatal):
    host = Host(fatal)
    with pytest.raises(Crash):
        host.run(CELL)
    listed = run_sync(EVALUATOR.cancel(host.journal, "Gone.")).call_log
    for call_id, _ in host.made:
        assert listed[call_id].state == ("returned" if call_id in host.saved else "may or may not have happened")

    result = host.resume()
    assert CallResult.from_value([key for _, key in dict.fromkeys(host.made)]).payload == result.text
    assert len(host.made) <= 5
