"""OpenTelemetry spans for a session's cells and calls, following the semantic conventions for generative AI."""

import os
import sys
from typing import Any

from jsrepl.runtime.result import Call, CellResult
from jsrepl.runtime.tools import exact_json
from jsrepl.runtime.tools.call_result import CallResult

_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_MAX_CONTENT_CHARS = 10_000


def start_cell_span(cell_id: str, code: str | None) -> CellSpan | None:
    """Starts the span of one run of a cell, or returns None if nothing records it. `code` is None for a resume."""
    # A program that has set a tracer provider has imported this module, and no other program should pay for it.
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return None
    tracer = trace.get_tracer("jsrepl")
    span = tracer.start_span("jsrepl.cell", attributes={"jsrepl.cell.id": cell_id, "jsrepl.cell.resumed": code is None})
    return CellSpan(trace, tracer, span, code) if span.is_recording() else None


class CellSpan:
    """A cell's span, and the spans of its running calls. Code, arguments, results and messages are opt-in."""

    def __init__(self, trace: Any, tracer: Any, span: Any, code: str | None) -> None:
        self._trace, self._tracer, self._span = trace, tracer, span
        self._captures_content = os.environ.get(_CAPTURE_VARIABLE, "").lower() in (
            "true",
            "span_only",
            "span_and_event",
        )
        self._call_spans: dict[str, Any] = {}
        self._set_content(span, "jsrepl.cell.code", code)

    def start_call(self, call: Call) -> None:
        """Starts a call's span, and makes it current. Each call has a context of its own, so none is restored."""
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
            "jsrepl.cell.id": call.cell_id,
        }
        parent = self._trace.set_span_in_context(self._span)
        span = self._tracer.start_span(f"execute_tool {call.name}", parent, attributes=attributes)
        self._call_spans[call.id] = span
        if self._captures_content:
            self._set_content(span, "gen_ai.tool.call.arguments", exact_json.dumps(call.args))
        sys.modules["opentelemetry.context"].attach(self._trace.set_span_in_context(span))

    def end_call(self, call: Call, result: CallResult) -> None:
        if span := self._call_spans.pop(call.id, None):
            self._set_content(span, "gen_ai.tool.call.result", result.payload)
            self._end_span(span, exact_json.loads(result.payload)["name"] if result.kind == "error" else None)

    def end(self, result: CellResult | None) -> None:
        """Ends the cell's span, and those of calls with no result. `result` is None if the run was interrupted."""
        for span in [*self._call_spans.values()]:
            self._end_span(span, None if result and result.pending_calls else "Cancelled")
        self._call_spans.clear()
        if result:
            self._span.set_attribute("jsrepl.cell.pending_calls", len(result.pending_calls))
            self._set_content(self._span, "jsrepl.cell.reply", result.reply if self._captures_content else None)
        self._end_span(self._span, "Cancelled" if result is None else result.error.type if result.error else None)

    def _set_content(self, span: Any, key: str, text: str | None) -> None:
        if self._captures_content and text is not None:
            span.set_attribute(key, text[:_MAX_CONTENT_CHARS])

    def _end_span(self, span: Any, error_type: str | None) -> None:
        if error_type:
            span.set_attribute("error.type", error_type[:100])
            span.set_status(self._trace.StatusCode.ERROR)
        span.end()
