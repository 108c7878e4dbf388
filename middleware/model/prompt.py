"""The text that the middleware adds to an agent's system message."""

from collections.abc import Collection, Container

from langchain_core.messages import SystemMessage

from jsrepl.middleware.settings import Settings
from jsrepl.middleware.tools.catalogue import Catalogue
from jsrepl.runtime.discovery.instructions import THREAD_LIFETIME, build_instructions
from jsrepl.runtime.discovery.listing import build_tool_listing
from jsrepl.runtime.tools.names import map_function_names

_LIFETIMES = {
    "thread": THREAD_LIFETIME,
    "turn": "Top-level variables, functions and classes persist until the user's next message, and may be redeclared.",
    "call": "Each cell starts empty: nothing persists between cells.",
}


def build_prompt(
    settings: Settings, catalogue: Catalogue, *, sent: Container[str], deferred: Container[str], inline: Collection[str]
) -> str:
    """Returns the instructions and the list of `tools.*`.

    The keywords are names of tools: those that the model is sent, those that are deferred, and those that a message
    describes. The last are left out, since they are sent that way so that the system message stays the same.
    """
    head = settings.system_prompt
    if head is None:
        head = build_instructions(
            settings.options.limits,
            tool_name=settings.tool_name,
            lifetime=_LIFETIMES[settings.mode],
            builtins={name: builtin.declaration for name, builtin in catalogue.builtins.items()},
            modules=settings.options.modules,
            has_tools=bool(catalogue.tools),
            max_ptc_calls=settings.options.max_ptc_calls,
            has_approvals=True,
        )
    listing = build_tool_listing(
        catalogue.specs.exclude(map_function_names(inline)),
        max_chars=settings.options.max_prompt_chars,
        described={function for function, name in catalogue.tools.items() if name in sent},
        deferred={function for function, name in catalogue.tools.items() if name in deferred},
        group_of=catalogue.specs.get_group,
    )
    return "\n\n".join(filter(None, [head, listing]))


def append_to_system_message(message: SystemMessage | None, text: str) -> SystemMessage:
    """Returns the system message with `text` at its end. If it ended with a cache breakpoint, it still does."""
    if message is None or not message.content:
        return SystemMessage(text)
    if isinstance(message.content, str):
        return message.model_copy(update={"content": f"{message.content}\n\n{text}"})
    *blocks, last = message.content
    block = {"type": "text", "text": f"\n\n{text}"}
    if isinstance(last, dict) and "cache_control" in last:
        last = dict(last)
        block["cache_control"] = last.pop("cache_control")
    return message.model_copy(update={"content": [*blocks, last, block]})
