"""Runs TypeScript cells in QuickJS, contains them, and records them so that any process can continue."""

# The middleware needs none of these.
__lazy_modules__ = [
    "jsrepl.runtime.session.audit.offline",
    "jsrepl.runtime.session.repl_session",
    "jsrepl.runtime.session.toolset_dispatcher",
    "jsrepl.runtime.toolsets.functions",
]

from jsrepl.runtime.result import Attachment, Call, CellError, CellResult, CellStats
from jsrepl.runtime.session.approvals import Reject
from jsrepl.runtime.session.audit.cell_record import CallRecord, CellRecord
from jsrepl.runtime.session.audit.offline import replay_cell
from jsrepl.runtime.session.repl_session import ReplSession
from jsrepl.runtime.session.stores.errors import SessionBusyError, StoreError
from jsrepl.runtime.session.toolset_dispatcher import get_current_call
from jsrepl.runtime.toolsets.functions import Tool

__all__ = [
    "Attachment",
    "Call",
    "CallRecord",
    "CellError",
    "CellRecord",
    "CellResult",
    "CellStats",
    "Reject",
    "ReplSession",
    "SessionBusyError",
    "StoreError",
    "Tool",
    "get_current_call",
    "replay_cell",
]
