"""What credentials look like, and how to mask them.

The patterns are RE2's, which matches in linear time and which DuckDB also runs. Where a pattern has a capturing group,
that is the secret, and the rest is only what gives it away.
"""

import re2

MASK = "[REDACTED]"

# A word boundary, or what stands for one inside JSON text or a URL, where a line break is written \n and a space %20.
_START = r"(?:\b|_|\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9A-Fa-f]{2})"
# A quote may be escaped, as often as its JSON was put in a string.
_QUOTE = r"""\\*["']"""
_ASSIGNED = rf"(?:{_QUOTE})?[ \t]*(?::=|=>|[:=])[ \t]*"
_TOKEN = r"(?:[A-Za-z0-9._~+/=%:-]|\\+/)"
_PRIVATE_KEY = "[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_KEY_LINE = r"(?:\s|\\+[nr])*(?:[0-9]+(?:\t|\\+t|→))?"
_SECRET_NAME = (
    r"(?i:passw(?:or)?d|passphrase|secret|(?:api|access|account|secret|private|signing|subscription)[_.-]?key"
    r"|(?:api|access|auth|bearer|bot|id|private|refresh|security|session)[_.-]?token)|_TOKEN|_PWD|_PASS"
)


def _prefixed(*shapes: str) -> str:
    return f"{_START}({'|'.join(shapes)})"


PATTERNS = {
    "private-key": (
        rf"(-----BEGIN{_PRIVATE_KEY}(?:(?s:.*?)-----END{_PRIVATE_KEY}"
        # A block that was cut short has no last line.
        rf"|(?:{_KEY_LINE}(?:[A-Za-z0-9+/=]|\\+/)+)*))"
    ),
    "aws-access-key": "((?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16})",
    "google-key": r"(AIza[\w-]{35,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,})",
    "github-token": r"(gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,})",
    "gitlab-token": r"(gl(?:pat|dt|rt|ptt|cbt|oas|ft|imt|agent|soat)-[\w-]{20,}(?:\.[\w-]+)*)",
    "atlassian-token": _prefixed(r"AT(?:ATT|CTT|BB)[\w=-]{24,}"),
    "slack-token": r"(xox[abeoprs]-[A-Za-z0-9-]{10,}|xapp-[0-9]-[A-Za-z0-9-]{10,})",
    "slack-webhook": r"hooks\.slack\.com/(?:services|workflows|triggers)/([A-Za-z0-9/]{20,})",
    "model-api-key": r"(sk-(?:ant|proj|svcacct|admin|or|lf)-[\w-]{16,})|"
    + _prefixed(r"sk-[\w-]{20,}", "(?:hf_|gsk_|r8_|xai-|pplx-)[A-Za-z0-9]{30,}", r"(?:lsv2_|nvapi-)[\w-]{30,}"),
    "service-api-key": _prefixed(
        "[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
        "(?:whsec_|npm_|do[opr]_v1_|shp(?:at|ca|pa|ss)_|lin_api_|ntn_|dapi)[A-Za-z0-9]{30,}",
        r"(?:pypi-AgE|dckr_pat_|hv[sb]\.|glsa_|sntry[su]_)[\w-]{24,}",
        r"SG\.[\w-]{16,}\.[\w-]{16,}",
        "AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    ),
    "jwt": r"(eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*(?:\.[\w-]+\.[\w-]+)?)",
    "url-password": r"""[A-Za-z0-9]:(?:\\*/){2}[^\s:/"\\\[]*:([^\s/"\\]+)@""",
    "url-signature": r"(?:[?&;]|\\u0026)(?i:sig|(?:x-amz-|x-goog-)?signature|token|key)=([\w.~%+/=-]{16,})",
    "authorization-header": (
        rf"(?i:authorization){_ASSIGNED}\[?(?:{_QUOTE})?"
        rf"(?:(?i:bearer|basic|token|bot|apikey|negotiate|ntlm)(?: +|%20)({_TOKEN}+)"
        r"""|(?i:digest|oauth|aws4-hmac-sha256) +((?:[\w-]+=(?:\\*"[^"\\]*\\*"|[^\s,"'\\]+),? *)+)"""
        rf"|({_TOKEN}{{16,}}))"
    ),
    "bearer-token": rf"{_START}Bearer +({_TOKEN}{{16,}})",
    "command-password": rf"""curl [^\n|;]*?(?:-u|--user)[ =](?:{_QUOTE})?[^\s:"']+:([^\s"'\\$]+)""",
    # Unquoted, only `name=value` and long values count: `password: str` and `secret = load()` are code.
    "named-secret": (
        rf"""(?:{_SECRET_NAME})(?:{_ASSIGNED}{_QUOTE}([^\s"'\\$<{{\[][^"'\\\n]{{5,}}){_QUOTE}"""
        rf"""|=([^\s"'\\$<{{\[(=&;,][^\s"'\\&;,()]{{5,}})"""
        rf"|{_ASSIGNED}([\w+/=-]{{20,}}|[A-Za-z_-]*[0-9][\w+/=!@#%^*-]{{5,}}|[A-Za-z_-]{{5,}}[0-9][\w+/=!@#%^*-]*))"
    ),
}

_ANY = re2.compile("|".join(f"(?:{pattern})" for pattern in PATTERNS.values()).encode())


def mask(text: str) -> str:
    """The text with each credential in it replaced."""
    data = text.encode(errors="replace")
    kept, position = [], 0
    for match in _ANY.finditer(data):
        start, end = match.span(match.lastindex)
        kept.append(data[position:start])
        position = end
    return MASK.encode().join([*kept, data[position:]]).decode() if kept else text
