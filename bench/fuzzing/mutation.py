"""Changes to a case that mostly leave it JSON, so that they reach the code behind the parser."""

import json
from random import Random
from typing import Any

from bench.fuzzing import NEXT_FILE

_Place = tuple[Any, Any]
"""An object or array, and a key or index in it."""

# Python's own encoder cannot write these, so they stand in as text until the line has been written.
_NESTED = {f"<nested {depth}>": "[" * depth + "]" * depth for depth in (70, 120, 480, 900, 960, 985, 5000)}
_LITERALS = {**_NESTED, "<long number>": "9" * 5000, "<huge>": "1e999"}
_AWKWARD: tuple[Any, ...] = (
    *(None, True, False, 0, -1, 1.5, 1e300, 2**31, 2**53, 2**63, 2**64, -(2**63) - 1, 10**40, float("nan")),
    *("", " ", "0", "-1", "25", "1e400", "²", "\0", "\ud83e", "\u2028", "{", '[{"', "null", "../../x", "x" * 300),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59Z", "18446744073709551615", "0" * 16, "0" * 32),
    *([], {}, [None], [[]], [{}], [1, "a"], {"": None}, {"type": []}, {"role": {}}, {"type": "text"}),
    *_LITERALS,
)
_SHIM_ATTRIBUTES = ("files", "gaps", "source", "order", "launch", "delta", "aside", "result.source", "file_change")
_DAMAGE = (b"\xff", b"\xef\xbb\xbf", b"\0", b'"', b"\\", b"{", b"}", b"[", b"]", b",", b"\r", b"\n")


def mutate(case: bytes, random: Random) -> bytes:
    files = [file.split(b"\n") for file in case.split(NEXT_FILE)]
    everywhere = [line for lines in files for line in lines]
    for _ in range(random.choice((1, 1, 2, 4, 8))):
        (lines,) = random.choices(files, [len(lines) for lines in files])
        at, other, chance = random.randrange(len(lines)), random.choice(everywhere), random.random()
        if chance < 0.85:
            lines[at] = _changed(lines[at], other, random)
        elif chance < 0.9:
            cut = random.randint(0, len(lines[at]))
            lines[at] = lines[at][:cut] + random.choice((b"", random.choice(_DAMAGE) + lines[at][cut:]))
        elif chance < 0.95 or len(lines) == 1:
            lines.insert(at, other)
        else:
            del lines[at]
    return NEXT_FILE.join(b"\n".join(lines) for lines in files)


def _changed(line: bytes, other: bytes, random: Random) -> bytes:
    try:
        return _changed_text(line.decode(), [json.loads(line), json.loads(other)], random).encode()
    except (ValueError, RecursionError):
        return other


def _changed_text(text: str, donors: list[Any], random: Random) -> str:
    top = [json.loads(text)]
    places, foreign = _places(top), _places(donors)
    # Messages, arguments and results are JSON within a string, and hold much of what is read.
    embedded = [(holder, key) for holder, key in places if _holds_json(holder[key])]
    if embedded and random.random() < 0.3:
        holder, key = random.choice(embedded)
        holder[key] = _changed_text(holder[key], [json.loads(holder[key])], random)
    else:
        _change(random.choice(places[1:] or places), foreign, random)
    text = json.dumps(top[0] if top else None)
    for name, literal in _LITERALS.items():
        text = text.replace(f'"{name}"', literal)
    return text


def _change(place: _Place, foreign: list[_Place], random: Random) -> None:
    (holder, key), (donor, its_key) = place, random.choice(foreign)
    match random.randrange(9):
        case 0:
            del holder[key]
        case 1:
            holder[key] = random.choice(([holder[key]], json.dumps(holder[key]), donor[its_key]))
        case 2 | 3:
            # A value from the same kind of field makes ids collide, parents loop and roles swap.
            holder[key] = random.choice([one[key] for one, name in foreign if name == key] or [None])
        case 4 if isinstance(holder, list):
            holder.insert(random.randint(0, len(holder)), holder[key])
        case 4:
            holder[str(its_key)] = donor[its_key]
        case 5 if isinstance(holder[key], str):
            holder[key] = holder[key][: random.randint(0, len(holder[key]))]
        case 6 if isinstance(holder, dict) and holder.keys() == {"key", "value"}:
            # OTLP's decoder refuses most wrong types, so the dialects meet only those that are properly wrapped.
            holder["value"] = _any_value(random.choice(_AWKWARD))
            holder["key"] = random.choice((holder["key"], f"vac.{random.choice(_SHIM_ATTRIBUTES)}"))
        case _:
            holder[key] = random.choice(_AWKWARD)


def _any_value(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"arrayValue": {"values": [_any_value(one) for one in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": _any_value(one)} for key, one in value.items()]}}
    kinds = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
    return {} if value is None else {kinds[type(value)]: _LITERALS.get(value, value)}


def _holds_json(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(('{"', "[{")) and value.endswith(("}", "]"))


def _places(top: list[Any]) -> list[_Place]:
    places: list[_Place] = [(top, index) for index in range(len(top))]
    for holder, key in places:
        if isinstance(value := holder[key], dict | list):
            places += [(value, inner) for inner in (value if isinstance(value, dict) else range(len(value)))]
    return places
