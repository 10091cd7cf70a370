"""Splits one request by trace, into the chunks that the store takes."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ResourceLogs, ScopeLogs
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from mapping.dialects.conversation import conversation_id
from mapping.dialects.screening import may_be_from_agent
from mapping.items import value_of
from mapping.json_values import as_text
from receiver.chunks import Section, pack
from receiver.intake.otlp import wire
from receiver.intake.otlp.counting import protobuf_exceeds
from receiver.intake.otlp.refusals import RefusedError
from receiver.settings.limits import Limits
from receiver.terminal import one_line
from store.model import Signal, TraceChunk, UnitGroup

ItemT = TypeVar("ItemT", Span, LogRecord)

_MESSAGE_TYPES = {"traces": (ResourceSpans, ScopeSpans), "logs": (ResourceLogs, ScopeLogs)}
_REQUEST_TYPES = {"traces": ExportTraceServiceRequest, "logs": ExportLogsServiceRequest}
_REMOTE_PARENT = trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK | trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_ZERO_TRACE_ID = bytes(16)
_ZERO_SPAN_ID = bytes(8)
_MAX_NAME_LENGTH = 200
# Decoding into a used message is a third cheaper, but it frees nothing, so a message is replaced after this much.
_REUSED_MESSAGE_BYTES = 64 << 10


class Provenance(NamedTuple):
    """Whom a request came from."""

    sender: str | None = None
    team: str | None = None
    files_seen: bool = False
    """Whether this process read the files that the request cites."""


class _ResourceGroups:
    """Finds the conversation or snapshot that the items of one resource belong to."""

    def __init__(self, resource: resource_pb2.Resource, provenance: Provenance) -> None:
        wanted = ("service.name", "vac.snapshot")
        attributes = {pair.key: as_text(value_of(pair.value)) for pair in resource.attributes if pair.key in wanted}
        self._provenance = provenance
        self._service = attributes.get("service.name")
        self._default_conversation = conversation_id(resource.attributes)
        self._conversations: dict[str, UnitGroup] = {}
        snapshot_name = attributes.get("vac.snapshot")
        self.snapshot = self._group("snapshot", snapshot_name) if snapshot_name else None

    def conversation(self, item: Span | LogRecord) -> UnitGroup | None:
        """Return the conversation that the item names, or else the one that its resource names."""
        name = conversation_id(item.attributes) or self._default_conversation
        if not name:
            return None
        if name not in self._conversations:
            self._conversations[name] = self._group("conversation", name)
        return self._conversations[name]

    def _group(self, kind: str, name: str) -> UnitGroup:
        # Two senders or services may use one name for different conversations, so they are part of the key.
        parts = [self._provenance.sender, self._service, name]
        if self._provenance.team:
            parts.append(self._provenance.team)
        digest = hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
        return UnitGroup(f"{kind}:{digest[:32]}", one_line(name[:_MAX_NAME_LENGTH]))


class Split:
    """One request, split into a chunk for each trace, with counts of what became of its spans or log records.

    `accepted` items are in the `slices`, and take about `stored_bytes`. `refused` counts the others by reason, and
    `dropped` the log records that belong to no trace or conversation. `repaired` counts the messages whose invalid
    UTF-8 was replaced.
    """

    def __init__(
        self, signal: Signal, body: bytes, provenance: Provenance, *, by_conversation: bool, limits: Limits
    ) -> None:
        self.accepted = 0
        self.stored_bytes = len(body)
        self.repaired = 0
        self.dropped = 0
        self.refused: Counter[str] = Counter()
        self._signal = signal
        self._provenance = provenance
        self._by_conversation = by_conversation
        self._limits = limits
        self._chunks_by_trace: dict[str, TraceChunk] = {}
        self._sections_by_trace: dict[str, list[Section]] = {}
        self._split(body)

    def slices(self) -> Iterator[list[TraceChunk]]:
        """Yield the chunks in lists that are small enough for one commit. A chunk is never cut."""
        chunks: list[TraceChunk] = []
        size = 0
        for trace in list(self._chunks_by_trace):
            # Popping frees each chunk once it is committed, so that the request is not in memory twice.
            chunk = self._chunks_by_trace.pop(trace)
            chunk.data = pack(self._sections_by_trace.pop(trace))
            chunks.append(chunk)
            size += len(chunk.data)
            if len(chunks) >= self._limits.slice_traces or size >= self._limits.slice_bytes:
                yield chunks
                chunks = []
                size = 0
        if chunks:
            yield chunks

    def _split(self, body: bytes) -> None:
        resource_type, scope_type = _MESSAGE_TYPES[self._signal]
        by_trace = self._spans_by_trace if self._signal == "traces" else self._logs_by_trace
        repeated_bytes = 0
        previous_resource = None
        groups = None
        for raw_resource, raw_scope, items in wire.sections(body, _REQUEST_TYPES[self._signal], self._limits):
            if raw_resource is not previous_resource:
                previous_resource = raw_resource
                resource: Any = resource_type()
                resource_bytes, resource_fault = self._decode(resource, raw_resource)
                groups = None if resource_fault else _ResourceGroups(resource.resource, self._provenance)
            scope: Any = scope_type()
            scope_bytes, scope_fault = self._decode(scope, raw_scope)
            if groups is None or scope_fault:
                self.refused[resource_fault or scope_fault] += len(items)
                continue
            items_by_trace = by_trace(items, groups)
            self._screen(items_by_trace, scope.scope.name)
            for trace, trace_items in items_by_trace.items():
                self._sections_by_trace.setdefault(trace, []).append((resource_bytes, scope_bytes, trace_items))
                self.accepted += len(trace_items)
                repeated_bytes += len(resource_bytes) + len(scope_bytes)
            # Each trace gets its own copy of the resource and scope, so a small request could grow without bound.
            if repeated_bytes > self._limits.repeated_bytes:
                raise RefusedError(
                    "too_large", "the resource is too large to store with each of so many traces: send smaller batches"
                )
        self.stored_bytes += repeated_bytes

    def _screen(self, items_by_trace: dict[str, list[bytes]], scope_name: str) -> None:
        """Mark the chunks to which one section adds something that could be from an agent."""
        is_logs = self._signal == "logs"
        # A scope is one library's, so most sections of a web application are cleared in one look.
        if is_logs or may_be_from_agent(list(chain.from_iterable(items_by_trace.values())), scope_name):
            for trace, items in items_by_trace.items():
                chunk = self._chunks_by_trace[trace]
                chunk.may_be_from_agent = chunk.may_be_from_agent or is_logs or may_be_from_agent(items, scope_name)

    def _decode(self, message: Any, data: bytes) -> tuple[bytes, str]:
        """Decode into `message`. Return the bytes to store, and the reason to refuse them or else ""."""
        max_values = self._limits.item_values
        # Nearly every item is too short to need counting, and this saves a call for each.
        if len(data) > max_values and protobuf_exceeds(data, message.DESCRIPTOR, max_values):
            return data, "too_large"
        try:
            message.ParseFromString(data)
        except DecodeError:
            repaired = wire.repair(type(message), data)
            if repaired is None:
                return data, "undecodable"
            self.repaired += 1
            message.CopyFrom(repaired)
            return message.SerializeToString(), ""
        return data, ""

    def _sound_items(self, item_type: type[ItemT], raw_items: list[bytes]) -> Iterator[tuple[ItemT, bytes]]:
        """Yield each item that can be kept, with the bytes to store for it. The next item overwrites its message."""
        item = item_type()
        decoded_bytes = 0
        for raw_item in raw_items:
            decoded_bytes += len(raw_item)
            if decoded_bytes > _REUSED_MESSAGE_BYTES:
                item = item_type()
                decoded_bytes = len(raw_item)
            data, fault = self._decode(item, raw_item)
            if fault:
                self.refused[fault] += 1
            else:
                yield item, data

    def _spans_by_trace(self, raw_spans: list[bytes], groups: _ResourceGroups) -> dict[str, list[bytes]]:
        """Add each span that can be kept to its chunk's outline, and return the spans' bytes by the chunk's trace."""
        traces: dict[bytes, tuple[TraceChunk, list[bytes]]] = {}
        for span, data in self._sound_items(Span, raw_spans):
            trace_id = span.trace_id
            span_id = span.span_id
            has_valid_trace_id = trace_id in traces or _is_trace_id(trace_id)
            if not has_valid_trace_id or len(span_id) != 8 or span_id == _ZERO_SPAN_ID:
                self.refused["invalid_id"] += 1
                continue
            if trace_id not in traces:
                traces[trace_id] = self._chunk_for(self._trace_key(trace_id), groups), []
            parent_id = span.parent_span_id
            if not any(parent_id):
                parent_id = b""
            has_remote_parent = span.flags & _REMOTE_PARENT == _REMOTE_PARENT
            conversation = groups.conversation(span) if self._by_conversation else None
            chunk, spans = traces[trace_id]
            chunk.outline.append((span_id, parent_id, has_remote_parent, conversation))
            spans.append(data)
        return {chunk.trace: spans for chunk, spans in traces.values()}

    def _logs_by_trace(self, raw_records: list[bytes], groups: _ResourceGroups) -> dict[str, list[bytes]]:
        """Return the bytes of the log records that can be kept, by their chunk's trace."""
        records_by_trace: dict[str, list[bytes]] = {}
        for record, data in self._sound_items(LogRecord, raw_records):
            if trace := self._outline_log(record, groups):
                records_by_trace.setdefault(trace, []).append(data)
        return records_by_trace

    def _outline_log(self, record: LogRecord, groups: _ResourceGroups) -> str | None:
        """Add the record's conversation to its chunk's outline. Return the chunk's trace, or None if it is dropped."""
        has_trace = _is_trace_id(record.trace_id)
        needs_conversation = self._by_conversation or not has_trace
        conversation = groups.conversation(record) if needs_conversation else None
        if has_trace:
            chunk = self._chunk_for(self._trace_key(record.trace_id), groups)
        elif conversation:
            # The conversation stands in for the missing trace.
            chunk = self._chunk_for(conversation.key, groups)
            chunk.traceless = True
            chunk.snapshot = None
        else:
            self.dropped += 1
            return None
        if conversation:
            node = (b"", b"", False, conversation)
            repeats_last_node = chunk.outline[-1:] == [node]
            if not repeats_last_node:
                chunk.outline.append(node)
        return chunk.trace

    def _trace_key(self, trace_id: bytes) -> str:
        """Return the trace's key in the store. Senders share a trace only within their team."""
        team = self._provenance.team
        return f"{team}/{trace_id.hex()}" if team else trace_id.hex()

    def _chunk_for(self, trace: str, groups: _ResourceGroups) -> TraceChunk:
        chunk = self._chunks_by_trace.get(trace)
        if chunk is None:
            sender, _, files_seen = self._provenance
            chunk = TraceChunk(trace, self._signal, b"", [], sender, files_seen=files_seen, snapshot=groups.snapshot)
            chunk.may_be_from_agent = False
            self._chunks_by_trace[trace] = chunk
        return chunk


def _is_trace_id(trace_id: bytes) -> bool:
    return len(trace_id) == 16 and trace_id != _ZERO_TRACE_ID
