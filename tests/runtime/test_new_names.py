"""A stored cell never sees a name that was added after it ran, and a new cell always does."""

from unittest import mock

import pytest

from jsrepl.runtime import ReplSession
from support.journals import force_compaction, get_record_kinds, restore_session

KINDS = "[typeof display, typeof jsrepl.search, typeof jsrepl.describe].join()"


def store_with_runtime_1(*cells):
    with ReplSession() as session, mock.patch("jsrepl.runtime.cells.evaluator.RUNTIME_VERSION", 1):
        for code in cells:
            session.eval(code)
        return restore_session(session)


@pytest.mark.parametrize("compacts", [False, True])
def test_a_cell_that_probed_or_failed_on_a_new_name_keeps_its_values(compacts):
    with (
        store_with_runtime_1(f"const kinds = {KINDS}; let n = 1", "display(n); n++") as session,
        force_compaction(compacts),
    ):
        assert session.eval("0").notes == []
        assert ("base" in get_record_kinds(session)) == compacts
        assert session.eval(f"[kinds, n, {KINDS}]").value == [
            "undefined,undefined,undefined",
            1,
            "function,function,function",
        ]


def test_a_stored_cells_own_function_of_that_name_stays():
    with store_with_runtime_1("globalThis.display ??= (n) => 2 * n") as session:
        assert session.eval("[display(4), typeof jsrepl.display]").value == [8, "function"]


def test_a_message_that_a_stored_cell_kept_is_the_one_that_it_got():
    with store_with_runtime_1("let kept; try { Intl.supportedValuesOf() } catch (e) { kept = e.message }") as session:
        assert session.eval("kept").value.endswith('and the only time zone "UTC".')
