"""Finds what is certainly wrong in an analysed cell, with the position and the fix of each problem."""

import functools
import itertools
import math
import re
from collections.abc import Iterator

from jsrepl.runtime.check.fields import find_wrong_fields
from jsrepl.runtime.check.inspect_globals import GlobalsInfo
from jsrepl.runtime.check.spelling import find_longer_name, find_typo
from jsrepl.runtime.host import HostApi
from jsrepl.runtime.steps.requests import format_unavailable_message
from jsrepl.runtime.tools.arguments import find_enum_violations, find_unknown_keys
from jsrepl.runtime.tools.names import TOOL_PREFIX
from jsrepl.transpile.check.analysis import CAUGHT, CONDITIONAL, INHERITED, UNCONDITIONAL, CellAnalysis, ToolUse

# The offset in the source, and what to say.
type Diagnostic = tuple[int, str]

MAX_DIAGNOSTICS = 20
_DEFINES_GLOBALS = re.compile(r"\b(?:globalThis|eval|Function|import)\b")
_UNAVAILABLE_GLOBALS = {
    "fetch": "This REPL has no network: use tools.*.",
    "require": 'Write `import x from "name"`. For files there are readFile and writeFile.',
}
_OTHER_LANGUAGES = {
    "False": "false",
    "None": "null",
    "True": "true",
    "len": "value.length",
    "print": "console.log",
}


def iterate_diagnostics(analysis: CellAnalysis, api: HostApi, session: GlobalsInfo) -> Iterator[Diagnostic]:
    """Yields the diagnostics lazily, since finding the closest name is slow."""
    return itertools.chain(
        _find_wrong_calls(analysis, api),
        _find_undeclared_names(analysis, api, session),
        _find_missing_awaits(analysis),
        find_wrong_fields(analysis, api.specs, session),
    )


def _find_wrong_calls(analysis: CellAnalysis, api: HostApi) -> Iterator[Diagnostic]:
    unknown = []
    for use in analysis.tool_uses:
        if use.function not in api.function_set:
            unknown.append(use)
        elif use.argument and type(use.argument) is dict and (spec := api.specs.get(use.function)):
            choices = find_enum_violations(spec, use.argument) if use.has_scalars else []
            issues = find_unknown_keys(spec, use.argument, partial=True) + choices
            if issues and not _is_retried(use, analysis):
                for path, message in issues:
                    yield use.offsets.get(path, use.offset), f"{use.function}: {message}"
    for use in unknown[: MAX_DIAGNOSTICS + 1]:
        if not _may_be_probing(use, analysis, api):
            yield use.offset, format_unavailable_message(use.function, api)


def _is_retried(use: ToolUse, analysis: CellAnalysis) -> bool:
    """Returns whether a `catch` repeats the call: `try { tools.f({ dryRun }) } catch { tools.f({ dry_run }) }`."""
    handlers = [handler for (start, end), handler in analysis.fallbacks[:100] if start <= use.offset < end]
    return any(
        start <= other.offset < end and other.function == use.function
        for start, end in handlers
        for other in analysis.tool_uses[:1000]
    )


def _may_be_probing(use: ToolUse, analysis: CellAnalysis, api: HostApi) -> bool:
    """Returns whether the cell handles the absence of this tool."""
    name = use.function.removeprefix(TOOL_PREFIX)
    if name in analysis.expected_absent or name in INHERITED:
        return True
    if use.guard == CAUGHT or (use.guard == CONDITIONAL and analysis.lists_tools):
        return find_typo(name, (function.removeprefix(TOOL_PREFIX) for function in api.functions)) is None
    return False


def _find_undeclared_names(analysis: CellAnalysis, api: HostApi, session: GlobalsInfo) -> Iterator[Diagnostic]:
    if not session.missing or analysis.adds_any_global or _DEFINES_GLOBALS.search(session.code):
        return
    known = [*analysis.declared_names, *session.names]
    absent = session.missing - analysis.expected_absent
    # A `try` may be there to test for a name. After a call, though, it would report that call as failed.
    caught_call = min((use.offset for use in analysis.tool_uses if use.guard == CAUGHT), default=math.inf)
    suspects = [
        (name, offset, guard)
        for name, offset, guard in analysis.name_uses
        if name in absent and (guard < CAUGHT or offset > caught_call)
    ]
    is_typo = functools.cache(lambda name: find_typo(name, known) is not None)
    for name, offset, guard in suspects[: MAX_DIAGNOSTICS + 1]:
        # A branch may never be taken, and a module may define globals. Neither excuses a misspelling.
        if (guard == UNCONDITIONAL and not analysis.imports) or is_typo(name):
            yield offset, f"`{name}` is not defined. {_suggest_name_fix(name, known, analysis, api)}"


def _suggest_name_fix(name: str, known: list[str], analysis: CellAnalysis, api: HostApi) -> str:
    if name in analysis.declared_names:
        return "It is declared in another block or function: declare it outside that one."
    if TOOL_PREFIX + name in api.function_set:
        return f"Write `{TOOL_PREFIX}{name}`."
    if name in _UNAVAILABLE_GLOBALS:
        return _UNAVAILABLE_GLOBALS[name]
    if (
        suggestion := _OTHER_LANGUAGES.get(name)
        or find_typo(name, known)
        or find_longer_name(name, analysis.declared_names)
    ):
        return f"Did you mean `{suggestion}`?"
    return "Neither this cell nor an earlier one declares it."


def _find_missing_awaits(analysis: CellAnalysis) -> Iterator[Diagnostic]:
    for function, offset, is_array in analysis.promise_misuses:
        call = f"`{function}(…)`" if function else "an async function"
        if is_array:
            yield offset, f"This is an array of promises, from {call}. Put it in `await Promise.all(…)`."
        else:
            yield offset, f"This is the promise of {call}, not its value. Put `await` before the call."
