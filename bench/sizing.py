"""Measure what a segment costs in the store and in a server's memory.

Usage: python -m bench.sizing FILE.parquet --segment-rows 128 1024 65536
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import pyarrow.parquet

from bench.memory import resident

# A server hands freed memory back every two seconds.
SETTLING_SECONDS = 5


@contextmanager
def local(tamis: Path, store: str) -> Iterator[tuple[str, int]]:
    """Yield the address of a broker, and the process id of its one server."""
    command = [str(tamis), "local", "--servers=1", "--listen=127.0.0.1:0", f"--store={store}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as broker:
        try:
            address = next(iter(broker.stdout or ())).split()[-1]
            yield address, psutil.Process(broker.pid).children()[0].pid
        finally:
            broker.terminate()


def call(tamis: Path, address: str, *arguments: str) -> None:
    """Run a client command."""
    command = [str(tamis), *arguments, f"--broker={address}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def held_bytes(tamis: Path, store: str) -> int:
    """Measure a new server that has opened every file of `t`."""
    with local(tamis, store) as (address, server):
        # Min/max cannot judge this, so the server is given all files.
        call(tamis, address, "query", "SELECT 1 FROM t WHERE random() < 2 LIMIT 1")
        time.sleep(SETTLING_SECONDS)
        return resident([server]).anonymous_bytes


def footprint(tamis: Path, file: Path, segment_rows: int) -> tuple[int, int]:
    """Load the file, and return its bytes in the store and the memory of its server."""
    with tempfile.TemporaryDirectory() as store:
        with local(tamis, store) as (address, _):
            call(tamis, address, "load", "t", str(file), f"--segment-rows={segment_rows}")
        stored = sum(path.stat().st_size for path in Path(store).rglob("*.seg"))
        return stored, held_bytes(tamis, store)


def main() -> None:
    """Print a Markdown row for each segment size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--segment-rows", type=int, nargs="+", default=[128, 1024, 65536])
    parser.add_argument("--tamis", type=Path, default=Path("target/release/tamis"))
    options = parser.parse_args()
    source = pyarrow.parquet.ParquetFile(options.file)
    rows = source.metadata.num_rows
    print(f"{rows:,} rows of {len(source.schema_arrow)} columns\n")
    print("| Rows a segment | Segments | Stored a row | Stored a segment | Server's memory |")
    print("|---|---|---|---|---|")
    points = []
    for segment_rows in options.segment_rows:
        stored, held = footprint(options.tamis, options.file, segment_rows)
        segments = -(-rows // segment_rows)
        points.append((segments, held))
        sizes = f"{stored / rows:,.0f} B | {stored / segments / 1e3:,.1f} kB | {held / 1e6:,.1f} MB"
        print(f"| {segment_rows:,} | {segments:,} | {sizes} |")
    (fewest, least), (most, greatest) = min(points), max(points)
    if most > fewest:
        print(
            f"\nEach further segment takes {(greatest - least) / (most - fewest):,.0f} B of memory"
        )


if __name__ == "__main__":
    main()
