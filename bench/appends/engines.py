"""The same rows in Tamis twice: from one load, and from many appends."""

import logging
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench.appends.table_api import Table, open_table
from bench.dataset import Dataset
from bench.engines.base import Settings
from bench.engines.tamis import Tamis

# Longer than a broker waits before it tidies up a table that has gone quiet.
SETTLED_SECONDS = 50

log = logging.getLogger(__name__)


class Bulk(Tamis):
    """Loaded at once."""

    name = "One load"

    @property
    def directory(self) -> Path:
        """Apart from the stores of other benchmarks."""
        return self.dataset.home / "appends-bulk"


class Appended(Tamis):
    """Appended a few rows at a time, and compacted."""

    name = "Appends"

    def __init__(self, dataset: Dataset, settings: Settings, rows: int, *, ask: bool) -> None:
        """Append so many rows at a time. Without `ask`, compaction is left to the background."""
        super().__init__(dataset, settings)
        self._rows = rows
        self._ask = ask

    @property
    def directory(self) -> Path:
        """Apart from the stores of other benchmarks."""
        return self.dataset.home / "appends-small"

    def load(self) -> None:
        """Send each append as soon as the one before has landed."""
        with self.connect() as session, open_table(session.address, self.dataset.table) as table:
            for batch in pq.ParquetFile(self.dataset.parquet).iter_batches(self._rows):
                table.append(pa.Table.from_batches([batch]), self.segment_rows)
            log.info("the appends have left %d files", table.describe().files)
            if self._ask:
                table.compact()
            else:
                _await_compaction(table)


def _await_compaction(table: Table) -> None:
    seen = None
    while seen != (seen := table.describe().version):
        time.sleep(SETTLED_SECONDS)
