"""The prompt is short and stable, and each thing that it says is true."""

import pytest
from langchain_core.messages import SystemMessage
from langchain_core.tools import StructuredTool

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import Chat
from support.scripted import ScriptedModel, create_cell
from support.tools import Shop


def test_it_is_the_same_for_every_call():
    conversation = Chat(Shop(), CodeInterpreterMiddleware(ptc=True))
    conversation.turn(create_cell("const a = await tools.pay({amount: 1})"), create_cell("a"))
    conversation.turn()
    (prompt,) = {messages[0].text for messages in conversation.model.prompts}
    assert "task(" in prompt


def test_with_everything_enabled_the_instructions_are_under_3000_characters(tmp_path):
    (tmp_path / "lib.js").write_text("")
    modules = dict.fromkeys(
        ["papaparse", "js-yaml", "lodash", "dayjs", "zod", "temporal-polyfill"], tmp_path / "lib.js"
    )
    conversation = Chat(Shop(), CodeInterpreterMiddleware(ptc=True, llm=ScriptedModel(), modules=modules))
    conversation.turn()
    instructions = conversation.system_prompt.rpartition("```ts")[0]
    assert all(word in instructions for word in ("llm(", "readRows(", "papaparse", "reuse_calls"))
    assert 'import "temporal-polyfill"' in instructions and "no `Temporal`" not in instructions
    assert len(instructions) < 3000


@pytest.mark.parametrize("count", [500, pytest.param(5000, marks=pytest.mark.slow)])
def test_many_tools_add_under_10000_characters_and_code_finds_them(count):
    def echo(**arguments):
        return arguments

    schema = {"type": "object", "properties": {"id": {"type": "string", "description": "Its id."}}}
    tools = [
        StructuredTool(name=f"shop{n % 20}_get_{n}", description=f"Gets item{n}.", args_schema=schema, func=echo)
        for n in range(count)
    ]
    conversation = Chat(CodeInterpreterMiddleware(ptc=True, code_only=True, max_ptc_calls=1), tools=tools)
    code = "await tools[(await jsrepl.search('item499'))[0].name.slice(6)]({id: 'a'})"
    assert conversation.run(code) == "<result>{ id: 'a' }</result>"
    (prompt,) = {messages[0].text for messages in conversation.model.prompts}
    assert len(prompt) < 9500
    assert f"- shop19* ({count // 20}): shop19Get" in prompt
    assert not [name for name in conversation.model.offered if name.startswith("shop")]


def test_shapes_stay_in_their_conversation():
    rows = StructuredTool.from_function(lambda: [{"sku": "a"}], name="rows", description="Gives rows.")
    conversation = Chat(CodeInterpreterMiddleware(ptc=True), tools=[rows], deep=False)
    conversation.run("await tools.rows()")
    assert "Promise<{ sku: string }[]>" in conversation.run("await jsrepl.describe('rows')")
    assert "sku" not in conversation.system_prompt
    conversation.config = {"configurable": {"thread_id": "another"}}
    assert "Promise<unknown>" in conversation.run("await jsrepl.describe('rows')")


def test_it_names_only_what_is_enabled():
    conversation = Chat(CodeInterpreterMiddleware(files=False, subagents=False, capture_console=False, timeout=None))
    assert conversation.run("console.log('hidden'); 1") == "<result>1</result>"
    absent = ("tools.", "readFile", "writeFile", "task", "console", "computing", "approvals")
    assert [word for word in absent if word in conversation.system_prompt] == []


@pytest.mark.parametrize("own", ["Be brief.", SystemMessage([{"type": "text", "text": "Be brief."}])])
def test_system_prompt_replaces_the_instructions(own):
    conversation = Chat(Shop(), CodeInterpreterMiddleware(system_prompt="Use {code}.", ptc=["pay"]), system_prompt=own)
    conversation.turn()
    declaration = "/** Pays. */\ntools.pay(args: { amount: number }): Promise<string>"
    assert conversation.system_prompt == f"Be brief.\n\nUse {{code}}.\n\n```ts\n{declaration}\n```"


@pytest.fixture(scope="module")
def limited():
    return Chat(CodeInterpreterMiddleware(timeout=0.2, memory_limit=16 * 2**20, max_result_chars=200), deep=False)


@pytest.mark.parametrize(
    ("claim", "cells", "reply"),
    [
        ("`console.log`", ["console.log('a'); 1"], "<stdout>\na\n</stdout>"),
        ("truncated to 200 characters", ["'x'.repeat(300)"], "x" * 50),
        ("may be redeclared", ["const a = 1", "const b = a; 0", "const a = 2; a + b"], "<result>3</result>"),
        ("Top-level `await`", ["await Promise.resolve(1)"], "<result>1</result>"),
        ("not checked", ["const n: string = 1; n"], "<result>1</result>"),
        ("timers", ["await new Promise(done => setTimeout(done, 1, 7))"], "<result>7</result>"),
        ("`URL`", ["new URL('a://b/c').pathname"], "<result>/c</result>"),
        ("`TextEncoder`", ["new TextEncoder().encode('é').length"], "<result>2</result>"),
        ("`structuredClone`", ["structuredClone(new Set([1])).size"], "<result>1</result>"),
        ("`crypto.subtle.digest`", ["(await crypto.subtle.digest('SHA-256', new Uint8Array())).byteLength"], ">32<"),
        ("IANA", ["new Date(0).toLocaleTimeString('de-DE', {timeZone: 'Asia/Tokyo'})"], "09:00:00"),
        ("`import` loads", ["await writeFile('/a.ts', 'export const z = 5')", "import { z } from '/a.ts'; z"], ">5<"),
        ("UTC", ["new Date(0).getHours()"], "<result>0</result>"),
        ("loads only", ["import fs from 'fs'; fs"], "<error"),
        ("Node API", ["require('fs')"], "<error"),
        ("no `Temporal`", ["typeof Temporal"], "<result>undefined</result>"),
        ("not text or data", ["await display({ a: 1 })"], "<error"),
        ("an ordinary error keeps them", ["const d = 4; null.a", "d"], "<result>4</result>"),
        ("`fetch`", ["await fetch('/')"], "<error"),
        ("0.2 s of CPU time", ["for (;;);"], '<error type="Timeout">'),
        ("16 MB of memory", ["new Uint8Array(20 * 2 ** 20).length"], '<error type="OutOfMemory">'),
        ("are rolled back", ["var c = 1", "c = 2; for (;;);", "c"], "<result>1</result>"),
    ],
)
def test_claim(limited, claim, cells, reply):
    last = limited.turn(*map(create_cell, cells))[-1]
    assert claim in limited.system_prompt
    assert reply in last
    assert "x" * 201 not in last
