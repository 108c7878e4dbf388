"""Runs a MongoDB server from conda-forge for the slow tests. It is installed once, under build/."""

import contextlib
import shutil
import subprocess
import tempfile
import urllib.parse
from pathlib import Path

import filelock
import pytest
from pymongo import MongoClient

_PREFIX = Path(__file__).parents[2] / "build" / "mongodb"


def install_mongod():
    """Returns the path of `mongod`. The test is skipped if there is no micromamba to install it with."""
    program = _PREFIX / "bin" / "mongod"
    _PREFIX.parent.mkdir(exist_ok=True)
    with filelock.FileLock(_PREFIX.with_suffix(".lock")):
        if not program.exists():
            micromamba = shutil.which("micromamba") or pytest.skip("micromamba is not installed")
            subprocess.run([micromamba, "create", "-qy", "-p", _PREFIX, "-c", "conda-forge", "mongodb"], check=True)
    return program


@contextlib.contextmanager
def run_mongod():
    """Yields a client of a new server, which listens on a private Unix socket only."""
    program = install_mongod()
    with tempfile.TemporaryDirectory() as directory:
        socket_path = f"{directory}/mongod.sock"
        options = ["--dbpath", directory, "--bind_ip", socket_path, "--nounixsocket", "--logpath", f"{directory}/log"]
        with subprocess.Popen([program, *options, "--wiredTigerCacheSizeGB", "0.25"]) as server:
            try:
                with MongoClient(f"mongodb://{urllib.parse.quote(socket_path, safe='')}") as client:
                    client.admin.command("ping")
                    yield client
            finally:
                server.kill()
