"""Tamis's gRPC messages and stubs, compiled from proto/ on import."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import grpc
import pyarrow as pa
from google.protobuf import json_format

from bench.errors import BenchError

# grpc looks for .proto files where Python looks for modules.
sys.path.append(str(Path(__file__).resolve().parents[2] / "proto"))
messages, services = grpc.protos_and_services("tamis/v1/query.proto")

# The classes exist only at run time, so no type checker knows them.
Message = Any

# No proxy between two local processes, and no cap below the server's own on a reply.
CHANNEL_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]


def diagnostics(switches: Iterable[str]) -> Message:
    """Parse switches such as `no_bounds` and `hash_bits=8`."""
    pairs = (switch.partition("=") for switch in switches)
    fields = {name: value or True for name, _, value in pairs}
    try:
        return json_format.ParseDict(fields, messages.Diagnostics())
    except json_format.ParseError as error:
        message = f"bad diagnostics: {error}"
        raise BenchError(message) from error


def request(switches: Message, sql: str = "") -> Message:
    """Make a request for a result in Arrow."""
    return messages.QueryRequest(sql=sql, encoding="ENCODING_ARROW", diagnostics=switches)


def decode(streams: Iterable[bytes]) -> pa.Table:
    """Join the `arrow_ipc` fields of a call's replies."""
    return pa.concat_tables([pa.ipc.open_stream(data).read_all() for data in streams if data])
