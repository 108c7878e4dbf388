"""The events that a step delivers to the worker, and the exceptions that abort a cell."""

# A kind, such as `timer` or `json`; the number of the timer or the call; a payload.
type Event = tuple[str, int, str]


class CellAbortedError(Exception):
    """Aborts a cell from outside its JavaScript. The worker must not be used again."""

    def __init__(self, error_type: str, detail: str = "", last_report: bytes | bytearray = b"") -> None:
        super().__init__(error_type, detail)
        self.error_type = error_type
        self.detail = detail
        self.last_report = last_report
        # The CPU time of the aborted step, if the worker reported it.
        self.cpu_seconds: float | None = None


class WorkerExitedError(CellAbortedError):
    """The worker's process ended for a reason other than a timeout."""

    def __init__(self, detail: str) -> None:
        super().__init__("WorkerCrashed", detail)
