import functools

import pytest
from langchain.agents.middleware import AgentMiddleware

from support.agents import Chat


class Bystander(AgentMiddleware):
    """Hooks that jsrepl has never seen, so every call must take the route through them."""

    def before_model(self, state, runtime):
        return None

    def after_model(self, state, runtime):
        return None


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.slow)], ids=["sync", "async"])
def asynchronous(request):
    return request.param


@pytest.fixture
def chat(asynchronous):
    """Makes conversations that run sync, then async."""
    return functools.partial(Chat, asynchronous=asynchronous)


@pytest.fixture(params=["direct", pytest.param("hooks", marks=pytest.mark.slow)])
def routed_chat(request, chat):
    """Makes conversations on each route, sync and async."""
    return chat if request.param == "direct" else functools.partial(chat, Bystander())
