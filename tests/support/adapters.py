"""Agents of pydantic-ai and of the OpenAI Agents SDK behind one interface, with scripted models.

The prompt of a run is its script, so the model has no state and a run can be resumed by any process. Each step of a
script is one model response: a cell's code, the arguments of `js_eval`, a `[name, arguments]` call, or a tuple.
"""

__lazy_modules__ = [
    "agents",
    "agents.testing",
    "jsrepl.adapters.openai_agents",
    "jsrepl.adapters.pydantic_ai",
    "pydantic_ai",
    "pydantic_ai.models.function",
]

import asyncio
import base64
import dataclasses
import json

import agents
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from jsrepl.adapters.openai_agents import create_interpreter_tool
from jsrepl.adapters.pydantic_ai import CodeInterpreter

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")


@dataclasses.dataclass
class Run:
    """The outcome of a run: its tools' replies so far, its requests for approval, and its state as JSON."""

    replies: list
    pending: dict
    state: str
    native: object = None

    def approve_all(self):
        return dict.fromkeys(self.pending, True)


def encode_script(steps):
    def encode_call(call):
        return call if isinstance(call, list) else ["js_eval", {"code": call} if isinstance(call, str) else call]

    return json.dumps([[*map(encode_call, step if isinstance(step, tuple) else [step])] for step in steps])


class ScriptedAgent:
    """`tools` maps names to functions. A decision is True, or the message of a rejection."""

    def run(self, *steps, **options):
        return asyncio.run(self.arun(*steps, **options))

    def resume(self, state, decisions, **options):
        return asyncio.run(self.aresume(state, decisions, **options))


class PydanticAgent(ScriptedAgent):
    def __init__(self, tools=None, *, needs_approval=(), streamed=False, agent_options=None, **options):
        self._is_streamed = streamed
        self.user_error = pydantic_ai.UserError
        # What the model was sent in each request.
        self.requests = []
        agent_options = dict(agent_options or {})
        self.agent = pydantic_ai.Agent(
            FunctionModel(self._respond, stream_function=self._stream),
            output_type=[str, pydantic_ai.DeferredToolRequests],
            tools=[
                tool
                if isinstance(tool, pydantic_ai.Tool)
                else pydantic_ai.Tool(tool, name=name, requires_approval=name in needs_approval)
                for name, tool in (tools or {}).items()
            ],
            capabilities=[CodeInterpreter(**{"ptc": True, **options}), *agent_options.pop("capabilities", ())],
            **agent_options,
        )

    @property
    def prompt(self):
        return self.requests[-1].instructions

    def _respond(self, messages, info):
        self.requests.append(info)
        start, script = [
            (index, json.loads(part.content))
            for index, message in enumerate(messages)
            for part in message.parts
            if part.part_kind == "user-prompt" and isinstance(part.content, str)
        ][-1]
        step = sum(message.kind == "response" for message in messages[start:])
        if step == len(script):
            return pydantic_ai.ModelResponse([pydantic_ai.TextPart("Done.")])
        return pydantic_ai.ModelResponse(
            [pydantic_ai.ToolCallPart(*call, f"call_{step}_{index}") for index, call in enumerate(script[step])]
        )

    async def _stream(self, messages, info):
        for index, part in enumerate(self._respond(messages, info).parts):
            if part.part_kind == "text":
                yield part.content
            else:
                yield {index: DeltaToolCall(part.tool_name, part.args_as_json_str(), tool_call_id=part.tool_call_id)}

    async def arun(self, *steps, conversation_id=None, **options):
        return await self._execute(encode_script(steps), conversation_id=conversation_id, **options)

    async def aresume(self, state, decisions, **options):
        approvals = {
            call_id: pydantic_ai.ToolDenied(decision) if isinstance(decision, str) else decision
            for call_id, decision in decisions.items()
        }
        history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(state)
        results = pydantic_ai.DeferredToolResults(approvals=approvals, metadata=options.pop("metadata", {}))
        return await self._execute(None, message_history=history, deferred_tool_results=results, **options)

    async def _execute(self, prompt, **options):
        if self._is_streamed:
            async with self.agent.run_stream(prompt, **options) as result:
                output = await result.get_output()
        else:
            output = (result := await self.agent.run(prompt, **options)).output
        parts = [part for message in result.all_messages() for part in message.parts]
        return Run(
            [part.content for part in parts if part.part_kind == "tool-return"],
            {call.tool_call_id: (call.tool_name, call.args_as_dict()) for call in getattr(output, "approvals", ())},
            result.all_messages_json().decode(),
            result,
        )


class OpenAiAgent(ScriptedAgent):
    def __init__(self, tools=None, *, needs_approval=(), streamed=False, agent_options=None, **options):
        self._is_streamed = streamed
        self.user_error = agents.UserError
        function_tools = [
            tool
            if isinstance(tool, agents.FunctionTool)
            else agents.function_tool(tool, name_override=name, needs_approval=name in needs_approval)
            for name, tool in (tools or {}).items()
        ]
        interpreter = create_interpreter_tool(tools=function_tools, **options)
        self.prompt = interpreter.description
        self.model = ScriptedModel()
        self.agent = agents.Agent("Clerk", tools=[interpreter], model=self.model, **(agent_options or {}))
        self.model.enqueue(ModelStep.respond(self._respond))

    def _respond(self, call):
        self.model.enqueue(ModelStep.respond(self._respond))
        script = json.loads(call.input[0]["content"])
        step = sum(item.get("type") == "function_call" and item["call_id"].endswith("_0") for item in call.input)
        if step == len(script):
            return [assistant_message("Done.")]
        return [function_call(*item, call_id=f"call_{step}_{index}") for index, item in enumerate(script[step])]

    async def arun(self, *steps, **options):
        return await self._execute(encode_script(steps), **options)

    async def aresume(self, state, decisions, **options):
        state = await agents.RunState.from_string(self.agent, state)
        for item in state.get_interruptions():
            if (decision := decisions.get(item.call_id)) is True:
                state.approve(item)
            elif decision:
                state.reject(item, rejection_message=decision)
        return await self._execute(state, **options)

    async def _execute(self, prompt, conversation_id=None, config=None, **options):
        options["run_config"] = agents.RunConfig(tracing_disabled=True, group_id=conversation_id, **(config or {}))
        if self._is_streamed:
            result = agents.Runner.run_streamed(self.agent, prompt, **options)
            async for _ in result.stream_events():
                pass
        else:
            result = await agents.Runner.run(self.agent, prompt, **options)
        return Run(
            [item["output"] for item in result.to_input_list() if item.get("type") == "function_call_output"],
            {item.call_id: (item.name, json.loads(item.arguments)) for item in result.interruptions},
            result.to_state().to_string() if result.interruptions else "",
            result,
        )


ADAPTERS = {"pydantic-ai": PydanticAgent, "openai-agents": OpenAiAgent}
