"""ClickHouse, embedded through chdb, on one fully merged MergeTree part.

Every cache keeps its default. That leaves the result cache off and the query condition cache on.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import chdb
import pyarrow as pa
from chdb.state.sqlitelike import Connection

from bench.check.values import rows_of
from bench.engines.base import Answer, Engine, Session
from bench.errors import EngineError

# Low, since false positives multiply by the number of granules.
BLOOM_FALSE_POSITIVES = 0.001
# Parts that were merged away would otherwise stay for minutes, and count as size on disk.
PROMPT_CLEANUP = (
    "old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1,"
    " cleanup_delay_period_random_add = 0"
)
CLEANUP_SECONDS = 30


class ClickHouse(Engine):
    """Each column gets the type that an expert would give it."""

    name = "ClickHouse"

    def load(self) -> None:
        """Create, fill and merge the table."""
        dataset = self.dataset
        table = _quoted(dataset.table, "`")
        source = f"file({_quoted(str(dataset.parquet))}, Parquet)"
        with self.connect() as session:
            described = session.run(f"DESCRIBE {source}").rows
            parts = [_column(session, source, str(row[0]), str(row[1])) for row in described]
            parts += [
                f"INDEX by_{name} {name} TYPE bloom_filter({BLOOM_FALSE_POSITIVES}) GRANULARITY 1"
                for name in dataset.indexed
            ]
            settings = PROMPT_CLEANUP
            if dataset.segment_rows:
                settings += f", index_granularity = {dataset.segment_rows}"
            session.execute(
                f"CREATE TABLE {table} ({', '.join(parts)}) ENGINE = MergeTree"
                f" ORDER BY ({', '.join(dataset.sort_key)}) SETTINGS {settings}"
            )
            session.execute(f"INSERT INTO {table} SELECT * FROM {source}")
            session.execute(f"OPTIMIZE TABLE {table} FINAL")
            deadline = time.monotonic() + CLEANUP_SECONDS
            while session.run("SELECT name FROM system.parts WHERE NOT active").rows:
                if time.monotonic() > deadline:
                    message = "ClickHouse did not remove its merged parts"
                    raise EngineError(message)
                time.sleep(0.1)

    @contextmanager
    def connect(self) -> Iterator["_Session"]:
        """Connect. Connections in one process share one instance."""
        with chdb.connect(str(self.directory)) as connection:
            session = _Session(connection)
            session.execute("SET session_timezone = 'UTC'")
            session.execute("SET output_format_arrow_compression_method = 'none'")
            yield session


class _Session(Session):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def execute(self, sql: str) -> bytes:
        try:
            return bytes(self._connection.query(sql, "ArrowStream").bytes())
        except RuntimeError as error:
            raise EngineError(str(error)) from error

    def run(self, sql: str) -> Answer:
        start = time.perf_counter()
        table = pa.ipc.open_stream(self.execute(sql)).read_all()
        seconds = time.perf_counter() - start
        return Answer(seconds, rows_of(self._with_timestamps(sql, table)))

    def _with_timestamps(self, sql: str, table: pa.Table) -> pa.Table:
        """Restore DateTime columns, which arrive as plain UInt32."""
        if pa.uint32() not in table.schema.types:
            return table
        for i, (name, kind, *_) in enumerate(self.run(f"DESCRIBE ({sql})").rows):
            if table.schema.types[i] == pa.uint32() and "DateTime" in str(kind):
                table = table.set_column(i, name, table[i].cast("int64").cast("timestamp[s]"))
        return table


def _column(session: Session, source: str, name: str, kind: str) -> str:
    """Declare a column in the narrowest type that holds its values, Nullable only if need be."""
    name = _quoted(name, "`")
    if kind.startswith("Nullable("):
        kind = kind.removeprefix("Nullable(").removesuffix(")")
    narrow = {"Date32": "Date", "DateTime64": "DateTime('UTC')"}.get(kind.split("(", 1)[0])
    changed = f"CAST({name} AS Nullable({narrow})) != {name}" if narrow else "false"
    [(nulls, lossy)] = session.run(
        f"SELECT countIf({name} IS NULL), countIf({changed}) FROM {source}"
    ).rows
    if narrow and not lossy:
        kind = narrow
    return f"{name} Nullable({kind})" if nulls else f"{name} {kind}"


def _quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark
