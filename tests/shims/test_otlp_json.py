import base64
import json
import math
from pathlib import Path

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from vac_shims.errors import ShimError
from vac_shims.otlp_json import decode

CAPTURES = sorted((Path(__file__).parents[1] / "corpus").glob("*/input/otlp.jsonl"))
EXAMPLES = Path(__file__).parents[3] / "shared/specs/otlp-examples"
KINDS = {
    "resourceSpans": ExportTraceServiceRequest,
    "resourceLogs": ExportLogsServiceRequest,
    "resourceMetrics": ExportMetricsServiceRequest,
}
TRACE = bytes(range(0xA0, 0xB0))


def with_base64_ids(fields):
    ids = {key: fields[key] for key in ("traceId", "spanId", "parentSpanId") if key in fields}
    return fields | {key: base64.b64encode(bytes.fromhex(value)).decode() for key, value in ids.items()}


def assert_read_as_protobuf_reads(data):
    fields = json.loads(data, object_hook=with_base64_ids)
    kind = KINDS[next(iter(fields))]
    wanted = json_format.ParseDict(fields, kind(), ignore_unknown_fields=True)
    assert decode(data, kind).SerializeToString() == wanted.SerializeToString()
    # protobuf's own writer gives base64 ids, the names of enum values and, here, snake_case keys.
    assert decode(json_format.MessageToJson(wanted, preserving_proto_field_name=True).encode(), kind) == wanted


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.parents[1].name)
def test_the_captures_decode_as_protobufs_own_parser_has_them(capture):
    for line in capture.read_bytes().splitlines():
        assert_read_as_protobuf_reads(line)


@pytest.mark.skipif(not EXAMPLES.exists(), reason="needs the specification's examples")
@pytest.mark.parametrize("name", ["trace", "logs", "events", "metrics"])
def test_the_specifications_examples(name):
    assert_read_as_protobuf_reads((EXAMPLES / f"{name}.json").read_bytes())


def span_of(fields):
    data = b'{"resourceSpans":[{"scopeSpans":[{"spans":[{%s}]}]}]}' % (
        fields if isinstance(fields, bytes) else fields.encode()
    )
    request = decode(data, ExportTraceServiceRequest)
    return ExportTraceServiceRequest.FromString(request.SerializeToString()).resource_spans[0].scope_spans[0].spans[0]


def value_of(text):
    return span_of(f'"events":[{{"attributes":[{{"key":"k","value":{text}}}]}}]').events[0].attributes[0].value


@pytest.mark.parametrize("text", [TRACE.hex(), TRACE.hex().upper(), base64.b64encode(TRACE).decode()])
def test_an_id_in_any_spelling(text):
    assert span_of(f'"traceId":"{text}"').trace_id == TRACE


def test_a_malformed_id_spoils_only_its_own_span():
    span = span_of('"traceId":"not an id","name":"kept"')
    assert (len(span.trace_id) != 16, span.name) == (True, "kept")


@pytest.mark.parametrize("text", ["1772323200123456789", '"1772323200123456789"', '"1.772323200123456789e18"'])
def test_a_64_bit_integer_loses_no_digit(text):
    assert span_of(f'"startTimeUnixNano":{text}').start_time_unix_nano == 1772323200123456789


def test_unknown_fields_and_nulls_are_ignored():
    span = span_of('"name":"a","future":{"x":[1]},"status":null,"kind":"SPAN_KIND_FUTURE"')
    assert [field.name for field, _ in span.ListFields()] == ["name"]


@pytest.mark.parametrize(
    ("text", "kind", "wanted"),
    [
        (r'{"stringValue":"a\ud83e"}', "string_value", "a\ufffd"),
        (r'{"stringValue":"\u0000"}', "string_value", "\0"),
        ('{"intValue":"-25"}', "int_value", -25),
        ('{"intValue":"18446744073709551616"}', "string_value", "18446744073709551616"),
        ('{"intValue":1.5}', "double_value", 1.5),
        ('{"doubleValue":"-Infinity"}', "double_value", -math.inf),
        ('{"boolValue":false}', "bool_value", False),
        ('{"bytesValue":"-_8"}', "bytes_value", b"\xfb\xff"),
        ('"plain"', "string_value", "plain"),
    ],
)
def test_values(text, kind, wanted):
    value = value_of(text)
    assert (value.WhichOneof("value"), getattr(value, kind)) == (kind, wanted)


def test_attributes_as_an_object():
    pairs = span_of('"attributes":{"a":{"intValue":"1"},"b":2,"c":{"d":"e"}}').attributes
    assert [pairs[0].value.int_value, pairs[1].value.int_value, pairs[2].value.kvlist_value.values[0].key] == [
        1,
        2,
        "d",
    ]


@pytest.mark.parametrize("text", ["NaN", '"NaN"'])
def test_nan(text):
    assert math.isnan(value_of(f'{{"doubleValue":{text}}}').double_value)


def test_bytes_that_are_not_utf8_lose_only_themselves():
    assert span_of(b'"name":"caf\xe9 au lait"').name == "caf\ufffd au lait"


@pytest.mark.parametrize(
    ("opening", "closing"), [('{"arrayValue":{"values":[', "]}}"), ('{"kvlistValue":{"values":[{"value":', "}]}}")]
)
def test_a_value_too_deep_for_protobuf_is_kept_as_text(opening, closing):
    assert b"core" in value_of(opening * 150 + '{"stringValue":"core"}' + closing * 150).SerializeToString()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not JSON"),
        (b"[]", "must be an object"),
        (b'{"resourceSpans":{}}', 'invalid "resourceSpans"'),
        (b'{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":7}]}]}]}', 'Span has an invalid "name"'),
        (b'{"resourceSpans":[{"scopeSpans":[{"spans":[{"endTimeUnixNano":"1e999999999"}]}]}]}', "endTimeUnixNano"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_otlp_is_refused_with_its_cause(data, cause):
    with pytest.raises(ShimError, match=cause):
        decode(data, ExportTraceServiceRequest)
