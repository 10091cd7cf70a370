"""Write the values in a vCon: times, bodies and their hashes."""

import base64
import hashlib
import time
from functools import lru_cache
from typing import Any

import cbor2
import msgspec
import rfc8785

from mapping.hashes import sha512_of
from mapping.json_values import Json, dump


def without_nulls(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


@lru_cache(maxsize=256)
def _format_minute(minutes: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M", time.gmtime(minutes * 60))


# The same times recur, since most entries begin or end when a span does.
@lru_cache(maxsize=256)
def timestamp(nanoseconds: int) -> str:
    """Format a time in RFC 3339 to the microsecond, the finest that Python and most databases can hold."""
    minutes, microseconds = divmod(nanoseconds // 1000, 60_000_000)
    digits = str(microseconds).zfill(8)
    return f"{_format_minute(minutes)}:{digits[:2]}.{digits[2:]}Z"


def json_body(value: Any, *, as_string: bool) -> Any:
    """Return the value as a body: itself, or its JSON text."""
    return dump(value) if as_string else value


def cbor_body(value: Any) -> str:
    """Encode the value as canonical CBOR, in base64url without padding."""
    return base64.urlsafe_b64encode(cbor2.dumps(msgspec.to_builtins(value), canonical=True)).decode().rstrip("=")


def content_hash(body: Any) -> str:
    """Hash the body of an attachment in its canonical form (RFC 8785)."""
    return sha512_of(rfc8785.dumps(body))


def config_hash(config: Json) -> str:
    """Hash the options of a record in their canonical form (RFC 8785)."""
    return hashlib.sha256(rfc8785.dumps(config)).hexdigest()
