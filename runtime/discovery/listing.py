"""The part of the prompt that lists `tools.*`.

It has their signatures, with descriptions truncated as far as the budget requires, or else an index of names.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping

from jsrepl.runtime.tools.names import TOOL_PREFIX
from jsrepl.runtime.tools.signatures import NO_LIMITS, DescriptionLimits, format_signature
from jsrepl.runtime.tools.spec import ToolSpec

DEFAULT_MAX_PROMPT_CHARS = 8000

_HOW_TO_SEARCH = (
    'Find a tool and its signature with `await jsrepl.search("a few keywords", { limit: 5 })`, or read one with '
    '`await jsrepl.describe("name")`. Do not guess arguments.'
)
_TRUNCATION_NOTE = 'Descriptions are shortened. `await jsrepl.describe("name")` gives one in full.'
# Tried in order, until the signatures fit.
_DESCRIPTION_LIMITS = tuple(
    DescriptionLimits(*pair)
    for pair in ((600, 200), (400, 120), (250, 80), (160, 50), (160, 0), (80, 0), (40, 0), (0, 0))
)
# Names say less than signatures, so they get less of the budget.
_INDEX_SHARE = 0.75
_SMALLEST_GROUP = 2
_FIRST_WORD = re.compile(r"_?.[^A-Z]*")


def build_tool_listing(
    specs: Mapping[str, ToolSpec],
    *,
    max_chars: int = DEFAULT_MAX_PROMPT_CHARS,
    described: Container[str] = (),
    deferred: Container[str] = (),
    group_of: Callable[[str], str] | None = None,
) -> str:
    """Returns Markdown that follows the instructions; empty when there are no tools.

    Args:
        specs: The tools, by function name.
        described: Functions whose tool the model is also sent, so that its description's first paragraph is enough.
        deferred: Functions that are counted and not listed, because their owner keeps them out of the prompt.
        group_of: Returns a function's group, where that is cheaper than computing its spec.
    """
    listed = [function for function in specs if function not in deferred]
    footer = []
    if unlisted := len(specs) - len(listed):
        footer.append(f"`tools` has {unlisted:,} {'more ' if listed else ''}that are not shown here. {_HOW_TO_SEARCH}")
    if not listed:
        return "".join(footer)

    def format_block(limits: DescriptionLimits) -> str | None:
        ending = "\n\n".join(["```", *([] if limits is NO_LIMITS else [_TRUNCATION_NOTE]), *footer])
        texts = (format_signature(specs[name], describe_fully=name not in described, limits=limits) for name in listed)
        signatures = _collect_if_fits(texts, max_chars - len(f"```ts\n{ending}"))
        return "\n".join(["```ts", *signatures, ending]) if signatures else None

    # The shortest form is tried second, so that thousands of tools cost only two attempts.
    if block := format_block(NO_LIMITS):
        return block
    if shortest := format_block(_DESCRIPTION_LIMITS[-1]):
        return next(filter(None, map(format_block, _DESCRIPTION_LIMITS[:-1])), shortest)
    groups = _group_functions(listed, group_of or (lambda function: specs[function].group))
    heading = f"`tools` has {len(specs):,} functions, whose signatures are not shown here. {_HOW_TO_SEARCH}"
    return "\n".join([heading, *_build_index(groups, int(max_chars * _INDEX_SHARE))])


def _collect_if_fits(texts: Iterable[str], capacity: int) -> list[str] | None:
    """Returns all of `texts`, or None as soon as they exceed `capacity` characters."""
    captured = []
    for text in texts:
        capacity -= len(text) + 1
        if capacity < 0:
            return None
        captured.append(text)
    return captured


def _build_index(groups: Mapping[str, list[str]], capacity: int) -> list[str]:
    """Returns a line for each group, such as `- github (117): githubCreateBranch, githubGetMe, …`, within `capacity`
    characters.
    """
    complete = [_format_group(label, names, len(names)) for label, names in groups.items()]
    if _count_chars(complete) <= capacity:
        return complete

    # Every group is named before any gets its tools' names, and then they get them in turn.
    counts: dict[str, int] = {}
    capacity -= len(_format_remainder(len(groups))) + 1
    for label in sorted(groups, key=lambda label: -len(groups[label])):
        if (cost := len(_format_group(label, groups[label], 0)) + 1) <= capacity:
            counts[label], capacity = 0, capacity - cost
    growing = list(counts)
    while growing:
        for label in list(growing):
            names, count = groups[label], counts[label]
            if count < len(names) and (cost := len(names[count]) + 2) <= capacity:
                counts[label], capacity = count + 1, capacity - cost
            else:
                growing.remove(label)
    lines = [_format_group(label, names, counts[label]) for label, names in groups.items() if label in counts]
    return [*lines, _format_remainder(len(groups) - len(counts))] if 0 < len(counts) < len(groups) else lines


def _group_functions(functions: Iterable[str], group_of: Callable[[str], str]) -> dict[str, list[str]]:
    """Returns names by server, or else by their first word. Those that share it with no other go together, last."""
    by_label = defaultdict(list)
    for function in sorted(functions):
        name = function.removeprefix(TOOL_PREFIX)
        by_label[" ".join(group_of(function).split()) or f"{_FIRST_WORD.findall(name)[0]}*"].append(name)
    groups: dict[str, list[str]] = {}
    others = []
    for label, names in sorted(by_label.items()):
        if len(names) < _SMALLEST_GROUP and label.endswith("*"):
            others += names
        else:
            groups[label] = names
    return {**groups, "others": groups.get("others", []) + others} if others else groups


def _format_group(label: str, names: list[str], count: int) -> str:
    return f"- {label} ({len(names)}): {', '.join(names if count == len(names) else [*names[:count], '…'])}"


def _format_remainder(groups: int) -> str:
    return f"- and {groups:,} more groups"


def _count_chars(lines: Iterable[str]) -> int:
    return sum(len(line) + 1 for line in lines)
