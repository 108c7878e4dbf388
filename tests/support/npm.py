"""Installs pinned npm packages for the slow tests, once, under build/."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

VERSIONS = {
    "typescript": "7.1.2",
    "@modelcontextprotocol/server-filesystem": "2026.8.31",
}
_CACHE = Path(__file__).parents[2] / "build" / "npm"


def install_packages(*packages):
    """The `node_modules` folder that holds the packages, with their programs in `.bin`.

    A package is a name in VERSIONS, or `name@1.2.3`. The test is skipped if there is no npm.
    """
    pinned = sorted(package if "@" in package[1:] else f"{package}@{VERSIONS[package]}" for package in packages)
    directory = _CACHE / "+".join(pinned).replace("/", "-")
    if not directory.exists():
        if not (npm := shutil.which("npm")):
            pytest.skip("npm is not installed")
        _CACHE.mkdir(parents=True, exist_ok=True)
        # The directory appears whole or not at all, also when two test processes install concurrently.
        with tempfile.TemporaryDirectory(dir=_CACHE) as scratch:
            staged = Path(scratch, "staged")
            staged.mkdir()
            options = ["--prefix", str(staged), "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
            subprocess.run([npm, "install", *options, *pinned], check=True)
            try:
                staged.rename(directory)
            except OSError:
                if not directory.exists():
                    raise
    return directory / "node_modules"
