"""JSON from producers, read into values that can always be written again."""

import json
import math
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

Json = dict[str, Any]

# Consumers give up between 128 levels (serde) and 400 (cbor2), and the record itself adds about ten.
MAX_DEPTH = 64

_CONTAINERS = frozenset({dict, list})
_decode = msgspec.json.Decoder().decode
_JSON_OPENING = re.compile(r'\[*\s*\{\s*"')
_scan = json.JSONDecoder(parse_int=str).raw_decode
# One of these completes whatever token a cut fell in: a string, an escape, a number, true, false or null.
_TOKEN_ENDINGS = ('0000"', "", 'n"', "0", "rue", "ue", "e", "alse", "lse", "se", "ull", "ll", "l")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse(text: str | bytes) -> Any:
    """Parse JSON, or raise ValueError. A lone surrogate becomes U+FFFD, and NaN and infinities become text."""
    try:
        try:
            return _decode(text)
        except msgspec.DecodeError:
            lenient = json.loads(text, parse_constant=str, parse_float=_float_if_finite, strict=False)
            return json.loads(_SURROGATE.sub("\ufffd", json.dumps(lenient, ensure_ascii=False)))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _float_if_finite(literal: str) -> float | str:
    number = float(literal)
    return number if math.isfinite(number) else literal


def dump(value: Any) -> str:
    """Write a value as compact JSON."""
    return msgspec.json.encode(value).decode()


def structured(value: Any) -> Any:
    """Parse text that holds a JSON object or array. Return anything else as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return parse(value)
        except ValueError:
            return value
    return value


def unquoted(value: Any) -> Any:
    """Parse text that holds a JSON string. Return anything else as it is."""
    if isinstance(value, str) and value.startswith('"'):
        try:
            return parse(value)
        except ValueError:
            return value
    return value


def is_cut(value: Any) -> bool:
    """Return whether this is the beginning of a JSON document, as a length limit leaves it.

    Producers write JSON on one line. Several lines are more likely the head of a file that a tool printed.
    """
    if not isinstance(value, str) or value.endswith(("}", "]")) or not _JSON_OPENING.match(value) or "\n" in value:
        return False
    # The parser reports an unfinished token at its start. With that token finished, a cut document has no fault
    # before the cut.
    for ending in _TOKEN_ENDINGS:
        try:
            _scan(value + ending)
        except json.JSONDecodeError as error:
            if error.pos >= len(value):
                return True
        except RecursionError:
            return False
        else:
            # A whole document, with other text after it.
            return False
    return False


def bounded(value: Any) -> Any:
    """Return the value, or its JSON text where it is nested too deeply for a record."""
    if type(value) not in _CONTAINERS:
        return value
    is_flat = _CONTAINERS.isdisjoint(map(type, value.values() if type(value) is dict else value))
    if is_flat:
        return value
    level = [value]
    for _ in range(MAX_DEPTH - 1):
        level = [
            member
            for holder in level
            for member in (holder.values() if type(holder) is dict else holder)
            if type(member) in _CONTAINERS
        ]
        if not level:
            return value
    # Parsing may have used nearly all of the stack, so writing the value again needs the empty stack of a new thread.
    with ThreadPoolExecutor(1) as fresh_stack:
        return fresh_stack.submit(dump, value).result()


def as_text(value: Any) -> str | None:
    """Return a name or an id as text, since producers also send them as numbers. Empty text is None."""
    if isinstance(value, str):
        return value or None
    return str(value) if type(value) is int else None


def first_text(values: Json, keys: Iterable[str]) -> str | None:
    """Return the first name or id that is under one of these keys."""
    for key in keys:
        if key in values and (text := as_text(values[key])):
            return text
    return None


def as_count(value: Any) -> int | None:
    """Return a whole number that fits 63 bits, or None. Producers also send one as "25" or 25.0."""
    if value is None:
        return None
    if type(value) is not int:
        try:
            value = int(float(value)) if isinstance(value, str | float) else -1
        except (ValueError, OverflowError):
            return None
    return value if 0 <= value < 2**63 else None


def as_object(value: Any) -> Json:
    """Return the value if it is an object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """Return the value if it is a list, and otherwise an empty one."""
    return value if isinstance(value, list) else []


def comparable_text(content: Any) -> str:
    """Return a comparable form of a message's content or a tool's input or output."""
    return content.strip() if isinstance(content, str) else dump(content)
