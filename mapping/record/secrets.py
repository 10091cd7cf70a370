"""What credentials look like, and how to find them in a text.

The patterns are RE2's, which matches in linear time and which DuckDB also runs. In each, the capturing group is the
secret, and the rest is only what gives it away. A search for every match is linear too as long as no pattern can read
far ahead and then settle for a short match, which is why they are run one by one.
"""

import base64
from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

MASK = "[REDACTED]"

SECRET_NAME = (
    r"(?i:passw(?:or)?d|passphrase|secret|(?:api|access|account|secret|private|signing|subscription)[_.-]?key"
    r"|(?:api|access|auth|bearer|bot|id|private|refresh|security|session)[_.-]?token)|_TOKEN|_PWD|_PASS"
)
# A word boundary, or what stands for one inside JSON text or a URL, where a line break is written \n and a space %20.
_START = r"(?:\b|_|\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9A-Fa-f]{2})"
# A quote may be escaped, as often as its JSON was put in a string.
_QUOTE = r"""\\*["']"""
_ASSIGNED = rf"(?:{_QUOTE})?\]?[ \t]*(?::=|=>|[:=])[ \t]*"
_TOKEN = r"(?:[A-Za-z0-9._~+/=%:-]|\\+/)"
_BARE = r"""[^\s"'`\\&;,()\[\]<>{}]"""
_PRIVATE_KEY = "[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
# The lines of a key may be escaped, numbered by the tool that read them, or part of a diff.
_KEY_LINE = r"(?:\s|\\+[nr])*(?:[0-9]+(?:\t|\\+t|→)|-)?(?:[A-Za-z0-9+/=]|\\+/)+"


def _prefixed(*shapes: str) -> str:
    return f"{_START}({'|'.join(shapes)})"


PATTERNS = {
    "private-key": (
        rf"(-----BEGIN{_PRIVATE_KEY}(?:(?:-{{0,4}}[^-])*-?-----END{_PRIVATE_KEY}"
        # A block that was cut short has no last line.
        rf"|(?:{_KEY_LINE})*))"
    ),
    "aws-access-key": "((?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16})",
    "google-key": r"(AIza[\w-]{35,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,})",
    "github-token": r"(gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,})",
    "gitlab-token": r"(gl(?:pat|dt|rt|ptt|cbt|oas|ft|imt|agent|soat)-[\w-]{20,}(?:\.[\w-]+)*)",
    "atlassian-token": _prefixed(r"AT(?:ATT|CTT|BB)[\w=-]{24,}"),
    "slack-token": r"(xox[abeoprs]-[A-Za-z0-9-]{10,}|xapp-[0-9]-[A-Za-z0-9-]{10,})",
    "slack-webhook": r"hooks\.slack\.com/(?:services|workflows|triggers)/([A-Za-z0-9/]{20,})",
    "model-api-key": r"(sk-(?:ant-|proj-|svcacct-)[\w-]{16,}|sk-[A-Za-z0-9]{32,}[\w-]*)|"
    + _prefixed(r"sk-[\w-]{20,}", "(?:hf_|gsk_|r8_|xai-|pplx-)[A-Za-z0-9]{30,}", r"(?:lsv2_|nvapi-)[\w-]{30,}"),
    "service-api-key": "([sr]k_(?:live|test)_[A-Za-z0-9]{16,})|"
    + _prefixed(
        "(?:whsec_|npm_|do[opr]_v1_|shp(?:at|ca|pa|ss)_|lin_api_|ntn_|dapi)[A-Za-z0-9]{30,}",
        r"(?:pypi-AgE|dckr_pat_|hv[sb]\.|glsa_|sntry[su]_)[\w-]{24,}",
        "AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    ),
    "sendgrid-key": _prefixed(r"SG\.[\w-]{16,}\.[\w-]{16,}"),
    "jwt": r"(eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*(?:\.[\w-]+\.[\w-]+)?)",
    # A password may hold an unescaped @ or slash, but digits before a slash are a port.
    "url-password": (r"""[A-Za-z0-9]:(?:\\*/){2}[^\s:/"\\\[]*:([^\s/"\\\[][^\s/"\\]*|[0-9]*[A-Za-z+][^\s"\\@]*)@"""),
    "url-signature": r"(?:[?&;]|\\u0026)(?i:sig|(?:x-amz-|x-goog-)?signature|token|key)=([\w.~%+/=-]{16,})",
    "authorization-header": (
        rf"(?i:authorization)(?:{_ASSIGNED}|{_QUOTE}, *(?:{_QUOTE}value{_ASSIGNED})?)\[?(?:{_QUOTE})?"
        rf"(?:(?i:bearer|basic|token|bot|apikey|negotiate|ntlm)(?: +|%20)({_TOKEN}+)"
        r"""|(?i:digest|oauth|aws4-hmac-sha256) +((?:[\w-]+=(?:\\*"[^"\\]*\\*"|[^\s,"'\\]+),? *)+)"""
        rf"|({_TOKEN}{{20,}}))"
    ),
    "bearer-token": rf"{_START}Bearer +({_TOKEN}{{16,}})",
    "command-password": rf"""curl (?:[^\n|;]*? )?(?:-u|--user)[ =](?:{_QUOTE})?[^\s:"']+:([^\s"'\\$\[][^\s"'\\]*)""",
    # Without quotes, a value has a digit or ends a `name=value`: `password: str` and `secret=load()` are code.
    "named-secret": (
        rf"""(?:{SECRET_NAME})(?:{_ASSIGNED}{_QUOTE}([^\s"'\\$<{{\[][^"'\\\n]{{5,}}){_QUOTE}"""
        rf"""|=([\w+/!@#%^*~-]{_BARE}{{5,}})(?:$|[\s"'`\\&;])"""
        rf"|{_ASSIGNED}((?:[\w+/!@#%^*-]{{5,}}[0-9]|[\w+/!@#%^*-]*[0-9]{_BARE}{{5}}){_BARE}*))"
    ),
    "named-token": rf"(?i:token){_ASSIGNED}(?:{_QUOTE})?([A-Za-z0-9]{{20,}}[\w.+/=-]*)",
}
_BASE64 = "([A-Za-z0-9+/]{24,}=*)"
_SEARCHED = [*PATTERNS.values(), _BASE64]


def mask(text: str) -> str:
    """The text with each credential in it replaced."""
    return MASK.join(split(text)[::2])


def split(text: str) -> list[str]:
    """The text in pieces, of which every second one is a credential."""
    data = text.encode(errors="replace")
    cuts = [0]
    for start, end in sorted(_places(data)):
        if len(cuts) > 1 and start <= cuts[-1]:
            cuts[-1] = max(cuts[-1], end)
        else:
            cuts += start, end
    if len(cuts) == 1:
        return [text]
    return [data[start:end].decode() for start, end in zip(cuts, [*cuts[1:], len(data)], strict=True)]


def _places(data: bytes) -> Iterator[tuple[int, int]]:
    for pattern in _patterns_in(data):
        for match in _compiled(pattern).finditer(data):
            # Bytes in telemetry are recorded as base64, which hides nothing.
            if pattern is not _BASE64 or set(_patterns_in(_decoded(match[0]))) - {_BASE64}:
                yield match.span(match.lastindex)


def _decoded(encoded: bytes) -> bytes:
    digits = encoded.rstrip(b"=")
    return base64.b64decode(digits + b"A" * (-len(digits) % 4))


def _patterns_in(data: bytes) -> list[str]:
    return [_SEARCHED[index] for index in _all_at_once().Match(data) or ()]


@cache
def _all_at_once() -> Any:
    patterns = re2.Set.SearchSet()
    for pattern in _SEARCHED:
        patterns.Add(pattern)
    patterns.Compile()
    return patterns


@cache
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode())
