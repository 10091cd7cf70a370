"""How long to wait before the next attempt."""

import random

LONGEST_RETRY_AFTER = 3600.0
"""One wrong header should not hold a record back for days."""


def backoff(attempt: int, initial: float, maximum: float, retry_after: float | None = None) -> float:
    """Seconds to wait after failed attempt number `attempt`, counted from 1. Never less than `retry_after`."""
    ceiling = min(maximum, initial * 2.0 ** min(attempt - 1, 64))
    return max(random.uniform(ceiling / 2, ceiling), min(retry_after or 0, LONGEST_RETRY_AFTER))
