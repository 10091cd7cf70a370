"""Serialise a vCon, and derive its uuid from its bytes."""

import hashlib
import io
from functools import cached_property

import msgspec
from uuid_utils import UUID

from mapping.json_values import Json, parse

_BEFORE_UUID = '{"uuid":"'
_BLANK_UUID = str(UUID(int=0))


class Vcon(msgspec.Struct, frozen=True, dict=True):
    """An unsigned vCon."""

    uuid: str
    data: bytes
    """Compact JSON, with `uuid` as its first key."""
    created_at: str
    """When the session ended, in RFC 3339."""

    @cached_property
    def document(self) -> Json:
        """The parsed `data`. Most vCons are only signed and sent, so it is made on first use."""
        document: Json = parse(self.data)
        return document


def seal(fields: Json, start_ms: int) -> Vcon:
    """Serialise a vCon that has no `uuid` or `updated_at` yet, and give it a uuid from its start and its content."""
    # The uuid is written over a blank. BytesIO lends and returns its bytes without a copy, which may be 200 MB.
    data = io.BytesIO(msgspec.json.encode({"uuid": _BLANK_UUID, **fields}))
    uuid_field_length = len(f'{_BEFORE_UUID}{_BLANK_UUID}",')
    hash_without_uuid = hashlib.sha256(b"{")
    hash_without_uuid.update(data.getbuffer()[uuid_field_length:])
    uuid = _uuid8(start_ms, hash_without_uuid.digest())
    data.write(f"{_BEFORE_UUID}{uuid}".encode())
    return Vcon(uuid, data.getvalue(), fields.get("created_at", ""))


def _uuid8(milliseconds: int, digest: bytes) -> str:
    """Lay out a UUID of version 8 (RFC 9562): 48 bits of time, the version, 12 of digest, the variant, 62 of digest."""
    version = 8
    variant = 0b10
    first_74_bits = int.from_bytes(digest[:10]) >> 6
    high_bits, low_bits = divmod(first_74_bits, 2**62)
    return str(UUID(int=milliseconds << 80 | version << 76 | high_bits << 64 | variant << 62 | low_bits))
