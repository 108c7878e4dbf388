"""The token that stops a cell from starting more calls."""


class CancellationToken:
    """Cancellation is permanent. Calls that are already running continue to their end."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self.error: Exception | None = None  # The first error passed to `cancel`, which ends the run.

    def cancel(self, error: Exception | None = None) -> None:
        self.error = self.error or error
        self.is_cancelled = True
