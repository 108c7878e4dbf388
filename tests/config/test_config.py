import re

import pytest
from langchain_core.tools import tool

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.middleware.config import Config, read_config
from support.agents import APPROVE, Chat
from support.scripted import create_call, create_cell, create_script
from support.tools import Shop

from_config = CodeInterpreterMiddleware.from_config
ENABLED = "[interpreter]\nenable_interpreter = true\n"
WAYS_OUT = """[
    ...["listFiles", "readFile", "writeFile", "writeRows", "task"].filter((name) => name in globalThis),
    ...Object.keys(globalThis.tools ?? {}).sort().map((name) => `tools.${name}`),
].join(" ")"""
SAFE = "tools.glob tools.grep tools.readFile"


@pytest.fixture(autouse=True)
def save(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("DEEPAGENTS_HOME", raising=False)

    def write(content, name=".deepagents/config.toml"):
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    return write


@pytest.mark.parametrize("content", [None, "", "[models]\ndefault = 'x'", "[interpreter]\nptc = 'all'"])
def test_off_unless_enabled(save, caplog, content):
    if content is not None:
        save(content)
    assert from_config() is None
    assert not caplog.messages


def test_which_file_is_read(save, monkeypatch, tmp_path):
    save(ENABLED + "max_ptc_calls = 1")
    other = save(ENABLED + "max_ptc_calls = 2", "other/config.toml")
    assert [read_config(path).max_ptc_calls for path in (None, other, "~/other/config.toml")] == [1, 2, 2]
    monkeypatch.setenv("DEEPAGENTS_HOME", str(other.parent))
    assert read_config(None).max_ptc_calls == 2
    with pytest.raises(FileNotFoundError, match=r"missing\.toml"):
        from_config(tmp_path / "missing.toml")


@pytest.mark.parametrize(
    ("ptc", "expected"),
    [
        ("", ""),
        ("ptc = []", ""),
        ("ptc = true", ""),
        ("ptc = ' Safe'", f"readFile {SAFE}"),
        ("ptc = ['pay']", "tools.pay"),
        ("ptc = ['write_file']", "writeFile writeRows tools.writeFile"),
        ("ptc = ['ls']", "listFiles tools.ls"),
        ("ptc = ['safe', 'task', ' pay']", "readFile task tools.glob tools.grep tools.pay tools.readFile"),
    ],
)
def test_the_allowlist_governs_every_way_out(save, ptc, expected):
    save(ENABLED + ptc)
    assert Chat(Shop(), from_config()).value(WAYS_OUT) == expected


def test_all_is_everything_and_needs_consent(save):
    save(ENABLED + "ptc = 'all'")
    with pytest.raises(ValueError, match="ptc_acknowledge_unsafe"):
        from_config()
    assert from_config(auto_approve=True)
    assert from_config(ptc="safe")

    save(ENABLED + "ptc = 'all'\nptc_acknowledge_unsafe = true")
    conversation = Chat(Shop(), from_config(), interrupt_on={"write_file": True})
    ways = set(conversation.value(WAYS_OUT).split())
    assert {"readFile", "writeFile", "task", "tools.pay", "tools.editFile", *SAFE.split()} <= ways
    assert not {"tools.jsEval", "tools.task"} & ways
    conversation.run("await writeFile('/a.txt', 'text'); await tools.glob({pattern: '*.txt'})")
    assert (conversation.files, [name for name, _ in conversation.requests]) == ({}, ["write_file"])
    assert conversation.decide(APPROVE) == ["<result>[ '/a.txt' ]</result>"]


def test_limits_reach_the_repl(save):
    save(ENABLED + "timeout_seconds = 0.05\nmemory_limit_mb = 8\nmax_ptc_calls = 1\nmax_result_chars = 300")
    conversation = Chat(Shop(), from_config(ptc=["pay"]))
    assert "0.05 s" in conversation.run("for (;;) {}")
    assert "8 MB" in conversation.run("new Uint8Array(2e7)")
    assert "PTCCallBudgetExceeded" in conversation.run("await tools.pay({amount: 1}); await tools.pay({amount: 2})")
    assert len(conversation.run("'x'.repeat(3000)")) < 500


def test_overrides_win(save):
    @tool
    def double(number: int) -> int:
        """Doubles."""
        return number * 2

    save("[interpreter]\ntimeout_seconds = 9\nmemory_limit_mb = 9\nptc = ['task']")
    conversation = Chat(
        from_config(enable_interpreter=True, timeout=2, memory_limit_mb=16, ptc=[double], files=["readFile"])
    )
    assert conversation.value(f"[{WAYS_OUT}, await tools.double({{number: 4}})]") == ["readFile tools.double", 8]
    assert "2 s of CPU time (waiting is free) and 16 MB" in conversation.system_prompt
    assert Chat(Shop(), from_config(enable_interpreter=True, ptc={"include": ["pay"]})).value(WAYS_OUT) == "tools.pay"


@pytest.mark.parametrize("override", [{"timeout_seconds": -1}, {"ptc": "pay"}, {"ptc": ["all"]}, {"max_ptc_calls": -1}])
def test_an_invalid_override_raises(override):
    with pytest.raises(ValueError, match=f"^{next(iter(override))} "):
        from_config(enable_interpreter=True, **override)


def test_a_subclass_gets_its_own_kind_and_its_own_way_with_unknown_tools():
    messages = []

    class Mine(CodeInterpreterMiddleware):
        def on_unknown_tool(self, message):
            messages.append(message)

    created = Mine.from_config(enable_interpreter=True, ptc=["nope"])
    assert (type(created), created.name) == (Mine, "Mine")
    Chat(created, deep=False).turn()
    assert [message.partition(",")[0] for message in messages] == ["ptc names 'nope'"]


@pytest.mark.parametrize(("value", "sent"), [("true", set()), ("['pay']", {"glob"}), ("false", {"pay", "glob"})])
def test_code_only(save, value, sent):
    save(ENABLED + f"ptc = ['safe', 'pay']\ncode_only = {value}")
    conversation = Chat(Shop(), from_config())
    assert conversation.value(WAYS_OUT) == "readFile tools.glob tools.grep tools.pay tools.readFile"
    assert {"pay", "glob"}.intersection(conversation.model.offered) == sent


@pytest.mark.parametrize("ptc", ["all", " Safe", ["safe", " pay"]])
def test_the_constructor_reads_ptc_as_the_file_does(ptc):
    both = CodeInterpreterMiddleware(ptc=ptc), from_config(enable_interpreter=True, auto_approve=True, ptc=ptc)
    direct, configured = (Chat(Shop(), item).value("Object.keys(tools)") for item in both)
    assert direct == configured
    assert "grep" in direct


@pytest.mark.parametrize(("name", "hint"), [("get_scor", "Did you mean 'get_score'"), ("task", "'task'")])
def test_an_unknown_tool_stops_the_run_before_the_model_is_called(save, name, hint):
    save(ENABLED + f"ptc = ['safe', '{name}']")
    conversation = Chat(Shop(), from_config(), deep=False)
    with pytest.raises(ValueError, match=hint):
        conversation.turn("hello")
    assert conversation.model.prompts == []


def test_an_agent_without_file_tools_keeps_files_in_state(save):
    save(ENABLED + "ptc = ['safe', 'write_file']")
    assert Chat(from_config(), deep=False).value("(await writeFile('/a', 'text'), await readFile('/a'))") == "text"


@pytest.mark.filterwarnings("ignore:.*forked subagents")
@pytest.mark.parametrize(("mode", "asynchronous"), [("isolated", False), ("fork", False), ("fork", True)])
def test_subagents_do_not_receive_js_eval(save, mode, asynchronous):
    save(ENABLED + "ptc = ['pay']")
    shop = Shop()
    helper = {"name": "helper", "description": "Helps.", "mode": mode, "system_prompt": "You are the helper."}
    conversation = Chat(shop, from_config(), subagents=[helper], asynchronous=asynchronous)
    offered = []
    respond = conversation.model.respond
    conversation.model.respond = lambda messages: (
        offered.append("js_eval" in conversation.model.offered) or respond(messages)
    )

    conversation.turn(
        create_call(
            "task", subagent_type="helper", description=create_script(create_cell("await tools.pay({amount: 1})"))
        )
    )
    assert offered == [True, False, False, True]
    assert "TypeScript" not in conversation.model.prompts[1][0].text
    assert (conversation.model.prompts[2][-1].status, shop.log) == ("error", [])


@pytest.mark.parametrize(
    "line",
    [
        "enable_interpreter = 'true'",
        "timeout_seconds = 0",
        "timeout_seconds = nan",
        "timeout_seconds = inf",
        "timeout_seconds = true",
        "memory_limit_mb = 0.5",
        "memory_limit_mb = '64'",
        "max_ptc_calls = -1",
        "max_result_chars = 9999999999",
        "ptc = true",
        "ptc = 'read_file'",
        "ptc = ['all']",
        "ptc = ['grep', 3]",
        "ptc = ['']",
        "ptc = {exclude = []}",
        "ptc_acknowledge_unsafe = 'false'",
        "code_only = 'pay'",
    ],
)
def test_an_invalid_value_warns_and_takes_the_default(save, caplog, line):
    file, key = save(f"[interpreter]\n{line}"), line.split()[0]
    assert (getattr(read_config(file), key) or False) == getattr(Config(), key)
    [warning] = caplog.messages
    assert re.fullmatch(rf"{re.escape(str(file))}: \[interpreter\] {key} should be .+; got .+\. Using \S+\.", warning)


def test_a_misspelt_or_misplaced_setting_warns(save, caplog):
    assert read_config(save(ENABLED + "timeout = 3")).enable_interpreter
    assert not read_config(save("interpreter = true")).enable_interpreter
    assert "Did you mean timeout_seconds?" in caplog.messages[0]
    assert "should be a table" in caplog.messages[1]


@pytest.mark.parametrize("line", ["ptc = safe\n# end\n", "ptc = ['grep',\n", "ptc =", "enable_interpreter = false\n"])
def test_broken_toml_names_its_line(save, line):
    with pytest.raises(ValueError, match=r"config\.toml is not valid TOML: .*at line 3\b"):
        from_config(save(ENABLED + line))


def test_files_as_people_save_them(save):
    text = ENABLED + "# Zürich\nptc = ['grep']\n"
    clean = read_config(save(text))
    assert clean.ptc == ["grep"]
    assert read_config(save(text.replace("\n", "\r\n").encode("utf-8-sig"))) == clean
    for encoding in ("utf-16", "cp1252"):
        with pytest.raises(ValueError, match="Save the file as UTF-8"):
            read_config(save(text.encode(encoding)))
