"""Which tools code may call and the model is sent, among other middleware that hides, defers and adds them."""

import dataclasses
import sys

import langchain.agents.middleware
import pytest
from deepagents.backends import FilesystemBackend
from deepagents.middleware import SkillsMiddleware
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ProviderToolSearchMiddleware,
    ShellToolMiddleware,
    dynamic_prompt,
    wrap_model_call,
)
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from pydantic import Field

from jsrepl.middleware import CodeInterpreterMiddleware
from support.agents import APPROVE, Chat, create_input
from support.scripted import ScriptedModel, create_call, create_cell

ToolSearch = getattr(langchain.agents.middleware, "ToolSearchMiddleware", None)
needs_tool_search = pytest.mark.skipif(ToolSearch is None, reason="This LangChain has no ToolSearchMiddleware.")
pytestmark = pytest.mark.filterwarnings("ignore:.*is in beta")

EXPOSED = "Object.keys(globalThis.tools ?? {}).sort()"
FOUND = "(await jsrepl.search('thing', {limit: 20})).map((each) => each.name.slice(6)).sort()"


def create_named_tool(name, description="Does a thing.", **options):
    return StructuredTool.from_function(lambda: f"{name} ran", name=name, description=description, **options)


TOOLS = [create_named_tool("lookup"), create_named_tool("refund"), create_named_tool("wipe")]


class Claude(ChatAnthropic):
    """A scripted model that middleware takes for Anthropic's."""

    model: str = "claude-sonnet-4-6"
    script: ScriptedModel = Field(default_factory=ScriptedModel)
    prompts = property(lambda self: self.script.prompts)
    offered = property(lambda self: self.script.offered)

    def __init__(self, **options):
        super().__init__(api_key="unused", **options)

    def bind_tools(self, tools, **kwargs):
        self.script.bind_tools(tools)
        return self

    def _generate(self, messages, *args, **kwargs):
        return self.script._generate(messages)


class Hide(AgentMiddleware):
    """Hides `wipe`, in a request of its own making."""

    def wrap_model_call(self, request, handler):
        fields = {field.name: getattr(request, field.name) for field in dataclasses.fields(request)}
        fields["tools"] = [tool for tool in request.tools if getattr(tool, "name", None) != "wipe"]
        return handler(ModelRequest(**fields))


class AsyncHide(Hide):
    async def awrap_model_call(self, request, handler):
        return await self.wrap_model_call(request, handler)


def assert_wipe_is_hidden(conversation):
    assert conversation.value(f"[{EXPOSED}, {FOUND}, await tools.refund()]") == [
        *[["lookup", "refund"]] * 2,
        "refund ran",
    ]
    assert "wipe ran" not in conversation.run("await tools['wi' + 'pe']()")
    assert "There is no tool" in conversation.run("await jsrepl.describe('wipe')")
    assert "wipe" not in conversation.system_prompt + str(conversation.model.offered)


@pytest.mark.parametrize(("code_only", "sent"), [(True, []), (["refund"], ["lookup", "wipe"])])
def test_code_only_tools_are_not_sent_and_still_need_approval(code_only, sent):
    tools = [TOOLS[0], create_named_tool("refund", "Refunds.\n\nIn cents."), TOOLS[2]]
    conversation = Chat(
        CodeInterpreterMiddleware(ptc=True, code_only=code_only), tools=tools, interrupt_on={"refund": True}
    )
    conversation.run("await tools.refund()")
    assert conversation.requests == [("refund", {})]
    assert conversation.decide(APPROVE) == ["<result>refund ran</result>"]
    assert [tool.name for tool in tools if tool.name in conversation.model.offered] == sent
    assert {"js_eval", "read_file", "task"} <= set(conversation.model.offered)
    assert "Refunds. In cents." in conversation.system_prompt


def test_code_only_must_name_what_code_may_call(caplog):
    for options in ({"code_only": "refund"}, {"code_only": ["wipe"], "ptc": ["refund"]}, {"code_only": ["wipe"]}):
        with pytest.raises(ValueError, match=r"^code_only "):
            CodeInterpreterMiddleware(**options)
    Chat(CodeInterpreterMiddleware(ptc=True, code_only=["refnud"]), tools=TOOLS, deep=False).turn()
    assert caplog.messages == ["code_only names 'refnud', but the agent has no such tool. Did you mean 'refund'?"]


def test_code_only_tools_do_not_fill_a_deep_agents_context():
    tools = [create_named_tool("lookup", "Looks up. " * 40_000)]
    profile = {"max_input_tokens": 50_000}
    conversation = Chat(
        CodeInterpreterMiddleware(ptc=True, code_only=True), tools=tools, model=ScriptedModel(profile=profile)
    )
    assert conversation.value("await tools.lookup()") == "lookup ran"
    assert len(conversation.model.prompts) == 2
    with pytest.raises(Exception, match="input budget"):
        Chat(CodeInterpreterMiddleware(ptc=True), tools=tools, model=ScriptedModel(profile=profile)).turn()


@pytest.mark.parametrize(("order", "asynchronous"), [(1, False), (-1, False), (1, True)])
def test_a_hidden_tool_stays_hidden_in_any_order(order, asynchronous):
    middleware = [CodeInterpreterMiddleware(ptc=True, code_only=True), AsyncHide()][::order]
    assert_wipe_is_hidden(Chat(*middleware, tools=TOOLS, deep=False, asynchronous=asynchronous))


def test_a_hidden_tool_stays_hidden_after_a_pause():
    conversation = Chat(CodeInterpreterMiddleware(ptc=True), Hide(), tools=TOOLS, interrupt_on={"refund": True})
    conversation.run(f"await tools.refund(); String({FOUND})")
    assert conversation.decide(APPROVE) == ["<result>lookup,refund</result>"]


def test_users_of_one_agent_do_not_share_what_they_may_call():
    @wrap_model_call
    def by_user(request, handler):
        hidden = request.runtime.context
        return handler(request.override(tools=[tool for tool in request.tools if tool.name != hidden]))

    conversation = Chat(CodeInterpreterMiddleware(ptc=True, code_only=True), by_user, tools=TOOLS, deep=False)
    for hidden, found in [("wipe", "lookup,refund"), ("lookup", "refund,wipe"), ("wipe", "lookup,refund")]:
        assert conversation.invoke(create_input(create_cell(f"String({FOUND})")), context=hidden) == [
            f"<result>{found}</result>"
        ]
        assert hidden not in conversation.system_prompt


def test_a_cell_that_later_middleware_writes_in_the_models_place_obeys_too():
    @wrap_model_call
    def canned(request, handler):
        first = [{**create_cell(f"String({EXPOSED})"), "id": "1"}] if len(request.messages) == 1 else []
        return AIMessage("", tool_calls=first)

    conversation = Chat(CodeInterpreterMiddleware(ptc=True), Hide(), canned, tools=TOOLS, deep=False)
    assert conversation.turn() == ["<result>lookup,refund</result>"]


def test_a_later_dynamic_prompt_keeps_the_instructions():
    @dynamic_prompt
    def brief(request):
        return "Be brief."

    conversation = Chat(CodeInterpreterMiddleware(ptc=["lookup"]), brief, tools=TOOLS)
    conversation.turn()
    assert conversation.system_prompt.startswith("Be brief.\n\n## `js_eval`")
    assert conversation.system_prompt.count("tools.lookup(") == 1


def test_the_prompt_is_inside_the_cache_breakpoint():
    conversation = Chat(CodeInterpreterMiddleware(), model=Claude(), system_prompt="Be brief.")
    conversation.turn()
    (marked,) = [block for block in conversation.model.prompts[0][0].content if "cache_control" in block]
    assert "TypeScript REPL" in marked["text"]


def test_a_subclass_may_wrap_the_handler():
    class Mine(CodeInterpreterMiddleware):
        def wrap_model_call(self, request, handler):
            return super().wrap_model_call(request, lambda item: handler(item.override(system_prompt="Mine.")))

    conversation = Chat(Mine(ptc=True), Hide(), tools=TOOLS, deep=False)
    assert_wipe_is_hidden(conversation)
    assert conversation.system_prompt.startswith("Mine.")


@needs_tool_search
@pytest.mark.parametrize("loading", ["bind", "dispatch", "native", None])
@pytest.mark.parametrize("order", ["ours search hide", "ours hide search", "hide ours search", "search ours hide"])
def test_a_tool_that_search_defers_is_callable_unless_it_is_also_hidden(loading, order):
    parts = {
        "ours": CodeInterpreterMiddleware(ptc=True),
        "search": ToolSearch(searchable_tools=["refund", "wipe"], loading=loading),
        "hide": Hide(),
    }
    conversation = Chat(*map(parts.get, order.split()), tools=TOOLS, deep=False, model=Claude())
    assert_wipe_is_hidden(conversation)
    assert ("refund" in conversation.model.offered) == (loading == "native")
    assert "refund" not in conversation.system_prompt
    assert "tools.lookup(" in conversation.system_prompt


@needs_tool_search
def test_loading_a_deferred_tool_leaves_the_prompt_as_it_was():
    search = ToolSearch(searchable_tools=["refund"])
    conversation = Chat(search, CodeInterpreterMiddleware(ptc=True), tools=TOOLS, asynchronous=True)
    replies = conversation.turn(
        create_cell("await tools.refund()"),
        create_call("tool_search", query="refund"),
        create_cell("await tools.refund()"),
    )
    assert replies[0] == replies[2] == "<result>refund ran</result>"
    assert "refund" in conversation.model.offered
    assert len({messages[0].text for messages in conversation.model.prompts}) == 1


@needs_tool_search
def test_a_built_in_whose_tool_is_deferred_still_works():
    conversation = Chat(CodeInterpreterMiddleware(), ToolSearch(searchable_tools=["write_file"]))
    conversation.run("await writeFile('/a', 'text')")
    assert (conversation.files, "write_file" in conversation.model.offered) == ({"/a": "text"}, False)


@needs_tool_search
def test_a_catalogue_function_may_supply_tools_but_not_unhide_them():
    class Runs(Hide):
        def wrap_tool_call(self, request, handler):
            return handler(request.override(tool=request.tool or TOOLS[1]))

    search = ToolSearch(searchable_tools=lambda state, runtime: TOOLS[1:], loading=None)
    assert_wipe_is_hidden(Chat(Runs(), CodeInterpreterMiddleware(ptc=True), search, tools=TOOLS[::2], deep=False))


@needs_tool_search
@pytest.mark.parametrize("doubt", ["List CodeInterpreterMiddleware before", "Gate leaves out"])
def test_when_a_deferred_tool_might_be_hidden_it_is_refused_with_a_reason(doubt, caplog):
    class Gate(ToolSearch):
        def prepare_request(self, request, catalog):
            return super().prepare_request(request, catalog)

    own, search = (
        CodeInterpreterMiddleware(ptc=True),
        (Gate if "Gate" in doubt else ToolSearch)(searchable_tools=["wipe"]),
    )
    conversation = Chat(*([own, search] if "Gate" in doubt else [search, Hide(), own]), tools=TOOLS, deep=False)
    assert conversation.value(EXPOSED) == ["lookup", "refund"]
    (warning,) = caplog.messages
    assert doubt in warning


@pytest.mark.parametrize("order", [1, -1])
def test_a_tool_that_the_provider_defers_is_callable_and_not_in_the_prompt(order):
    middleware = [CodeInterpreterMiddleware(ptc=True), ProviderToolSearchMiddleware(searchable_tools=["refund"])]
    tools = [*TOOLS[:2], create_named_tool("wipe", extras={"defer_loading": True})]
    conversation = Chat(*middleware[::order], tools=tools, deep=False, model=Claude())
    assert conversation.value("[await tools.refund(), await tools.wipe()]") == ["refund ran", "wipe ran"]
    assert [name in conversation.system_prompt for name in ("lookup", "refund", "wipe", "jsrepl.search")] == [
        1,
        0,
        0,
        1,
    ]


@pytest.mark.skipif("deepagents.middleware._tool_disclosure" not in sys.modules, reason="Skills have no tools here.")
@pytest.mark.parametrize("inline", [False, True])
def test_a_skills_tool_is_callable_once_the_model_has_been_shown_it(tmp_path, inline):
    (tmp_path / "skills/money").mkdir(parents=True)
    header = "---\nname: money\ndescription: Pays back.\nmetadata:\n  include_tools: refund\n---\nUse it."
    (tmp_path / "skills/money/SKILL.md").write_text(header)
    backend = FilesystemBackend(tmp_path, virtual_mode=True)
    skills = SkillsMiddleware(backend=backend, sources=["/skills/"], tools=[TOOLS[1]])
    model = Claude(profile={"mid_conversation_tools": inline})
    conversation = Chat(CodeInterpreterMiddleware(ptc=True), skills, tools=TOOLS[:1], backend=backend, model=model)
    before, _, after = conversation.turn(
        create_cell(f"String({EXPOSED})"),
        create_call("read_file", file_path="/skills/money/SKILL.md"),
        create_cell(f"{FOUND} + ': ' + await tools.refund()"),
    )
    assert (before, after) == ("<result>lookup</result>", "<result>lookup,refund: refund ran</result>")
    assert ("refund" in model.offered) != inline
    assert len({messages[0].text for messages in model.prompts}) == (1 if inline else 2)


async def test_a_real_mcp_servers_tools_are_indexed_under_its_name_and_their_shapes_are_learnt():
    server = pytest.importorskip("fastmcp").FastMCP("shop")
    server.tool(lambda: {"orders": [{"id": 1}]}, name="list_orders", description="列出订单")
    async with pytest.importorskip("langchain.mcp").MCPAdapter(server) as adapter:
        own = CodeInterpreterMiddleware(ptc=True, code_only=True, max_prompt_chars=40)
        conversation = Chat(own, tools=await adapter.list_tools(), deep=False)
        code = "await tools.listOrders(); (await jsrepl.search('查询订单'))[0].signature"
        output = await conversation.agent.ainvoke(create_input(create_cell(code)), conversation.config)
    assert conversation.system_prompt.endswith("- shop (1): listOrders")
    assert "Promise<{ orders: { id: number }[] }>" in output["messages"][-2].text


def test_file_and_shell_tools_are_known_by_what_they_are(tmp_path):
    own = [create_named_tool("delete"), create_named_tool("grep"), create_named_tool("task")]
    shell = ShellToolMiddleware(tmp_path, tool_name="terminal")
    conversation = Chat(CodeInterpreterMiddleware(ptc=True), shell, tools=own, deep=False)
    assert conversation.value(EXPOSED) == ["delete", "grep", "task"]
    assert Chat(CodeInterpreterMiddleware(ptc="safe"), tools=own, deep=False).value(EXPOSED) == []


@pytest.mark.parametrize("subagents", [True, False])
def test_subagents_false_covers_async_subagents(subagents):
    remote = {"name": "remote", "description": "Works elsewhere.", "graph_id": "graph"}
    conversation = Chat(CodeInterpreterMiddleware(ptc=True, subagents=subagents), subagents=[remote])
    exposed = conversation.value(EXPOSED)
    assert "startAsyncTask" in exposed if subagents else exposed == []
