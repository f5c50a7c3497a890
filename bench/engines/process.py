"""Runs an engine that is a program of its own."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from bench.errors import EngineError

# Time for a clean shutdown, which may flush a table.
STOP_SECONDS = 60


@contextmanager
def running(
    command: Sequence[str | Path], *, stdout: IO[str] | int, stderr: IO[str]
) -> Iterator[subprocess.Popen[str]]:
    """Start a program, and stop it however the block ends."""
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, text=True
        )
    except OSError as error:
        message = f"cannot start {command[0]}: {error.strerror}"
        raise EngineError(message) from error
    with process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def run_to_end(command: Sequence[str | Path], cwd: Path | None = None) -> None:
    """Run a program, and show its output only if it fails."""
    try:
        subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True)
    except OSError as error:
        message = f"cannot start {command[0]}: {error.strerror}"
        raise EngineError(message) from error
    except subprocess.CalledProcessError as error:
        message = f"{command[0]} failed: {error.stderr}{error.stdout}"
        raise EngineError(message) from error
