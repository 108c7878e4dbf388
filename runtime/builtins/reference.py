"""What `jsrepl.describe` gives for a built-in function: its declaration and its options."""

from jsrepl.runtime.builtins.file_functions import create_file_functions
from jsrepl.runtime.host import HostApi

_FILE_DETAILS = {
    "listFiles": "Lists one directory, without recursion or wildcards.",
    "writeFile": "Creates or replaces the file, with a string as UTF-8.",
    "readRows": "Gives one object a row. `offset` and `limit` count rows. A workbook's date is an ISO string.",
    "writeRows": (
        "Creates or replaces the whole file, so pass every sheet in one call. Options are the third argument. "
        "In .xlsx, a Date is a date cell in UTC, and a string is always text."
    ),
}
_MODEL_FUNCTIONS = {
    "task": """\
/** Runs a subagent. Gives its text, or a value that fits `responseSchema` (JSON Schema). `label` names it in events. */
task(args: { description: string, subagentType: string, responseSchema?: object, label?: string }): Promise<any>""",
    "llm": """\
/** One call of a model that sees only `prompt`. Gives its text, or a value that fits `responseSchema` (JSON Schema). */
llm(prompt: string, options?: { responseSchema?: object }): Promise<any>""",
}
_LOCAL_FUNCTIONS = {
    "display": """\
/** Shows you a PNG, JPEG, GIF, WebP or PDF: a tool's content block, a file's path or bytes. */
display(media: object | string | Uint8Array)""",
    "jsrepl.search": """\
/** Finds tools by keywords. `limit` is 5 by default. */
jsrepl.search(query: string, options?: { limit?: number }): Promise<{ name, description, signature }[]>""",
    "jsrepl.describe": """\
/** Gives the whole signature of a tool or a built-in function. */
jsrepl.describe(name: string): Promise<string>""",
    "jsrepl.result": """\
/** Gives the result of call #n of a failed cell. Without `n`, it lists the calls. */
jsrepl.result(n?: number): Promise<any>""",
}


def describe_builtin(api: HostApi, name: str) -> str | None:
    """Returns the reference text of the built-in `name`, or None if `api` has none of that name."""
    if name not in api.function_set:
        return _LOCAL_FUNCTIONS.get(name)
    if not (function := create_file_functions(memory_limit=0).get(name)):
        return _MODEL_FUNCTIONS.get(name)
    comments = [_FILE_DETAILS[name]] if name in _FILE_DETAILS else []
    comments += [f"Option `{option}`: {rule.description}." for option, rule in function.option_rules.items()]
    return "\n// ".join([function.declaration, *comments])
