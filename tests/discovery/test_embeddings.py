"""Search with `embeddings`, through a session and an agent. benchmarks/search.py measures a real model."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.embeddings import Embeddings
from langchain_core.tools import tool

from jsrepl import CodeInterpreterMiddleware, ReplSession
from support.agents import Chat

SEARCH = "(await jsrepl.search('%s', {limit: 1})).map(found => found.name)"


def get_weather():
    """Returns the forecast."""


def refund_order():
    """Returns a payment."""


class TopicModel(Embeddings):
    """Has one dimension for each of `topics`, and records the documents that it embeds."""

    def __init__(self, topics=(("weather", "umbrella"), ("refund", "money"))):
        self.topics, self.documents = topics, []

    def embed_query(self, text):
        return [float(any(word in text for word in topic)) for topic in self.topics]

    def embed_documents(self, texts):
        self.documents += texts
        return [self.embed_query(text) for text in texts]


def search_in_session(embeddings, query):
    with ReplSession(tools=[get_weather, refund_order], embeddings=embeddings) as session:
        return session.eval(SEARCH % query).value


def test_a_tool_is_found_without_a_shared_word():
    model = TopicModel()
    assert search_in_session(None, "money") == []
    assert (
        search_in_session(model, "money") == search_in_session(model.embed_documents, "money") == ["tools.refundOrder"]
    )
    middleware = CodeInterpreterMiddleware(ptc=True, embeddings=model)
    conversation = Chat(middleware, tools=[tool(get_weather), tool(refund_order)], deep=False)
    assert conversation.value(SEARCH % "money") == ["tools.refundOrder"]


def test_concurrent_and_later_sessions_embed_each_tool_once():
    model = TopicModel()
    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(search_in_session, [model] * 4, ["umbrella"] * 4))
    assert results == [["tools.getWeather"]] * 4
    assert model.documents == ["get weather: Returns the forecast.", "refund order: Returns a payment."]


def test_another_model_does_not_share_vectors():
    first, second = TopicModel(), TopicModel([("refund", "umbrella"), ("weather",)])
    assert search_in_session(first, "umbrella") == ["tools.getWeather"]
    assert search_in_session(second, "umbrella") == ["tools.refundOrder"]


@pytest.mark.parametrize("output", [ConnectionError(), None, [[1, 0]], [[1], [0, 1]], [[math.nan, 0]] * 2, ["a", "b"]])
def test_a_failure_falls_back_to_bm25_for_that_search_only(output, caplog):
    outputs = [output]

    def embed(texts):
        if not outputs:
            return TopicModel().embed_documents(texts)
        if isinstance(result := outputs.pop(), Exception):
            raise result
        return result

    assert search_in_session(embed, "payment") == ["tools.refundOrder"]
    assert "BM25 only" in caplog.text
    assert search_in_session(embed, "money") == ["tools.refundOrder"]


def test_an_async_function_is_refused():
    async def embed(texts): ...

    with pytest.raises(ValueError, match="synchronous function"):
        ReplSession(embeddings=embed)
