"""The calls that write to a Tamis table."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc
import pyarrow as pa

from bench.engines import tamis_api as api
from bench.errors import EngineError

messages, services = grpc.protos_and_services("tamis/v1/table.proto")


class Table:
    """One table, through a connection of its own."""

    def __init__(self, channel: grpc.Channel, name: str) -> None:
        """Call the broker at the other end of `channel`."""
        self._stub = services.TableServiceStub(channel)
        self._name = name

    def append(self, rows: pa.Table, segment_rows: int | None = None) -> None:
        """Commit rows with one call."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema) as stream:
            stream.write_table(rows.combine_chunks())
        options = messages.LoadOptions(table=self._name, segment_rows=segment_rows)
        arrow_ipc = sink.getvalue().to_pybytes()
        self._stub.Ingest(messages.IngestRequest(options=options, arrow_ipc=arrow_ipc))

    def compact(self) -> None:
        """Merge all that can be merged, and wait for it."""
        self._stub.Compact(messages.TableRequest(table=self._name))

    def describe(self) -> api.Message:
        """Fetch the version and the totals."""
        return self._stub.Describe(messages.DescribeRequest(table=self._name))


@contextmanager
def open_table(address: str, name: str) -> Iterator[Table]:
    """Connect, and report a call that fails as an `EngineError`."""
    own_connection = ("grpc.use_local_subchannel_pool", 1)
    with grpc.insecure_channel(address, [*api.CHANNEL_OPTIONS, own_connection]) as channel:
        try:
            yield Table(channel, name)
        except grpc.RpcError as error:
            message = f"{error.code().name}: {error.details()}"
            raise EngineError(message) from error
