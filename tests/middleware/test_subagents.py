"""task(): real subagents, in parallel, with their answers checked."""

import json
import threading

import pytest
from langchain_core.tools import tool

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import APPROVE, REJECT, Chat, create_input
from support.scripted import create_call, create_cell, create_script
from support.tools import Shop


def task(*steps, kind="general-purpose", **options):
    """JavaScript that starts a subagent, which takes these steps."""
    return f"task({json.dumps({'description': create_script(*steps), 'subagentType': kind, **options})})"


def write(path, content):
    return create_call("write_file", file_path=path, content=content)


def test_task_exists_only_with_subagents():
    assert Chat(CodeInterpreterMiddleware()).value("typeof task") == "function"
    for conversation in (
        Chat(CodeInterpreterMiddleware(subagents=False)),
        Chat(CodeInterpreterMiddleware(), deep=False),
    ):
        assert conversation.value("typeof task") == "undefined"
        assert "task" not in conversation.system_prompt


def test_subagents_run_in_parallel_up_to_the_limit(routed_chat):
    barrier, running, peaks = threading.Barrier(3, timeout=20), [], []

    @tool
    def meet() -> str:
        """Waits for two others."""
        running.append(1)
        peaks.append(len(running))
        barrier.wait()
        running.pop()
        return "met"

    conversation = routed_chat(CodeInterpreterMiddleware(max_subagent_concurrency=3), tools=[meet])
    tasks = ", ".join(task(create_call("meet"), str(number)) for number in range(6))
    assert conversation.value(f"await Promise.all([{tasks}])") == list("012345")
    assert max(peaks) == 3


def test_a_second_stage_does_not_wait_for_the_rest_of_the_first(routed_chat):
    second_stage_ran = threading.Event()

    @tool
    def stage(number: int) -> bool:
        """The first stage lasts until a second has run."""
        if number == 2:
            second_stage_ran.set()
        assert second_stage_ran.wait(20)
        return True

    conversation = routed_chat(CodeInterpreterMiddleware(), tools=[stage])
    slow, quick, second = (
        task(create_call("stage", number=1), "slow"),
        task("quick"),
        task(create_call("stage", number=2), "second"),
    )
    assert conversation.value(f"await Promise.all([{slow}, {quick}.then(() => {second})])") == ["slow", "second"]


def test_parallel_subagents_keep_their_writes_and_undo_none(chat):
    first_is_back = threading.Event()

    @tool
    def sync_up(finished: bool) -> bool:
        """Orders the two subagents."""
        return first_is_back.set() if finished else first_is_back.wait(20)

    conversation = chat(CodeInterpreterMiddleware(ptc=True), tools=[sync_up])
    first, second = task(write("/shared", "new")), task(create_call("sync_up", finished=False), write("/other", "b"))
    conversation.run(
        f"await writeFile('/shared', 'old'); {second}; await {first}; await tools.syncUp({{finished: true}})"
    )
    assert conversation.files == {"/shared": "new", "/other": "b"}


def test_each_paused_subagent_resumes_with_its_own_decision(chat):
    shop = Shop()
    conversation = chat(CodeInterpreterMiddleware(), tools=shop.tools, interrupt_on={"pay": True})
    buyers = [task(create_call("contact", name=str(n)), create_call("pay", amount=n), f"buyer {n}") for n in (1, 2)]
    conversation.run(
        f"(await Promise.all([{task(create_call('get_score', team='ash'), 'free')}, {', '.join(buyers)}])).join()"
    )
    ids = {pause.value["action_requests"][0]["args"]["amount"]: pause.id for pause in conversation.interrupts}
    conversation.resume({ids[2]: {"decisions": [APPROVE]}})
    assert conversation.requests == [("pay", {"amount": 1})]
    assert conversation.decide(REJECT) == ["<result>free,buyer 1,buyer 2</result>"]
    assert sorted(shop.log) == ["contact 1", "contact 2", "pay 2", "score ash"]


def test_a_subagent_may_have_its_own_repl_and_pause_in_it(chat):
    shop = Shop()
    coder = {"name": "coder", "description": "Codes.", "middleware": [CodeInterpreterMiddleware(ptc=True)]}
    conversation = chat(CodeInterpreterMiddleware(), tools=shop.tools, subagents=[coder], interrupt_on={"pay": True})
    inner = create_cell("await tools.contact({name: 'a'}); await writeFile('/receipt', await tools.pay({amount: 1}))")
    conversation.run(f"await {task(inner, kind='coder')}; await readFile('/receipt')")
    assert conversation.decide(APPROVE) == ["<result>paid 1</result>"]
    assert shop.log == ["contact a", "pay 1"]


@pytest.mark.filterwarnings("ignore:.*beta")
@pytest.mark.parametrize("from_code", [True, False])
def test_a_forked_subagent_does_not_disturb_its_parent(chat, from_code):
    conversation = chat(
        CodeInterpreterMiddleware(), subagents=[{"name": "twin", "description": "Forks.", "mode": "fork"}]
    )
    inner = create_cell("await writeFile('/seen', typeof a); var a = 'twin'")
    start = (
        create_cell(f"await {task(inner, kind='twin')}")
        if from_code
        else create_call("task", description=create_script(inner), subagent_type="twin")
    )
    assert conversation.turn(create_cell("var a = 'parent'"), start, create_cell("a"))[-1] == "<result>parent</result>"
    assert conversation.files == {"/seen": "undefined"}


CODE = {"type": "object", "properties": {"code": {"type": "string", "pattern": "^(a+)+$"}}, "required": ["code"]}


@pytest.mark.parametrize(
    ("schema", "result", "expected"),
    [
        (CODE, {"code": "aa"}, {"code": "aa"}),
        ({"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}, {"value": [1]}, [1]),
        (CODE, {"code": 1}, "at $.code: 1 is not of type 'string'"),
        (CODE, {"code": "a" * 60 + "!"}, "does not match"),
        ({"type": "object", "properties": {"a": {"$ref": "other.json"}}}, {"a": 1}, "cannot be checked"),
        ({"type": "object", "allOf": [{"$ref": "#"}, {"$ref": "#"}]}, {"a": 1}, "cannot be checked"),
        ({"type": "thing"}, {}, "not a usable JSON Schema"),
    ],
)
def test_a_structured_answer_is_checked(schema, result, expected):
    started = task(create_call("subagent_response", **result), responseSchema=schema)
    value = Chat(CodeInterpreterMiddleware()).value(f"await {started}.catch(error => error.message)")
    assert expected in value if isinstance(expected, str) else value == expected


def test_a_wrong_call_says_what_to_write():
    conversation = Chat(CodeInterpreterMiddleware(), subagents=[{"name": "critic", "description": "Judges."}])
    assert "`general-purpose`, `critic`" in conversation.value(f"await {task(kind='critik')}.then(() => '', String)")
    assert "Did you mean `subagentType`?" in conversation.run("await task({description: 'a', subagent_type: 'critic'})")
    assert "with one object" in conversation.run("await task('a')")
    assert "both are needed" in conversation.run("await task({description: 'a'})")
    assert "answered in prose" in conversation.run(f"await {task('words', responseSchema=CODE)}")


def test_the_cap_is_the_stated_one():
    conversation = Chat(CodeInterpreterMiddleware())
    code = """for (var n = 0; ; n++)
        await task({description: 'a', subagentType: 'none'}).catch(error => { if (!error.tool) throw error })"""
    assert "BudgetExceeded" in conversation.run(code)
    assert f"{conversation.value('n')} per cell." in conversation.system_prompt


def test_progress_events():
    conversation = Chat(CodeInterpreterMiddleware())
    code = f"await {task('ok', label='First')}; await task({{description: 'Look  it\\nup', subagentType: 'none'}})"
    events = list(conversation.agent.stream(create_input(create_cell(code)), conversation.config, stream_mode="custom"))
    assert [(event["type"], event["phase"], event["label"], event["subagent_type"]) for event in events] == [
        ("subagent", "start", "First", "general-purpose"),
        ("subagent", "complete", "First", "general-purpose"),
        ("subagent", "start", "Look it up", "none"),
        ("subagent", "error", "Look it up", "none"),
    ]
    assert events[0]["id"] == events[1]["id"] != events[2]["id"]
    assert events[3].keys() >= {"eval_id", "description", "duration_ms", "error"}
