"""Offers the servers' prompts to the client, each under its server's name."""

from collections.abc import Sequence

from mcp import MCPError, types

from jsrepl.runtime.toolsets.mcp.naming import assign_names
from jsrepl.runtime.toolsets.mcp.upstream import RequestFailedError, Upstream


def list_prompts(upstreams: Sequence[Upstream]) -> list[types.Prompt]:
    return [prompt.model_copy(update={"name": name}) for name, (_, prompt) in _index_prompts(upstreams).items()]


async def fetch_prompt(upstreams: Sequence[Upstream], params: types.GetPromptRequestParams) -> types.GetPromptResult:
    upstream, prompt = _find_prompt(upstreams, params.name)
    try:
        result = await upstream.send_request(lambda client: client.get_prompt(prompt.name, params.arguments))
    except RequestFailedError as error:
        raise MCPError(types.INTERNAL_ERROR, str(error)) from None
    return types.GetPromptResult(description=result.description, messages=result.messages)


async def complete_argument(upstreams: Sequence[Upstream], params: types.CompleteRequestParams) -> types.CompleteResult:
    """Returns the server's suggestions for an argument of a prompt, or none if it has none to give."""
    upstream, prompt = _find_prompt(upstreams, getattr(params.ref, "name", ""))
    reference, argument = types.PromptReference(name=prompt.name), params.argument.model_dump()
    others = params.context.arguments if params.context else None
    try:
        result = await upstream.send_request(lambda client: client.complete(reference, argument, others))
    except RequestFailedError, MCPError:
        return types.CompleteResult(completion=types.Completion(values=[]))
    return types.CompleteResult(completion=result.completion)


def _index_prompts(upstreams: Sequence[Upstream]) -> dict[str, tuple[Upstream, types.Prompt]]:
    prompts = {
        (upstream.name, name): (upstream, prompt)
        for upstream in upstreams
        for name, prompt in upstream.catalog.prompts.items()
    }
    return {name: prompts[pair] for pair, name in assign_names(prompts).items()}


def _find_prompt(upstreams: Sequence[Upstream], name: str) -> tuple[Upstream, types.Prompt]:
    if found := _index_prompts(upstreams).get(name):
        return found
    raise MCPError(types.INVALID_PARAMS, f"There is no prompt {name!r}.")
