"""Marks by which a response is known again when a later request sends it back as history."""

import hashlib
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from vac_shims.api_log.pairs import Call
from vac_shims.genai import words
from vac_shims.json_text import Json, dump

INSTRUCTION_ROLES = ("system", "developer")

# Unrelated conversations share short replies such as "Done.", but not one of this length.
_DISTINCTIVE_LENGTH = 80
# An application that trims its history is followed by this many of the turns that it kept.
_TAIL_TURNS = 4

Mark = tuple[str, bytes]


class Sighting(Struct, frozen=True):
    mark: Mark
    known: int | None = None
    """How many of the request's messages the call with that mark has already given, where that is certain."""


class _Turn(Struct, frozen=True):
    """Adjacent messages from one side."""

    by_model: bool
    stop: int
    digest: bytes
    digest_so_far: bytes
    distinctive: bool
    references: list[str]


def marks_left_by(call: Call) -> list[Mark]:
    turns = _turns(call.inputs + call.outputs) if call.outputs else []
    if not turns:
        return []
    marks = [("item", item_id.encode()) for item_id in call.item_ids]
    marks += [_tail(turns, length) for length in range(2, min(_TAIL_TURNS, len(turns)) + 1)]
    if turns[-1].distinctive:
        marks.append(("reply", turns[-1].digest))
    return marks if call.only_new else [*marks, ("whole", turns[-1].digest_so_far)]


def marks_seen_in(call: Call) -> Iterator[Sighting]:
    """The latest first, and of those the surest first."""
    turns = _turns(call.inputs)
    replies = [index for index, turn in enumerate(turns) if turn.by_model]
    for index in reversed(replies):
        turn = turns[index]
        yield from (Sighting(("item", item_id.encode()), turn.stop) for item_id in reversed(turn.references))
        yield Sighting(("whole", turn.digest_so_far), turn.stop)
        if index == replies[-1]:
            yield Sighting(_tail(turns[: index + 1], _TAIL_TURNS))
            yield Sighting(("reply", turn.digest))


def request_digest(call: Call) -> bytes:
    """The same for a request and its retry."""
    turns = _turns(call.inputs)
    return hashlib.sha256(dump([call.previous_id, call.conversation, call.user, turns and turns[-1]])).digest()


def _tail(turns: list[_Turn], length: int) -> Mark:
    return "tail", b"".join(turn.digest for turn in turns[-length:])


def _turns(messages: list[Json]) -> list[_Turn]:
    spoken = [(index, one) for index, one in enumerate(messages) if one["role"] not in INSTRUCTION_ROLES]
    turns, so_far = [], b""
    for by_model, group in groupby(spoken, key=lambda pair: pair[1]["role"] == "assistant"):
        run = list(group)
        parts = [part for _, message in run for part in message["parts"]]
        text = "".join("".join(words(part.get("content")).split()) for part in parts if part.get("type") == "text")
        actions = [action for part in parts if (action := _action(part, by_model))]
        digest = hashlib.sha256(dump([by_model, text, actions])).digest()
        so_far = hashlib.sha256(so_far + digest).digest()
        references = [words(part.get("id")) for part in parts if part.get("type") == "item_reference"]
        distinctive = bool(actions) or len(text) >= _DISTINCTIVE_LENGTH
        turns.append(_Turn(by_model, run[-1][0] + 1, digest, so_far, distinctive, references))
    return turns


def _action(part: Json, by_model: bool) -> object:
    """Applications drop reasoning and server-side tools from what they resend, and shorten old results."""
    if part.get("type") in ("tool_call", "tool_call_response"):
        return [part.get("id"), part.get("name")]
    return None if by_model or part.get("type") == "text" else part
