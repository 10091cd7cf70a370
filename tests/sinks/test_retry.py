from sinks.retry import LONGEST_RETRY_AFTER, backoff


def test_waits_double_with_jitter_up_to_the_maximum():
    for attempt, ceiling in [(1, 1), (2, 2), (5, 16), (7, 60), (1_000_000, 60)]:
        waits = {backoff(attempt, 1, 60, None) for _ in range(50)}
        assert len(waits) > 1
        assert ceiling / 2 <= min(waits) <= max(waits) <= ceiling


def test_retry_after_wins_over_the_maximum_but_not_without_end():
    assert backoff(1, 1, 60, 120) == 120
    assert backoff(1, 1, 60, float("inf")) == LONGEST_RETRY_AFTER
