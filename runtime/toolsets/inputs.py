"""The function through which a cell receives the `inputs` of `eval`."""

from collections.abc import Mapping, Sequence

from jsrepl.runtime.operations.driver import compute
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.toolsets.toolset import PreparedCall, Toolset

_FUNCTION = "$inputs"


class InputsToolset(Toolset):
    """Supplies `inputs` to the cell `binding_code`. Raises TypeError or ValueError if they are not named data."""

    functions = (_FUNCTION,)

    def __init__(self, inputs: Mapping[str, object]) -> None:
        if not isinstance(inputs, Mapping):
            raise TypeError(f"inputs takes a dict from variable names to data; got {type(inputs).__name__}.")
        self.names = [check_variable_name(name) for name in inputs]
        self.binding_code = f"let {{ {', '.join(self.names)} }} = await {_FUNCTION}()"
        self._result = CallResult.from_value(dict(inputs))

    def get_tool_name(self, function: str) -> str | None:
        return _FUNCTION if function == _FUNCTION else None

    def prepare_call(self, function: str, args: Sequence[object]) -> PreparedCall:
        return PreparedCall({}, lambda _: compute(0, lambda: self._result))


def check_variable_name(name: object) -> str:
    """Returns `name`. Raises ValueError if it is not a JavaScript identifier."""
    if not (isinstance(name, str) and name.replace("$", "_").isidentifier()):
        raise ValueError(f"{name!r} cannot be the name of a JavaScript variable.")
    return name
