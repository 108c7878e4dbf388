"""Sends what cells displayed in a form that this model's provider takes.

A provider that refuses a message refuses every later request too, since the message stays in the conversation. Only the
request changes here, so another model can still be sent the stored message as it is.
"""

from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage, ToolMessage

# For each kind of block, the fields of a model's profile that say whether it takes one at all, and from a tool.
_PROFILE_FIELDS = {"image": ("image_inputs", "image_tool_message"), "file": ("pdf_inputs", "pdf_tool_message")}


def adapt_displayed_blocks(model: object, messages: list[AnyMessage], tool_name: str) -> list[AnyMessage]:
    """Adapts displayed blocks to `model`.

    A block that the model cannot see becomes a note. One that it takes only from a user follows the replies.
    """
    profile = getattr(model, "profile", None) or {}
    # OpenAI's Chat Completions, and the many services that copy it, take only text from a tool.
    takes_only_text = not getattr(model, "use_responses_api", True)
    unsupported = {kind for kind, (at_all, _) in _PROFILE_FIELDS.items() if profile.get(at_all) is False}
    moved = {kind for kind, (_, field) in _PROFILE_FIELDS.items() if takes_only_text or profile.get(field) is False}
    if not ((unsupported or moved) and has_displayed_blocks(messages, tool_name)):
        return messages

    adapted: list[AnyMessage] = []
    moved_blocks: list[Any] = []
    for position, message in enumerate(messages, 1):
        if is_reply_with_blocks(message, tool_name):
            retained: list[Any] = []
            for block in message.content:
                kind = block.get("type") if isinstance(block, dict) else None
                if kind in unsupported:
                    retained.append(
                        create_text_block(f"[The displayed {kind} is left out, because this model cannot see one.]")
                    )
                else:
                    (moved_blocks if kind in moved else retained).append(block)
            message = message.model_copy(update={"content": retained})
        adapted.append(message)
        if moved_blocks and not (position < len(messages) and isinstance(messages[position], ToolMessage)):
            adapted.append(
                HumanMessage(
                    [create_text_block(f"[Displayed by {tool_name} above. This is not from the user.]"), *moved_blocks]
                )
            )
            moved_blocks = []
    return adapted


def has_displayed_blocks(messages: list[AnyMessage], tool_name: str) -> bool:
    # This scans the whole conversation on every model call. A type test is quicker than reading a Pydantic field.
    with_blocks = [item for item in messages if isinstance(item, ToolMessage) and type(item.content) is not str]
    return any(is_reply_with_blocks(message, tool_name) for message in with_blocks)


def is_reply_with_blocks(message: AnyMessage, tool_name: str) -> bool:
    return isinstance(message, ToolMessage) and message.name == tool_name and isinstance(message.content, list)


def create_text_block(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
