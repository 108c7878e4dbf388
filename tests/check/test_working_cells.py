"""The check passes every cell that works, and refuses most of them once a mistake is planted."""

import random
import re
from collections import Counter

import pytest

from jsrepl.runtime.cells import precheck
from support.back_office import read_cases, run_case

# How to plant each kind of mistake: a pattern for its places, and what to put there.
SLIPS = {
    "field": (r"(?<=\.)[a-z]+_[a-z]+", lambda text: re.sub(r"_(.)", lambda match: match[1].upper(), text)),
    "key": (r"\b[a-z]+_[a-z]+(?=: )", lambda text: re.sub(r"_(.)", lambda match: match[1].upper(), text)),
    "tool": (r"(?<=tools\.)\w+", lambda text: text[:-2] + text[-1]),
    "enum": (r'(?<=status: ")\w+|(?<=reason: ")\w+|(?<=state: ")\w+', lambda text: text + "_out"),
    "await": (r"await (?=tools|Promise)", lambda _: ""),
    "name": (
        r"(?<![\w.\"'])(?<!const )(?<!let )(?!tools|example)[a-z]\w{3,}(?=[.)\[])",
        lambda text: text[:-2] + text[-1] + text[-2],
    ),
}


@pytest.mark.parametrize("name", [pytest.param("everyday", marks=pytest.mark.slow), "awkward"])
def test_cells_that_work_are_not_refused(name):
    outcomes = [(cells, run_case(cells)[0]) for cells in read_cases(name)]
    assert [(cells, str(result.error)) for cells, result in outcomes if result.error] == []


def plant_mistakes(kind):
    pattern, slip = SLIPS[kind]
    for *earlier, cell in read_cases("everyday"):
        for match in re.finditer(pattern, cell):
            yield [*earlier, cell], [*earlier, cell[: match.start()] + slip(match[0]) + cell[match.end() :]]


def disable_check(cells):
    def no_refusal(*_):
        yield from ()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(precheck, "check_before_run", no_refusal)
        result, calls = run_case(cells)
    return result.reply, sorted(calls, key=repr)


@pytest.mark.slow
def test_most_planted_mistakes_are_caught():
    """Prints the figures with `-s`. A slip counts when it changes the reply or the calls of the unchecked cell."""
    total, caught = Counter(), Counter()
    for kind in SLIPS:
        slips = list(plant_mistakes(kind))
        for right, wrong in random.Random(0).sample(slips, min(len(slips), 150)):
            if disable_check(right) != disable_check(wrong):
                result, calls = run_case(wrong)
                is_refused = result.error is not None and result.error.type == "CheckError"
                assert not (is_refused and calls)
                total[kind] += 1
                caught[kind] += is_refused
        print(f"{kind}: {caught[kind]} of {total[kind]}")
    print(f"all: {caught.total()} of {total.total()}")
    assert all(caught[kind] >= 0.75 * total[kind] > 0 for kind in SLIPS)
