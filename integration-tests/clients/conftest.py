"""Starts the program that TAMIS_TEST_BINARY names, for tests with other people's clients."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

ERRORS = {"gateway": 4, "cart": 3, "auth": 2, "search": 1}
TOKENS = """
writer writer-0123456789abcdef write
reader reader-0123456789abcdef read tables=mine
"""


@pytest.fixture(scope="session")
def binary():
    if "TAMIS_TEST_BINARY" not in os.environ:
        pytest.fail("set TAMIS_TEST_BINARY to the tamis program")
    return Path(os.environ["TAMIS_TEST_BINARY"]).resolve()


@contextmanager
def local(binary, directory, *arguments):
    """Yield the broker's address once it has the table `events`."""
    failed = "".join(f"{service},500\n" * count for service, count in ERRORS.items())
    events = directory / "events.csv"
    events.write_text(f"service,status\n{failed}search,200\nsearch,404\n")
    flags = ["--store", directory / "store", "--listen", "127.0.0.1:0", *arguments]
    with subprocess.Popen([binary, "local", *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("listening on "), line
            address = line.split()[-1]
            token = ["--token", "writer-0123456789abcdef"]
            load = [binary, "load", "events", events, "--broker", address, *token]
            subprocess.run(load, check=True)
            yield address
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def broker(binary, tmp_path_factory):
    with local(binary, tmp_path_factory.mktemp("open")) as address:
        yield address


@pytest.fixture
def guarded_broker(binary, tmp_path):
    (tmp_path / "tokens").write_text(TOKENS)
    with local(binary, tmp_path, "--tokens", tmp_path / "tokens") as address:
        yield address
