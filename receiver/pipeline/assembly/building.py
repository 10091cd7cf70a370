"""Turn leased units into the finished bytes of their vCons. This runs inside a worker."""

import functools
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from archive.erasure.marks import Mark, Marker
from archive.erasure.memory import FIND_KEY, FIND_MARKS
from archive.erasure.screening import Screen
from mapping.assemble import Assembled, read_session, read_session_in_stages, write_session
from mapping.items import Gap
from mapping.record.doubts import doubts_of
from mapping.record.options import Lineage
from mapping.stages import Stages
from mapping.telemetry import Batch, Telemetry, collect
from receiver.chunks import resent_chunk_ids, unpack
from receiver.pipeline.assembly.protocol import AssemblyResult, WorkerConfig
from store.buffer.reading import BatchChunks, ChunkReader, new_reader
from store.erasure import IS_SCREENING
from store.errors import StatementError, StoreUnavailableError
from store.model import Built, Failed, LeasedUnit, Outcome, RecordOwner, Skipped, VconCopy

_INTERRUPTED = Skipped("interrupted")
_UNCHANGED = Skipped("unchanged")
_NO_AGENT = Skipped("no_agent")


@dataclass(slots=True)
class _Progress:
    """What is known of one unit as it goes through the stages."""

    unit: LeasedUnit
    outcome: Outcome = _INTERRUPTED
    fingerprint: str = ""
    first_sender: str | None = None
    damaged_chunks: tuple[int, ...] = ()
    gaps: tuple[Gap, ...] = ()
    lacks_content: bool = False
    holds_erased: bool = False
    store_error: StoreUnavailableError | StatementError | None = None
    seconds: float = 0.0

    @property
    def newly_damaged(self) -> int:
        """How many more chunks are damaged than the last vCon declared."""
        return max(len(self.damaged_chunks) - self.unit.damaged_chunks, 0)

    @property
    def is_unchanged(self) -> bool:
        return self.fingerprint == self.unit.fingerprint

    @property
    def lineage(self) -> Lineage:
        """An amendment holds all that the last vCon did. If some of that is lost, this one can only continue it."""
        unit = self.unit
        has_lost_recorded_data = self.newly_damaged and self.damaged_chunks[0] <= unit.held
        if has_lost_recorded_data:
            return Lineage(None, unit.last_uuid)
        return Lineage(unit.amends, unit.continues)

    def result(self) -> AssemblyResult:
        # One example of each kind, since the service logs a kind only once.
        examples = {gap.kind: gap for gap in self.gaps}
        return AssemblyResult(
            self.outcome,
            self.seconds,
            lacks_content=self.lacks_content,
            gap_counts=dict(Counter([gap.kind for gap in self.gaps])) if self.gaps else {},
            doubts={kind: doubt for kind, gap in examples.items() for doubt in doubts_of([gap])},
            damaged_chunks=self.newly_damaged,
            store_error=str(self.store_error) if self.store_error else None,
            is_bug=isinstance(self.store_error, StatementError),
        )


class VconBuilder:
    """Reads each unit's telemetry from the store, maps it to a vCon, and signs a copy for each redaction."""

    def __init__(self, config: WorkerConfig, reader: ChunkReader) -> None:
        self._config = config
        self._reader = reader
        self._chunks = BatchChunks(reader, [])
        self._screen: Screen | None = None
        self._archive_reader: ChunkReader | None = None
        self._has_looked_for_erasures = False

    def build(self, units: list[LeasedUnit]) -> list[AssemblyResult]:
        """Return a result for each unit, in order. A unit that fails does not affect the others."""
        batch = [_Progress(unit) for unit in units]
        self._has_looked_for_erasures = False
        self._chunks = BatchChunks(self._reader, units)
        unfinished = [(progress, self._build(progress)) for progress in batch]
        while unfinished:
            unfinished = [(progress, stages) for progress, stages in unfinished if _run_next_stage(progress, stages)]
        return [progress.result() for progress in batch]

    def _build(self, progress: _Progress) -> Stages[Outcome]:
        # Mapping is a generator of its own, so that a large unit's telemetry is freed before its vCon is signed.
        assembled = yield from self._map(progress)
        if isinstance(assembled, Outcome):
            return assembled
        yield
        return self._sign(progress, assembled)

    def _read(self, progress: _Progress) -> Telemetry | Outcome:
        unit = progress.unit
        self._look_for_erasures()
        if unit.full:
            # Resends are looked for only here, where they would split a unit, so that intake does not pay for it.
            resent_chunks = resent_chunk_ids(self._reader.read(unit.chunks))
            if resent_chunks:
                return Skipped("repeated", resent_chunks)
        files_seen_by_chunk: dict[int, bool] = {}

        def batches() -> Iterator[Batch]:
            for chunk_id, signal, sender, files_seen, data in self._chunks.take(unit):
                if not files_seen_by_chunk:
                    progress.first_sender = sender
                files_seen_by_chunk[chunk_id] = files_seen
                team = self._config.team_by_sender.get(sender or "")
                for message in unpack(signal, data):
                    yield Batch(message, sender, team)

        telemetry = replace(collect(batches()), files_seen=all(files_seen_by_chunk.values()))
        progress.fingerprint = telemetry.fingerprint
        progress.damaged_chunks = tuple([chunk_id for chunk_id in unit.chunks if chunk_id not in files_seen_by_chunk])
        if count := len(progress.damaged_chunks):
            if not files_seen_by_chunk:
                return Failed("all of its telemetry is damaged in the store", certain=True)
            progress.fingerprint += f" without {count}"
            damage = Gap("undecodable", {"reason": "telemetry was damaged in the receiver's store", "count": count})
            telemetry = replace(telemetry, conflicts=[*telemetry.conflicts, damage])
        # Even a mere resend is screened, since its telemetry may be retained only if it holds nothing erased.
        return _UNCHANGED if progress.is_unchanged and self._screen is None else telemetry

    def _look_for_erasures(self) -> None:
        """Set up screening if anything was erased before this batch was claimed. A later erasure revokes the claim."""
        url = self._config.archive_url
        if self._screen or self._has_looked_for_erasures or url is None:
            return
        if self._reader.query(IS_SCREENING):
            # The connection lasts as long as the process.
            self._archive_reader = self._archive_reader or new_reader(url)
            for (key,) in self._archive_reader.query(FIND_KEY):
                self._screen = Screen(Marker(key), functools.partial(_find_marks, self._archive_reader))
        self._has_looked_for_erasures = True

    def _map(self, progress: _Progress) -> Stages[Assembled | Outcome]:
        telemetry = self._read(progress)
        if isinstance(telemetry, Outcome):
            return telemetry
        yield
        # A part must be recorded even if the agent's spans are not in it: they may be in the next part, or damaged.
        partial = progress.unit.full or bool(progress.damaged_chunks)
        if self._screen is None:
            session = yield from read_session_in_stages(telemetry, progress.lineage, partial=partial)
        else:
            read = functools.partial(read_session, lineage=progress.lineage, partial=partial)
            session, progress.holds_erased = self._screen.apply(telemetry, read)
        yield
        if session and not progress.is_unchanged:
            return write_session(session, self._config.options, progress.lineage)
        if progress.holds_erased:
            return Skipped("erased")
        return _UNCHANGED if session else _NO_AGENT

    def _sign(self, progress: _Progress, assembled: Assembled) -> Outcome:
        config = self._config
        lineage = progress.lineage
        owner = RecordOwner(assembled.team, progress.first_sender, assembled.service)
        copies = []
        for redaction, all_sinks in config.sinks_by_redaction.items():
            sinks = [sink for sink in all_sinks if config.match_by_sink[sink].fits(owner)]
            if not sinks:
                continue
            vcon = assembled.vcon
            if redaction:
                # Imported here, since a worker with nothing to redact starts sooner without it.
                from mapping.record.redact.document import redact

                superseded_uuid = progress.unit.superseded.get(redaction) if lineage.amends else None
                vcon = redact(vcon.document, frozenset(redaction.split(",")), superseded_uuid, config.personal)
            data = config.signer.sign(vcon, datetime.now(UTC)) if config.signer else vcon.data
            if len(data) > config.max_vcon_bytes:
                return Failed(f"its vCon is larger than {config.max_vcon_bytes} bytes", certain=True)
            copies.append(VconCopy(vcon.uuid, redaction, sinks, data))
        if not copies:
            names = f"team {owner.team!r}, sender {owner.sender!r}, service {owner.service!r:.200}"
            return Failed(f"no sink's `match` fits its record: {names}", certain=True)
        progress.gaps = assembled.gaps
        progress.lacks_content = assembled.from_agent and not assembled.has_content
        return Built(
            uuid=assembled.vcon.uuid,
            fingerprint=progress.fingerprint,
            session_id=assembled.session_id,
            created_at=assembled.created_at,
            copies=copies,
            owner=owner,
            continues=lineage.continues,
            damaged_chunks=progress.damaged_chunks,
            holds_erased=progress.holds_erased,
        )


def _find_marks(archive: ChunkReader, digests: list[str]) -> list[Mark]:
    return [Mark(*row) for row in archive.query(FIND_MARKS, digests)]


def _run_next_stage(progress: _Progress, stages: Stages[Outcome]) -> bool:
    """Take a unit through one stage, and return whether it has more. If not, `progress` has its outcome."""
    started = time.perf_counter()
    try:
        next(stages)
    except StopIteration as end:
        progress.outcome = end.value
    except (StoreUnavailableError, StatementError) as error:
        progress.store_error = error
        progress.outcome = _INTERRUPTED
    except Exception as error:
        progress.outcome = _describe_failure(error)
    else:
        return True
    finally:
        progress.seconds += time.perf_counter() - started
    return False


def _describe_failure(error: Exception) -> Failed:
    """Name the error's type and place, but not its message, which could quote the conversation."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.name} ({Path(frame.filename).name}, line {frame.lineno})"
    return Failed(f"{type(error).__name__} in {place}", certain=not isinstance(error, MemoryError))
