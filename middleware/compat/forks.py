"""Tells a forked subagent, which inherits its parent's middleware, from the parent."""

from collections.abc import Mapping
from typing import Any

from deepagents.middleware import subagents

from jsrepl.middleware.compat.probing import UnsupportedReleaseError


def is_forked_subagent(state: Mapping[str, Any]) -> bool:
    """Raises UnsupportedReleaseError if deepagents no longer marks a fork's state as it did."""
    key = getattr(subagents, "_FORKED_CONTEXT_KEY", None)
    if not isinstance(key, str):
        raise UnsupportedReleaseError("how deepagents marks a forked subagent")
    return bool(state.get(key))
