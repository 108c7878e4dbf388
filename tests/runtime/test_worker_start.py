"""What a worker does before its first cell."""

import json
import shutil

from jsrepl.runtime.pool.launch import find_zone_file
from jsrepl.runtime.worker import engine, serve, wire


def test_stray_files_among_the_guests_do_not_matter(tmp_path, monkeypatch):
    expected = dict(engine.read_guest_sources())
    directory = shutil.copytree(engine._GUEST_DIRECTORY, tmp_path / "js", copy_function=shutil.copyfile)
    for stray in (".DS_Store", "core/._main.js", "web/Thumbs.db", "core/main.js~", "__pycache__/a.pyc"):
        (directory / stray).parent.mkdir(exist_ok=True)
        (directory / stray).write_bytes(b"\0\xff\xfe")
    monkeypatch.setattr(engine, "_GUEST_DIRECTORY", str(directory))
    assert dict(engine.read_guest_sources()) == expected


def test_the_warm_up_runs_to_its_end_and_leaves_nothing_behind():
    def get_globals(guest):
        return guest._context.eval("JSON.stringify([Reflect.ownKeys(globalThis), Object.keys(tools), Math.random()])")

    warmed_up = engine.NativeEngine(find_zone_file(), is_in_utc=True)
    reply = serve.warm_up(warmed_up, 2**18)
    report = json.loads(reply[wire.REPLY_HEADER.size :].partition(b"\n")[0])
    assert report["result"]["text"][-1] == "{ names: [ 'a' ] }"
    assert get_globals(warmed_up) == get_globals(engine.NativeEngine(find_zone_file(), is_in_utc=True))


def test_the_guest_leaves_a_cell_its_whole_limit():
    guest = engine.NativeEngine(find_zone_file(), is_in_utc=False)
    # A megabyte stays for the files that load on first use. Stored cells had that much, and may need it again.
    assert guest._context.memory()["malloc_size"] < engine.GUEST_BYTES - 2**20


def test_capture_leaves_a_bounded_share_of_the_memory_limit_in_use():
    """A private field on each of these rows would take 480 kB."""
    guest = engine.NativeEngine(find_zone_file(), is_in_utc=True)

    def measure_heap_after_capture(memory_limit):
        guest.run([("capture", 60_000, str(memory_limit)), ("report", 0, "")], None)
        guest._context.gc()
        return guest._context.memory()["malloc_size"]

    guest._context.eval(
        "globalThis.rows = Array.from({ length: 1e4 }, (_, a) => ({ a, b: 0, c: 0, d: 0, e: 0, f: 0 }))"
    )
    bytes_without_fields = measure_heap_after_capture(0)
    assert 0 < measure_heap_after_capture(2**20) - bytes_without_fields <= 2**20 / 16
