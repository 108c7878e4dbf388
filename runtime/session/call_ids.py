"""Stable ids of calls. The inputs of these digests are stored behaviour: a resumed call must get the same id."""

import hashlib
import json

from jsrepl.runtime.host import CallOrigin, HostCall

_to_json = json.JSONEncoder(default=str).encode


def compute_request_digest(request: HostCall) -> str:
    """Returns a digest of the function and the arguments of `request`."""
    return compute_digest(request.name, request.fingerprint)


def create_call_id(cell_id: str, request: HostCall) -> str:
    """Returns an id that does not depend on the call's number, which can shift when unsaved reads are repeated."""
    return derive_call_id(request.name, request.origin or CallOrigin(cell_id, request.fingerprint, request.occurrence))


def derive_call_id(function: str, origin: CallOrigin) -> str:
    return f"js_{compute_digest(origin.cell_id, compute_digest(function, origin.fingerprint), str(origin.occurrence))}"


def compute_digest(*parts: object) -> str:
    """Returns 32 hex digits. Long strings, such as a file's content, are hashed without being quoted."""
    state = hashlib.sha256()
    for part in parts:
        data = (part if isinstance(part, str) else _to_json(part)).encode(errors="surrogatepass")
        state.update(b"%d%s:" % (len(data), type(part).__name__.encode()))
        state.update(data)
    return state.hexdigest()[:32]


def compute_uuid_digest(*parts: object) -> str:
    """Returns `compute_digest` of `parts` in the format of a UUID."""
    digits = compute_digest(*parts)
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
