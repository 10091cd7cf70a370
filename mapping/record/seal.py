"""A vCon's serialisation, and the uuid that follows from it."""

import hashlib
from typing import Any
from uuid import UUID

import msgspec

Json = dict[str, Any]


class Vcon(msgspec.Struct, frozen=True):
    """An unsigned vCon. `data` is `document` as compact JSON, with `uuid` as its first key."""

    uuid: str
    document: Json
    data: bytes


def seal(fields: Json, start_ms: int) -> Vcon:
    """Serialises a vCon that has no `uuid` or `updated_at` yet, and names it by its start and its content."""
    data = msgspec.json.encode(fields)
    digest = int.from_bytes(hashlib.sha256(data).digest()[:10]) >> 6
    # RFC 9562, version 8: 48 bits of time, the version, 12 bits of digest, the variant, 62 bits of digest.
    uuid = str(UUID(int=start_ms << 80 | 8 << 76 | digest >> 62 << 64 | 2 << 62 | digest & (2**62 - 1)))
    return Vcon(uuid, {"uuid": uuid, **fields}, b"".join((b'{"uuid":"', uuid.encode(), b'",', memoryview(data)[1:])))
