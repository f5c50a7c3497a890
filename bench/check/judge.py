"""Checks many answers on one table without doing any work twice."""

from pathlib import Path

import duckdb

from bench.check.compare import fault
from bench.check.reference import Reference, reference_for
from bench.check.values import Row


class Judge:
    """Keeps references on disk, and verdicts for as long as it lives."""

    def __init__(self, db: duckdb.DuckDBPyConnection, home: Path) -> None:
        """Take references from `db`, and cache them under the table's `home`."""
        self._db = db
        self._cache = home / "references"
        self._verdicts: dict[tuple[str, str], str | None] = {}

    def reference(self, sql: str) -> Reference:
        """Compute a query's reference unless it is cached."""
        return reference_for(self._db, self._cache, sql)

    def fault(self, sql: str, answer: list[Row]) -> str | None:
        """Say what is wrong with an answer, or return None if it is right."""
        case = (sql, repr(answer))
        if case not in self._verdicts:
            self._verdicts[case] = fault(self.reference(sql), answer)
        return self._verdicts[case]
