"""The path of every call from code, in every front end.

    validate --> authorize --> wait for concurrency limits --> transfer quota --> execute --> convert
        |            |                                               |                          ^
     TypeError       +--> suspended                              RangeError                     |
                     +-------------------------- rejected --------------------------------------+

Validation comes first, so that nobody is asked to approve a call that cannot run.
"""

import abc

from jsrepl.runtime.host import CallHandler, HostCall, Suspended
from jsrepl.runtime.operations.driver import Operation
from jsrepl.runtime.session.concurrency import ConcurrencyLimiter, ConcurrencyLimits
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult


class Dispatcher[CallT](CallHandler):
    """Takes the calls of one cell through the stages. A subclass supplies the stages, and its own type of call."""

    def __init__(self) -> None:
        self._admitted: dict[int, CallT | CallResult] = {}
        self._limiter = ConcurrencyLimiter()

    @abc.abstractmethod
    def get_tool_name(self, function: str) -> str | None:
        """Returns the name of the tool behind `function`, or None if the function is not available."""

    @abc.abstractmethod
    def validate(self, request: HostCall) -> CallT:
        """Returns the call that `request` stands for. Raises BadArgumentsError."""

    @abc.abstractmethod
    def get_concurrency_limits(self, call: CallT) -> ConcurrencyLimits: ...

    def on_admitted(self, calls: list[CallT]) -> None:
        """Receives the valid calls of one step, in order."""

    @abc.abstractmethod
    def authorize(self, call: CallT) -> Operation[bool | Suspended]:
        """Returns True to execute the call, False if it already has its result, or the reason to suspend it."""

    @abc.abstractmethod
    def execute(self, call: CallT) -> Operation[None]:
        """Runs the tool, and stores its result on `call`."""

    @abc.abstractmethod
    def convert_result(self, call: CallT) -> Operation[CallResult]:
        """Returns the value or the error that code receives."""

    def admit(self, requests: list[HostCall]) -> None:
        calls = []
        for request in requests:
            try:
                call = self._admitted[request.id] = self.validate(request)
            except BadArgumentsError as error:
                self._admitted[request.id] = error.to_result(self.get_tool_name(request.name))
            else:
                if limits := self.get_concurrency_limits(call):
                    self._limiter.enqueue(request.id, limits)
                calls.append(call)
        self.on_admitted(calls)

    def dispatch(self, request: HostCall) -> Operation[CallResult | Suspended]:
        call = self._admitted.pop(request.id)
        if isinstance(call, CallResult):
            return call
        result = None
        try:
            outcome = yield from self.run_stages(request, call)
            if isinstance(outcome, Suspended):
                return outcome
            # Counted as each call ends, so that a result over the quota is freed immediately.
            return request.quota.count_result(request.name, result := outcome)
        finally:
            request.quota.release(request.name, request.id, result)

    def run_stages(self, request: HostCall, call: CallT) -> Operation[CallResult | Suspended]:
        """Takes a valid call from authorization to its converted result."""
        try:
            permission = yield from self.authorize(call)
            if isinstance(permission, Suspended):
                return permission
            if permission:
                yield from self._limiter.wait_until_admitted(request.id)
                if refusal := (yield from request.quota.acquire(request.name, request.id)):
                    return refusal
                yield from self.execute(call)
        finally:
            self._limiter.release(request.id)
        return (yield from self.convert_result(call))
