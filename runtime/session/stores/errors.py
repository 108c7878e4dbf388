"""The errors of session stores."""


class StoreError(RuntimeError):
    """A store could not be read or written. Nothing that was stored before is lost."""


class SessionBusyError(StoreError):
    """Another process is running a cell in this session, or has changed the session meanwhile."""
