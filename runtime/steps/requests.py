"""The calls that a cell has requested. The host enforces the allowlist and the budgets, since the worker is
untrusted.
"""

import hashlib
import zlib
from collections import defaultdict

from jsrepl.runtime.host import LOCAL_PREFIX, CallOrigin, HostApi, HostCall
from jsrepl.runtime.steps.events import CellAbortedError
from jsrepl.runtime.steps.payloads import MAX_ARGUMENT_DEPTH, parse_arguments
from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.names import TOOL_PREFIX, find_closest_name
from jsrepl.runtime.transfer_quota import TransferQuota

RESULT_FUNCTION = f"{LOCAL_PREFIX}result"
DISPLAY_FUNCTION = f"{LOCAL_PREFIX}display"
MAX_DISPLAYS = 8
MAX_CALLS = 20_000
_PREVIEW_BYTES = 100


class Requests:
    """The calls that one cell has requested. A replay rebuilds the same object."""

    def __init__(self, api: HostApi, quota: TransferQuota) -> None:
        self.api = api
        self.quota = quota
        # Each call's function, and the start of its arguments.
        self._previews: list[tuple[str, bytearray]] = []
        # For each call, the number of earlier ones with the same function and arguments.
        self._occurrences: list[int] = []
        self._occurrence_counts: dict[tuple[str, int, int], int] = defaultdict(int)
        # Arguments of the calls that were not refused and are not local. The transfer quota bounds their size.
        self.arguments: dict[int, bytearray] = {}
        # Arguments of the calls that have no result yet.
        self.open_calls: dict[int, bytearray] = {}
        self.open_call_bytes = 0
        # Arguments of the calls of `display` that were accepted.
        self.displayed: list[bytearray] = []
        self._admitted: dict[str, int] = defaultdict(int)
        self._fingerprints: dict[int, str] = {}
        self._refusals: dict[int, CallResult] = {}

    def add(self, name: str, arguments: bytearray) -> int:
        """Returns the new call's id. Raises CellAbortedError when the cell has asked for far too many."""
        call_id = len(self._previews) + 1
        if call_id > MAX_CALLS:
            raise CellAbortedError("PTCCallBudgetExceeded", f"The cell asked for more than {MAX_CALLS:,} host calls.")
        name = name[:200]
        self._previews.append((name, arguments[: _PREVIEW_BYTES + 3]))
        key = name, len(arguments), zlib.crc32(arguments)
        self._occurrences.append(self._occurrence_counts[key])
        self._occurrence_counts[key] += 1
        self.open_calls[call_id] = arguments
        self.open_call_bytes += len(arguments)
        is_local = self.api.is_local(name)
        if refusal := self._check_local_call(name) if is_local else self._check_call(name, len(arguments)):
            self._refusals[call_id] = refusal
        elif not is_local:
            self.arguments[call_id] = arguments
        return call_id

    def get_name(self, call_id: int) -> str:
        return self._previews[call_id - 1][0]

    def is_local(self, call_id: int) -> bool:
        return self.api.is_local(self.get_name(call_id))

    def is_allowed(self, call_id: int) -> bool:
        return call_id not in self._refusals

    def get_origin(self, cell_id: str, call_id: int) -> CallOrigin:
        return CallOrigin(
            cell_id, self._get_fingerprint(call_id, self.arguments[call_id]), self._occurrences[call_id - 1]
        )

    def format_call(self, call_id: int) -> str:
        """Returns the call as the model sees it: `tools.pay({"amount":1})`."""
        return format_call_preview(*self._previews[call_id - 1])

    def close_call(self, call_id: int, *, failed: bool) -> None:
        arguments = self.open_calls.pop(call_id, None)
        if arguments is not None:
            self.open_call_bytes -= len(arguments)
            if not failed and self.get_name(call_id) == DISPLAY_FUNCTION:
                self.displayed.append(arguments)

    def prepare(self, call_id: int) -> HostCall | CallResult:
        """Returns the call to dispatch, or the error that refuses it."""
        if call_id in self._refusals:
            return self._refusals[call_id]
        name, text = self.get_name(call_id), self.open_calls[call_id]
        try:
            occurrence = self._occurrences[call_id - 1]
            return HostCall(
                call_id, name, parse_arguments(text), self.quota, self._get_fingerprint(call_id, text), occurrence
            )
        except RecursionError:
            reason = f"they are nested more than {MAX_ARGUMENT_DEPTH} deep"
        except ValueError as error:
            reason = str(error)
        return CallResult.from_error("RangeError", f"The arguments of {name} are refused: {reason}.", ran=False)

    def _get_fingerprint(self, call_id: int, arguments: bytearray) -> str:
        if call_id not in self._fingerprints:
            self._fingerprints[call_id] = hashlib.sha256(arguments).hexdigest()[:32]
        return self._fingerprints[call_id]

    def _check_local_call(self, name: str) -> CallResult | None:
        if name == DISPLAY_FUNCTION:
            self._admitted[name] += 1
            if self._admitted[name] > MAX_DISPLAYS:
                return CallResult.from_error("RangeError", f"One cell may display {MAX_DISPLAYS} images or files.")
        return None

    def _check_call(self, name: str, size: int) -> CallResult | None:
        if name not in self.api.function_set:
            # Searching is slow, and a loop can ask for thousands of names.
            message = (
                format_unavailable_message(name, self.api) if len(self._refusals) < 20 else f"{name} is not available."
            )
            return CallResult.from_error("TypeError", message, ran=False)
        family = "tools" if name.startswith(TOOL_PREFIX) else name
        budget = self.api.budgets.get(family)
        if budget is not None and self._admitted[family] >= budget:
            message = f"One cell may make {budget} calls to {family}. Do the rest in another cell."
            return CallResult.from_error("PTCCallBudgetExceeded", message, ran=False)
        self._admitted[family] += 1
        return self.quota.count_arguments(name, size)


def format_call_preview(name: str, arguments: bytes | bytearray) -> str:
    """Returns a call with the start of its `arguments`, which are a JSON list."""
    start = arguments[: _PREVIEW_BYTES + 3]
    is_truncated = len(start) > _PREVIEW_BYTES + 2
    displayed = exact_json.format_for_display(start[1 : -2 if is_truncated else -1].decode(errors="ignore"))
    return f"{name}({displayed}{'…' * is_truncated})"


def format_unavailable_message(name: str, api: HostApi) -> str:
    """Returns a message that `name` does not exist, with the closest name or a list of the available ones."""
    functions = {function.removeprefix(TOOL_PREFIX): function for function in api.functions}
    tools = [function for function in api.functions if function.startswith(TOOL_PREFIX)]
    if suggestion := find_closest_name(name.removeprefix(TOOL_PREFIX), functions):
        hint = f"Did you mean {functions[suggestion]}?"
    elif tools:
        hint = f"Available: {', '.join(tools[:20])}{', … (see Object.keys(tools))' * (len(tools) > 20)}."
    else:
        hint = "No tools can be called from code here."
    return f"{name} is not available. {hint}"
