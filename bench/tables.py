"""Finds, generates or converts the Parquet file of each kind of table."""

import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path

import duckdb

from bench import generate
from bench.dataset import EVENTS_SEGMENT_ROWS, Dataset
from bench.errors import BenchError
from bench.files import atomic

HITS_ROWS = 20_000_000
EVENTS_ROWS = 44_780 * EVENTS_SEGMENT_ROWS
HITS_SORT_KEY = ("CounterID", "EventDate", "UserID", "EventTime", "WatchID")
# ClickBench's file keeps these as Unix seconds, and EventDate as days.
CLICKBENCH_TIMES = ("EventTime", "ClientEventTime", "LocalEventTime")

log = logging.getLogger(__name__)


def hits(work: Path, rows: int, order: str, seed: int) -> Dataset:
    """Return the synthetic web analytics table."""
    home = work / f"hits-{rows}-{order}-seed{seed}"
    parquet = _written(home, lambda out: generate.write_hits(out, rows, order, seed))
    return Dataset("hits", parquet, home, HITS_SORT_KEY)


def events(work: Path, rows: int, seed: int) -> Dataset:
    """Return the synthetic log table."""
    home = work / f"events-{rows}-seed{seed}"
    parquet = _written(home, lambda out: generate.write_events(out, rows, seed))
    return Dataset("events", parquet, home, ("ts",), ("trace_id", "user_id"), EVENTS_SEGMENT_ROWS)


def clickbench_hits(work: Path, source: Path) -> Dataset:
    """Return ClickBench's own file, with real dates, timestamps and text."""
    home = _home_of(work, "hits", source)
    return Dataset("hits", _written(home, lambda out: _retype(source, out)), home, HITS_SORT_KEY)


def user_file(work: Path, source: Path, table: str | None, null: str = "") -> Dataset:
    """Return any Parquet or CSV file. A CSV is converted, so that engines agree on its types."""
    table = table or re.sub(r"\W", "_", source.name.split(".")[0], flags=re.ASCII)
    if not re.fullmatch(r"[A-Za-z_]\w*", table, flags=re.ASCII):
        message = f"{table!r} cannot name a table: pass --table with letters, digits and _"
        raise BenchError(message)
    home = _home_of(work, table, source, null)
    if source.suffix.lower() == ".parquet":
        return Dataset(table, source.resolve(), home)

    def convert(out: Path) -> None:
        rows = duckdb.read_csv(str(source), sample_size=-1, na_values=["", null])
        rows.write_parquet(str(out))

    return Dataset(table, _written(home, convert), home)


def _home_of(work: Path, table: str, source: Path, null: str = "") -> Path:
    """Name a directory that changes when the file does, or the way it is read."""
    if not source.is_file():
        message = f"no such file: {source}"
        raise BenchError(message)
    stat = source.stat()
    identity = f"{source.resolve()} {stat.st_size} {stat.st_mtime_ns} {null}"
    return work / f"{table}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


def _written(home: Path, write: Callable[[Path], None]) -> Path:
    parquet = home / "table.parquet"
    if not parquet.exists():
        log.info("writing %s", parquet)
        with atomic(parquet) as scratch:
            try:
                write(scratch)
            except duckdb.Error as error:
                message = f"cannot write {parquet}: {error}"
                raise BenchError(message) from error
    return parquet


def _retype(source: Path, out: Path) -> None:
    table = duckdb.read_parquet(str(source), binary_as_string=True)

    def column(name: str, kind: str) -> str:
        if name == "EventDate" and "INT" in kind:
            return f"DATE '1970-01-01' + {name}::INTEGER AS {name}"
        if name in CLICKBENCH_TIMES and "INT" in kind:
            return f"make_timestamp({name}::BIGINT * 1000000) AS {name}"
        return f'"{name}"'

    columns = map(column, table.columns, map(str, table.types))
    table.project(", ".join(columns)).write_parquet(str(out))
