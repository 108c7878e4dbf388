import json
import sys
from pathlib import Path

from support.agents import extract_result_text
from support.scripted import create_cell, create_script

WAYS_OUT = create_cell("""[
    ...["readFile", "writeFile", "task"].filter((name: string) => name in globalThis),
    ...Object.keys(globalThis.tools ?? {}).sort().map((name) => `tools.${name}`),
].join(" ")""")

# One of dcode's hooks: it notes each event, and denies what mentions "forbidden".
HOOK = """
import json, sys
event = json.load(sys.stdin)
name = event["hook_event_name"]
print(name, event["tool_name"], file=open(sys.argv[1], "a"))
if name == "PermissionRequest":
    denied = "forbidden" in json.dumps(event["tool_input"])
    decision = {"behavior": "deny", "message": "not that one"} if denied else {"behavior": "allow"}
    print(json.dumps({"hookSpecificOutput": {"hookEventName": name, "decision": decision}}))
"""


def get_tool_names(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def test_safe(dcode):
    (dcode.settings / "config.toml").write_text("[interpreter]\ntimeout_seconds = 0.2\n")
    (dcode.project / "scores.json").write_text("[3, 9, 5]")
    ways, total, endless, retained = dcode.run(
        "--interpreter --interpreter-tools safe",
        WAYS_OUT,
        create_cell(f"""
            const [path] = await tools.glob({{ pattern: "*.json", path: "{dcode.project}" }});
            const scores: number[] = JSON.parse(await readFile(path));
            scores.reduce((a, b) => a + b)"""),
        create_cell("for (;;) {}"),
        create_cell("Math.max(...scores)"),
    )
    assert extract_result_text(ways) == "readFile tools.glob tools.grep tools.readFile"
    assert (total, retained) == ("<result>17</result>", "<result>9</result>")
    assert "0.2 s of JavaScript time" in endless
    assert get_tool_names(dcode.requests[0]).count("js_eval") == 1


def test_all(dcode):
    ways, results = dcode.run(
        "--interpreter --interpreter-tools all",
        WAYS_OUT,
        create_cell(f"""
            const ask = (description: string) => task({{ description, subagentType: "general-purpose" }});
            const answers = await Promise.all(["one", "two"].map(ask));
            await writeFile("{dcode.project}/answers.txt", answers.join());
            answers.length"""),
    )
    assert {"readFile", "writeFile", "task", "tools.editFile", "tools.fetchUrl"} <= set(
        extract_result_text(ways).split()
    )
    assert results == "<result>2</result>"
    assert (dcode.project / "answers.txt").read_text() == "echo: one,echo: two"
    assert ["js_eval" in get_tool_names(request) for request in dcode.requests] == [True, True, False, False, True]


def test_a_list_under_the_shell_allow_list(dcode):
    ways, allowed, refused = dcode.run(
        "--interpreter --interpreter-tools execute,grep --shell-allow-list echo",
        WAYS_OUT,
        create_cell("await tools.execute({ command: 'echo hello' })"),
        create_cell("await tools.execute({ command: 'touch made' }).catch((error) => `caught: ${error.message}`)"),
    )
    assert extract_result_text(ways) == "tools.execute tools.grep"
    assert extract_result_text(allowed).startswith("hello")
    assert extract_result_text(refused).startswith("caught: ")
    assert "allow-list" in refused
    assert not (dcode.project / "made").exists()


def test_approvals_and_hooks_hold_for_calls_from_code(dcode):
    hook, log = dcode.settings / "hook.py", dcode.settings / "hook.log"
    hook.write_text(HOOK)
    handlers = [{"matcher": "Write", "hooks": [{"type": "command", "command": f"{sys.executable} {hook} {log}"}]}]
    events = ["PreToolUse", "PermissionRequest", "PostToolUse"]
    (dcode.settings / "hooks.json").write_text(json.dumps({"hooks": dict.fromkeys(events, handlers)}))
    [reply] = dcode.run(
        "--interpreter --interpreter-tools write_file",
        create_cell(f"""
            const write = (name) => writeFile(`{dcode.project}/${{name}}`, "x").then(() => "written", String);
            [await write("allowed"), await write("forbidden")].join("|")"""),
    )
    written, refused = extract_result_text(reply).split("|")
    assert (written, "not that one" in refused) == ("written", True)
    assert [file.name for file in dcode.project.iterdir()] == ["allowed"]
    assert log.read_text().split()[::2] == [*events, *events[:2]]


def test_an_unknown_tool_stops_the_run(dcode):
    dcode.run("--interpreter --interpreter-tools grepp", "hello", status=1)
    assert "Did you mean 'grep'?" in dcode.output
    assert dcode.requests == []


def test_nothing_is_registered_when_the_interpreter_is_off(dcode):
    dcode.run("--no-interpreter", "hello")
    [request] = dcode.requests
    assert "js_eval" not in json.dumps(request)


def test_a_remote_sandbox_stays_a_start_up_error(dcode):
    dcode.run("--interpreter --sandbox langsmith", "hello", status=1)
    assert "interpreter is not supported" in dcode.output
    assert dcode.requests == []


def test_jsrepl_agent_on_the_same_server(dcode):
    """dcode's environment has the OpenAI provider, which the default one lacks."""
    prompt = create_script(create_cell("await writeFile('/six.txt', String(2 * 3 as number))"), "Written.")
    flags = ["--model", "openai:gpt-4.1", "--interpreter-tools", "write_file", "-y"]
    dcode.start(Path(dcode.command).with_name("jsrepl"), "agent", prompt, *flags)
    assert dcode.output.startswith("Written.\n")
    assert (dcode.project / "six.txt").read_text() == "6"
