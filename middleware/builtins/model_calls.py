"""`llm()`: one call of a chat model, with no tools and no history.

To the agent's middleware it is a call of a tool named `llm`, so it can be approved, counted and redacted by that name.
"""

import json
from collections.abc import Mapping
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.constants import TAG_NOSTREAM
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from pydantic import BaseModel

from jsrepl.middleware.builtins.response_schemas import check_schema, parse_structured_result, wrap_as_object
from jsrepl.middleware.callee import Builtin, Execute
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.runtime.builtins.option_rules import ANYTHING, check_options, split_text_and_options
from jsrepl.runtime.operations.driver import Operation, perform, run_async, run_sync
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult

type LlmOption = BaseChatModel | str | None

MAX_LLM_CALLS_PER_CELL = 1000

_SCHEMA_KEY = "__jsrepl_response_schema"
# LangChain's normalised finish reason, and where the integrations that set none put the provider's own.
_REASON_KEYS = ("normalized_finish_reason", "finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_TRUNCATED = {"length", "context_exceeded", "max_tokens", "model_context_window_exceeded", "incomplete"}
_WITHHELD = {
    *("refusal", "content_filter", "content_filtered", "guardrail_intervened"),
    *("safety", "recitation", "prohibited_content", "blocklist", "spii"),
}
_FAILED = {"error", "failed", "malformed_response", "malformed_function_call"}


class IncompleteAnswerError(Exception):
    """The model stopped before the end of its answer."""


class LlmInput(BaseModel):
    """What reviewers and middleware see of a call."""

    prompt: str


class Llm(Builtin):
    """A call that gives the model's text, or an answer that fits `responseSchema`."""

    function = tool_name = "llm"
    max_calls_per_cell, untimed = MAX_LLM_CALLS_PER_CELL, True
    calls_model = True
    declaration = f"""\
/** One call of a model that sees only `prompt`, to classify or extract. Gives its text, or a value that fits \
`responseSchema` (JSON Schema). Up to {MAX_LLM_CALLS_PER_CELL} calls per cell. */
llm(prompt: string, options?: {{ responseSchema? }}): Promise<any>"""

    def __init__(self, model: BaseChatModel | str, concurrency: int) -> None:
        if not isinstance(model, BaseChatModel | str) or model == "":
            raise ValueError(f'llm takes a chat model or its id, such as "anthropic:claude-haiku-4-5"; got {model!r}.')
        self.concurrency = concurrency
        self._model = init_chat_model(model) if isinstance(model, str) else model

        def ask(prompt: str, config: RunnableConfig) -> str:
            return run_sync(self._invoke_model(prompt, config))

        async def aask(prompt: str, config: RunnableConfig) -> str:
            return await run_async(self._invoke_model(prompt, config))

        tool = StructuredTool.from_function(ask, aask, self.tool_name, "Asks a model.", args_schema=LlmInput)
        self._tools = ToolNode([tool])

    def is_offered(self, registered: Mapping[str, BaseTool], visible: Mapping[str, object]) -> bool:
        return True

    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        prompt, options = split_text_and_options(arguments)
        if not (prompt and prompt.strip()):
            raise BadArgumentsError("Call llm(prompt), or llm(prompt, {responseSchema}), with some text as the prompt.")
        schema = check_options(self.function, options, {"responseSchema": ANYTHING}).get("responseSchema")
        if schema is not None:
            check_schema(schema)
        return {"prompt": prompt}, {"schema": schema}

    def select_tool_node(self, agent_tools: ToolNode, runtime: object) -> ToolNode:
        return self._tools

    def get_configurable(self, call: InnerCall) -> dict[str, Any]:
        return {_SCHEMA_KEY: call.options["schema"]}

    def run(self, call: InnerCall, request: ToolCallRequest, execute: Execute) -> Operation[Any]:
        return execute(request)

    def convert_result(self, call: InnerCall) -> CallResult:
        schema = call.options["schema"]
        return CallResult("text", call.text) if schema is None else parse_structured_result(schema, call.text, "model")

    def _invoke_model(self, prompt: str, config: RunnableConfig) -> Operation[str]:
        """Returns the answer's text, which is JSON if a shape was asked for."""
        model: Runnable[Any, Any] = self._model
        if (schema := config["configurable"][_SCHEMA_KEY]) is not None:
            response_format = {"description": "The answer.", **wrap_as_object(schema), "title": "response"}
            model = self._model.with_structured_output(response_format, include_raw=True)
        output = yield from perform(model.invoke, model.ainvoke, [HumanMessage(prompt)], {"tags": [TAG_NOSTREAM]})
        message: AIMessage = output if schema is None else output["raw"]
        _check_complete(message)
        if schema is None or output["parsed"] is None:
            return str(message.text)
        return json.dumps(output["parsed"], ensure_ascii=False)


def _check_complete(message: AIMessage) -> None:
    """Raises IncompleteAnswerError unless `message` is the model's whole answer."""
    metadata = message.response_metadata
    reasons = {str(metadata.get(key)).lower() for key in _REASON_KEYS}
    # OpenAI reports a refusal beside the content, with the finish reason "stop".
    if message.additional_kwargs.get("refusal") or any(block["type"] == "refusal" for block in message.content_blocks):
        reasons.add("refusal")
    if reasons & _TRUNCATED:
        raise IncompleteAnswerError("The answer was truncated at the model's token limit. Ask for less in one call.")
    if withheld := reasons & _WITHHELD:
        raise IncompleteAnswerError(f"The model's provider withheld the answer ({min(withheld)}).")
    # Any unknown reason is normalised to "other", even a compatible server's own word for a normal end.
    raw_reason = str(metadata.get("finish_reason")).lower()
    is_unexplained = "other" in reasons and (raw_reason == "other" or not (message.text or message.tool_calls))
    if reasons & _FAILED or is_unexplained or metadata.get("finish_state") == "suspended":
        reason = metadata.get("finish_reason") or min(reasons & _FAILED, default="other")
        raise IncompleteAnswerError(f"The model stopped before the end of its answer ({reason}). Call llm() again.")
