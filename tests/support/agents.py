"""A real agent on a scripted model, driven one turn at a time through `invoke` or `ainvoke`."""

import asyncio
import json
import re
import uuid

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from support.scripted import ScriptedModel, create_cell, create_script

APPROVE = {"type": "approve"}
REJECT = {"type": "reject", "message": "not today"}


def create_edit(name, /, **args):
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


def create_input(*steps, **state):
    """An agent's input, which makes the model take these steps."""
    return {"messages": [HumanMessage(create_script(*steps))], **state}


def extract_result_text(reply):
    match = re.search(r"<result>(.*)</result>", reply, re.DOTALL)
    assert match, reply
    return match[1]


class Chat:
    """One conversation. Other keywords go to `create_deep_agent`, or to `create_agent` when `deep` is false."""

    def __init__(self, *middleware, deep=True, asynchronous=False, thread=None, model=None, **options):
        self.model = model or ScriptedModel()
        options.setdefault("checkpointer", InMemorySaver())
        self.agent = (create_deep_agent if deep else create_agent)(self.model, middleware=middleware, **options)
        self.config = {"configurable": {"thread_id": thread or uuid.uuid4().hex}}
        self.asynchronous = asynchronous
        self.output = {}

    def invoke(self, arguments, config=None, **options):
        """Runs the graph, and returns the tool results since the last user message."""
        if self.asynchronous:
            self.output = asyncio.run(self.agent.ainvoke(arguments, config or self.config, **options))
        else:
            self.output = self.agent.invoke(arguments, config or self.config, **options)
        return self.replies

    def turn(self, *steps, **state):
        return self.invoke(create_input(*steps, **state))

    def run(self, code, **state):
        """One turn of one cell. Returns its reply, or None when the run was interrupted."""
        return next(iter(self.turn(create_cell(code), **state)), None)

    def value(self, expression, **state):
        """The value of a JavaScript expression, as Python data."""
        return json.loads(extract_result_text(self.run(f"JSON.stringify({expression})", **state)))

    def resume(self, value):
        return self.invoke(Command(resume=value))

    def decide(self, *decisions):
        return self.resume({"decisions": list(decisions)})

    @property
    def messages(self):
        return self.output["messages"]

    @property
    def replies(self):
        start = max(index for index, message in enumerate(self.messages) if isinstance(message, HumanMessage))
        return [message.text for message in self.messages[start:] if isinstance(message, ToolMessage)]

    @property
    def interrupts(self):
        return self.output.get("__interrupt__", [])

    @property
    def requests(self):
        """The calls that wait for approval, as (name, args)."""
        return [
            (request["name"], request["args"])
            for pause in self.interrupts
            for request in pause.value["action_requests"]
        ]

    @property
    def state(self):
        return self.agent.get_state(self.config).values

    @property
    def files(self):
        return {path: data["content"] for path, data in self.state.get("files", {}).items()}

    @property
    def system_prompt(self):
        return self.model.prompts[-1][0].text
