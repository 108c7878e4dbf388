"""The host's half of `crypto.subtle.digest`. The guest's half is js/web/subtle.js."""

import hashlib
from typing import Any

from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult

_ALGORITHMS = {"SHA-1": hashlib.sha1, "SHA-256": hashlib.sha256, "SHA-384": hashlib.sha384, "SHA-512": hashlib.sha512}


def handle_digest(arguments: list[Any]) -> CallResult:
    """Takes a list of algorithms and a list of bytes, and returns each digest in hex, with spaces between."""
    try:
        return CallResult.from_value(
            " ".join(_ALGORITHMS[name](data).hexdigest() for name, data in zip(*arguments, strict=True))
        )
    except KeyError, TypeError, ValueError:
        raise BadArgumentsError("Write await crypto.subtle.digest(algorithm, bytes).") from None
