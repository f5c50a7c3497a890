"""Writes to the work directory so that an interrupted run leaves nothing half made."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def bytes_on_disk(directory: Path) -> int:
    """Add up allocated blocks, since some engines keep sparse files."""
    return sum(path.stat().st_blocks * 512 for path in directory.rglob("*") if path.is_file())
