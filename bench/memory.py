"""Samples the resident memory of a set of processes from /proc."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20


@dataclass(frozen=True)
class Resident:
    """Sums over processes. A page that several of them map counts in each one's total."""

    anonymous_bytes: int
    # Also counts mapped files, which the kernel can drop at will.
    total_bytes: int


def resident(pids: list[int]) -> Resident:
    """Read what the processes hold now. One that has ended holds nothing."""
    sums = {"RssAnon": 0, "VmRSS": 0}
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            status = Path(f"/proc/{pid}/status").read_text()
            for name, kib in re.findall(r"^(RssAnon|VmRSS):\s+(\d+) kB", status, re.MULTILINE):
                sums[name] += int(kib) * 1024
    return Resident(sums["RssAnon"], sums["VmRSS"])


def peak(samples: list[Resident]) -> Resident:
    """Take each measure's own maximum."""
    return Resident(
        max(sample.anonymous_bytes for sample in samples),
        max(sample.total_bytes for sample in samples),
    )


@contextmanager
def sampling(pids: list[int], period_seconds: float) -> Iterator[list[Resident]]:
    """Yield a list that gains a sample at the start, at the end and every period between."""
    samples = [resident(pids)]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(period_seconds):
            samples.append(resident(pids))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()
        samples.append(resident(pids))
