"""What the harness needs from an engine."""

import json
import logging
import os
import shutil
import time
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from bench.check.values import Row
from bench.dataset import Dataset
from bench.files import atomic, bytes_on_disk

CORES = len(os.sched_getaffinity(0))

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """The command line's choices. All but `work` and the last two concern Tamis alone."""

    work: Path
    tamis: Path
    servers: int = 1
    threads: int | None = None
    memory_limit: str | None = None
    segment_rows: int | None = None
    diagnostics: tuple[str, ...] = ()
    # Results are large, so fetch them in the way that suits those.
    stream: bool = False
    # Each query is timed once, as the first of a fresh process.
    restarted: bool = False


@dataclass(frozen=True)
class Answer:
    """One query's result. The time ends when the client library has decoded the reply."""

    seconds: float
    rows: list[Row]
    stats: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Loaded:
    """What loading a table cost."""

    seconds: float
    size_bytes: int


class Session(ABC):
    """A connection to a running engine."""

    @abstractmethod
    def run(self, sql: str) -> Answer:
        """Time one query, or raise `EngineError`."""

    def process_ids(self) -> list[int]:
        """List the engine's processes. An embedded engine has only the caller's."""
        return [os.getpid()]


class Engine(ABC):
    """One engine's copy of one table."""

    name: str

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        """Start nothing yet: the value is sent to the process that will."""
        self.dataset = dataset
        self.settings = settings

    @property
    def directory(self) -> Path:
        """Where the database is kept between runs."""
        return self.dataset.home / self.name.lower()

    @abstractmethod
    def load(self) -> None:
        """Load the table into an empty directory, and leave it ready to be queried."""

    @abstractmethod
    def connect(self) -> AbstractContextManager[Session]:
        """Start the engine on its directory, and stop it at the end of the block."""

    def ensure_loaded(self, *, again: bool = False) -> Loaded:
        """Load the table unless an earlier run finished doing so."""
        record = self.directory.with_suffix(".json")
        if again or not record.exists() or not self.directory.exists():
            log.info("loading %s", self.directory)
            record.unlink(missing_ok=True)
            if self.directory.exists():
                shutil.rmtree(self.directory)
            self.directory.mkdir(parents=True)
            start = time.perf_counter()
            self.load()
            loaded = Loaded(time.perf_counter() - start, bytes_on_disk(self.directory))
            with atomic(record) as scratch:
                scratch.write_text(json.dumps(asdict(loaded)))
        return Loaded(**json.loads(record.read_text()))


def process_tree(pid: int) -> list[int]:
    """List a process and its descendants."""
    return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
