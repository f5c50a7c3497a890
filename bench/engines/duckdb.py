"""DuckDB, embedded, on its own storage format with an index per looked-up column."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from bench.check.values import rows_of
from bench.engines.base import Answer, Engine, Session
from bench.errors import EngineError


def open_database(path: str, *, read_only: bool) -> duckdb.DuckDBPyConnection:
    """Open DuckDB so that a query means to it what it means to Tamis."""
    db = duckdb.connect(path, read_only, {"autoinstall_known_extensions": False})
    db.execute("SET integer_division = true")
    db.execute("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
    db.execute("SET TimeZone = 'UTC'")
    db.execute("SET enable_progress_bar = false")
    # DuckDB's own takes no text.
    db.execute("CREATE TEMP MACRO octet_length(text) AS strlen(text)")
    return db


class DuckDB(Engine):
    """Both a peer and the source of reference answers."""

    name = "DuckDB"

    def open(self, *, read_only: bool = True) -> duckdb.DuckDBPyConnection:
        """Open the loaded database."""
        return open_database(str(self.directory / "data.duckdb"), read_only=read_only)

    def load(self) -> None:
        """Copy the file in its own order, then build the indexes."""
        table = self.dataset.table
        try:
            with self.open(read_only=False) as db:
                source = str(self.dataset.parquet)
                db.execute(f'CREATE TABLE "{table}" AS FROM read_parquet(?)', [source])
                for column in self.dataset.indexed:
                    db.execute(f'CREATE INDEX by_{column} ON "{table}" ({column})')
                db.execute("CHECKPOINT")
        except duckdb.Error as error:
            raise EngineError(str(error)) from error

    @contextmanager
    def connect(self) -> Iterator[Session]:
        """Connect. Connections in one process share one instance and its threads."""
        with self.open() as db:
            yield _Session(db, stream=self.settings.stream)


class _Session(Session):
    def __init__(self, db: duckdb.DuckDBPyConnection, *, stream: bool) -> None:
        self._db = db
        self._stream = stream

    def run(self, sql: str) -> Answer:
        start = time.perf_counter()
        try:
            # Tuples are DuckDB's faster way to return a few rows, and Arrow to return many.
            if self._stream:
                table = self._db.sql(sql).to_arrow_table()
                return Answer(time.perf_counter() - start, rows_of(table))
            rows = self._db.execute(sql).fetchall()
        except duckdb.Error as error:
            raise EngineError(str(error)) from error
        return Answer(time.perf_counter() - start, rows)
