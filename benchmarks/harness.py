"""The contenders: the same real deep agent, scripted model and checkpointer around a different `js_eval`."""

import asyncio
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from deepagents import create_deep_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

BASELINE, OURS, PEER = CONTENDERS = "baseline", "jsrepl", "langchain-quickjs"
INTERFACES = "invoke", "ainvoke"
# The model sets `reuse_calls` for a cell that starts with this.
REUSE_MARKER = "// reuse_calls\n"

warnings.filterwarnings("ignore", message=".*beta")
_runner = asyncio.Runner()
run_async = _runner.run


def time_call(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class CellModel(BaseChatModel):
    """As the main agent it sends the user's message as a cell. As a subagent it takes as long as it is told to."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> CellModel:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        delay, result = _choose_response(messages[-1])
        if delay:
            time.sleep(delay)
        return result

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        delay, result = _choose_response(messages[-1])
        if delay:
            await asyncio.sleep(delay)
        return result


def _choose_response(last: BaseMessage) -> tuple[float, ChatResult]:
    delay, reply = 0.0, AIMessage("ok")
    if last.text.startswith("wait "):
        delay = float(last.text.split()[1])
    elif last.type != "tool":
        arguments = {"code": last.text, **({"reuse_calls": True} if last.text.startswith(REUSE_MARKER) else {})}
        reply = AIMessage("", tool_calls=[{"name": "js_eval", "args": arguments, "id": uuid.uuid4().hex}])
    return delay, ChatResult(generations=[ChatGeneration(message=reply)])


def make_tool(name: str, function: Any, interface: str) -> BaseTool:
    """A tool in the form that suits the interface."""
    tool = StructuredTool.from_function(function, name=name, description="A tool.")
    if interface == "ainvoke":

        async def coroutine(**arguments: Any) -> Any:
            return function(**arguments)

        tool.coroutine = coroutine
    return tool


def _do_nothing(code: str) -> str:
    # Not empty, which deepagents would skip more quickly in every later turn.
    return "<result>0</result>"


class Agent:
    """`options` go to the interpreter middleware, which may call all of `tools`."""

    def __init__(
        self,
        contender: str,
        interface: str = "ainvoke",
        *,
        tools: Sequence[BaseTool] = (),
        middleware: Sequence[Any] = (),
        checkpointer: Any = None,
        backend: Any = None,
        **options: Any,
    ) -> None:
        self.contender, self.interface = contender, interface
        self.checkpointer = checkpointer or InMemorySaver()
        if contender == BASELINE:
            tools = [*tools, make_tool("js_eval", _do_nothing, interface)]
        else:
            if contender == OURS:
                from jsrepl.middleware import CodeInterpreterMiddleware
            else:
                from langchain_quickjs import CodeInterpreterMiddleware
            if tools:
                options["ptc"] = [tool.name for tool in tools]
            middleware = [CodeInterpreterMiddleware(tool_name="js_eval", **options), *middleware]
        self.graph = create_deep_agent(
            CellModel(), tools, middleware=middleware, checkpointer=self.checkpointer, backend=backend
        )

    def start_conversation(self, thread: str | None = None) -> Conversation:
        return Conversation(self, thread or uuid.uuid4().hex)


class Conversation:
    def __init__(self, agent: Agent, thread: str) -> None:
        self._agent = agent
        self._config = {"configurable": {"thread_id": thread}}
        self.reply = ""

    def run_turn(self, code: str, expect: str = "<result") -> float:
        """The seconds that one turn of one cell takes. A reply without `expect` in it is an error."""
        if self._agent.interface == "ainvoke":
            return run_async(self.arun_turn(code, expect))
        start = time.perf_counter()
        return self._check_reply(start, self._agent.graph.invoke({"messages": [("user", code)]}, self._config), expect)

    async def arun_turn(self, code: str, expect: str = "<result") -> float:
        start = time.perf_counter()
        return self._check_reply(
            start, await self._agent.graph.ainvoke({"messages": [("user", code)]}, self._config), expect
        )

    def _check_reply(self, start: float, output: dict[str, Any], expect: str) -> float:
        seconds = time.perf_counter() - start
        self.reply = output["messages"][-2].text
        if self._agent.contender != BASELINE and expect not in self.reply:
            raise RuntimeError(f"{self._agent.contender} gave {self.reply[:500]!r}, without {expect!r}")
        return seconds
