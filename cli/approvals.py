"""Asks the person at the terminal about each gated call. Only a yes lets one run."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from jsrepl.cli.progress import show_block

_MAX_VALUE_CHARS = 2000


class Approver:
    """Asks on the terminal about each gated call, until the person approves them all."""

    def __init__(self) -> None:
        self._approves_all = False

    def review_request(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the resume value for one of LangChain's approval requests."""
        return {"decisions": [self._ask_about_action(action) for action in request["action_requests"]]}

    def _ask_about_action(self, action: Mapping[str, Any]) -> dict[str, str]:
        if self._approves_all:
            return {"type": "approve"}
        _show_action(action, _MAX_VALUE_CHARS)
        if not sys.stdin.isatty():
            print("Refused, as there is no terminal to ask on. -y approves every call.", file=sys.stderr)
            return {"type": "reject", "message": "This call needs approval, and there is no terminal to ask on."}
        while True:
            print("Allow it? [y]es, [N]o, [a]ll from now on, [s]how it whole: ", end="", file=sys.stderr, flush=True)
            match sys.stdin.readline().strip().lower():
                case "y" | "yes":
                    return {"type": "approve"}
                case "a" | "all":
                    self._approves_all = True
                    return {"type": "approve"}
                case "" | "n" | "no":
                    return {"type": "reject", "message": "The user refused this call."}
                case "s" | "show":
                    _show_action(action, sys.maxsize)


def _show_action(action: Mapping[str, Any], limit: int) -> None:
    lines = []
    for name, value in action["args"].items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if len(text) > limit:
            text = f"{text[:limit]}… ({len(text) - limit:,} more characters)"
        # Indented, so that a line of one argument cannot pass for another argument.
        lines.append(f"{name}: {text}".replace("\n", "\n    "))
    show_block(f"{action['name']} needs approval", "\n".join(lines))
