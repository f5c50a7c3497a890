"""A table to benchmark, and how an expert would lay it out in a peer."""

from dataclasses import dataclass
from pathlib import Path

# Small, so that a table of modest size has tens of thousands of segments to prune.
EVENTS_SEGMENT_ROWS = 1024


@dataclass(frozen=True)
class Dataset:
    """One Parquet file, which every engine loads."""

    table: str
    parquet: Path
    # Holds what derives from the file: each engine's database, and the reference answers.
    home: Path
    sort_key: tuple[str, ...] = ()
    indexed: tuple[str, ...] = ()
    # The unit of pruning, for engines that have one. None leaves each its default.
    segment_rows: int | None = None
