"""An import in an agent is a `readFile`, under the agent's rules."""

import os
import pickle

from deepagents.backends.utils import create_file_data
from deepagents.middleware.filesystem import FilesystemPermission

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import APPROVE, REJECT

FILES = {
    "/skills/stats/main.ts": create_file_data("export { sum } from './sum'"),
    "/skills/stats/sum.js": create_file_data("export const sum = (xs) => xs.reduce((a, b) => a + b)"),
    "/secret/key.json": create_file_data('"hunter2"'),
    "/sneaky.ts": create_file_data("export { default } from './skills/../secret/key.json'"),
}


def test_a_skills_script_is_imported_and_a_denied_file_is_not(chat):
    denied = FilesystemPermission(operations=["read"], paths=["/secret/**"], mode="deny")
    conversation = chat(CodeInterpreterMiddleware(), permissions=[denied])
    assert conversation.run('import { sum } from "/skills/stats/main.ts"', files=FILES) == "<result>undefined</result>"
    assert conversation.value("sum([1, 2])") == 3
    reply = conversation.run('import key from "/sneaky.ts"; key')
    assert "denied" in reply
    assert "hunter2" not in reply


def test_an_import_waits_for_approval_and_a_rejection_is_not_asked_again(chat):
    conversation = chat(CodeInterpreterMiddleware(), interrupt_on={"read_file": True})
    assert conversation.run('import { sum } from "/skills/stats/sum.js"; sum([1, 2])', files=FILES) is None
    assert conversation.decide(APPROVE) == ["<result>3</result>"]
    assert conversation.run('import "/skills/stats/main"') is None
    assert "not today" in conversation.decide(REJECT)[0]


def test_a_hosts_module_is_in_the_prompt_and_not_in_each_checkpoint(chat, tmp_path):
    library = tmp_path / "lib.js"
    library.write_text(f"exports.text = '{os.urandom(100_000).hex()}'")
    conversation = chat(CodeInterpreterMiddleware(modules={"big-lib": library}))

    def stored_after_a_turn():
        assert conversation.run('import { text } from "big-lib"; text.length') == "<result>200000</result>"
        saver = conversation.agent.checkpointer
        return len(pickle.dumps([dict(saver.blobs), dict(saver.writes)]))

    sizes = [stored_after_a_turn() for _ in range(4)]
    assert "big-lib" in conversation.system_prompt
    assert sizes[-1] - sizes[0] < 100_000
