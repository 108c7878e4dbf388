"""The settings that a record was created with, which can decide whether another host can restore it."""

from typing import Any

from jsrepl.runtime.engines import ENGINES
from jsrepl.runtime.journal.records import FORMAT_VERSION, RUNTIME_VERSION
from jsrepl.runtime.limits import MIB, Limits

# `engine`, `memory` and `stack`. What a record needs may also name its `format` and its `runtime`.
type RecordSettings = dict[str, Any]


def build_settings(engine: str, limits: Limits) -> RecordSettings:
    return {"engine": engine, "memory": limits.memory_limit, "stack": limits.max_stack_size}


def is_same_engine(one: str, other: str) -> bool:
    """Returns whether both run the same build of QuickJS, and so compute alike."""
    return one in ENGINES and other in ENGINES and ENGINES[one].library == ENGINES[other].library


def find_unmet_needs(needs: RecordSettings, host_settings: RecordSettings) -> RecordSettings:
    """Returns the part of `needs` that this host lacks."""
    host_settings = host_settings | {"format": FORMAT_VERSION, "runtime": RUNTIME_VERSION}
    return {
        name: needed
        for name, needed in needs.items()
        if name in host_settings
        and not (is_same_engine(needed, host_settings[name]) if name == "engine" else needed <= host_settings[name])
    }


def describe_gap(missing_keys: RecordSettings, host_settings: RecordSettings) -> str:
    """Says how this host differs, such as "it ran with a memory_limit of 256 MB, and this host has 4 MB"."""
    gaps = [
        f"it ran with a {option} of {missing_keys[name] / MIB:g} MB, and this host has {host_settings[name] / MIB:g} MB"
        for name, option in (("memory", "memory_limit"), ("stack", "max_stack_size"))
        if name in missing_keys
    ]
    if "engine" in missing_keys:
        gaps.append(f"it ran on the {missing_keys['engine']} engine, and this host uses {host_settings['engine']}")
    return "; ".join(gaps)
