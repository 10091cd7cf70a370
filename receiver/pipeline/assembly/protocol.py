"""The messages between the service and an assembly worker: MessagePack frames over a socket, each after its length.

The service sends a `WorkerConfig`, and the worker answers with an empty frame once it is ready. After that, each
request is a list of `LeasedUnit`, and each response a list with an `AssemblyResult` for each.
"""

import struct

import msgspec

from mapping.record.options import RecordOptions
from mapping.record.redact.personal.options import PersonalOptions
from mapping.record.write.signing import Signer
from receiver.pipeline.routing import Match
from store.model import Outcome

FRAME_LENGTH = struct.Struct("<Q")


class WorkerConfig(msgspec.Struct, frozen=True):
    """All that a worker needs to read units and make their vCons."""

    store_url: str
    options: RecordOptions
    signer: Signer | None
    sinks_by_redaction: dict[str, list[str]]
    """The sinks that get each copy, by its redaction: what is removed, joined by commas, or "" for nothing."""
    max_vcon_bytes: int
    match_by_sink: dict[str, Match]
    team_by_sender: dict[str, str]
    archive_url: str | None = None
    """The database that remembers what was erased, if there is an archive."""
    personal: PersonalOptions = PersonalOptions()


class AssemblyResult(msgspec.Struct, frozen=True, gc=False):
    """What a worker made of one unit, and how long that took."""

    outcome: Outcome
    seconds: float = 0.0
    lacks_content: bool = False
    """Whether an agent sent this unit, and captured no prompts or answers."""
    gap_counts: dict[str, int] = {}
    """How many gaps of each kind the vCon declares."""
    doubts: dict[str, str] = {}
    """A sentence for each kind of gap that means that the record may be wrong."""
    damaged_chunks: int = 0
    """How many chunks were found damaged since the unit's last vCon."""
    store_error: str | None = None
    """Why the store could not be read, which is no fault of the unit's."""
    is_bug: bool = False
    """Whether that was a rejected statement, which waiting does not mend."""
