"""What a result adds to its call: the remote that git used, or the address of a new gist, paste or issue."""

import re

from forensics.artifacts.names import URL, Artifact, artifact_at, repository, urls_in
from forensics.artifacts.touches import Touch, touches

SHORT_RESULT = 500

_REMOTE = re.compile(r"^(To|From) +(\S+)", re.MULTILINE)
_GIT_LINE = re.compile(r"^(?:To|From|remote:) .*\n?", re.MULTILINE)
_LABELLED = re.compile(rf"\b(?:html_|web_|raw_)?(?:url|link|location)\W?:\W{{0,3}}({URL.pattern})", re.IGNORECASE)


def result_may_tell(touch: Touch) -> bool:
    return touch.writes or touch.artifact is None or touch.artifact.kind == "host"


def result_touches(made: list[Touch], result: str) -> list[Touch]:
    """One script may pull, push and open a pull request, and each of those has its own lines in the result."""
    by_git = [touch for touch in made if touch.remote]
    others = [touch for touch in made if not touch.remote]
    rest = _GIT_LINE.sub("", result) if by_git else result
    return _remotes(by_git, result) + (_new_place(others, rest) or _receipt(others, rest))


def _remotes(by_git: list[Touch], result: str) -> list[Touch]:
    found = []
    for direction, address in _REMOTE.findall(result):
        names = [touch.remote for touch in by_git if touch.writes == (direction == "To")]
        if names and (place := artifact_at(address)):
            found.append(Touch(repository(place.name) if place.kind == "url" else place, direction == "To", names[0]))
    return found


def _new_place(made: list[Touch], result: str) -> list[Touch]:
    unnamed = [touch for touch in made if touch.artifact is None]
    writes = any(touch.writes for touch in unnamed or made)
    if not (writes or unnamed):
        return []
    # A reply that is a whole page or document has many links, and only one that is labelled can be trusted.
    labelled = _LABELLED.findall(result)
    links = urls_in(" ".join(labelled) or (result if writes and len(result) <= SHORT_RESULT else ""))
    sites = {_site(touch.artifact) for touch in made if touch.artifact and touch.writes}
    new = (found for found in links if found.kind != "account" and (unnamed or _site(found) in sites))
    return touches([next(new, None)], writes=writes)


def _receipt(made: list[Touch], result: str) -> list[Touch]:
    """A paste service on a bare socket answers with nothing but the new address."""
    hosts = {touch.artifact.name for touch in made if touch.artifact and touch.artifact.kind == "host"}
    link = URL.fullmatch(result.strip(" \r\n\0")) if hosts else None
    return [Touch(found, True) for found in urls_in(link[0] if link else "") if found.target in hosts]


def _site(artifact: Artifact) -> str:
    return artifact.target.partition("/")[0].removeprefix("api.").removeprefix("gist.")
