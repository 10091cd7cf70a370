"""Ids and lines that come again: which are copies, and which are something new."""

import pytest

from tests.shims.recorded import convert, write_lines
from tests.shims.transcripts import SESSION, Transcript, transcript_in, use


@pytest.fixture
def log(tmp_path):
    return transcript_in(tmp_path)


@pytest.mark.parametrize("requests", [(None, None, None), ("a", "b", "c"), ("a", "a", "a")])
def test_the_same_id_and_words_in_a_later_turn_are_a_reply(log, requests):
    for request, answer in zip(requests, ("Done.", "Done.", "No."), strict=True):
        log.user("yes")
        log.assistant(answer, id="m", requestId=request)
    record = log.record()
    assert (record.dialog, record.tokens) == (["yes", "Done.", "yes", "Done.", "yes", "No."], (30, 15))


@pytest.mark.parametrize("time", [{}, {"timestamp": None}])
def test_the_same_call_after_its_result_is_a_second_call(log, time):
    log.user("Wait for it")
    for state in ("running", "done"):
        log.assistant(use("call_0", "Bash", command="status"), id="m", requestId=None, **time)
        log.result("call_0", state, **time)
    record = log.record()
    assert [entry["output"] for entry in record.of("tool-result")] == ["running", "done"]
    assert (len(record.of("tool-call")), record.tokens) == (2, (20, 10))


def test_two_agents_may_give_the_same_reply_under_one_id(log):
    log.user("Go")
    log.assistant(use("t1", "Task", prompt="Count"))
    (helper := log.sub_agent("a1")).user("Count")
    helper.assistant("Done.", id="m", requestId=None)
    log.result("t1", "Done.")
    log.assistant("Done.", id="m", requestId=None)
    assert [entry.get("content") for entry in log.record().of("assistant")].count("Done.") == 2


@pytest.mark.parametrize("request_id", [None, "a"])
def test_a_block_written_again_at_once_is_a_copy(log, request_id):
    log.user("Go")
    for tokens in (1, 7):
        log.assistant("Gone.", id="m", requestId=request_id, tokens=(10, tokens))
    record = log.record()
    assert (record.dialog, record.tokens) == (["Go", "Gone."], (10, 7))


def test_an_old_reply_appended_under_a_new_uuid_is_a_copy(log):
    _, old = log.exchange("One", "A")
    log.exchange("Two", "B")
    log.lines.append(old | {"uuid": "another"})
    assert log.record().tokens == (20, 10)


def test_a_second_session_in_the_file_is_declared_where_it_begins(log, tmp_path):
    log.exchange("One", "A")
    size = log.write().stat().st_size
    other = Transcript(log.path, iter(range(100, 200)), sessionId="another")
    other.exchange("Two", "B")
    other.exchange("Three", "C")
    (record,) = convert(write_lines(tmp_path / "both.jsonl", log.lines + other.lines))
    assert record.dialog == ["One", "A", "Two", "B", "Three", "C"]
    assert record.session["gaps"] == [
        {"kind": "conflict", "session-id": "another", "follows": SESSION, "file": 0, "offset": size}
    ]


@pytest.mark.parametrize("link", ["parentUuid", "logicalParentUuid"])
def test_a_resumed_session_is_no_second_session(log, link):
    for line in log.exchange("Before", "Then"):
        line["sessionId"] = "the-one-before"
    log.lines.append({"type": "mode", "mode": "plan", "sessionId": SESSION})
    log.user("After", **{"parentUuid": None, link: line["uuid"]})
    assert log.record().gaps == []
