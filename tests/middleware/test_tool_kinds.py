"""File, shell and subagent tools are known by what they are, not by name."""

import pytest
from deepagents import create_deep_agent
from langchain.agents.middleware import ShellToolMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import StructuredTool

from jsrepl.middleware.compat.tool_kinds import is_file_tool, is_shell_tool, is_subagent_tool

FILE_TOOLS = {"ls", "read_file", "write_file", "edit_file", "delete", "glob", "grep", "execute"}
ASYNC_TOOLS = {"start_async_task", "check_async_task", "update_async_task", "cancel_async_task", "list_async_tasks"}


@pytest.fixture(scope="module")
def tools():
    agent = create_deep_agent(
        GenericFakeChatModel(messages=iter([])),
        middleware=[ShellToolMiddleware(tool_name="terminal")],
        subagents=[{"name": "remote", "description": "Works elsewhere.", "graph_id": "remote"}],
    )
    return list(agent.nodes["tools"].bound.tools_by_name.values())


@pytest.mark.parametrize(
    ("is_of_kind", "names"),
    [(is_file_tool, FILE_TOOLS), (is_shell_tool, {"execute", "terminal"}), (is_subagent_tool, {"task", *ASYNC_TOOLS})],
)
def test_a_kind_has_the_real_tools_and_their_copies_but_no_namesakes(tools, is_of_kind, names):
    assert {tool.name for tool in tools if is_of_kind(tool)} == names
    assert {tool.name for tool in tools if is_of_kind(tool.model_copy(update={"description": "New."}))} == names
    namesakes = [StructuredTool.from_function(lambda: "", name=name, description="Mine.") for name in names]
    assert not any(map(is_of_kind, [*namesakes, None]))
