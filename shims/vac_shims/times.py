"""Times as files state them."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TO_THE_MICROSECOND = len("2026-01-01T00:00:00.000000")
_NUMBER = re.compile(r"\d{9,19}(\.\d+)?")
_BELOW_MICROSECONDS = re.compile(r"\.\d{6}(\d{1,3})")
# A count of seconds reaches this in the year 5138, and a count of milliseconds passed it in 1973.
_NEXT_UNIT = 10**11


def nanoseconds(time: Any) -> int:
    """Unix nanoseconds from ISO 8601 (UTC unless it names a zone) or from a Unix time in any unit, else 0."""
    if isinstance(time, str) and ":" in time:
        since = _from_iso(time)
    elif isinstance(time, str | int | float) and _NUMBER.fullmatch(str(time)):
        number = Decimal(str(time))
        since = next(
            (int(number * 10**power) for power in (9, 6, 3) if number * 10**power < _NEXT_UNIT * 10**9), int(number)
        )
    else:
        return 0
    return since if 0 < since < 2**63 else 0


def _from_iso(text: str) -> int:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return 0
    rest = _BELOW_MICROSECONDS.search(text) if len(text) > _TO_THE_MICROSECOND else None
    since = (time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH
    whole = (since.days * 86_400 + since.seconds) * 10**9 + since.microseconds * 1000
    return whole + int(rest[1].ljust(3, "0")) if rest else whole
