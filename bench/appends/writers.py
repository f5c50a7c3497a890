"""Writers that each append once a second, and look for their rows as soon as the call returns."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pyarrow as pa

from bench import markdown
from bench.appends.table_api import open_table
from bench.engines.tamis import TamisSession
from bench.errors import EngineError

TABLE = "ticks"


@dataclass
class Record:
    """How one writer fared."""

    seconds: list[float] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def run(session: TamisSession, writers: int, seconds: int, rows: int) -> tuple[str, list[str]]:
    """Return a table of figures, and what went wrong. All writers strike at the same moments."""
    start = time.monotonic()
    with ThreadPoolExecutor(writers) as pool:
        records = list(pool.map(lambda n: _write(session, n, start, seconds, rows), range(writers)))
    faults = [fault for record in records for fault in record.faults]
    times = sorted(1000 * took for record in records for took in record.seconds)
    if not times:
        return "No append succeeded.", faults
    figures = [statistics.median(times), times[len(times) * 99 // 100], times[-1]]
    header = ["Writers", "Appends", "Failed or not visible", "Median ms", "p99 ms", "Slowest ms"]
    counts = [str(writers), f"{len(times):,}", str(len(faults))]
    return markdown.table(header, [[*counts, *map(markdown.figure, figures)]]), faults


def _write(session: TamisSession, writer: int, start: float, seconds: int, rows: int) -> Record:
    record = Record()
    try:
        with open_table(session.address, TABLE) as table:
            for tick in range(seconds):
                time.sleep(max(0, start + tick - time.monotonic()))
                end = (tick + 1) * rows
                batch = pa.table({"writer": [writer] * rows, "n": list(range(end - rows, end))})
                sent = time.perf_counter()
                table.append(batch)
                record.seconds.append(time.perf_counter() - sent)
                sql = f"SELECT COUNT(*), COUNT(DISTINCT n) FROM {TABLE} WHERE writer = {writer}"
                if (found := session.run(sql).rows) != [(end, end)]:
                    record.faults.append(f"writer {writer} had sent {end} rows, but found {found}")
    except EngineError as error:
        record.faults.append(f"writer {writer} stopped: {error}")
    return record
