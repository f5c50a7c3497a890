"""Each interface as its usual client sees it, behind the same two calls."""

import http.client
import json
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import grpc
import pyarrow as pa
from adbc_driver_flightsql import dbapi
from adbc_driver_manager import AdbcStatement
from google.protobuf import any_pb2, wrappers_pb2
from pyarrow import csv, flight

from bench.check.values import Row, rows_of
from bench.engines import tamis_api as api
from bench.engines.tamis import QUERY_SECONDS
from bench.errors import EngineError
from bench.load.calls import Call


class Client(ABC):
    """A connection that stays open between calls."""

    name: str

    @abstractmethod
    def __init__(self, address: str, tamis: Path, stack: ExitStack) -> None:
        """Connect, and leave it to `stack` to disconnect."""

    @abstractmethod
    def lookup(self, call: Call) -> list[Row]:
        """Fetch a small result as Python values."""

    @abstractmethod
    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Fetch a large result, and keep none of it."""


class Grpc(Client):
    """Tamis's own API, with Arrow results."""

    name = "gRPC"

    def __init__(self, address: str, _tamis: Path, stack: ExitStack) -> None:
        """Open a channel."""
        channel = stack.enter_context(grpc.insecure_channel(address, api.CHANNEL_OPTIONS))
        self._stub = api.services.QueryServiceStub(channel)

    def lookup(self, call: Call) -> list[Row]:
        """Make one unary call."""
        return rows_of(api.decode([self._stub.Query(call.request).arrow_ipc]))

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Make one streaming call."""
        request = api.request(api.diagnostics(()), sql)
        for reply in self._stub.StreamQuery(request, timeout=QUERY_SECONDS):
            if reply.arrow_ipc:
                yield from pa.ipc.open_stream(reply.arrow_ipc)


class PlainFlight(Client):
    """Flight SQL's two calls without a driver, over gRPC's C++ library as `Grpc` is."""

    name = "Flight SQL, pyarrow"

    def __init__(self, address: str, _tamis: Path, stack: ExitStack) -> None:
        """Open a channel."""
        client = flight.connect(f"grpc://{address}", generic_options=api.CHANNEL_OPTIONS)
        self._client = stack.enter_context(client)

    def lookup(self, call: Call) -> list[Row]:
        """Send the values as literals."""
        return rows_of(self._execute(call.sql).read_all())

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Read batches as they arrive."""
        yield from self._execute(sql, flight.FlightCallOptions(timeout=QUERY_SECONDS)).to_reader()

    def _execute(
        self, sql: str, options: flight.FlightCallOptions | None = None
    ) -> flight.FlightStreamReader:
        # The command's one field is encoded as a StringValue's is.
        command = any_pb2.Any(
            type_url="type.googleapis.com/arrow.flight.protocol.sql.CommandStatementQuery",
            value=wrappers_pb2.StringValue(value=sql).SerializeToString(),
        )
        descriptor = flight.FlightDescriptor.for_command(command.SerializeToString())
        [endpoint] = self._client.get_flight_info(descriptor).endpoints
        return self._client.do_get(endpoint.ticket, options)


class Adbc(Client):
    """ADBC with plain statements, which take two calls each."""

    name = "Flight SQL, ADBC"

    def __init__(self, address: str, _tamis: Path, stack: ExitStack) -> None:
        """Open a connection and a statement."""
        options = {"adbc.flight.sql.rpc.timeout_seconds.fetch": str(QUERY_SECONDS)}
        connection = dbapi.connect(f"grpc://{address}", options, autocommit=True)
        self._connection = stack.enter_context(connection)
        self._statement = stack.enter_context(AdbcStatement(connection.adbc_connection))

    def lookup(self, call: Call) -> list[Row]:
        """Send the values as literals."""
        return rows_of(self._execute(call.sql).read_all())

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Read batches as the driver hands them over."""
        yield from self._execute(sql)

    def _execute(self, sql: str) -> pa.RecordBatchReader:
        self._statement.set_sql_query(sql)
        stream, _ = self._statement.execute_query()
        return pa.RecordBatchReader.from_stream(stream)


class PreparedAdbc(Adbc):
    """ADBC through Python's DB-API, which prepares a statement and then takes three calls."""

    name = "Flight SQL, ADBC prepared"

    def __init__(self, address: str, tamis: Path, stack: ExitStack) -> None:
        """Keep a cursor for each statement, so that each is prepared once."""
        super().__init__(address, tamis, stack)
        self._stack = stack
        self._cursors: dict[str, dbapi.Cursor] = {}

    def lookup(self, call: Call) -> list[Row]:
        """Bind the values."""
        sql = call.request.sql
        if sql not in self._cursors:
            self._cursors[sql] = self._stack.enter_context(self._connection.cursor())
        return rows_of(self._cursors[sql].execute(sql, _values(call)).fetch_arrow_table())


class Http(Client):
    """JSON for lookups, and CSV for large results."""

    name = "HTTP"

    def __init__(self, address: str, _tamis: Path, stack: ExitStack) -> None:
        """Open a connection that is kept alive."""
        self._connection = stack.enter_context(closing(http.client.HTTPConnection(address)))

    def lookup(self, call: Call) -> list[Row]:
        """Bind the values."""
        return _rows_in(self._post(sql=call.request.sql, params=_values(call)).read())

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Parse the CSV as it arrives."""
        yield from csv.open_csv(self._post(sql=sql, format="csv", timeout=f"{QUERY_SECONDS}s"))

    def _post(self, **fields: object) -> http.client.HTTPResponse:
        headers = {"Content-Type": "application/json"}
        self._connection.request("POST", "/v1/query", json.dumps(fields).encode(), headers)
        response = self._connection.getresponse()
        if response.status != http.HTTPStatus.OK:
            raise EngineError(response.read().decode())
        return response


class CommandLine(Client):
    """`tamis query`, reading a script from a pipe."""

    name = "CLI"

    def __init__(self, address: str, tamis: Path, stack: ExitStack) -> None:
        """Start the process that takes all the lookups."""
        self._command = [str(tamis), "query", f"--broker={address}", f"--timeout={QUERY_SECONDS}s"]
        pipe = subprocess.PIPE
        process = subprocess.Popen([*self._command, "--format=json"], stdin=pipe, stdout=pipe)
        self._process = stack.enter_context(process)

    def lookup(self, call: Call) -> list[Row]:
        """Write one statement, and read up to the end of its array."""
        script, output, answer = self._process.stdin, self._process.stdout, b""
        if script and output:
            script.write(f"{call.sql};\n".encode())
            script.flush()
            for line in output:
                answer += line
                if line.endswith(b"]\n"):
                    return _rows_in(answer)
        message = "tamis query ended early"
        raise EngineError(message)

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Read Arrow from a process of its own."""
        command = [*self._command, "--format=arrow", sql]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            yield from pa.ipc.open_stream(process.stdout)


def _values(call: Call) -> list[object]:
    return [getattr(param, param.WhichOneof("kind")) for param in call.request.params]


def _rows_in(objects: bytes) -> list[Row]:
    return [tuple(row.values()) for row in json.loads(objects)]
