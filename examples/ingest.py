"""A stream consumer that lands each row once, however often it is stopped and started."""

import os
import sys
from pathlib import Path

import grpc
import pyarrow as pa

sys.path.append(str(Path(__file__).resolve().parents[1] / "proto"))
messages, services = grpc.protos_and_services("tamis/v1/table.proto")

TABLE, SOURCE = "clicks", "clicks/partition-0"
BATCH_ROWS, STREAM_ROWS = 1000, 5000


def read(start: int, end: int) -> bytes:
    """Stand in for a topic: its rows between two offsets, as an Arrow IPC stream."""
    rows = pa.table(
        {"id": range(start, end), "page": [f"/{n % 7}" for n in range(start, end)]}
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_table(rows)
    return bytes(sink.getvalue())


with grpc.insecure_channel(os.environ.get("TAMIS_BROKER", "127.0.0.1:7400")) as channel:
    tables = services.TableServiceStub(channel)
    try:
        offset = tables.Describe(messages.DescribeRequest(table=TABLE)).source_offsets[
            SOURCE
        ]
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.NOT_FOUND:
            raise
        offset = 0
    print("resuming at", offset)
    for start in range(offset, STREAM_ROWS, BATCH_ROWS):
        end = min(start + BATCH_ROWS, STREAM_ROWS)
        source = messages.SourceOffset(name=SOURCE, from_offset=start, offset=end)
        options = messages.LoadOptions(table=TABLE, source=source)
        loaded = tables.Ingest(
            messages.IngestRequest(options=options, arrow_ipc=read(start, end))
        )
        print("version", loaded.version, "holds the rows before", end)
