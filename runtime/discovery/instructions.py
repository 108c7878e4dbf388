"""The part of the prompt that explains the REPL, for every front end.

It names only what is enabled, and is the same text for the same options, so that providers can cache it.
"""

from collections.abc import Collection, Mapping

from jsrepl.runtime.limits import MIB, Limits

THREAD_LIFETIME = "Top-level declarations persist for the whole conversation, and may be redeclared."
# The descriptions of the REPL's tool and of its parameters.
TOOL_DESCRIPTION = "Runs a cell of TypeScript in a sandboxed REPL, and returns its output and its last value."
CODE_DESCRIPTION = "TypeScript or JavaScript. The value of the last expression is the result."
REUSE_CALLS_DESCRIPTION = (
    "Omit unless retrying a failed cell. true: its finished calls return their stored results. false: they run again."
)
_TEMPORAL_MODULE = "temporal-polyfill"


def build_instructions(
    limits: Limits,
    *,
    tool_name: str = "js_eval",
    lifetime: str = THREAD_LIFETIME,
    builtins: Mapping[str, str] | None = None,
    modules: Collection[str] = (),
    has_tools: bool = False,
    max_ptc_calls: int | None = None,
    has_approvals: bool = False,
) -> str:
    """Returns the instructions, as Markdown.

    Args:
        lifetime: The sentence that says how long variables last.
        builtins: The TypeScript declaration of each global function, by its name.
        modules: The names of the libraries that the host supplies.
        has_tools: Whether there is any `tools.*`.
        has_approvals: Whether calls from code pass the rules that the model's own calls do.
    """
    builtins = builtins or {}
    has_files = "readFile" in builtins
    printed = "`console.log` output and " if limits.capture_console else ""
    cpu_limit = f"{limits.timeout:g} s of CPU time (waiting is free) and " if limits.timeout else ""
    has_temporal = _TEMPORAL_MODULE in modules
    temporal = (
        f'`fetch` or Node API. For `Temporal`, `import "{_TEMPORAL_MODULE}"`'
        if has_temporal
        else "`Temporal`, `fetch` or Node API"
    )
    lines = [
        f"## `{tool_name}`: a TypeScript REPL",
        "",
        f"Use it to calculate, transform data and make many calls in one step. You see only {printed}"
        f"the last expression's value, truncated to {limits.max_result_chars} characters, so end with just the answer.",
        f"- {lifetime}",
        "- Top-level `await` works. Types are not checked.",
        "- It has timers, `URL`, `TextEncoder`, `structuredClone`, `crypto.subtle.digest` and "
        f"`Intl` with IANA time zones (default UTC), but no {temporal}.",
        f"- {_describe_imports(has_files, modules)}",
        "- `display(x)` shows you a PNG, JPEG, GIF, WebP or PDF (not text or data): a tool's block"
        f"{', a path' if has_files else ''} or a Uint8Array.",
        f"- A cell has {cpu_limit}{limits.memory_limit / MIB:g} MB of memory. "
        "Past a limit, its variable changes are rolled back; an ordinary error keeps them.",
    ]
    if has_tools or builtins:
        rules = " Your usual rules and approvals apply." if has_approvals else ""
        lines += [
            f"- `await` the functions below, concurrently with `Promise.all`.{rules} A failed or refused call throws.",
            "- A failed cell's calls stay in effect. To retry it, resend it with `reuse_calls: true`: "
            "finished calls return their results without running again.",
        ]
    if has_tools:
        budget = "" if max_ptc_calls is None else f" Up to {max_ptc_calls} calls per cell."
        lines.append(
            "- `tools.*` take one object. Data arrives as a value, bytes as a Uint8Array and text as a string: "
            f"JSON text needs `JSON.parse`.{budget} After a call, `await jsrepl.describe(name)` shows its result type."
        )
    if builtins:
        lines += ["", "```ts", *builtins.values(), "```"]
    return "\n".join(lines)


def _describe_imports(has_files: bool, modules: Collection[str]) -> str:
    sources = []
    if has_files:
        sources.append("your .ts, .js and .json files by path")
    if modules:
        sources.append(f"these libraries: {', '.join(modules)}")
    if not sources:
        return "There is no `import` or `require`."
    return f"`import` loads only {', and '.join(sources)}."
