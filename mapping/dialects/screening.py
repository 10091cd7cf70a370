"""Tells cheaply, from serialized spans, whether any of them could be from an AI agent.

protobuf reads messages that are joined end to end as one, and merges a field that occurs more than once. The schema
here declares each list of messages as a single message, and each value as a list. One call then gathers every name,
key and text of all the spans, several times faster than a loop over their attributes.
"""

from collections.abc import Sequence
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from mapping.dialects.by_shape import may_be_body, names_model_data
from mapping.dialects.registry import PRODUCERS

_SCOPES = frozenset(scope for producer in PRODUCERS for scope in producer.scopes)
_MARKER_KEYS = frozenset(key for producer in PRODUCERS for key in producer.marker_keys)
_PREFIXES = tuple({prefix for producer in PRODUCERS for prefix in producer.name_prefixes})
_COMMONEST_KEY = b"gen_ai.operation.name"
"""Finding it in a span's bytes spares decoding them."""
_ANY_READER_TAKES_ANY_SPAN = any(
    producer.read and not (producer.marker_keys or producer.scopes or producer.name_prefixes) for producer in PRODUCERS
)

# Each field's name, its number in OTLP's trace.proto or common.proto, and its type.
_MERGED_SCHEMA: dict[str, list[tuple[str, int, str]]] = {
    "Spans": [("names", 5, "text"), ("attributes", 9, "Attributes"), ("events", 11, "Events")],
    "Events": [("attributes", 3, "Attributes")],
    "Attributes": [("keys", 1, "text"), ("values", 2, "Values")],
    "Values": [("texts", 1, "text"), ("arrays", 5, "Arrays"), ("maps", 6, "bytes")],
    "Arrays": [("members", 1, "Members")],
    "Members": [("arrays", 5, "bytes"), ("maps", 6, "bytes")],
}


def _merged_spans_type() -> Any:
    list_types = {"text": Field.TYPE_STRING, "bytes": Field.TYPE_BYTES}
    file = FileDescriptorProto(name="merged.proto", syntax="proto3")
    for message_name, fields in _MERGED_SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, number, kind in fields:
            if kind in list_types:
                message.field.add(name=name, number=number, label=Field.LABEL_REPEATED, type=list_types[kind])
            else:
                message.field.add(name=name, number=number, type=Field.TYPE_MESSAGE, type_name=kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Spans"))


_MergedSpans = _merged_spans_type()


def may_be_from_agent(spans: Sequence[bytes], scope_name: str) -> bool:
    """Tell whether any of these valid, serialized spans could be reason for a record. It errs only towards yes.

    A trace in which this is false for all spans, and which has no log records, gives no vCon.
    """
    if _ANY_READER_TAKES_ANY_SPAN or scope_name in _SCOPES:
        return True
    # Where an agent's spans are, the first is nearly always one, and the rest need not be read.
    if spans and _COMMONEST_KEY in spans[0]:
        return True
    return _may_hold_agent_span(spans[:1]) or _may_hold_agent_span(spans[1:])


def _may_hold_agent_span(spans: Sequence[bytes]) -> bool:
    merged = _MergedSpans.FromString(b"".join(spans))
    if _may_hold_agent_data(merged.attributes):
        return True
    # A slice copies a repeated field in one call, which is much faster than iterating over it.
    if any(name.startswith(_PREFIXES) for name in set(merged.names[:])):
        return True
    return bool(merged.HasField("events")) and _may_hold_agent_data(merged.events.attributes)


def _may_hold_agent_data(attributes: Any) -> bool:
    for key in set(attributes.keys[:]):
        if key in _MARKER_KEYS or key.startswith(_PREFIXES) or names_model_data(key):
            return True
    values = attributes.values
    if values.maps or any(map(may_be_body, set(values.texts[:]))):
        return True
    if not values.HasField("arrays"):
        return False
    # A list of plain values, such as a header's, is no list of messages.
    members = values.arrays.members
    return bool(members.maps or members.arrays)
