"""Prints the hardware and the versions that a run measures."""

import os
import platform
import subprocess
from importlib.metadata import version
from pathlib import Path

import psutil
from rows import print_table

PACKAGES = {
    "Dependencies": ["quickjs-ng", "deepagents", "pydantic-ai-slim", "openai-agents"],
    "Peers": ["langchain-quickjs", "pydantic-monty", "pydantic-ai-harness"],
}

if __name__ == "__main__":
    processor = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
    node_version = subprocess.check_output(["node", "--version"], text=True).strip().removeprefix("v")
    rows = [
        ["Machine", f"{os.process_cpu_count()} cores ({processor}), {psutil.virtual_memory().total / 2**30:.0f} GiB"],
        ["Runtimes", f"{platform.system()}, Python {platform.python_version()}, Node.js {node_version}"],
        *([title, ", ".join(f"{name} {version(name)}" for name in names)] for title, names in PACKAGES.items()),
    ]
    print_table(["Environment", "This run"], rows)
