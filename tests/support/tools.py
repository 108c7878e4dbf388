"""Tools of the kinds that agents have, which write down each time that they really run."""

import operator
from collections import Counter
from typing import Annotated, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.types import Command, interrupt

SCORES = {"ash": 3, "birch": 9, "cedar": 5}


class ShopState(AgentState):
    basket: NotRequired[Annotated[list[str], operator.add]]
    owner: NotRequired[str]


class Shop(AgentMiddleware):
    """Gives an agent the tools, and the state that they use. `log` may be any list-like."""

    state_schema = ShopState

    def __init__(self, log=None):
        self.log = log = [] if log is None else log
        tries = Counter()

        def reply(runtime, text, **update):
            return Command(update={"messages": [ToolMessage(text, tool_call_id=runtime.tool_call_id)], **update})

        @tool
        def get_score(team: str) -> dict:
            """A team's score."""
            log.append(f"score {team}")
            return {"team": team, "score": SCORES[team]}

        @tool
        def pay(amount: int) -> str:
            """Pays."""
            log.append(f"pay {amount}")
            return f"paid {amount}"

        @tool
        def contact(name: str) -> dict:
            """A customer's details."""
            log.append(f"contact {name}")
            return {"email": f"{name}@example.com"}

        @tool
        def flaky(key: str) -> str:
            """Fails twice for each key."""
            log.append(f"flaky {key}")
            tries[key] += 1
            if tries[key] < 3:
                raise ConnectionError("line dropped")
            return f"{key} at last"

        @tool
        def sold_out(item: str) -> str:
            """Reports a failure to the model."""
            raise ToolException(f"no {item} left")

        sold_out.handle_tool_error = True

        @tool
        def ask(question: str) -> str:
            """Asks the user twice."""
            result = f"{interrupt(question)} and {interrupt(question + ' again')}"
            log.append(f"{question}: {result}")
            return result

        @tool
        def add_item(item: str, runtime: ToolRuntime) -> Command:
            """Adds to the basket."""
            return reply(runtime, f"had {len(runtime.state.get('basket', []))}", basket=[item])

        @tool
        def set_owner(name: str, runtime: ToolRuntime) -> Command:
            """Replaces the owner."""
            return reply(runtime, f"was {runtime.state.get('owner')}", owner=name)

        self.tools = [get_score, pay, contact, flaky, sold_out, ask, add_item, set_owner]
