"""Serialise a vCon, and derive its uuid from its bytes."""

import hashlib
import io

import msgspec
from uuid_utils import UUID

from mapping.json_values import Json

_BEFORE_UUID = '{"uuid":"'
_BLANK_UUID = str(UUID(int=0))


class Vcon(msgspec.Struct, frozen=True):
    """An unsigned vCon. `data` is `document` as compact JSON, with `uuid` as its first key."""

    uuid: str
    document: Json
    data: bytes

    @property
    def created_at(self) -> str:
        """When the session ended, in RFC 3339."""
        return str(self.document["created_at"])


def seal(fields: Json, start_ms: int) -> Vcon:
    """Serialise a vCon that has no `uuid` or `updated_at` yet, and give it a uuid from its start and its content."""
    # The uuid is written over a blank. BytesIO lends and returns its bytes without a copy, which may be 200 MB.
    data = io.BytesIO(msgspec.json.encode({"uuid": _BLANK_UUID, **fields}))
    uuid_field_length = len(f'{_BEFORE_UUID}{_BLANK_UUID}",')
    hash_without_uuid = hashlib.sha256(b"{")
    hash_without_uuid.update(data.getbuffer()[uuid_field_length:])
    uuid = _uuid8(start_ms, hash_without_uuid.digest())
    data.write(f"{_BEFORE_UUID}{uuid}".encode())
    return Vcon(uuid, {"uuid": uuid, **fields}, data.getvalue())


def _uuid8(milliseconds: int, digest: bytes) -> str:
    """Lay out a UUID of version 8 (RFC 9562): 48 bits of time, the version, 12 of digest, the variant, 62 of digest."""
    version = 8
    variant = 0b10
    first_74_bits = int.from_bytes(digest[:10]) >> 6
    high_bits, low_bits = divmod(first_74_bits, 2**62)
    return str(UUID(int=milliseconds << 80 | version << 76 | high_bits << 64 | variant << 62 | low_bits))
