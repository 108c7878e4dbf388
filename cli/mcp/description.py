"""The texts that the model reads: js_eval's description, the server's instructions, and what they leave to look up."""

from collections.abc import Sequence
from dataclasses import dataclass

from jsrepl.runtime.discovery.instructions import build_instructions
from jsrepl.runtime.discovery.listing import build_tool_listing
from jsrepl.runtime.session.options import ReplOptions
from jsrepl.runtime.toolsets.mcp.resources import READ_RESOURCE, offers_resources
from jsrepl.runtime.toolsets.mcp.upstream import Upstream
from jsrepl.runtime.toolsets.toolset import Toolset

_GUIDE_URI = "jsrepl://guide"
_HOW_TO_SEARCH = '`await jsrepl.search("keywords")` finds a tool and its signature.'
_MAX_NAME_LIST_CHARS = 400


@dataclass(frozen=True)
class Describer:
    """Describes a gateway as it is now. Each text that a client shows fits in `options.max_prompt_chars`."""

    upstreams: Sequence[Upstream]
    toolset: Toolset
    options: ReplOptions
    # Whether any call would be put to the user.
    has_approvals: bool

    def build_description(self) -> str:
        """Returns the guide or its summary, then the tools' signatures or names, then what else fits."""
        limit, guide = self.options.max_prompt_chars, self._build_guide()
        opening = f"Runs TypeScript{self._format_servers()}."
        if self.has_approvals:
            opening += " The user is asked about the calls that need approval."
        if any(map(offers_resources, self.upstreams)):
            opening += f" `await {READ_RESOURCE}(uri)` reads a resource; with no argument it lists them."
        parts = [opening, guide if len(guide) <= limit // 2 else self._build_summary()]
        capacity = limit - len(_join_parts(parts)) - 2
        parts.append(self._build_listing(capacity))
        for extra in [*self._list_start_failures(), *self._quote_instructions(limit)]:
            if len(_join_parts([*parts, extra])) <= limit:
                parts.append(extra)
        return _join_parts(parts)[:limit]

    def build_server_instructions(self) -> str:
        """Returns what some clients show the model before they load any tool's description."""
        search = f" In its code, {_HOW_TO_SEARCH}" if self.upstreams else ""
        opening = f"The tool js_eval runs TypeScript{self._format_servers()}.{search}"
        limit = self.options.max_prompt_chars
        return _join_parts([opening, *self._quote_instructions(limit - len(opening))])[:limit]

    def build_documents(self) -> dict[str, str]:
        """Returns the full texts that the description and the instructions refer to, by URI."""
        instructions = {_get_instructions_uri(upstream): upstream.catalog.instructions for upstream in self.upstreams}
        return {_GUIDE_URI: self._build_guide(), **instructions}

    def _format_servers(self) -> str:
        def format_name(upstream: Upstream) -> str:
            if upstream.connection_count:
                return upstream.name
            return f"{upstream.name} ({'unavailable' if upstream.has_started.is_set() else 'starting'})"

        names = ", ".join(map(format_name, self.upstreams))
        if len(names) > _MAX_NAME_LIST_CHARS:
            names = f"{names[:_MAX_NAME_LIST_CHARS].rpartition(', ')[0]}, …"
        return f" that calls the tools of these MCP servers: {names}" if names else ""

    def _build_guide(self) -> str:
        return build_instructions(
            self.options.limits,
            builtins=self.toolset.declarations,
            modules=self.options.modules,
            has_tools=bool(self.upstreams),
            max_ptc_calls=self.options.max_ptc_calls,
        )

    def _build_summary(self) -> str:
        lines = [
            "You see only what it logs and the value of its last expression, up to "
            f"{self.options.limits.max_result_chars} characters, so reduce data in code.",
            "Variables persist between calls. Top-level `await` works. There is no `fetch` or Node API.",
            "`display(x)` shows you an image.",
        ]
        if self.upstreams:
            lines.append("Each `tools.*` function is async, takes one object, and returns parsed data or text.")
        if self.toolset.declarations:
            lines.append(f"Async functions for files: {', '.join(self.toolset.declarations)}.")
        if self.options.modules:
            lines.append(f"`import` loads {', '.join(self.options.modules)}.")
        return " ".join([*lines, f'Full guide: `await {READ_RESOURCE}("{_GUIDE_URI}")`.'])

    def _build_listing(self, capacity: int) -> str:
        # The listing's own heading is not counted in its budget.
        budget = capacity
        while len(listing := build_tool_listing(self.toolset.specs, max_chars=max(budget, 0))) > capacity:
            if budget <= 0:
                return _HOW_TO_SEARCH
            budget -= len(listing) - capacity
        return listing or (_HOW_TO_SEARCH if self.upstreams else "")

    def _list_start_failures(self) -> list[str]:
        # A later crash is left to the reply, since a changed description invalidates the client's prompt cache.
        return [upstream.failure for upstream in self.upstreams if upstream.failure and not upstream.connection_count]

    def _quote_instructions(self, capacity: int) -> list[str]:
        """Returns each server's instructions, within `capacity` in all. A truncated one says where the rest is."""
        upstreams = [upstream for upstream in self.upstreams if upstream.catalog.instructions]
        quotations = []
        # What a short text leaves of its share goes to the longer ones.
        for index, upstream in enumerate(sorted(upstreams, key=lambda upstream: len(upstream.catalog.instructions))):
            share = capacity // (len(upstreams) - index) - 2
            text = f"The server {upstream.name!r} says: {upstream.catalog.instructions}"
            if len(text) > share:
                pointer = f'… Read the rest first: `await {READ_RESOURCE}("{_get_instructions_uri(upstream)}")`.'
                text = text[: max(share - len(pointer), 0)] + pointer
            quotations.append(text)
            capacity -= len(text) + 2
        return quotations


def _get_instructions_uri(upstream: Upstream) -> str:
    return f"jsrepl://instructions/{upstream.name}"


def _join_parts(parts: list[str]) -> str:
    return "\n\n".join(filter(None, parts))
