"""Seeded properties: the same telemetry gives the same bytes, and any span tree gives a valid record."""

import json
import random
from pathlib import Path

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from mapping.assemble import assemble
from mapping.dialects.messages.shapes import read_messages
from mapping.dialects.messages.standard import read_standard, read_standard_instructions
from mapping.items import Resource
from mapping.record.options import RecordOptions
from mapping.telemetry import Batch, collect
from tests.mapping.records import assert_valid
from tests.mapping.traces import EPOCH, SECOND, Trace, assistant, call, record, result, system, thought, user
from vac_shims.otlp_json import decode

CAPTURES = sorted((Path(__file__).parents[1] / "corpus").glob("*/input/otlp.jsonl"))


def messages_in(path):
    for line in path.read_bytes().splitlines():
        yield from decode(line, ExportTraceServiceRequest).resource_spans
        yield from decode(line, ExportLogsServiceRequest).resource_logs


def scopes_of(message):
    if isinstance(message, ResourceSpans):
        return [(scope, scope.spans) for scope in message.scope_spans]
    return [(scope, scope.log_records) for scope in message.scope_logs]


def rebatched(messages, rng):
    """The same items, shuffled, some twice, in other batches, and some by way of JSON."""
    batches = []
    for message in messages:
        for scope, items in scopes_of(message):
            pending = [*items, *rng.sample(list(items), len(items) // 3)]
            rng.shuffle(pending)
            while pending:
                size = rng.randint(1, 5)
                chunk, pending = pending[:size], pending[size:]
                batches.append(_request(message, scope.scope, chunk, as_json=rng.random() < 0.5))
    rng.shuffle(batches)
    return batches


def _request(message, scope, items, as_json):
    if isinstance(message, ResourceSpans):
        request = ExportTraceServiceRequest()
        request.resource_spans.add(resource=message.resource).scope_spans.add(scope=scope, spans=items)
    else:
        request = ExportLogsServiceRequest()
        request.resource_logs.add(resource=message.resource).scope_logs.add(scope=scope, log_records=items)
    if as_json:
        request = decode(json_format.MessageToJson(request).encode(), type(request))
    ((_, (batch,)),) = request.ListFields()
    return batch


def bytes_of(messages):
    telemetry = collect(map(Batch, messages))
    return telemetry.fingerprint, assemble(telemetry, RecordOptions()).vcon.data


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: path.parents[1].name)
def test_a_capture_in_any_order_batching_duplication_and_encoding(path):
    messages = list(messages_in(path))
    wanted = bytes_of(messages)
    for seed in range(3):
        assert bytes_of(rebatched(messages, random.Random(seed))) == wanted


def random_message(rng):
    word, name, id = rng.choice(["yes", "no", "", "żurek"]), rng.choice(["bash", "desk"]), rng.choice(["a", "b", None])
    asked = call(name, rng.choice([{"command": "rm a"}, {}, None, "text"]), id)
    return rng.choice(
        [user(word), system(word), result(word, id), assistant(word), assistant(thought(word), word, asked, asked)]
    )


def random_trace(rng, number):
    trace, spans, history = Trace(number), [], []
    for index in range(rng.randint(1, 25)):
        history = rng.choice([history, history, history[2:], []]) + [
            random_message(rng) for _ in range(rng.randint(0, 3))
        ]
        inputs, output = rng.choice([history, history, None, json.dumps(history)[:-9]]), random_message(rng)
        tokens, name = rng.choice([None, (10, 1), (20, 2)]), rng.choice(["desk", "fares", None])
        kind = rng.choice(["chat", "chat", "agent", "tool", "tool", "other"]) if index else "chat"
        if kind == "chat":
            span = trace.chat(inputs, output, None, tokens, {"gen_ai.response.id": rng.choice(["r", None])})
        elif kind == "agent":
            span = trace.agent(name, None, inputs, output, tokens, {"vac.launch": rng.choice(["l1", "l2", None, None])})
        elif kind == "tool":
            error = rng.choice([None, None, "failed"])
            span = trace.tool(
                "bash", {"command": "rm a"}, rng.choice(["yes", None]), None, rng.choice(["a", None]), error
            )
        else:
            span = trace.span("other", {"gen_ai.operation.name": rng.choice(["guardrail", "invoke_workflow", None])})
        if rng.random() < 0.2:
            trace.log(rng.choice(["gen_ai.choice", "gen_ai.user.message", "note"]), body={"content": "yes"}, span=span)
        spans.append(span)
    for index, span in enumerate(spans):
        parents = [one.span_id for one in (spans if rng.random() < 0.1 else spans[:index])]
        span.parent_span_id = rng.choice([*parents, *parents, b"", b"missing!"])
        if rng.random() < 0.3:
            span.start_time_unix_nano, span.end_time_unix_nano = rng.choices([0, EPOCH, EPOCH + 9 * SECOND], k=2)
    return trace


@pytest.mark.parametrize("seed", range(60))
def test_any_span_tree_gives_a_valid_record_that_carries_each_span_once(seed):
    rng = random.Random(seed)
    traces = [random_trace(rng, number) for number in range(1, rng.randint(2, 3))]
    options = {"granularity": rng.choice(["session", "per_tool_call"]), "vac_encoding": rng.choice(["json", "cbor"])}
    assert_valid(record(*traces, **options))
    messages = [message for trace in traces for message in (trace.spans, trace.logs)]
    assert bytes_of(rebatched(messages, rng)) == bytes_of(messages)


@pytest.mark.parametrize("seed", range(20))
def test_messages_read_by_the_standard_schema_give_the_same_parts_as_any_others(seed):
    rng = random.Random(seed)
    parts = [part for _ in range(30) for part in random_message(rng)["parts"]]
    messages = [random_message(rng) for _ in range(10)] + [
        {"role": role, "parts": rng.sample(parts, 4), "finish_reason": rng.choice(["stop", "", None])}
        for role in ("system", "user", "assistant")
    ]
    assert read_standard(json.dumps(messages), Resource({})) == read_messages(messages, "user", Resource({}))


@pytest.mark.parametrize("text", ["Be brief.", "None", " ", "AIMessage(content='x')", '{"role": "user"}', "[tool: a]"])
def test_instructions_read_by_the_standard_schema_give_the_same_parts_as_any_others(text):
    blocks = [{"type": "text", "content": text}]
    expected = read_messages({"role": "system", "parts": blocks}, "system", Resource({}))
    assert read_standard_instructions(json.dumps(blocks)) == expected


@pytest.mark.parametrize(
    "block",
    [{"content": "a"}, {"type": "reasoning", "content": "a"}, {"type": "text", "content": "a", "vac.time": 1}, "a"],
)
def test_instructions_in_any_other_shape_are_left_to_the_general_reader(block):
    assert read_standard_instructions(json.dumps([block])) is None
