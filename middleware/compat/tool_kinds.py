"""Tells the file, shell and subagent tools of deepagents and LangChain from other tools, such as a user's `delete`.

A tool is known by where its function or its schema was defined, which survives the copies that middleware makes.
None stands for a tool that is known only by name, and is of no kind.
"""

from deepagents.middleware.async_subagents import AsyncSubAgentMiddleware
from deepagents.middleware.filesystem import FilesystemMiddleware
from deepagents.middleware.subagents import SubAgentMiddleware
from langchain.agents.middleware import ShellToolMiddleware
from langchain_core.tools import BaseTool

from jsrepl.middleware.compat.tool_parts import get_tool_function

_FILE_TOOL_NAMES = frozenset({"ls", "read_file", "write_file", "edit_file", "delete", "glob", "grep", "execute"})


def is_file_tool(tool: BaseTool | None) -> bool:
    """Returns whether it is one of the tools of deepagents' FilesystemMiddleware, `execute` included."""
    return tool is not None and (
        _is_defined_by(tool, FilesystemMiddleware) or (tool.name in _FILE_TOOL_NAMES and _is_from_deepagents(tool))
    )


def is_shell_tool(tool: BaseTool | None) -> bool:
    """Returns whether it is deepagents' `execute`, or the tool of a ShellToolMiddleware under any name."""
    return tool is not None and (
        _is_defined_by(tool, ShellToolMiddleware) or (tool.name == "execute" and is_file_tool(tool))
    )


def is_subagent_tool(tool: BaseTool | None) -> bool:
    """Returns whether it is deepagents' `task`, or one of the tools that start and steer its async subagents."""
    return tool is not None and (
        _is_defined_by(tool, SubAgentMiddleware, AsyncSubAgentMiddleware)
        or (tool.name.endswith(("task", "tasks")) and _is_from_deepagents(tool))
    )


def _get_defining_modules(tool: BaseTool) -> list[str]:
    """Returns the modules that define the tool's function and its schema."""
    return [getattr(part, "__module__", None) or "" for part in (get_tool_function(tool), tool.args_schema)]


def _is_defined_by(tool: BaseTool, *owners: type) -> bool:
    modules = _get_defining_modules(tool)
    return any(owner.__module__ in modules for owner in owners)


def _is_from_deepagents(tool: BaseTool) -> bool:
    """Covers a release that moves a tool out of its middleware's module."""
    return any(module.startswith("deepagents.") for module in _get_defining_modules(tool))
