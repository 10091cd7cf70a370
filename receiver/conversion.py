"""From input files to vCons in this process, with no store: the shims, then the same mapping that the service uses."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from vac_shims.platforms import find_inputs, read_many

from mapping.assemble import Assembled, assemble
from mapping.record.options import RecordOptions
from mapping.telemetry import Batch, Telemetry, collect
from mapping.units import Unit, merge, split
from receiver.errors import ReceiverError
from vac_shims.capture import Capture
from vac_shims.errors import ShimError


def convert_all(
    paths: Iterable[Path],
    options: RecordOptions,
    platform: str | None = None,
    on_error: Callable[[Path, ShimError], None] | None = None,
) -> Iterator[Assembled]:
    """One vCon for each conversation, snapshot or unnamed trace in some files and folders."""
    return assemble_each(read_many(find_inputs(paths, platform), platform, on_error), options)


def assemble_each(captures: Iterable[Capture], options: RecordOptions) -> Iterator[Assembled]:
    for unit in _units(captures):
        if assembled := assemble(unit.telemetry, options):
            yield assembled


def assemble_one(captures: Iterable[Capture], options: RecordOptions) -> Iterator[Assembled]:
    """At most one vCon: traces that name no conversation join the one that is named."""
    if assembled := assemble(_only_conversation(captures), options):
        yield assembled


def _only_conversation(captures: Iterable[Capture]) -> Telemetry:
    units: list[Unit] = []
    named = 0
    for unit in _units(captures):
        units.append(unit)
        named += unit.conversation is not None
        if named > 1:
            raise ReceiverError("the input holds several conversations; use --out DIR/ to write a vCon for each")
    return merge(units)


def _units(captures: Iterable[Capture]) -> Iterator[Unit]:
    """A snapshot is whole, so it goes on at once. Anything else may continue in a later file, and waits for the end."""
    waiting: list[Capture] = []
    for capture in captures:
        if any(pair.key == "vac.snapshot" for batch in capture.batches for pair in batch.resource.attributes):
            yield from _split([capture])
        else:
            waiting.append(capture)
    yield from _split(waiting)


def _split(captures: list[Capture]) -> list[Unit]:
    """Empties the captures, so that a large transcript is not held both as OTLP and as a record."""
    batches = (Batch(capture.batches.pop()) for capture in captures for _ in range(len(capture.batches)))
    return split(collect(batches, files_seen=True))
