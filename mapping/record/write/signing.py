"""Sign a vCon in the core draft's form: a General JWS JSON Serialization (RFC 7515, section 7.2.1)."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Self

import msgspec
import pybase64
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from mapping.errors import RecordError
from mapping.record.write.seal import Vcon

if TYPE_CHECKING:
    # A worker signs without reading a certificate, and starts sooner without this.
    from cryptography import x509

SigningKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

MIN_RSA_BITS = 2048  # RFC 7518, section 3.3
_P256_BYTES = 32


def algorithm_for(key: PublicKeyTypes) -> str:
    """Return the one algorithm for this kind of key, so that a file never chooses how it is verified."""
    if isinstance(key, rsa.RSAPublicKey) and key.key_size >= MIN_RSA_BITS:
        return "RS256"
    if isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1):
        return "ES256"
    raise RecordError(f"the key must be RSA of {MIN_RSA_BITS} bits or more, or P-256")


class Signer(msgspec.Struct, frozen=True):
    """Signs vCons with one key. It holds only plain values, so that it can be sent to a worker process."""

    algorithm: str
    private_key: bytes
    """In PKCS #8's binary form."""
    x5c: tuple[str, ...]
    key_id: str | None
    expires: datetime
    """The earliest expiry among the certificates of the chain."""

    @classmethod
    def of(cls, key: SigningKey, chain: Sequence["x509.Certificate"], key_id: str | None = None) -> Self:
        """Make a signer from a key and its chain, which starts with the key's own certificate."""
        algorithm = algorithm_for(key.public_key())
        if key.public_key() != chain[0].public_key():
            raise RecordError("the key does not match the certificate, which must be the first of its chain")
        der = serialization.Encoding.DER
        private_key = key.private_bytes(der, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        x5c = tuple(pybase64.b64encode_as_string(certificate.public_bytes(der)) for certificate in chain)
        expires = min(certificate.not_valid_after_utc for certificate in chain)
        return cls(algorithm, private_key, x5c, key_id, expires)

    def __repr__(self) -> str:
        """Keep the private key out of logs and tracebacks."""
        return f"Signer({self.algorithm}, expires {self.expires:%Y-%m-%d})"

    def load(self) -> None:
        """Load the key ahead of time, so that the first signature is not delayed."""
        _load_key(self.private_key)

    def sign(self, vcon: Vcon, now: datetime) -> bytes:
        """Return the signed form. The payload is the vCon's bytes plus `updated_at`, so nothing is serialised twice."""
        time = now.astimezone(UTC).isoformat(timespec="microseconds").removesuffix("+00:00")
        updated_at = f',"updated_at":"{time}Z"}}'.encode()
        without_closing_brace = memoryview(vcon.data)[:-1]
        payload = _base64url(b"".join((without_closing_brace, updated_at)))
        protected = _protected_header(self.algorithm)
        # jwcrypto's JWS class would copy the payload many times, and pass it through JSON once more.
        signature_bytes = _signature_of(_load_key(self.private_key), b".".join((protected, payload)))
        header = {"x5c": self.x5c, "uuid": vcon.uuid}
        if self.key_id:
            header["kid"] = self.key_id
        signature = {
            "protected": protected.decode(),
            "header": header,
            "signature": _base64url(signature_bytes).decode(),
        }
        return b"".join((b'{"payload":"', payload, b'","signatures":[', msgspec.json.encode(signature), b"]}"))


def _base64url(data: bytes) -> bytes:
    return pybase64.urlsafe_b64encode(data, padded=False)


@cache
def _protected_header(algorithm: str) -> bytes:
    return _base64url(msgspec.json.encode({"alg": algorithm}))


def _signature_of(key: SigningKey, data: bytes) -> bytes:
    """Sign with RS256 or ES256, in the forms of RFC 7518, sections 3.3 and 3.4."""
    if isinstance(key, rsa.RSAPrivateKey):
        return key.sign(data, padding.PKCS1v15(), hashes.SHA256())
    r, s = decode_dss_signature(key.sign(data, ec.ECDSA(hashes.SHA256())))
    return r.to_bytes(_P256_BYTES) + s.to_bytes(_P256_BYTES)


@cache
def _load_key(private_key: bytes) -> SigningKey:
    # The key was checked when its file was read. Checking an RSA key again takes as long as a hundred signatures.
    key = serialization.load_der_private_key(private_key, password=None, unsafe_skip_rsa_key_validation=True)
    assert isinstance(key, SigningKey)
    return key
