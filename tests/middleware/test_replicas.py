"""Each turn lands on a new process, which shares only a database with the last one."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from support.agents import APPROVE
from support.scripted import create_call, create_cell, create_script

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
SAVERS = ["sqlite", "async sqlite", "postgres", "async postgres"]

DEFINE = """
class Tally { #sum = 0; add(n: number) { return this.#sum += n } }
const tally = new Tally(), scores = new Map(), dice = Math.random(), born = Date.now();
const next = (n => () => ++n)(0);
for (const team of ["ash", "birch"]) scores.set(team, tally.add((await tools.getScore({team})).score));
next(); `${dice} ${born}`
"""
BUYER = create_script(create_call("contact", name="sub"), create_call("pay", amount=2), "bought")
PAUSE = f"""
await writeFile("/draft", "kept");
await tools.contact({{name: "ann"}});
const receipt = await tools.pay({{amount: next()}});
receipt + await task({{description: {json.dumps(BUYER)}, subagentType: "general-purpose"}})
"""
INSPECT = "[dice, born, next(), tally.add(1), scores.get('birch'), await readFile('/draft')].join(' ')"
APPROVAL = {"resume": {"decisions": [APPROVE]}}
CRASH = "await tools.pay({amount: 1}) + (await tools.getScore({team: 'ash'})).score + await tools.fragile()"
CONVERSATIONS = {
    "moves": [
        {"steps": [create_cell(DEFINE), create_cell(PAUSE)]},
        APPROVAL,
        APPROVAL,
        {"steps": [create_cell(INSPECT)]},
    ],
    "crashes": [{"steps": [create_cell(CRASH)]}, {**APPROVAL, "crash": True}, {}],
}


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    """What each process did, by saver and conversation."""
    directory, postgres = tmp_path_factory.mktemp("replicas"), os.environ.get("JSREPL_TEST_POSTGRES")
    addresses = {saver: postgres if "postgres" in saver else str(directory / f"{saver}.db") for saver in SAVERS}
    run = uuid.uuid4().hex
    jobs = [
        {"saver": saver, "address": address, "name": name, "thread": f"{run} {saver} {name}", **turn}
        for saver, address in addresses.items()
        for name, turns in CONVERSATIONS.items()
        for turn in turns
        if address
    ]
    command = [sys.executable, HERE / "replica.py", json.dumps(jobs)]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PYTHONPATH": str(HERE.parent)})
    assert done.returncode == 0, done.stderr
    histories = {}
    for operation, line in zip(jobs, done.stdout.splitlines(), strict=True):
        histories.setdefault(operation["saver"], {}).setdefault(operation["name"], []).append(json.loads(line))
    return histories


@pytest.fixture(params=SAVERS)
def history(request, histories):
    if request.param not in histories:
        pytest.skip("JSREPL_TEST_POSTGRES does not name a PostgreSQL server")
    return histories[request.param]


def test_a_conversation_moves_between_processes_and_repeats_nothing(history):
    first, second, third, fourth = history["moves"]
    assert [move["log"] for move in history["moves"]] == [
        ["score ash", "score birch", "contact ann"],
        ["pay 2", "contact sub"],
        ["pay 2"],
        [],
    ]
    assert first["requests"] == second["requests"] == [["pay", {"amount": 2}]]
    assert third["replies"][1] == "<result>paid 2bought</result>"
    assert fourth["replies"] == [first["replies"][0].replace("</result>", " 3 13 12 kept</result>")]


def test_a_crash_repeats_no_finished_call(history):
    _, crashed, recovered = history["crashes"]
    assert crashed["log"] == ["pay 1", "score ash"]
    assert recovered == {"replies": ["<result>paid 13survived</result>"], "requests": [], "log": []}
