"""QuestDB, in a JVM on loopback, called over the PostgreSQL protocol. For the hits table only."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import psycopg

from bench.check.values import Row
from bench.dialect import quote
from bench.engines.base import CORES, Answer, Engine, Session
from bench.engines.process import run_to_end, running
from bench.engines.questdb_sql import translate
from bench.errors import EngineError

VERSION = "9.3.4"
GET_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:get"
TIME_COLUMN = "EventTime"
START_SECONDS = 120
# Text with fewer distinct values than this is stored as SYMBOL, QuestDB's dictionary type.
SYMBOL_VALUES = 10_000
TYPES = {"SMALLINT": "SHORT", "INTEGER": "INT", "BIGINT": "LONG", "DATE": "TIMESTAMP"}

CONFIG = """
telemetry.enabled=false
http.enabled=false
http.min.enabled=false
line.tcp.enabled=false
line.udp.enabled=false
pg.net.bind.to=127.0.0.1:{port}
pg.user=bench
pg.password=bench
query.timeout=1h
shared.query.worker.count={cores}
cairo.sql.copy.root={imports}
"""


class QuestDB(Engine):
    """The table is partitioned by day, with its event time as the designated timestamp."""

    name = "QuestDB"

    def ensure_jar(self) -> Path:
        """Fetch QuestDB from Maven Central, once."""
        repository = self.settings.work / "maven"
        jar = repository / f"org/questdb/questdb/{VERSION}/questdb-{VERSION}.jar"
        if not jar.exists():
            artifact = [f"-Dartifact=org.questdb:questdb:{VERSION}", "-Dtransitive=false"]
            run_to_end(["mvn", "-q", "-B", GET_GOAL, *artifact, f"-Dmaven.repo.local={repository}"])
        return jar

    def load(self) -> None:
        """Sort the file by time first, which is how QuestDB expects rows to arrive."""
        table = self.dataset.table
        with tempfile.TemporaryDirectory(dir=self.dataset.home) as imports:
            columns = _write_by_time(self.dataset.parquet, Path(imports))
            with self.connect(Path(imports)) as session:
                session.execute(
                    f"CREATE TABLE {table} ({columns})"
                    f" TIMESTAMP({TIME_COLUMN}) PARTITION BY DAY BYPASS WAL"
                )
                session.execute(f"INSERT INTO {table} SELECT * FROM read_parquet('sorted.parquet')")

    @contextmanager
    def connect(self, imports: Path | None = None) -> Iterator["_Session"]:
        """Start the server on a free port."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        config = self.directory / "conf" / "server.conf"
        config.parent.mkdir(exist_ok=True)
        config.write_text(CONFIG.format(port=port, cores=CORES, imports=imports or "import"))
        log = self.directory.with_suffix(".log")
        main = "io.questdb/io.questdb.ServerMain"
        command = ["java", "-XX:+UseParallelGC", "-p", str(self.ensure_jar()), "-m", main]
        with (
            log.open("w") as output,
            running([*command, "-d", self.directory], stdout=output, stderr=output) as server,
            _connect(server, port, log) as connection,
        ):
            yield _Session(connection, server.pid)


class _Session(Session):
    def __init__(self, connection: psycopg.Connection[Row], pid: int) -> None:
        self._connection = connection
        self._pid = pid

    def execute(self, sql: str) -> list[Row]:
        try:
            cursor = self._connection.execute(sql.encode())
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            raise EngineError(str(error)) from error

    def run(self, sql: str) -> Answer:
        sql = translate(sql)
        start = time.perf_counter()
        rows = self.execute(sql)
        return Answer(time.perf_counter() - start, rows)

    def process_ids(self) -> list[int]:
        return [self._pid]


def _connect(server: subprocess.Popen[str], port: int, log: Path) -> psycopg.Connection[Row]:
    address = f"host=127.0.0.1 port={port} user=bench password=bench dbname=qdb"
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return psycopg.connect(address, autocommit=True, prepare_threshold=None)
        except psycopg.OperationalError:
            time.sleep(0.2)
    message = f"QuestDB did not start: see {log}"
    raise EngineError(message)


def _write_by_time(source: Path, imports: Path) -> str:
    """Write the file to import, and return the declarations of its columns."""
    with duckdb.connect(config={"temp_directory": str(imports)}) as db:
        db.execute("SET enable_progress_bar = false")
        table = db.read_parquet(str(source))
        declared, selected = [], []
        for name, source_type in zip(map(quote, table.columns), map(str, table.types), strict=True):
            kind = TYPES.get(source_type, source_type)
            if kind == "VARCHAR":
                [(distinct,)] = table.aggregate(f"approx_count_distinct({name})").fetchall()
                kind = "SYMBOL" if distinct < SYMBOL_VALUES else kind
            declared.append(f"{name} {kind}")
            selected.append(f"{name}::TIMESTAMP AS {name}" if kind == "TIMESTAMP" else name)
        by_time = table.project(", ".join(selected)).order(TIME_COLUMN)
        by_time.write_parquet(str(imports / "sorted.parquet"))
    return ", ".join(declared)
