"""Write the entries of a VAC record.

They are most of a record, and a Struct is cheaper than a dict to make, serialise and free. Fields are written in
the order in which they are declared, and those that have their default are left out. `schema` has the reader's types,
which take any damage and so cannot say which fields are always there.
"""

from typing import Any

from msgspec import UNSET, Struct

from mapping.items import SourceFile
from mapping.json_values import Json
from mapping.model.session import CarriedSpan, Entry
from mapping.model.steps import Usage
from mapping.record.write.bodies import timestamp, without_nulls

_STATUS_CODES = {1: "OK", 2: "ERROR"}


class _Written(Struct, omit_defaults=True, rename="kebab", gc=False):
    """The options that these types share."""


class _Source(_Written):
    sha256: str
    trace_id: str | None = None
    span_id: str | None = None
    file: int | None = None
    offset: Any = UNSET
    length: Any = UNSET
    table: Any = UNSET
    row: Any = UNSET
    sender: str | None = None


class _Span(_Written):
    trace_id: str
    id: str
    name: str
    kind: str
    start: str
    end: str
    attributes: Json
    parent_id: str | None = None
    status: Json | None = None
    scope: Json | None = None
    events: list[Json] | None = None
    links: list[Json] | None = None


class WrittenEntry(_Written):
    """An entry as it is serialised. A field that is UNSET by default is written even if it is None."""

    type: str
    id: str
    timestamp: str
    agent_id: str
    parent_id: str | None = None
    content: Any = UNSET
    encrypted: str | None = None
    model_id: str | None = None
    stop_reason: str | None = None
    token_usage: Usage | None = None
    name: Any = UNSET
    input: Any = UNSET
    output: Any = UNSET
    call_id: Any = UNSET
    is_error: bool = False
    event_type: Any = UNSET
    data: Any = None
    internal: bool = False
    from_history: bool = False
    attributes: Json | None = None
    source: _Source | None = None
    span: _Span | None = None


def write_entry(entry: Entry, file_indices: dict[SourceFile, int], names_sender: bool) -> WrittenEntry:
    """Write one entry. With `names_sender`, its source says who sent it."""
    assert entry.agent is not None
    written = WrittenEntry(
        entry.type,
        entry.id,
        timestamp(entry.time),
        entry.agent.id,
        entry.parent.id if entry.parent else None,
        internal=entry.internal,
        from_history=entry.from_history,
        attributes=entry.attributes or None,
        source=_source(entry, file_indices, names_sender),
        span=_span(entry.span) if entry.span else None,
    )
    match entry.type:
        case "assistant":
            if entry.content is not None:
                written.content = entry.content
            written.model_id = entry.model
            written.stop_reason = entry.stop_reason or None
            written.token_usage = entry.usage
        case "tool-call":
            written.name = entry.name
            written.input = entry.content
            written.call_id = entry.call_id
        case "tool-result":
            written.output = entry.content
            written.call_id = entry.call_id
            written.is_error = entry.failed
        case "system-event":
            written.event_type = entry.name
            written.data = entry.content or None
        case _:
            written.content = entry.content
            written.encrypted = entry.encrypted or None
    return written


def _source(entry: Entry, file_indices: dict[SourceFile, int], names_sender: bool) -> _Source:
    item = entry.item
    source = entry.source
    trace_id = item.trace_id or None
    span_id = item.span_id or None
    if source.file and source.place:
        written = _Source(source.sha256, trace_id, span_id, file_indices[source.file], **source.place)
    else:
        written = _Source(source.sha256, trace_id, span_id)
    if names_sender:
        written.sender = source.sender or item.origin.sender or None
    return written


def _span(carried: CarriedSpan) -> _Span:
    span = carried.span
    written = _Span(
        span.trace_id,
        span.span_id,
        span.name,
        carried.kind,
        timestamp(span.start),
        timestamp(span.end),
        carried.attributes,
        span.parent_id or None,
        scope=span.origin.scope or None,
        links=span.links or None,
    )
    if span.status_code or span.status_message:
        code = _STATUS_CODES.get(span.status_code, "UNSET")
        written.status = without_nulls({"code": code, "message": span.status_message or None})
    if carried.events:
        written.events = [
            {"name": event.name, "time": timestamp(event.time), "attributes": event.attributes}
            for event in carried.events
        ]
    return written
