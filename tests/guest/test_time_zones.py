"""Named time zones agree with Python's reading of the same database, and stored cells do not depend on it."""

import io
import json
from datetime import UTC, datetime, timedelta
from importlib import resources
from zoneinfo._zoneinfo import ZoneInfo  # The version in Python shows its transitions.

import pytest

from jsrepl.runtime import ReplSession
from jsrepl.runtime.pool import idle, launch

ALL_ZONES = resources.files("tzdata").joinpath("zones").read_text().split()
# Negative and half-hour summer time, skipped days, changes that coincide, rules by the moon and by "on or before".
ODD_ZONES = """Europe/Dublin Australia/Lord_Howe Pacific/Apia America/Menominee America/Indiana/Knox Africa/Casablanca
    Asia/Jerusalem Asia/Gaza America/Nuuk Antarctica/Troll America/Sao_Paulo Europe/Moscow US/Eastern EST""".split()  # noqa: SIM905

OFFSETS = """
const format = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" })
times.map((time) => {
  const [hours, minutes, seconds = 0] = format.format(1000 * time).match(/[+-]?\\d\\d(?=:|$)/g)
  return (hours[0] === "-" ? -1 : 1) * (3600 * Math.abs(hours) + 60 * minutes + Number(seconds))
})
"""


def assert_agrees_with_zoneinfo(session, name):
    compiled = resources.files("tzdata.zoneinfo").joinpath(name).read_bytes()
    zone = ZoneInfo.from_file(io.BytesIO(compiled))
    times = [time + step for time in zone._trans_utc if time > -(2**33) for step in (-1, 0)]
    times += range(1_700_000_000, 1_900_000_000, 5_000_011)
    times += range(-(2**32), 2**37, 2**31 + 5_000_011)
    moments = [datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time) for time in times]
    expected = [moment.astimezone(zone).utcoffset().total_seconds() for moment in moments]
    result = session.eval(f"const [timeZone, times] = {json.dumps([name, times])}; {OFFSETS}")
    assert (name, result.value) == (name, expected)


@pytest.mark.parametrize("name", ODD_ZONES)
def test_odd_zone_changes_when_zoneinfo_says(session, name):
    assert_agrees_with_zoneinfo(session, name)


@pytest.mark.slow
def test_every_zone_changes_when_zoneinfo_says():
    for name in ALL_ZONES:
        with ReplSession() as session:
            assert_agrees_with_zoneinfo(session, name)


def test_restored_cells_keep_their_values_when_the_database_changes(tmp_path, monkeypatch):
    def install(text):
        (tmp_path / "tzdata.zi").write_text(f"# version\n{text}\n")
        idle.clear()

    # An inline worker reads the database when it starts.
    monkeypatch.setattr(launch, "find_zone_file", lambda: str(tmp_path / "tzdata.zi"))
    install("Z Old/Town 1 - OLD")
    with ReplSession(engine="inline", tools={"zone": lambda: "old/town"}) as session:
        session.eval("""
            const at = (timeZone) => {
              try { return new Date(0).toLocaleString("sv-SE", { timeZone }) } catch { return "none" }
            }
            const before = [Date.now() > 0, at(await tools.zone()), Date.now() > 0, at("New/Town"), Date.now() > 0]
        """)
        install("Z Old/Town 2 - NEW\nL Old/Town New/Town")
        result = session.eval("[before, at('Old/Town'), at('New/Town')]")
        assert result.notes == []
        assert result.value == [[True, "1970-01-01 01:00:00", True, "none", True], *["1970-01-01 02:00:00"] * 2]
