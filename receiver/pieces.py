"""How the store holds what one request had of one trace: each item's own protobuf, under its resource and scope."""

from collections.abc import Iterator

import msgspec
from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from store.model import Signal

Section = tuple[bytes, bytes, list[bytes]]
"""A `ResourceSpans` and a `ScopeSpans` (or those of logs) with nothing below them, and that scope's items."""

_decode = msgspec.msgpack.Decoder(list[tuple[bytes, bytes, list[bytes]]]).decode


def pack(sections: list[Section]) -> bytes:
    return msgspec.msgpack.encode(sections)


def unpack(signal: Signal, data: bytes) -> Iterator[ResourceSpans | ResourceLogs]:
    """Each part is decoded by itself, as intake did, so that protobuf's limit on nesting falls in the same place."""
    for resource, scope, items in _decode(data):
        message = (ResourceSpans if signal == "traces" else ResourceLogs).FromString(resource)
        if isinstance(message, ResourceSpans):
            spans = message.scope_spans.add()
            spans.MergeFromString(scope)
            for item in items:
                spans.spans.add().MergeFromString(item)
        else:
            logs = message.scope_logs.add()
            logs.MergeFromString(scope)
            for item in items:
                logs.log_records.add().MergeFromString(item)
        yield message
