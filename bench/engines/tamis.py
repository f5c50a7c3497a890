"""Tamis, as `tamis local` runs it: a broker and its server processes, called over gRPC."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc

from bench.check.values import rows_of
from bench.engines import tamis_api as api
from bench.engines.base import Answer, Engine, Session, Settings, process_tree
from bench.engines.process import run_to_end, running
from bench.errors import EngineError

# Far above the default deadline, so that a slow query is measured instead of cut short.
QUERY_SECONDS = 600


class Tamis(Engine):
    """Each segment size has a store of its own."""

    name = "Tamis"

    @property
    def segment_rows(self) -> int | None:
        """The size to load with, or None for Tamis's default."""
        return self.settings.segment_rows or self.dataset.segment_rows

    @property
    def directory(self) -> Path:
        """Where the store is kept between runs."""
        return self.dataset.home / f"tamis-{self.segment_rows or 'default'}"

    def load(self) -> None:
        """Load through one server with the whole machine, whatever limits the queries will get."""
        tamis, dataset = self.settings.tamis, self.dataset
        with self._start(Settings(self.settings.work, tamis)) as session:
            flags = _flags(broker=session.address, segment_rows=self.segment_rows)
            run_to_end([tamis, "load", dataset.table, dataset.parquet, *flags])

    @contextmanager
    def connect(self) -> Iterator["TamisSession"]:
        """Start a cluster on a free port."""
        with self._start(self.settings) as session:
            yield session

    @contextmanager
    def _start(self, settings: Settings) -> Iterator["TamisSession"]:
        flags = _flags(
            store=self.directory,
            listen="127.0.0.1:0",
            servers=settings.servers,
            threads=settings.threads,
            memory_limit=settings.memory_limit,
        )
        log = self.directory.with_suffix(".log")
        with (
            log.open("w") as output,
            running(
                [settings.tamis, "local", *flags], stdout=subprocess.PIPE, stderr=output
            ) as local,
        ):
            line = local.stdout.readline() if local.stdout else ""
            if not line.startswith("listening on "):
                message = f"tamis local did not start: {line}{log.read_text()}"
                raise EngineError(message)
            address = line.split()[-1]
            with grpc.insecure_channel(address, api.CHANNEL_OPTIONS) as channel:
                yield TamisSession(channel, address, local.pid, settings)


class TamisSession(Session):
    """A channel to the broker."""

    def __init__(self, channel: grpc.Channel, address: str, pid: int, settings: Settings) -> None:
        """Call the broker of the `tamis local` whose process id is `pid`."""
        self.address = address
        self._pid = pid
        self._stub = api.services.QueryServiceStub(channel)
        self._stream = settings.stream
        self._diagnostics = api.diagnostics(settings.diagnostics)

    def run(self, sql: str) -> Answer:
        """Time one query, from sending it to holding its rows as Arrow."""
        return self.call(api.request(self._diagnostics, sql), stream=self._stream)

    def call(self, request: api.Message, *, stream: bool) -> Answer:
        """Time a request, which may have parameters."""
        cpu_before = self._broker_cpu_micros()
        start = time.perf_counter()
        try:
            if stream:
                replies = list(self._stub.StreamQuery(request, timeout=QUERY_SECONDS))
            else:
                replies = [self._stub.Query(request, timeout=QUERY_SECONDS)]
        except grpc.RpcError as error:
            message = f"{error.code().name}: {error.details()}"
            raise EngineError(message) from error
        table = api.decode(reply.arrow_ipc for reply in replies)
        seconds = time.perf_counter() - start
        stats = replies[-1].stats
        counts = {field.name: getattr(stats, field.name) for field in stats.DESCRIPTOR.fields}
        counts["broker_cpu_micros"] = self._broker_cpu_micros() - cpu_before
        return Answer(seconds, rows_of(table), counts)

    def _broker_cpu_micros(self) -> int:
        # Linux numbers a process's CPU clock like this. /proc would count only whole ticks.
        return time.clock_gettime_ns(~self._pid << 3 | 2) // 1000

    def process_ids(self) -> list[int]:
        """List the launcher, the broker and the servers."""
        return process_tree(self._pid)


def _flags(**values: object) -> list[str]:
    given = {name: value for name, value in values.items() if value is not None}
    return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
