"""Local time is UTC on every engine, whatever the host's zone, and cells stored with runtime 1 keep their behaviour."""

import json
import os
import sys
import time

import pytest

from jsrepl.runtime import ReplSession
from jsrepl.runtime.pool import idle

FIELDS = ("FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds")
NOON = "2024-03-05T12:30:00.000Z"
TEXTS = {
    "2024-03-05T12:30": NOON,
    "2024-03-05T12:30:00.000": NOON,
    "2024-03-05T12:30Z": NOON,
    "2024-03-05T14:30+02:00": NOON,
    "2024-03-05 12:30": NOON,
    "2024-03-05 11:30:00-01": NOON,
    "3/5/2024, 12:30:00 PM": NOON,
    "Mar 5 2024 7:30 EST": NOON,
    "Tue Mar 05 2024 21:30:00 GMT+0900 (Japan Standard Time)": NOON,
    "2024-03-05": "2024-03-05T00:00:00.000Z",
    "2024-3-5": "2024-03-05T00:00:00.000Z",
    "5 March 2024": "2024-03-05T00:00:00.000Z",
    "0001-01": "0001-01-01T00:00:00.000Z",
    "2024-00-10": None,
    "": None,
}


@pytest.fixture(autouse=True)
def host_in_japan(monkeypatch):
    """On Windows no program can choose its zone, so .ci/wine sets that of the whole system."""
    if sys.platform == "win32":
        yield
        return
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
        assert time.timezone == -9 * 3600
    time.tzset()


def test_texts_without_a_zone_are_in_utc(session):
    for read in ("new Date(text)", "new Date(Date.parse(text))"):
        code = f"Object.fromEntries({json.dumps(list(TEXTS))}.map((text) => [text, {read}.toJSON()]))"
        assert session.eval(code).value == TEXTS


def test_fields_are_in_utc(session):
    session.eval("const date = new Date(2023, 11, 31, 23, 30); class Day extends Date {}")
    assert session.eval("[date.toJSON(), new Day(99, 0).toJSON(), date.getTimezoneOffset()]").value == [
        "2023-12-31T23:30:00.000Z",
        "1999-01-01T00:00:00.000Z",
        0,
    ]
    getters = json.dumps([*FIELDS, "Day", "Year"])
    assert session.eval(f"{getters}.map((name) => date['get' + name]())").value == [2023, 11, 31, 23, 30, 0, 0, 0, 123]
    session.eval(f"for (const name of {json.dumps(FIELDS)}) date['set' + name](2); date.setYear(80)")
    assert session.eval("[date + '', date.toDateString(), date.toTimeString(), String(new Date(NaN))]").value == [
        "Sun Mar 02 1980 02:02:02 GMT+0000",
        "Sun Mar 02 1980",
        "02:02:02 GMT+0000",
        "Invalid Date",
    ]
    assert session.eval("Date().endsWith('GMT+0000')").value is True


def test_cells_of_runtime_1_replay_to_the_values_that_they_had(monkeypatch):
    code = """[
        () => new Date("2024-00-10").getFullYear(),
        () => (1234.5).toLocaleString("de-DE"),
        () => new Date(0).toLocaleDateString("en-US", { timeZone: "America/Lima" }),
        () => typeof crypto.subtle,
        () => new Date(0).getHours(),
    ].map((attempt) => { try { return String(attempt()) } catch (error) { return error.name } })"""
    with ReplSession(engine="inline") as session:
        with monkeypatch.context() as patch:
            for module in list(sys.modules.values()):
                if module.__name__.startswith("jsrepl.") and hasattr(module, "RUNTIME_VERSION"):
                    patch.setattr(module, "RUNTIME_VERSION", 1)
            session.eval(f"const old = {code}")
        idle.clear()
        old, new = session.eval(f"[old, {code}]").value
    assert old[:4] == ["2000", "RangeError", "RangeError", "RangeError"]
    assert old[4] == "9" or "TZ" not in os.environ
    assert new == ["NaN", "1.234,5", "12/31/1969", "object", "0"]
