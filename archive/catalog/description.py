"""Reads from a vCon everything that the catalog keeps of it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from archive.catalog.schema import EARLIEST, LATEST
from archive.catalog.terms import Field, label, words_of
from archive.model import Record
from mapping.errors import RecordError
from mapping.json_values import structured
from mapping.record import schema
from mapping.record.view import RecordView, read_view
from sinks.folder import Origin

PROMPT_LENGTH = 200
_MAX_UUID_LENGTH = 100
_MAX_PATH_PARTS = 32
_MAX_COUNT = 2**53


@dataclass(frozen=True, slots=True)
class Description:
    """The catalog's rows for one vCon."""

    record: Record
    terms: str
    """Its terms in the index, with spaces between them."""
    usage: dict[str, list[int]]
    """For each model: the calls, and the input, output, cached and reasoning tokens."""
    series: str | None
    """The same for all records that were converted from one file as it grew, which do not name each other."""
    entries: int

    @property
    def origin(self) -> Origin:
        return Origin(self.record.team, self.record.senders, self.record.service)


def describe(data: bytes, *, index_text: bool) -> Description:
    """Describe a vCon. Raise `RecordError` if the bytes are none, or hold no VAC record."""
    view = read_view(data)
    for uuid in filter(None, (view.uuid, view.amends, view.redacts)):
        if len(uuid) > _MAX_UUID_LENGTH or not uuid.isprintable():
            raise RecordError("it has a malformed uuid")
    if view.created_at is None or not view.uuid:
        raise RecordError("it lacks a uuid or a created_at")
    usage = _usage_by_model(view)
    record = Record(
        uuid=view.uuid,
        session=view.session.id,
        users=distinct(user.identity for user in view.users),
        service=view.service,
        team=view.team,
        senders=view.provenance.senders,
        models=distinct(usage),
        created_at=_in_utc(view.created_at),
        start=view.session.start,
        end=view.session.end,
        failed=any(entry.failed for entry in view.entries),
        gaps=distinct(gap.kind for gap in view.gaps),
        input_tokens=sum(counts[1] for counts in usage.values()),
        output_tokens=sum(counts[2] for counts in usage.values()),
        first_prompt=_first_prompt(view) if index_text else None,
        amends=view.amends,
        redacts=view.redacts,
        signed=view.is_signed,
        size=len(data),
        sha256=hashlib.sha256(data).hexdigest(),
    )
    terms = words_of(searchable_text(view)) if index_text else set()
    terms |= _labels(view, record)
    return Description(record, " ".join(terms), usage, _series(view), len(view.entries))


def origin_of(data: bytes) -> Origin:
    """Read the team, senders and service of a vCon."""
    view = read_view(data)
    return Origin(view.team, view.provenance.senders, view.service)


def searchable_text(view: RecordView) -> str:
    """Return the text that a search covers: the dialog, and the input and output of tools."""
    texts = [turn.text for turn in view.dialog]
    # Writing the values as JSON would join an escape such as \n to the word after it.
    waiting: list[Any] = [structured(value) for entry in view.entries for value in (entry.input, entry.output) if value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            texts += value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
        elif value is not None:
            texts.append(str(value))
    return "\n".join(texts)


def distinct(values: Iterable[str | None]) -> tuple[str, ...]:
    """Return each value that is not empty once, in order."""
    return tuple(dict.fromkeys(filter(None, values)))


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(EARLIEST.tzinfo)
    except OverflowError:
        return min(max(time, EARLIEST), LATEST)


def _first_prompt(view: RecordView) -> str | None:
    prompts = [turn for turn in view.dialog if turn.is_from_user]
    new_prompts = [turn for turn in prompts if not turn.from_history]
    return (new_prompts or prompts)[0].text[:PROMPT_LENGTH] if prompts else None


def _usage_by_model(view: RecordView) -> dict[str, list[int]]:
    counts_by_model: dict[str, list[tuple[int, ...]]] = {}
    for entry in view.entries:
        is_model_call = entry.type == schema.ASSISTANT and not entry.from_history
        if not (is_model_call or entry.usage):
            continue
        agent = None if entry.model else view.agent_of(entry)
        model = entry.model or (agent.model if agent else None) or ""
        used = entry.usage or schema.TokenUsage()
        counts = int(is_model_call), used.input or 0, used.output or 0, used.cached or 0, used.reasoning or 0
        counts_by_model.setdefault(model, []).append(counts)
    return {
        model: [min(sum(column), _MAX_COUNT) for column in zip(*rows, strict=True)]
        for model, rows in counts_by_model.items()
    }


def _labels(view: RecordView, record: Record) -> set[str]:
    values: dict[Field, Iterable[str | None]] = {
        "user": (*record.users, *(user.email for user in view.users)),
        "session": [record.session],
        "service": [record.service, *(_service_name(resource) for resource in view.session.resources)],
        "sender": record.senders,
        "team": [record.team],
        "model": record.models,
        "tool": [call.tool_name for call in view.entries_of(schema.TOOL_CALL)],
        "file": [ending for path in _changed_paths(view) for ending in _endings(path)],
    }
    labels = {label(field, value) for field, given in values.items() for value in distinct(given)}
    if record.failed:
        labels.add(label("failed"))
    if record.gaps:
        labels.add(label("gaps"))
    return labels


def _service_name(resource: dict[str, Any]) -> str | None:
    name = resource.get("service.name")
    return name if isinstance(name, str) else None


def _changed_paths(view: RecordView) -> tuple[str, ...]:
    return distinct(path for change in view.file_changes for path in (change.path, change.moved_from))


def normal_path(path: str) -> str:
    """Spell a path as the index does."""
    return path.replace("\\", "/").removeprefix("./")


def _endings(path: str) -> list[str]:
    """Return `/src/a.py`, `a.py` and `src/a.py` for the first of them."""
    whole = normal_path(path)
    parts = whole.rsplit("/", _MAX_PATH_PARTS)
    return [whole, *("/".join(parts[start:]) for start in range(1, len(parts)))]


def _series(view: RecordView) -> str | None:
    sources = (entry.source for entry in view.entries)
    first_source = next((source.sha256 for source in sources if source.offset is not None), None)
    if not (view.provenance.files and first_source):
        return None
    identity = view.team, view.session.id, view.provenance.files[0].name, first_source, view.removed
    return hashlib.sha256(ascii(identity).encode()).hexdigest()
