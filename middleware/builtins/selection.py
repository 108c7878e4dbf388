"""Makes the built-in functions that the middleware's options give to code."""

from collections.abc import Collection

from jsrepl.middleware.builtins.file_calls import FallbackFileTools, create_file_call
from jsrepl.middleware.builtins.model_calls import Llm, LlmOption
from jsrepl.middleware.builtins.subagents import Task
from jsrepl.middleware.callee import Builtin
from jsrepl.runtime.builtins.file_functions import create_file_functions
from jsrepl.runtime.limits import DEFAULT_MEMORY_LIMIT

type FilesOption = bool | Collection[str]


def select_builtins(
    *,
    files: FilesOption,
    own_files: FallbackFileTools,
    subagents: bool,
    max_subagent_concurrency: int,
    llm: LlmOption = None,
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
) -> dict[str, Builtin]:
    """Returns the built-ins by function name, in the order of the prompt.

    Raises ValueError for a wrong `files` or `llm`.
    """
    functions = create_file_functions(memory_limit)
    if not (isinstance(files, bool) or (isinstance(files, Collection) and set(files) <= functions.keys())):
        raise ValueError(
            f'files takes True, False or a list of "listFiles", "readFile" and "writeFile"; got {files!r}.'
        )
    # By tool, so that `readRows` comes wherever `readFile` does, and `writeRows` with `writeFile`.
    tool_names = {functions[name].tool_name for name in (functions if files is True else files or ())}
    chosen: list[Builtin] = [
        create_file_call(function, own_files) for function in functions.values() if function.tool_name in tool_names
    ]
    if subagents:
        chosen.append(Task(max_subagent_concurrency))
    if llm is not None:
        chosen.append(Llm(llm, max_subagent_concurrency))
    return {item.function: item for item in chosen}
