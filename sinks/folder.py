"""Deliver to a folder or a bucket, one file for each vCon."""

import hashlib
import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sinks.base import DeliveryError, OutgoingVcon
from sinks.blobs.base import BlobError, BlobStore

DEFAULT_PATTERN = "{uuid}.vcon.json"

_ORIGIN_FIELD = re.compile(r"\{(team|sender|service)\}")
_UNSAFE_IN_NAME = re.compile(r"^[.-]|[^A-Za-z0-9_.-]|\.$")


class Origin(NamedTuple):
    """Where a vCon came from, as far as it says."""

    team: str | None = None
    senders: tuple[str, ...] = ()
    service: str | None = None


_UNKNOWN_ORIGIN = Origin()


def check_pattern(pattern: str) -> str:
    """Return the file name pattern, or raise `ValueError` if it could lose or misplace a vCon."""
    if "{uuid}" not in pattern:
        raise ValueError("must contain {uuid}, or one vCon would overwrite another")
    literal_text = re.sub(r"\{(uuid|date|session|team|sender|service)\}", "", pattern)
    if "{" in literal_text or "}" in literal_text:
        raise ValueError("may use only {uuid}, {date}, {session}, {team}, {sender} and {service}")
    if Path(pattern).is_absolute() or ".." in Path(pattern).parts:
        raise ValueError("must stay inside the folder")
    return pattern


def file_name(vcon: OutgoingVcon, pattern: str = DEFAULT_PATTERN, origin: Origin = _UNKNOWN_ORIGIN) -> str:
    """Return the path of a vCon's file, relative to its folder."""
    fields = {"uuid": _safe_component(vcon.uuid), "date": vcon.created_at[:10]}
    if "{session}" in pattern:
        fields["session"] = _safe_component(vcon.session_id)
    if _ORIGIN_FIELD.search(pattern):
        known = {"team": origin.team, "sender": "+".join(sorted(origin.senders)), "service": origin.service}
        fields |= {field: _safe_component(value) if value else "_" for field, value in known.items()}
    # A pattern may be spelled `./a//{uuid}`, and a blob key may not.
    return posixpath.normpath(pattern.format_map(fields))


def _safe_component(recorded: str) -> str:
    """Turn recorded text into one path component that is no option, hidden file or shell syntax."""
    name = _UNSAFE_IN_NAME.sub("_", recorded[:80])
    if name and name == recorded:
        return name
    # The hash keeps apart two ids that differ only in what was replaced.
    digest = hashlib.sha256(recorded.encode(errors="replace")).hexdigest()
    return f"{name or '_'}-{digest[:8]}"


class FolderSink:
    """Writes each vCon to a file that is named by a pattern."""

    name = "folder"

    def __init__(
        self, blobs: BlobStore, pattern: str = DEFAULT_PATTERN, read_origin: Callable[[bytes], Origin] | None = None
    ) -> None:
        self.location = blobs.location
        self.on_stored: Callable[[str], None] = lambda uuid: None
        self._blobs = blobs
        self._pattern = check_pattern(pattern)
        self._read_origin = read_origin if _ORIGIN_FIELD.search(pattern) else None

    async def deliver(self, vcon: OutgoingVcon) -> None:
        origin = self._read_origin(vcon.data) if self._read_origin else _UNKNOWN_ORIGIN
        try:
            await self._blobs.put(file_name(vcon, self._pattern, origin), vcon.data)
        except BlobError as error:
            # A full disk or a wrong permission can be mended while we wait.
            raise DeliveryError(f"cannot write in {self.location}: {error}") from error
        self.on_stored(vcon.uuid)

    async def close(self) -> None:
        await self._blobs.aclose()
