"""The distinct spans and log records of some OTLP, whatever batches they came in.

The order of one sender's batches does not matter. Between senders it does: an item belongs to the first that sent it.
"""

import hashlib
from collections.abc import Iterable

from msgspec import Struct
from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from mapping.items import (
    Gap,
    Item,
    Log,
    Origin,
    Resource,
    Span,
    StringPool,
    digest_of,
    read_log,
    read_resource,
    read_scope,
    read_span,
)
from mapping.json_values import Json, bounded, dump

_Copy = tuple[Span, trace_pb2.Span | None]


class Batch(Struct, frozen=True):
    """The spans or log records of one resource, as they arrived."""

    message: ResourceSpans | ResourceLogs
    sender: str | None = None
    """Whom the receiver itself authenticated."""
    team: str | None = None
    """The team that the receiver's settings put the sender in."""


class Telemetry(Struct, frozen=True):
    """Distinct spans and log records, and the conflicts between copies of one span."""

    spans: list[Span]
    logs: list[Log]
    conflicts: list[Gap]
    files_seen: bool
    """Whether this process read the cited files itself, and did not only hear of them."""
    first_senders: dict[str, str | None] = {}
    """Who sent the first item of each trace, by its id. That sender alone names the trace's session."""

    def is_from_first_sender(self, item: Item) -> bool:
        """Tell whether the item came from whoever began its trace."""
        return self.first_senders.get(item.trace_id, item.origin.sender) == item.origin.sender

    @property
    def items(self) -> list[Item]:
        return [*self.spans, *self.logs]

    @property
    def snapshot(self) -> str | None:
        """The session of which this is one state, if it is a transcript that may grow."""
        return min(filter(None, (item.origin.resource.snapshot for item in self.items)), default=None)

    @property
    def fingerprint(self) -> str:
        """The same for the same distinct items, so that a resend can be told from new data."""
        names = [span.trace_id + span.span_id + span.source.sha256 for span in self.spans]
        names += [log.digest for log in self.logs]
        names += [gap.details["sha256"] for gap in self.conflicts]
        return hashlib.sha256(" ".join(sorted(names)).encode()).hexdigest()


def collect(batches: Iterable[Batch], *, files_seen: bool = False) -> Telemetry:
    """Read the batches, keeping one copy of each span and log record."""
    resources: dict[bytes, Resource] = {}
    spans: dict[tuple[str, str], list[_Copy]] = {}
    logs: dict[str, Log] = {}
    first_senders: dict[str, str | None] = {}
    strings: StringPool = {}
    for batch in batches:
        message = batch.message
        raw_resource = message.resource
        raw_resource.DiscardUnknownFields()
        key = raw_resource.SerializeToString()
        resource = resources.get(key) or resources.setdefault(key, read_resource(raw_resource))
        if isinstance(message, ResourceSpans):
            # Only copies from different files need comparing again, so other batches are freed one by one.
            compare = resource.snapshot is None
            # A slice copies a protobuf list in one call, which is faster than iterating over it.
            for scope_spans in message.scope_spans[:]:
                origin = Origin(resource, read_scope(scope_spans.scope), batch.sender, batch.team)
                for raw in scope_spans.spans[:]:
                    span = read_span(raw, origin, strings)
                    first_senders.setdefault(span.trace_id, batch.sender)
                    copy = span, raw if compare and span.source.file else None
                    spans.setdefault((span.trace_id, span.span_id), []).append(copy)
        else:
            for scope_logs in message.scope_logs:
                origin = Origin(resource, read_scope(scope_logs.scope), batch.sender, batch.team)
                for record in scope_logs.log_records:
                    log = read_log(record, origin, strings)
                    first_senders.setdefault(log.trace_id, batch.sender)
                    known = logs.setdefault(log.digest, log)
                    if known is not log and known.origin.sender == batch.sender:
                        logs[log.digest] = min(known, log, key=_precedence)
    conflicts: list[Gap] = []
    chosen = [copies[0][0] if len(copies) == 1 else _choose(copies, conflicts) for copies in spans.values()]
    return Telemetry(chosen, list(logs.values()), conflicts, files_seen, first_senders)


def _precedence(item: Item) -> str:
    """Return a key that picks among equal items by where they came from, so that the order of arrival does not."""
    origin = item.origin
    return dump([origin.resource.attributes, origin.scope, origin.sender, origin.team, item.source])


def _choose(copies: list[_Copy], conflicts: list[Gap]) -> Span:
    """Choose the first sender's copy of a span that ends last, and add a conflict for each version that differs."""
    first_sender = copies[0][0].origin.sender
    own_copies = [copy for copy in copies if copy[0].origin.sender == first_sender]
    other_copies = [copy for copy in copies if copy[0].origin.sender != first_sender]
    own_copies.sort(key=lambda copy: _precedence(copy[0]))
    versions: dict[str, Span] = {}
    for span, raw in own_copies + other_copies:
        versions.setdefault(digest_of(raw, cited=True) if raw else span.source.sha256, span)
    own_digests = [digest for digest, span in versions.items() if span.origin.sender == first_sender]
    chosen = versions.pop(max(own_digests, key=lambda digest: (versions[digest].end, digest)))
    conflicts += [_conflict(span, digest) for digest, span in sorted(versions.items())]
    return chosen


def _conflict(span: Span, digest: str) -> Gap:
    """Keep the whole of a version that is not used, since an earlier vCon may have held it."""
    # Its resource and scope are left out: repeated for each span, a large one would multiply the record's size.
    # Nanoseconds are text, as in OTLP's JSON, since many readers of JSON would round them.
    events = [{"name": e.name, "time-ns": str(e.time), "attributes": e.attributes} for e in span.events]
    fields: Json = {
        "name": span.name,
        "parent-id": span.parent_id,
        "start-ns": str(span.start),
        "end-ns": str(span.end),
        "status": {"code": span.status_code, "message": span.status_message} if span.status_code else None,
        "attributes": span.attributes,
        "events": events,
        "links": span.links,
        "dropped": span.dropped,
    }
    details: Json = {"trace-id": span.trace_id, "span-id": span.span_id, "sha256": digest}
    if span.origin.sender:
        details["sender"] = span.origin.sender
    details["span"] = {key: bounded(value) for key, value in fields.items() if value}
    return Gap("conflict", details)
