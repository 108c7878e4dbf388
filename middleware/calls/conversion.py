"""Turns a call that a cell made into a tool call of the agent, and its final message into the cell's answer."""

from jsrepl.middleware.callee import Callee
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.runtime.host import HostCall
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult


def to_tool_call(requested: HostCall, callee: Callee) -> InnerCall:
    """Returns the call, with no id yet. Raises BadArgumentsError."""
    args, options = callee.parse_arguments(*requested.args)
    return InnerCall(requested.name, {"name": callee.tool_name, "args": args, "id": None, "type": "tool_call"}, options)


def to_call_result(call: InnerCall, callee: Callee) -> tuple[CallResult, str | None]:
    """Returns the result for the cell, and the error's message if it is one."""
    assert call.result is not None
    try:
        if call.result.status != "error":
            return callee.convert_result(call), None
        message = str(call.result.text)
    except ValueError as error:
        message = str(error)
    properties: dict[str, object] = {**_get_ran_property(call), **call.facts.get("error", {})}
    blocks = call.result.content if call.result.status == "error" and isinstance(call.result.content, list) else []
    if media := [block for block in blocks if isinstance(block, dict) and "base64" in block]:
        properties["_media"] = media
    if call.error_type == "TypeError" and properties.get("ran") is False:
        return BadArgumentsError(message).to_result(call.name), message
    return CallResult.from_tool_error(call.name, call.error_type, message, call.function, **properties), message


def _get_ran_property(call: InnerCall) -> dict[str, bool]:
    """Returns the error's `ran` property. It is absent for a tool that failed, which may have done part of its work."""
    outcome = call.facts.get("outcome")
    if outcome is None and call.executed is None:  # Review stopped it.
        return {"ran": False}
    return {"ran": True} if outcome == "succeeded" else {}
