"""A call handler made of plain functions, for tests that drive the evaluator directly."""

from jsrepl.runtime.host import CallHandler


class FunctionHandler(CallHandler):
    def __init__(self, dispatch, save_draft=lambda records, answered_ids: None):
        self._dispatch = dispatch
        self._save_draft = save_draft

    def dispatch(self, request):
        yield from ()
        return self._dispatch(request)

    def save_draft(self, records, answered_ids):
        yield from ()
        self._save_draft(records, answered_ids)
