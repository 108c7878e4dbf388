"""The private parts of deepagents' `task` tool: its arguments, the key that asks for a shape, and how it refuses."""

from deepagents.middleware import subagents
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from jsrepl.middleware.compat.probing import UnsupportedReleaseError
from jsrepl.middleware.compat.tool_kinds import is_subagent_tool

_FORMAT_KEY = "SUBAGENT_RESPONSE_FORMAT_CONFIG_KEY"


def is_task_tool(tool: BaseTool | None) -> bool:
    """Returns whether a tool called `task` is deepagents'. Raises UnsupportedReleaseError if it is, but has changed."""
    if tool is None or not is_subagent_tool(tool):
        return False
    fields = getattr(tool.args_schema, "model_fields", {})
    if not (fields.keys() >= {"description", "subagent_type"} and hasattr(subagents, _FORMAT_KEY)):
        raise UnsupportedReleaseError("the subagent tool 'task'")
    return True


def build_response_format_config(response_format: object) -> dict[str, object]:
    """Returns the config entries that make the tool ask its subagent for a result in this format."""
    return {getattr(subagents, _FORMAT_KEY): response_format}


def mark_refusal(output: object) -> None:
    """Marks a refusal as an error. The tool returns refusals as successful messages, and results as a Command."""
    if isinstance(output, ToolMessage):
        output.status = "error"
