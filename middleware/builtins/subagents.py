"""`task()`: a call of the agent's `task` tool, which runs a subagent."""

from collections.abc import Mapping
from typing import Any

from langchain.agents.structured_output import AutoStrategy
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from jsrepl.middleware.builtins.response_schemas import check_schema, parse_structured_result, wrap_as_object
from jsrepl.middleware.callee import Builtin, Execute
from jsrepl.middleware.compat.graph import Write
from jsrepl.middleware.compat.task_tool import build_response_format_config, is_task_tool, mark_refusal
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.runtime.builtins.option_rules import ANYTHING, TEXT, check_options
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult

MAX_TASKS_PER_CELL = 256

_USAGE = "Call task({description, subagentType, responseSchema?, label?})"
_RULES = {"description": TEXT, "subagentType": TEXT, "responseSchema": ANYTHING, "label": ANYTHING}


class Task(Builtin):
    """A call that gives a subagent's final text, or an answer that fits `responseSchema`."""

    function = tool_name = "task"
    max_calls_per_cell, untimed = MAX_TASKS_PER_CELL, True
    calls_model = True

    def __init__(self, concurrency: int) -> None:
        self.concurrency = concurrency
        self.declaration = f"""\
/** Runs a subagent that your `task` tool lists. Gives its text, or a value that fits `responseSchema` (JSON Schema). \
{concurrency} run concurrently, up to {self.max_calls_per_cell} per cell. */
task(args: {{ description: string, subagentType: string, responseSchema?, label? }}): Promise<any>"""

    def is_offered(self, registered: Mapping[str, BaseTool], visible: Mapping[str, object]) -> bool:
        return "task" in visible and is_task_tool(registered.get("task"))

    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        if not (arguments and isinstance(arguments[0], dict)) or (
            len(arguments) > 1 and isinstance(arguments[1], dict)
        ):
            raise BadArgumentsError(f"{_USAGE} with one object.")
        options = check_options(self.function, arguments[0], _RULES)
        description, kind, schema = map(options.get, ("description", "subagentType", "responseSchema"))
        if not (description and description.strip()) or kind is None:
            raise BadArgumentsError(f"{_USAGE}. description and subagentType are strings, and both are needed.")
        if schema is not None:
            check_schema(schema)
        label = str(options["label"]) if "label" in options else " ".join(description.split(maxsplit=60)[:60])[:60]
        return {"description": description, "subagent_type": kind}, {"schema": schema, "label": label}

    def build_event(self, call: InnerCall, phase: str) -> dict[str, Any]:
        about = {key: call.tool_call["args"].get(key) for key in ("subagent_type", "description")}
        return {"type": "subagent", "label": call.options["label"], **about}

    def get_configurable(self, call: InnerCall) -> dict[str, Any]:
        if (schema := call.options["schema"]) is None:
            return {}
        # The title becomes a tool's name.
        return build_response_format_config(AutoStrategy({**wrap_as_object(schema), "title": "subagent_response"}))

    def run(self, call: InnerCall, request: ToolCallRequest, execute: Execute) -> Operation[Any]:
        output = yield from execute(request)
        if request.tool_call["name"] == self.tool_name:
            mark_refusal(output)
        return output

    def filter_updates(self, writes: list[Write], before: Mapping[str, Any]) -> list[Write]:
        return _drop_unchanged_files(writes, before)

    def convert_result(self, call: InnerCall) -> CallResult:
        schema = call.options["schema"]
        return (
            CallResult("text", call.text) if schema is None else parse_structured_result(schema, call.text, "subagent")
        )


def _drop_unchanged_files(writes: list[Write], before: Mapping[str, Any]) -> list[Write]:
    """Drops unchanged files from `writes`. A subagent returns every file, which would undo concurrent writes."""
    files = before.get("files") or {}
    return [
        (key, {path: data for path, data in value.items() if files.get(path) != data})
        if key == "files" and isinstance(value, dict)
        else (key, value)
        for key, value in writes
    ]
