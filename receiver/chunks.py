"""The stored form of a chunk: the spans or log records that one request had of one trace.

A chunk is a MessagePack list of sections. Each item keeps the protobuf bytes that it arrived in.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from store.buffer.reading import StoredChunk
from store.model import Signal

Section = tuple[bytes, bytes, list[bytes]]
"""A serialized resource and scope, each without its children, and the serialized items of that scope."""

_decode = msgspec.msgpack.Decoder(list[tuple[bytes, bytes, list[bytes]]]).decode


def pack(sections: list[Section]) -> bytes:
    """Encode the sections as a chunk's data."""
    return msgspec.msgpack.encode(sections)


def unpack(signal: Signal, data: bytes) -> Iterator[ResourceSpans | ResourceLogs]:
    """Decode a chunk's data into one OTLP message for each section.

    Each item is decoded separately, as at intake. Decoded inside its resource, it could pass protobuf's nesting limit.
    """
    message_type = ResourceSpans if signal == "traces" else ResourceLogs
    for resource, scope, items in _decode(data):
        message = message_type.FromString(resource)
        if isinstance(message, ResourceSpans):
            spans = message.scope_spans.add()
            spans.MergeFromString(scope)
            children: Any = spans.spans
        else:
            logs = message.scope_logs.add()
            logs.MergeFromString(scope)
            children = logs.log_records
        for item in items:
            children.add().MergeFromString(item)
        yield message


def resent_chunk_ids(chunks: Iterable[StoredChunk]) -> tuple[int, ...]:
    """Return the ids of the chunks that are pure resends: each of their items is in an earlier chunk.

    An item counts as the same only if it came in the same way, with the same signal, sender and `files_seen`.
    """
    seen_digests: set[bytes] = set()
    resent_ids = []
    for chunk_id, *origin, data in chunks:
        digests = {
            hashlib.sha256(msgspec.msgpack.encode([origin, resource, scope, item])).digest()
            for resource, scope, items in _decode(data)
            for item in items
        }
        if digests <= seen_digests:
            resent_ids.append(chunk_id)
        seen_digests |= digests
    return tuple(resent_ids)
