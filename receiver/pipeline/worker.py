"""An assembly worker: a process that reads claimed units from the store, and answers with their finished bytes.

It imports none of the server, and ends when its input does.
"""

import contextlib
import gc
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import msgspec

from mapping.assemble import Assembled, assemble
from mapping.record.options import Lineage
from mapping.record.redact import redact
from mapping.telemetry import Batch, Telemetry, collect
from receiver.pieces import unpack
from receiver.pipeline.jobs import LENGTH, Report, Setup
from store.errors import StoreUnavailableError
from store.model import Built, Claim, Copy, Failed, Outcome, Skipped
from store.reading import Reader, open_reader


class Builder:
    def __init__(self, setup: Setup, reader: Reader) -> None:
        self._setup = setup
        self._reader = reader

    def report(self, claim: Claim) -> Report:
        began = time.perf_counter()
        try:
            outcome, without_content = self._build(claim)
        except StoreUnavailableError:
            outcome, without_content = Skipped("interrupted"), None
        except Exception as error:
            outcome, without_content = Failed(_describe(error), certain=not isinstance(error, MemoryError)), None
        return Report(outcome, time.perf_counter() - began, without_content)

    def _build(self, claim: Claim) -> tuple[Outcome, str | None]:
        telemetry = self._read(claim)
        fingerprint = telemetry.fingerprint
        if fingerprint == claim.fingerprint:
            return Skipped("unchanged"), None
        assembled = assemble(telemetry, self._setup.options, Lineage(claim.amends, claim.continues))
        del telemetry
        if assembled is None:
            return Skipped("no_agent"), None
        copies = [self._copy(assembled, claim, redaction) for redaction in self._setup.audiences]
        if any(len(copy.data) > self._setup.vcon_bytes for copy in copies):
            return Failed(f"its vCon is larger than {self._setup.vcon_bytes} bytes", certain=True), None
        built = Built(assembled.vcon.uuid, fingerprint, assembled.session_id, assembled.created_at, copies)
        return built, None if assembled.has_content else assembled.service or "unknown"

    def _read(self, claim: Claim) -> Telemetry:
        seen = []

        def batches() -> Iterator[Batch]:
            for kind, sender, files_seen, data in self._reader.read(claim.pieces):
                seen.append(files_seen)
                yield from (Batch(message, sender) for message in unpack(kind, data))

        telemetry = collect(batches())
        return msgspec.structs.replace(telemetry, files_seen=all(seen))

    def _copy(self, assembled: Assembled, claim: Claim, redaction: str) -> Copy:
        vcon, signer = assembled.vcon, self._setup.signer
        if redaction:
            vcon = redact(vcon.document, frozenset(redaction.split(",")), claim.superseded.get(redaction))
        data = signer.sign(vcon, datetime.now(UTC)) if signer else vcon.data
        return Copy(vcon.uuid, redaction, self._setup.audiences[redaction], data)


def _describe(error: Exception) -> str:
    """Its kind and place. Its message could quote the conversation."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name} ({Path(frame.filename).name}, line {frame.lineno})"


def _frames(pipe: BinaryIO) -> Iterator[bytes]:
    while header := pipe.read(LENGTH.size):
        yield pipe.read(LENGTH.unpack(header)[0])


def _answer(pipe: BinaryIO, frame: bytes) -> None:
    pipe.writelines((LENGTH.pack(len(frame)), frame))
    pipe.flush()


def _work(frames: Iterator[bytes], answers: BinaryIO) -> None:
    setup = msgspec.msgpack.decode(next(frames), type=Setup)
    with open_reader(setup.store_url) as reader:
        builder = Builder(setup, reader)
        gc.freeze()
        gc.disable()
        _answer(answers, b"")
        for frame in frames:
            claims = msgspec.msgpack.decode(frame, type=list[Claim])
            _answer(answers, msgspec.msgpack.encode([builder.report(claim) for claim in claims]))
            # Once a batch, when little is alive, and not again and again while a unit's objects pile up.
            gc.collect()


def main() -> None:
    # A terminal or a service manager signals the whole group, and the service decides when its workers stop.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(BrokenPipeError, StopIteration), os.fdopen(os.dup(1), "wb") as answers:
        # Whatever a library prints goes to the log, and not among the answers.
        os.dup2(2, 1)
        _work(_frames(sys.stdin.buffer), answers)


if __name__ == "__main__":
    main()
