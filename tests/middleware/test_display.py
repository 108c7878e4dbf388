"""What a model is sent for `display`, in the forms that providers take."""

import base64

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from jsrepl import CodeInterpreterMiddleware
from support.agents import APPROVE, Chat
from support.media import create_image, create_pdf
from support.scripted import ScriptedModel, create_cell, follow_script

PNG = base64.b64encode(create_image()).decode()
SHOW = "display(await tools.readMedia());"


@tool
def read_media() -> dict:
    """Answers as the official filesystem server does."""
    return {"content": [{"type": "image", "data": PNG, "mimeType": "image/png"}]}


@tool
def pay() -> str:
    """Pays."""
    return "paid"


class ChatCompletions(ScriptedModel):
    use_responses_api: bool | None = None


def create_chat(model=None, **options):
    return Chat(CodeInterpreterMiddleware(ptc=True), tools=[read_media, pay], model=model, **options)


def get_block_kinds(message):
    return [block["type"] for block in message.content_blocks]


def test_an_image_outlasts_a_pause_and_is_never_in_an_error():
    agent = create_chat(interrupt_on={"pay": True})
    agent.run(f"{SHOW} await tools.pay()")
    agent.decide(APPROVE)
    assert agent.model.prompts[-1][-1].content[1] == {"type": "image", "base64": PNG, "mime_type": "image/png"}
    assert "A cell that fails displays nothing" in agent.run(f"await {SHOW} null.x")
    reply = agent.model.prompts[-1][-1]
    assert (reply.status, get_block_kinds(reply)) == ("error", ["text"])


@pytest.mark.parametrize(
    ("kind", "profile"),
    [(ChatCompletions, None), (ScriptedModel, {"image_tool_message": False})],
    ids=["api", "profile"],
)
def test_a_provider_that_takes_only_text_from_tools_gets_the_image_after_them(kind, profile):
    agent = create_chat(
        kind(profile=profile, respond=lambda sent: follow_script(sent) if len(sent) < 3 else "done"), deep=False
    )
    agent.turn([create_cell(SHOW), create_cell("1")])
    sent = [(type(message), get_block_kinds(message)) for message in agent.model.prompts[-1][-3:]]
    assert sent == [(ToolMessage, ["text"]), (ToolMessage, ["text"]), (HumanMessage, ["text", "image"])]
    assert [get_block_kinds(message) for message in agent.messages[-3:]] == [["text", "image"], ["text"], ["text"]]


def test_a_model_that_cannot_see_images_gets_a_note():
    agent = create_chat(ScriptedModel(profile={"image_inputs": False}), deep=False)
    agent.run(SHOW)
    reply = agent.model.prompts[-1][-1]
    assert get_block_kinds(reply) == ["text", "text"]
    assert "this model cannot see one" in reply.text


def create_block(data):
    kind, mime_type = ("file", "application/pdf") if data.startswith(b"%PDF") else ("image", "image/png")
    return {"type": kind, "base64": base64.b64encode(data).decode(), "mime_type": mime_type}


@pytest.mark.slow
def test_only_the_newest_images_are_sent(chat):
    conversation = chat(CodeInterpreterMiddleware(ptc=True), tools=[read_media], deep=False)
    conversation.turn(*[create_cell(f"for (let n = 0; n < 8; n++) await {SHOW}")] * 3)
    first, *later = [message for message in conversation.model.prompts[-1] if isinstance(message, ToolMessage)]
    assert get_block_kinds(first) == [*["text"] * 5, *["image"] * 4]
    assert "Display it again" in first.text
    assert [get_block_kinds(message).count("image") for message in later] == [8, 8]
    assert sum(get_block_kinds(message).count("image") for message in conversation.messages) == 24


@pytest.mark.parametrize(
    ("from_user", "displayed", "expected"),
    [
        pytest.param([], [create_image() + bytes(3_700_000)] * 5, "--+++", marks=pytest.mark.slow),
        ([create_image()] * 19, [create_image(), create_image(), create_pdf(1)], "-++"),
        ([create_pdf(10)], [create_pdf(50), create_pdf(45), create_pdf(45)], "-++"),
        ([], [create_pdf(1)] * 6, "-+++++"),
        ([], [create_image(), create_image(10, 9000), create_image()[:12], create_pdf(101), b"%PDF-"], "+----"),
    ],
    ids=["bytes", "images of the user", "pages", "files", "stored blocks that providers refuse"],
)
def test_a_request_stays_within_each_limit(from_user, displayed, expected):
    agent = create_chat(deep=False)
    history = [
        HumanMessage(["Look.", *map(create_block, from_user)]),
        AIMessage("", tool_calls=[{"id": "1", **create_cell(SHOW)}]),
        ToolMessage([*map(create_block, displayed)], tool_call_id="1", name="js_eval"),
    ]
    agent.invoke({"messages": history})
    *_, question, _, reply = agent.model.prompts[-1]
    assert "".join("-" if block["type"] == "text" else "+" for block in reply.content) == expected
    assert question.content == history[0].content
