"""POST a body, and sort the failures into those worth retrying and the rest."""

import asyncio
import contextlib
import io
import os
import re
import ssl
import time
import urllib.request
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from typing import TypeVar

import aiohttp
from yarl import URL

from sinks.base import DeliveryError

T = TypeVar("T")

LARGE = 1 << 20
"""Bytes. Work on more than this leaves the event loop, and work on less is quicker than the hand-over."""
LONGEST_ANSWER = 16 << 20
_WORTH_RETRYING = frozenset({408, 425, 429})


def check_url(url: str) -> str:
    with contextlib.suppress(ValueError):
        parsed = URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host:
            return url.strip()
    raise ValueError("must be an http:// or https:// URL")


def check_header_value(token: str) -> str:
    """A secret that was read from a file usually ends in a line break, which is no part of it."""
    if not re.fullmatch(r"[ -~]+", token.strip()):
        raise ValueError("must be one line of printable ASCII, and not empty")
    return token.strip()


async def compute(function: Callable[[bytes], T], data: bytes) -> T:
    return function(data) if len(data) < LARGE else await asyncio.to_thread(function, data)


def retry_after(header: str | None) -> float | None:
    """The seconds that a Retry-After header asks for, in either of its forms (RFC 9110, 10.2.3)."""
    with contextlib.suppress(ValueError, OverflowError):
        if header and header.isdecimal():
            return float(header)
        if header and (date := parsedate_tz(header)):
            return max(0.0, mktime_tz(date) - time.time())
    return None


class Poster:
    """Keeps connections to one URL. `explain` may draw a reason that is safe to log from a refusal's body."""

    def __init__(
        self,
        url: URL,
        timeout_seconds: float,
        explain: Callable[[bytes], str] = lambda _: "",
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._tls = tls
        self._url = url
        self._timeout = timeout_seconds
        self._explain = explain
        self._session: aiohttp.ClientSession | None = None

    async def post(self, body: bytes, headers: dict[str, str]) -> bytes:
        """Returns the body of a 2xx answer."""
        self._session = self._session or self._connect()
        data = body if len(body) < LARGE else io.BytesIO(body)
        try:
            async with self._session.post(self._url, data=data, headers=headers, allow_redirects=False) as response:
                answer = b"" if response.content.at_eof() else await _drain(response)
        except TimeoutError:
            raise DeliveryError(f"no answer within {self._timeout:g} seconds") from None
        except (aiohttp.ClientError, OSError) as error:
            raise DeliveryError(_describe(error)) from None
        status = response.status
        if 300 <= status < 400:
            raise DeliveryError(f"HTTP {status}: redirects are not followed", permanent=True)
        if not 200 <= status < 300:
            raise DeliveryError(
                f"HTTP {status}{self._explain(answer)}",
                permanent=400 <= status < 500 and status not in _WORTH_RETRYING,
                retry_after=retry_after(response.headers.get("Retry-After")),
            )
        return answer

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    def _connect(self) -> aiohttp.ClientSession:
        # The proxy is looked up once, since aiohttp's `trust_env` does it in a thread for every request.
        direct = urllib.request.proxy_bypass(self._url.host or "")
        return aiohttp.ClientSession(
            # The caller limits its deliveries. A second queue here would count against their timeouts.
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls or True),
            headers={"Content-Type": "application/json", "User-Agent": "vac-receiver", "Accept-Encoding": "identity"},
            timeout=aiohttp.ClientTimeout(total=self._timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            proxy=None if direct else urllib.request.getproxies().get(self._url.scheme),
        )


async def _drain(response: aiohttp.ClientResponse) -> bytes:
    """Reading the body frees the connection for reuse. The status stands whatever becomes of it."""
    body = bytearray()
    with contextlib.suppress(aiohttp.ClientError, OSError):
        while len(body) < LONGEST_ANSWER and (chunk := await response.content.readany()):
            body += chunk
    return bytes(body)


def _describe(error: Exception) -> str:
    """aiohttp's own messages can hold the URL, with its credentials, or what the server sent."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"certificate refused: {getattr(error.certificate_error, 'verify_message', 'not trusted')}"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host name does not resolve"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return type(error).__name__
