"""A comment between any two tokens changes nothing."""

import json
import random
from pathlib import Path

import pytest

from jsrepl.runtime import ReplSession
from jsrepl.transpile.parse.lexer import Lexer
from jsrepl.transpile.reading import read_unit

CASES = [
    *json.loads((Path(__file__).parents[2] / "fixtures/cases/typescript.json").read_text("utf-8")),
    *json.loads(Path(__file__).with_name("corners.json").read_text("utf-8")),
]
COMMENTS = [b"/**/", b" /* c */ ", b"/* ' \" ` ; : < ( { */", b"/** @x // y */"]
LINE_BREAKS = [b" /* a\n b */ ", b" // it's; {\n", b"\n/* c */", b"/*\n*/"]
# The lexer gives these one character at a time.
OPERATOR_CHARACTERS = frozenset(b"<>=&|?.*+-/%^!")


def insert_comments(code, rng, share):
    """The code, with a comment in that share of the gaps between its tokens."""
    source = code.encode()
    at = Lexer(source, reads_regexes=True)
    unit = read_unit(code, is_cell=True)
    pieces = [source[: at.end]]
    at.advance()
    while at.token:
        gap = source[at.previous_end : at.start]
        is_one_operator = not gap and {at.previous[-1], at.token[0]} <= OPERATOR_CHARACTERS
        outer_scope = unit.root.named_descendant_for_byte_range(at.previous_end - 1, at.start + 1)
        is_in_literal = outer_scope.type.startswith(("regex", "number", "string"))
        if not (is_one_operator or is_in_literal or gap.strip()) and rng.random() < share:
            gap = b" " * at.previous.endswith(b"/") + rng.choice(LINE_BREAKS if b"\n" in gap else COMMENTS)
        pieces += [gap, source[at.start : at.end]]
        at.advance()
    return b"".join(pieces).decode()


@pytest.mark.parametrize(
    ("share", "count"), [(1, 40), *(pytest.param(share, len(CASES), marks=pytest.mark.slow) for share in (1, 0.2))]
)
def test_cells_keep_their_values_with_comments_between_tokens(share, count):
    rng = random.Random(share)
    wrong = []
    for case in rng.sample(CASES, count):
        code = insert_comments(case["code"], rng, share)
        with ReplSession() as session:
            result = session.eval(code)
            if result.error or result.value != case["expect"]:
                wrong.append((code, result.reply))
    assert wrong == []
