"""Plain Python functions, sync or async, as a toolset."""

__lazy_modules__ = ["jsrepl.runtime.tools.functions"]

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from jsrepl.runtime.limits import check_flag
from jsrepl.runtime.operations.background_loop import BackgroundLoop
from jsrepl.runtime.operations.driver import Operation, run_on_thread
from jsrepl.runtime.operations.threads import CallThreads
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.tools.functions import FunctionTool
from jsrepl.runtime.tools.names import map_function_names
from jsrepl.runtime.tools.spec import ToolSpec
from jsrepl.runtime.toolsets.toolset import PreparedCall, Toolset, validate_json_arguments

type ToolsOption = Mapping[str, Callable[..., Any] | Tool] | Iterable[Callable[..., Any] | Tool]

# The package of a framework's tool class, and what gives code such a tool under that framework's rules.
_ADAPTERS = {
    "langchain_core": "jsrepl.CodeInterpreterMiddleware",
    "pydantic_ai": "jsrepl.adapters.pydantic_ai.CodeInterpreter",
    "agents": "jsrepl.adapters.openai_agents.create_interpreter_tool",
}


@dataclasses.dataclass(frozen=True)
class Tool:
    """A sync or async function, with what its annotations and docstring cannot say.

    With `input_schema`, a JSON Schema of an object, the function gets that object's fields as keyword arguments.
    A `read_only` tool has no side effects, so its calls may be repeated.
    """

    name: str
    function: Callable[..., Any]
    description: str | None = None
    input_schema: Mapping[str, Any] | None = None
    output_schema: Mapping[str, Any] | None = None
    read_only: bool = False

    def __post_init__(self) -> None:
        _refuse_framework_tool(self.function)
        if not (isinstance(self.name, str) and self.name and callable(self.function)):
            raise TypeError(f"Tool takes a name and then a function; got {self.name!r:.100}, {self.function!r:.100}.")
        if not all(isinstance(schema, Mapping | None) for schema in (self.input_schema, self.output_schema)):
            raise TypeError(f"The schemas of the tool {self.name!r} must be JSON Schemas, as dicts.")
        check_flag("read_only", self.read_only)


class _ToolBinder:
    """The spec of one tool, and the binding of its arguments."""

    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self.is_async = inspect.iscoroutinefunction(tool.function)
        self._annotated = FunctionTool(tool.name, tool.function) if tool.input_schema is None else None

    @functools.cached_property
    def spec(self) -> ToolSpec:
        tool = self._tool
        if self._annotated:
            spec = self._annotated.spec
        else:
            spec = ToolSpec(tool.name, inspect.getdoc(tool.function) or "", tool.input_schema or {})
        description = spec.description if tool.description is None else tool.description
        return dataclasses.replace(
            spec, description=description, returns=tool.output_schema or spec.returns, read_only=tool.read_only
        )

    def bind_arguments(self, args: Sequence[object]) -> tuple[dict[str, Any], Callable[[], Any]]:
        if self._annotated:
            return self._annotated.bind_arguments(args)
        named = validate_json_arguments(self.spec, args)
        return named, functools.partial(self._tool.function, **named)


class FunctionToolset(Toolset):
    """Offers each function as `tools.<name>`. A function is inspected only when it is first called or described."""

    def __init__(self, tools: ToolsOption) -> None:
        self._tools = _index_by_name(tools)
        self._names = map_function_names(self._tools)
        self._get_tool = functools.cache(functools.partial(_create_binder, self._names, self._tools))
        self._loop = BackgroundLoop()
        self.functions = tuple(self._names)
        self.specs = _LazyFunctionSpecs(self._names, self._get_tool)
        self.read_only = frozenset(function for function, name in self._names.items() if self._tools[name].read_only)

    def get_tool_name(self, function: str) -> str | None:
        return self._names.get(function)

    def prepare_call(self, function: str, args: Sequence[object]) -> PreparedCall:
        try:
            binder = self._get_tool(function)
            named_args, invoke = binder.bind_arguments(args)
        except BadArgumentsError:
            raise
        except Exception as error:  # From a validator of the user's.
            raise BadArgumentsError(f"{function} did not run. {type(error).__name__}: {error}") from error
        return PreparedCall(named_args, functools.partial(self._run, self._names[function], binder.is_async, invoke))

    def _run(self, name: str, is_async: bool, invoke: Callable[[], Any], threads: CallThreads) -> Operation[object]:
        def call_function() -> object:
            try:
                return invoke()
            except StopIteration as error:  # Neither a generator nor an asyncio future can carry it.
                return CallResult.from_exception(name, error)

        value = call_function() if is_async else (yield from run_on_thread(threads, call_function))
        return (yield from self._loop.await_result(value)) if inspect.isawaitable(value) else value

    def cancel_calls(self) -> None:
        self._loop.cancel_all()

    def close(self) -> None:
        self._loop.close()


def _refuse_framework_tool(value: object) -> None:
    for kind in type(value).__mro__:
        if "Tool" in kind.__name__ and (adapter := _ADAPTERS.get(kind.__module__.partition(".")[0])):
            raise TypeError(
                f"A {type(value).__name__} of {kind.__module__.partition('.')[0]} cannot be a session's tool, because "
                f"running it outside its framework would skip its approval and hooks. Use {adapter}."
            )


def _index_by_name(tools: ToolsOption) -> dict[str, Tool]:
    if isinstance(tools, str) or not isinstance(tools, Iterable):
        raise TypeError(f"tools must be a list of functions, or a dict of them by name; got {type(tools).__name__}")
    indexed: dict[str, Tool] = {}
    for key, tool in tools.items() if isinstance(tools, Mapping) else enumerate(tools):
        _refuse_framework_tool(tool)
        if not (isinstance(tool, Tool) or callable(tool)):
            raise TypeError(f"tools[{key!r}] must be a function; got {type(tool).__name__}")
        own_name = tool.name if isinstance(tool, Tool) else getattr(tool, "__name__", "<lambda>")
        name = key if isinstance(key, str) else own_name
        if name == "<lambda>" or name in indexed:
            raise ValueError(f'tools[{key!r}] has no unique name. Pass a dict, as in tools={{"name": function}}.')
        indexed[name] = dataclasses.replace(tool, name=name) if isinstance(tool, Tool) else Tool(name, tool)
    return indexed


def _create_binder(names: Mapping[str, str], tools: Mapping[str, Tool], function: str) -> _ToolBinder:
    return _ToolBinder(tools[names[function]])


class _LazyFunctionSpecs(Mapping[str, ToolSpec]):
    """The tools' specs by `tools.<name>`, each made when it is first asked for."""

    def __init__(self, names: Mapping[str, str], tool: Callable[[str], _ToolBinder]) -> None:
        self._names = names
        self._tool = tool

    def __getitem__(self, function: str) -> ToolSpec:
        return self._tool(function).spec

    def __contains__(self, function: object) -> bool:
        return function in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
