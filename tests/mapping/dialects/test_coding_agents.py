"""The telemetry of Codex and Gemini CLI, in the shapes that their captures do not have."""

import json
from pathlib import Path

import pytest

from mapping.telemetry import Batch, collect
from mapping.units import split
from tests.mapping.traces import Trace, assembled, record
from tests.shims.recorded import convert

CODEX = {"service.name": "codex_exec", "telemetry.sdk.language": "rust"}
USAGE = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 2, "gen_ai.request.model": "gpt-5"}


@pytest.mark.parametrize(
    "case", ["codex-otlp", "codex-rollout", "codex-rollout-code-mode", "gemini-cli-otlp", "gemini-cli-otlp-default"]
)
def test_a_whole_capture_declares_no_gap(case):
    (found,) = convert(Path(__file__).parents[2] / "cases/harnesses" / case / "input")
    assert found.gaps == []


def codex_log(trace, name, conversation="main", **attributes):
    named = {"event.name": f"codex.{name}", "conversation.id": conversation, "model": "gpt-5"}
    trace.log("event otel/src/events.rs:1", named | {key.replace("__", "."): v for key, v in attributes.items()})


def codex_turn(trace, prompt, conversation="main", **more):
    codex_log(trace, "user_prompt", conversation, prompt=prompt)
    codex_log(trace, "sse_event", conversation, event__kind="response.output_text.delta")
    codex_log(trace, "sse_event", conversation, input_token_count="10", output_token_count="2")
    codex_log(trace, "agent_response", conversation, response="Done.", **more)


def test_codexs_spans_make_no_record_and_count_no_tokens():
    trace = Trace(resource=CODEX)
    trace.span("handle_responses", USAGE, trace.span("session_task.turn"))
    assert assembled(trace) is None
    codex_turn(trace, "Go.")
    found = record(trace)
    assert (found.words, found.tokens, found.gaps) == (["Go.", "Done."], (10, 2), [])
    (answer,) = found.of("assistant")
    assert answer["attributes"]["codex.stream_events"] == {"response.output_text.delta": 1}


def test_a_withheld_prompt_is_a_gap_and_not_the_users_words():
    trace = Trace(resource=CODEX)
    codex_turn(trace, "[REDACTED]")
    found = record(trace)
    assert (found.words, found.gaps) == (["Done."], ["no-content"])


def test_a_codex_sub_agent_alone_names_its_parent_and_its_task_is_not_the_users():
    trace = Trace(resource=CODEX)
    codex_turn(trace, "Count.", "child", parent__conversation__id="main")
    found = record(trace)
    assert found.of("assistant")[0]["attributes"]["parent.conversation.id"] == "main"
    assert [turn for turn in found.vcon["dialog"] if turn["type"] == "text"] == []


def test_conversations_go_with_the_one_at_the_top_even_in_a_cycle():
    trace = Trace(resource=CODEX)
    codex_turn(trace, "Go.")
    for own, parent in ("a", "b"), ("b", "main"), ("x", "y"), ("y", "x"):
        codex_turn(trace, "Count.", own, parent__conversation__id=parent)
    units = split(collect([Batch(trace.logs)]))
    assert [(unit.conversation, len(unit.telemetry.logs)) for unit in units] == [("main", 12), ("x", 8)]


def content(role, *parts):
    return {"role": role, "parts": list(parts)}


def gemini_call(trace, history, *parts, role="main"):
    shared = {"model": "gemini-2.5-pro", "prompt_id": "p", "role": role}
    trace.log("gemini_cli.api_request", shared | {"request_text": json.dumps(history)})
    if not parts:
        trace.log("gemini_cli.api_error", shared)
        return
    chunks = [{"candidates": [{"content": content("model", part)}]} for part in parts]
    counts = {"input_token_count": 10, "output_token_count": 2}
    trace.log("gemini_cli.api_response", shared | counts | {"response_text": json.dumps(chunks)})


def test_geminis_logs_alone_with_routing_a_call_without_an_id_and_a_retry():
    trace = Trace(scope="gemini-cli")
    trace.log("gemini_cli.user_prompt", {"prompt": "List."})
    history = [content("user", {"text": "List."})]
    gemini_call(trace, history, {"text": "flash"}, role="utility_router")
    request = {"functionCall": {"name": "ls", "args": {"path": "."}}}
    gemini_call(trace, history, request)
    trace.log("gemini_cli.tool_call", {"function_name": "ls", "function_args": '{"path": "."}', "success": True})
    result = {"functionResponse": {"id": "ls-1", "name": "ls", "response": {"output": "a"}}}
    history += [content("model", request), content("user", result)]
    gemini_call(trace, history)
    gemini_call(trace, history, {"text": "One "}, {"text": "file."})
    found = record(trace)
    assert (found.words, found.tokens, found.gaps) == (["List.", "One file."], (30, 6), [])
    assert found.tools == [("ls", {"path": "."}, "a", False)]


def test_geminis_spans_alone():
    trace = Trace(scope="gemini-cli")
    asked = content("user", {"text": "<session_context>x</session_context>"}, {"text": "Hi."})
    messages = {
        "gen_ai.input.messages": json.dumps([asked]),
        "gen_ai.output.messages": json.dumps([content("model", {"text": "Hel"}), content("model", {"text": "lo."})]),
    }
    trace.span("llm_call", {"gen_ai.operation.name": "llm_call"} | USAGE | messages)
    found = record(trace)
    assert (found.words, found.tokens) == (["Hi.", "Hello."], (10, 2))


def test_a_gemini_block_that_is_nested_too_deeply_becomes_text():
    trace = Trace(scope="gemini-cli")
    deep = {"other": json.loads("[" * 200 + "]" * 200)}
    gemini_call(trace, [content("user", deep)], {"text": "Done."})
    [message] = [entry["data"] for entry in record(trace).of("system-event") if entry["event-type"] == "message"]
    assert message == {"role": "harness", "content": json.dumps(deep, separators=(",", ":"))}
