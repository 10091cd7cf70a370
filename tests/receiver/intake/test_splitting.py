"""Intake decodes a request's spans into one message, and nothing of one span may show in the next."""

from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from bench.floods import request
from receiver.chunks import unpack
from receiver.intake.otlp.splitting import Provenance, Split
from receiver.settings.limits import Limits

TRACE = b"t" * 16
REMOTE = trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK | trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK


def split(*items):
    result = Split("traces", request(list(items)), Provenance(), by_conversation=True, limits=Limits())
    [[chunk]] = result.slices()
    [message] = unpack("traces", chunk.data)
    return result, chunk.outline, list(message.scope_spans[0].spans)


def full_span(name="child"):
    span = Span(trace_id=TRACE, span_id=b"child---", parent_span_id=b"parent--", name=name, flags=REMOTE)
    span.attributes.add(key="session.id").value.string_value = "s"
    return span.SerializeToString()


def test_a_span_inherits_no_field_from_the_one_before():
    root = Span(trace_id=TRACE, span_id=b"root----")
    without_ids = Span(name="nameless").SerializeToString()
    result, outline, _ = split(full_span(), without_ids, full_span(), root.SerializeToString())
    assert result.refused == {"invalid_id": 1}
    assert outline[-1] == (b"root----", b"", False, None)


def test_a_repaired_span_holds_nothing_of_a_damaged_one_before_it():
    cut_short = full_span()[:-1]
    misspelled = Span(trace_id=TRACE, span_id=b"root----", name="café").SerializeToString().replace(b"\xc3", b"\xff")
    result, outline, [span] = split(cut_short, misspelled)
    assert (result.refused, result.repaired) == ({"undecodable": 1}, 1)
    assert outline == [(b"root----", b"", False, None)]
    assert (span.name, [pair.key for pair in span.attributes]) == ("caf\ufffd\ufffd", ["vac.gaps"])


def test_every_span_of_a_large_request_is_kept_in_order():
    names = [f"{number:01000}" for number in range(300)]
    _, outline, spans = split(*map(full_span, names))
    assert (len(outline), [span.name for span in spans]) == (300, names)
