"""Telemetry that is cut, broken or absurd: nothing is lost, and the record says what is missing."""

import json

import pytest
from opentelemetry.proto.trace.v1 import trace_pb2

from mapping.record.redact.document import redact
from tests.mapping.records import assert_valid
from tests.mapping.traces import Trace, add_attributes, assembled, assistant, call, record, user


def hello(trace, **more):
    return trace.chat([user("Hello.")], assistant("Hello."), **more)


def test_a_lone_surrogate_in_a_messages_attribute():
    trace = Trace()
    trace.chat([user("cut \ud83e here")], assistant("ok"))
    assert record(trace).words[0] == "cut \ufffd here"


@pytest.mark.parametrize("encoding", ["json", "cbor"])
def test_nul_nan_and_a_huge_integer(encoding):
    trace = Trace()
    hello(trace).attributes.add(key="temperature").value.double_value = float("nan")
    trace.tool("Write", {"file_path": "a", "count": 2**70, "ratio": float("inf")}, "a\0b")
    found = record(trace, vac_encoding=encoding)
    assert found.tools == [("Write", {"file_path": "a", "count": 2**70, "ratio": "Infinity"}, "a\0b", False)]
    assert found.of("assistant")[0]["span"]["attributes"]["temperature"] == "NaN"


@pytest.mark.parametrize(("count", "wanted"), [("25", 25), (25.0, 25), (-3, 0), ("many", 0), (True, 0)])
def test_a_token_count_of_another_type(count, wanted):
    trace = Trace()
    hello(trace, tokens=(count, 1))
    assert record(trace).tokens == (wanted, 1)


def test_a_messages_attribute_cut_by_a_length_limit():
    trace, text = Trace(), json.dumps([user("Hello."), assistant("Hello."), user("A long question")])[:-20]
    trace.chat(text, assistant("An answer."))
    found = record(trace)
    assert found.gaps == ["truncated"]
    assert found.words == ["Hello.", "Hello.", "An answer."]
    assert found.of("assistant")[-1]["span"]["attributes"]["gen_ai.input.messages"] == text


def test_cut_tool_arguments_are_kept_and_declared():
    trace, text = Trace(), '{"file_path": "a", "content": "one tw'
    trace.span("execute_tool", {"gen_ai.tool.name": "Write", "gen_ai.tool.call.arguments": text}, hello(trace))
    found = record(trace)
    assert (found.tools[0][1], found.gaps) == (text, ["truncated"])


def test_indexed_messages_with_holes_keep_their_numeric_order():
    trace, roles = Trace(), ("user", "assistant")
    numbers = (10, 11, 12, 0, 1, 2, 3)
    attributes = {f"gen_ai.prompt.{n}.role": roles[n % 2] for n in numbers}
    attributes |= {f"gen_ai.prompt.{n}.content": str(n) for n in numbers}
    trace.span("openai.chat", attributes).dropped_attributes_count = 12
    found = record(trace)
    assert (found.words, found.gaps) == ([str(n) for n in sorted(numbers)], ["dropped-attributes", "inconsistent"])


def test_a_remote_parent_is_no_gap_when_it_is_flagged():
    trace = Trace()
    span = hello(trace)
    span.parent_span_id = b"elsewher"
    assert record(trace).gaps == ["no-root", "missing-parent"]
    span.flags = trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK | trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
    assert record(trace).gaps == []


def test_two_roots_a_loop_a_cycle_and_time_running_backwards():
    trace = Trace()
    spans = [trace.chat([user(f"question {n}")], assistant(f"answer {n}"), tokens=(10**n, n + 1)) for n in range(6)]
    spans[2].parent_span_id = spans[2].span_id
    spans[3].parent_span_id, spans[4].parent_span_id = spans[4].span_id, spans[3].span_id
    spans[5].end_time_unix_nano = 1
    found = record(trace)
    assert_valid(found)
    assert (len(found.words), found.tokens) == (12, (111111, 21))


def test_a_chain_of_spans_deeper_than_the_stack():
    trace = Trace()
    spans = [trace.span("step") for _ in range(3000)]
    for parent, child in zip(spans, [*spans[1:], hello(trace)], strict=True):
        child.parent_span_id = parent.span_id
    assert record(trace).words == ["Hello.", "Hello."]


@pytest.mark.parametrize("depth", [100, 900, 100_000])
@pytest.mark.parametrize("encoding", ["json", "cbor"])
def test_arguments_nested_too_deeply_become_text(depth, encoding):
    trace, text = Trace(), "[" * depth + "]" * depth
    trace.chat([user("Go.")], assistant(call("run", text, "a")))
    assert record(trace, vac_encoding=encoding).tools[0][1] == text


def test_a_log_body_nested_too_deeply_stays_text_and_can_be_redacted():
    trace = Trace()
    hello(trace)
    body = '{"content":"Hi","more":' + "[" * 600 + "]" * 600 + "}"
    trace.log("gen_ai.user.message", body=body)
    trace.log("gen_ai.choice", body='{"more":' + "[" * 600 + "]" * 600 + "}")
    copy = redact(assembled(trace).vcon.document, frozenset({"personal"}))
    assert b'"more":[' not in copy.data
    assert b'\\"more\\":' + b"[" * 600 in copy.data


def test_two_different_spans_with_one_id():
    trace = Trace()
    first = hello(trace)
    trace.chat([user("Hello.")], assistant("Good day.")).span_id = first.span_id
    found = record(trace)
    assert (found.words, found.gaps) == (["Hello.", "Good day."], ["conflict"])


def test_no_time_at_all():
    trace = Trace()
    span = hello(trace)
    span.start_time_unix_nano = span.end_time_unix_nano = 0
    found = record(trace)
    assert (found.gaps, found.vcon["created_at"]) == (["no-time"], "1970-01-01T00:00:00.000000Z")


def test_the_last_time_that_otlp_can_hold():
    trace = Trace()
    span = hello(trace)
    span.start_time_unix_nano = span.end_time_unix_nano = 2**64 - 1
    assert record(trace).vcon["created_at"].startswith("2554-")


def test_content_capture_is_off():
    trace = Trace()
    trace.chat(tokens=(10, 2))
    found = record(trace)
    assert (found.words, found.gaps, found.tokens) == ([], ["no-content"], (10, 2))
    assert not assembled(trace).has_content


def test_a_trace_with_no_agent_gives_no_vcon():
    trace = Trace()
    trace.log("started", span=trace.span("GET /", {"http.route": "/", "session.id": "1"}))
    assert assembled(trace) is None


def test_a_span_of_an_unknown_vocabulary_keeps_all_its_attributes():
    trace, attributes = Trace(), {"db.statement": "select 1", "rows": 1, "cached": False, "took": [0.5, 1.5]}
    trace.span("query", attributes, hello(trace))
    assert record(trace).events("span")[0]["span"]["attributes"] == attributes


def test_arguments_nested_about_as_deeply_as_the_stack_allows():
    for depth in range(850, 1000):
        trace, text = Trace(), "[" * depth + "]" * depth
        trace.chat([user("Go.")], assistant(call("run", text, "a")))
        trace.tool("run", output=text, id="a")
        assert record(trace).tools == [("run", text, text, False)]


def test_cut_json_in_other_vocabularies_is_a_gap_and_never_dialog():
    trace, fragment = Trace(), '[{"reasoningContent": {"reasoningText": {"text": "First I'
    trace.span("llm", {"openinference.span.kind": "LLM", "input.value": "When?", "output.value": '{"id": "chat'})
    add_attributes(trace.chat().events.add(name="gen_ai.choice").attributes, {"message": fragment})
    found = record(trace)
    assert (found.words, found.gaps[:2]) == (["When?"], ["truncated", "truncated"])
    assert found.of("assistant")[1]["span"]["events"][0]["attributes"] == {"message": fragment}


def test_a_prompt_that_only_begins_with_json_is_whole():
    trace, prompt = Trace(), '{"route": "Mull"} is refused. Why?'
    add_attributes(trace.chat().events.add(name="gen_ai.user.message").attributes, {"content": prompt})
    found = record(trace)
    assert found.words == [prompt]
    assert "truncated" not in found.gaps
