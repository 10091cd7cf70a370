"""Ids that come out the same in every rerun and amendment."""

import hashlib
import zlib
from uuid import NAMESPACE_URL, uuid5

_SESSIONS = uuid5(NAMESPACE_URL, "urn:vac-receiver:session")
_VARIANT = {digit: "89ab"[int(digit, 16) & 3] for digit in "0123456789abcdef"}


def namespace_of(session_id: str) -> bytes:
    return bytes.fromhex(name_based_id(_SESSIONS.bytes, session_id).replace("-", ""))


def hint_of(text: str) -> str:
    """Tells most texts apart, but is too weak to confirm a guess at one: ids outlive redaction."""
    return f"{len(text):x}{zlib.crc32(text.encode()) & 0xFF:02x}"


def name_based_id(namespace: bytes, name: str) -> str:
    """`str(uuid5(...))` at a third of the cost, which counts since every entry has one."""
    hexed = hashlib.sha1(namespace + name.encode(), usedforsecurity=False).hexdigest()
    return f"{hexed[:8]}-{hexed[8:12]}-5{hexed[13:16]}-{_VARIANT[hexed[16]]}{hexed[17:20]}-{hexed[20:32]}"
