"""Each private part that decides what code may call is changed in turn. The run must stop, with the clear error."""

import functools

import langchain.agents.factory
import pytest
from deepagents.middleware import subagents
from deepagents.middleware.summarization import SummarizationMiddleware
from langchain.agents.middleware import wrap_model_call

from jsrepl.middleware import CodeInterpreterMiddleware
from jsrepl.middleware.compat import token_counts
from jsrepl.middleware.compat.probing import UnsupportedReleaseError
from support.agents import Chat


@wrap_model_call
def create_later_middleware(request, handler):
    return handler(request)


def assert_stops(conversation):
    with pytest.raises(UnsupportedReleaseError):
        conversation.turn()
    assert conversation.model.prompts == []


@pytest.mark.parametrize("way", ["nested another way", "another function calls the model"])
def test_model_wrappers_that_are_chained_differently(monkeypatch, way):
    chain = langchain.agents.factory._chain_model_call_handlers

    def changed(wrappers):
        if way == "nested another way":
            first, second = wrappers
            return chain([lambda request, last: first(request, functools.partial(second, handler=last))])
        nest = chain(wrappers)
        return lambda request, last: nest(request, functools.partial(last))

    monkeypatch.setattr(langchain.agents.factory, "_chain_model_call_handlers", changed)
    assert_stops(Chat(CodeInterpreterMiddleware(), create_later_middleware, deep=False))


def test_a_fork_that_is_marked_differently(monkeypatch):
    conversation = Chat(CodeInterpreterMiddleware.from_config(enable_interpreter=True), deep=False)
    monkeypatch.delattr(subagents, "_FORKED_CONTEXT_KEY")
    assert_stops(conversation)


@pytest.mark.filterwarnings("ignore:.*is in beta")
@pytest.mark.parametrize("part", ["_catalog", "_supplied", "_asupplied"])
def test_a_tool_search_that_keeps_its_catalogue_elsewhere(monkeypatch, part):
    search = pytest.importorskip("langchain.agents.middleware.tool_search").ToolSearchMiddleware
    monkeypatch.delattr(search, part)
    assert_stops(Chat(CodeInterpreterMiddleware(ptc=True), search(), deep=False))


def test_a_summariser_that_counts_differently(monkeypatch):
    monkeypatch.setattr(SummarizationMiddleware, "_count_tokens", lambda self, request: 0)
    monkeypatch.setattr(token_counts, "_wrap_counting_method", token_counts._wrap_counting_method.__wrapped__)
    with pytest.raises(UnsupportedReleaseError):
        CodeInterpreterMiddleware(ptc=True, code_only=True)
