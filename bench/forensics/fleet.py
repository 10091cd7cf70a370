"""Writes a fleet of transcripts: routine work, with each run of each case planted in a session of its own."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec import Struct

from bench.forensics.cases import Case, read_cases, repeated
from bench.forensics.routine import Routine
from bench.forensics.transcript import Step, Transcript

SESSIONS, MESSAGES = 122, 212_840

_START = datetime(2026, 3, 2, 9, tzinfo=UTC)


class Planted(Struct, frozen=True):
    case: Case
    session_id: str
    offsets: range
    """Where its lines lie in the transcript."""


def write_fleet(folder: Path, cases_file: Path, seed: int, messages: int = MESSAGES) -> list[Planted]:
    """A session with an earlier snapshot has that in `earlier/`, on top of the messages counted."""
    rng = random.Random(seed)
    runs = [(case, repeated(steps)) for case in read_cases(cases_file, rng) for steps in case.runs]
    planted_in = dict(zip(sorted(rng.sample(range(SESSIONS), len(runs))), runs, strict=True))
    routine_messages = messages - sum(step.messages for _, steps in runs for step in steps if step.later != "removed")
    routine, planted = Routine(rng), []
    for number, share in enumerate(_shares(routine_messages, rng)):
        transcript = Transcript(rng, _START + timedelta(days=number))
        case, steps = planted_in.get(number, (None, []))
        cut = rng.randint(share // 4, share // 2)
        before, after = routine.steps(cut), routine.steps(share - cut)
        opening = b"".join(map(transcript.lines, before))
        middle = [(step, transcript.lines(step)) for step in steps]
        _write(folder, transcript.session_id, opening, middle, b"".join(map(transcript.lines, after)))
        if case:
            end = len(opening) + sum(len(lines) for _, lines in middle)
            planted.append(Planted(case, transcript.session_id, range(len(opening), end)))
    return planted


def _shares(total: int, rng: random.Random) -> list[int]:
    weights = [rng.uniform(0.3, 1.7) for _ in range(SESSIONS)]
    shares = [int(total * weight / sum(weights)) for weight in weights]
    return [shares[0] + total - sum(shares), *shares[1:]]


def _write(folder: Path, session_id: str, opening: bytes, middle: list[tuple[Step, bytes]], rest: bytes) -> None:
    snapshots = {folder: ("removed", rest)}
    if any(step.later != "kept" for step, _ in middle):
        snapshots[folder / "earlier"] = ("added", b"")
    for place, (absent, ending) in snapshots.items():
        place.mkdir(parents=True, exist_ok=True)
        lines = [opening, *(lines for step, lines in middle if step.later != absent), ending]
        (place / f"{session_id}.jsonl").write_bytes(b"".join(lines))
