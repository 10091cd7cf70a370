"""Watches a folder of Claude Code transcripts, and hands on each new state of a session once its files are quiet."""

import asyncio
import contextlib
import hashlib
import math
import os
import stat
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import structlog
from watchfiles import awatch

from receiver.errors import ReceiverError
from receiver.intake.watcher_state import STATE_NAME, WatchState
from sinks.retry import backoff
from vac_shims.capture import Capture
from vac_shims.claude_code.layout import session_files
from vac_shims.errors import ShimError
from vac_shims.platforms import find_inputs, read_many

Accept = Callable[[Capture], Awaitable[None]]

PLATFORM = "claude_code"
TICK_MS = 250
POLL_SECONDS = 1
SURVEY_SECONDS = 60
"""The folder is surveyed this often unprompted, since network and container mounts may report no changes."""
LONGEST_PAUSE_SECONDS = 60

log = structlog.get_logger()


async def watch(folder: Path, quiet_seconds: float, accept: Accept) -> None:
    """Runs until it is cancelled. `accept` returns once the capture is durable, and raises if it is not."""
    watcher = Watcher(folder, quiet_seconds, accept)
    log.info("watching for Claude Code transcripts", folder=str(folder), quiet_seconds=quiet_seconds)
    async for changed in _ticks(folder):
        await watcher.tick(changed)


async def _ticks(folder: Path) -> AsyncIterator[bool]:
    """Whether something may have changed. The first comes once the watch is in place, so nothing falls before it."""
    try:
        async for changes in awatch(
            folder,
            watch_filter=lambda _, path: Path(path).name != STATE_NAME,
            step=TICK_MS,
            rust_timeout=TICK_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            yield bool(changes)
    except Exception as error:
        # watchfiles gives up at the kernel's limit of watches, and at one file name that is not UTF-8.
        log.warning("changes are no longer reported, so the folder is surveyed on a timer", error=repr(error))
    while True:
        yield True
        await asyncio.sleep(POLL_SECONDS)


class _Stamp(NamedTuple):
    size: int
    modified: float
    status_changed: float


@dataclass(slots=True)
class _Session:
    stamps: dict[Path, _Stamp]
    due: float
    """When to hand it on: infinity, once that is done."""


class Watcher:
    def __init__(
        self, folder: Path, quiet_seconds: float, accept: Accept, clock: Callable[[], float] = time.monotonic
    ) -> None:
        if not (folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)):
            raise ReceiverError(f"cannot watch {folder}: it is not a folder that can be read")
        self._folder = folder.resolve()
        self._quiet = quiet_seconds
        self._accept = accept
        self._clock = clock
        self._state = WatchState(self._folder)
        self._sessions: dict[Path, _Session] = {}
        self._surveyed = -math.inf
        self._changed = False
        self._failures = 0
        self._paused_until = -math.inf
        self._next_due = math.inf

    async def tick(self, changed: bool) -> None:
        self._changed |= changed
        # An agent at work writes all the time, and a survey visits every session.
        if self._clock() - self._surveyed >= (self._quiet / 10 if self._changed else SURVEY_SECONDS):
            await asyncio.to_thread(self._survey)
        if self._clock() >= max(self._next_due, self._paused_until):
            try:
                await self._hand_on_due()
            finally:
                self._state.save()

    def _survey(self) -> None:
        try:
            found = find_inputs([self._folder], PLATFORM)
        except ShimError:
            # No transcript yet.
            found = []
        self._sessions = {transcript: self._look_at(transcript) for transcript in found}
        self._surveyed, self._changed = self._clock(), False
        self._next_due = min((session.due for session in self._sessions.values()), default=math.inf)

    def _look_at(self, transcript: Path) -> _Session:
        stamps, known = _stamps(transcript), self._sessions.get(transcript)
        if known and known.stamps == stamps:
            return known
        # File times count only for what was there at the start: a copy in progress can carry old ones.
        age = time.time() - max((stamp.modified for stamp in stamps.values()), default=0)
        quiet_for = max(age, 0) if self._surveyed == -math.inf else 0
        return _Session(stamps, self._clock() + self._quiet - quiet_for)

    async def _hand_on_due(self) -> None:
        for transcript in sorted(self._sessions, key=lambda transcript: self._sessions[transcript].due):
            if self._sessions[transcript].due > self._clock():
                break
            # A backlog takes time, in which a session may have come back to life.
            session = self._sessions[transcript] = await asyncio.to_thread(self._look_at, transcript)
            if session.due > self._clock():
                continue
            try:
                await self._hand_on(transcript, list(session.stamps))
            except Exception as error:
                # Its files stay where they are, so whatever went wrong, it only goes to the back of the line.
                self._failures += 1
                self._paused_until = session.due = self._clock() + backoff(self._failures, 1, LONGEST_PAUSE_SECONDS)
                log.warning("a session was not taken, and will be tried again", file=str(transcript), error=str(error))
                break
            session.due = math.inf
        self._next_due = min(session.due for session in self._sessions.values())

    async def _hand_on(self, transcript: Path, files: list[Path]) -> None:
        # Hashed before they are read, so that a write in between is sent again and never missed.
        hashes = await asyncio.to_thread(_hashes, files)
        if self._state.has(hashes):
            return
        for capture in await asyncio.to_thread(_read, transcript):
            # The change may be to a file in the session's folder that is no part of the record.
            if not self._state.has({path: hashes.get(path, "") for path in capture.files.values()}):
                await self._accept(capture)
                self._failures = 0
                log.info("took a session", file=str(transcript))
            self._state.add(hashes)


def _stamps(transcript: Path) -> dict[Path, _Stamp]:
    stamps = {}
    for path in session_files(transcript):
        with contextlib.suppress(OSError):
            # Opening a pipe would never return.
            if stat.S_ISREG((status := path.stat()).st_mode):
                stamps[path] = _Stamp(status.st_size, status.st_mtime, status.st_ctime)
    return stamps


def _hashes(files: list[Path]) -> dict[Path, str]:
    hashes = {}
    for path in files:
        try:
            with path.open("rb") as file:
                hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            # The shim reports it: as an error for a transcript, and as a gap for any other file.
            hashes[path] = ""
    return hashes


def _read(transcript: Path) -> list[Capture]:
    def skip(_: Path, error: ShimError) -> None:
        log.warning("a file is skipped until it changes", error=str(error))

    return list(read_many([transcript], PLATFORM, skip))
