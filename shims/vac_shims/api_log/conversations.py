"""Which calls of a log belong together, and in what order."""

from collections.abc import Iterator

from msgspec import Struct

from vac_shims.api_log.history import Mark, marks_left_by, marks_seen_in, request_digest
from vac_shims.api_log.pairs import Call

# How many of the calls that left one mark are weighed, which keeps the work linear when thousands open alike.
_CANDIDATES = 64


class Link(Struct, eq=False):
    call: Call
    position: int
    """Its place in the log, counted from 1."""
    follows: "Link | None" = None
    """The call whose response this one answers."""
    known: int | None = None
    """How many of this call's inputs are that call's inputs and outputs."""
    repeats: "Link | None" = None
    """An earlier attempt at the same request."""
    followed: bool = False
    joined: "Link | None" = None

    @property
    def leader(self) -> "Link":
        """The link that stands for the whole conversation."""
        link = self
        while link.joined:
            link.joined = link.joined.joined or link.joined
            link = link.joined
        return link

    def join(self, other: "Link") -> None:
        if (mine := self.leader) is not (theirs := other.leader):
            mine.joined = theirs


def conversations(calls: list[Call]) -> list[list[Link]]:
    links = _by_time(calls)
    _follow_responses(links)
    _find_attempts(links)
    named: dict[tuple[str, str], Link] = {}
    for link in links:
        call = link.call
        if call.conversation:
            link.join(named.setdefault(("conversation", call.conversation), link))
        if call.previous_id and link.follows is None:
            link.join(named.setdefault(("missing", call.previous_id), link))
        for earlier in filter(None, (link.follows, link.repeats)):
            link.join(earlier)
    groups: dict[Link, list[Link]] = {}
    for link in _causes_first(links):
        groups.setdefault(link.leader, []).append(link)
    return list(groups.values())


def _by_time(calls: list[Call]) -> list[Link]:
    """A call with no time stays behind the one before it."""
    times, time = {}, 0
    for call in calls:
        times[call] = time = call.time or time
    return [Link(call, position) for position, call in enumerate(sorted(calls, key=times.__getitem__), 1)]


def _follow_responses(links: list[Link]) -> None:
    # Files without times come in any order, so a response may also be found further on.
    marks = {link: [("response", link.call.response_id.encode()), *marks_left_by(link.call)] for link in links}
    first = {mark: link for link in reversed(links) for mark in marks[link]}
    earlier: dict[Mark, list[Link]] = {}
    for link in links:
        for mark, known in _sought_by(link.call):
            candidates = earlier.get(mark, [])[-_CANDIDATES:][::-1] or ([first[mark]] if mark in first else [])
            fitting = [one for one in candidates if one is not link and (link.call.previous_id or _agree(one, link))]
            if fitting:
                link.follows, link.known = min(fitting, key=lambda one: one.followed), known
                link.follows.followed |= link.call.error is None
                break
        for mark in marks[link]:
            earlier.setdefault(mark, []).append(link)


def _sought_by(call: Call) -> Iterator[tuple[Mark, int | None]]:
    if call.previous_id:
        yield ("response", call.previous_id.encode()), 0
    elif not call.only_new:
        yield from ((sighting.mark, sighting.known) for sighting in marks_seen_in(call))


def _agree(one: Link, other: Link) -> bool:
    """Two users may have the same exchange, word for word."""
    pairs = ((one.call.conversation, other.call.conversation), (one.call.user, other.call.user))
    return all(mine is None or theirs is None or mine == theirs for mine, theirs in pairs)


def _find_attempts(links: list[Link]) -> None:
    """A request is sent again after a failure, or to get another answer at the same point of a conversation."""
    latest: dict[tuple[bytes, Link | None], Link] = {}
    for link in links:
        key = request_digest(link.call), link.follows
        before = latest.get(key)
        if before and (link.follows or before.call.error or before.call.cut_short or not before.call.outputs):
            link.repeats = before
        latest[key] = link


def _causes_first(links: list[Link]) -> Iterator[Link]:
    seen: set[Link] = set()
    for link in links:
        chain = []
        cause: Link | None = link
        while cause and cause not in seen:
            seen.add(cause)
            chain.append(cause)
            cause = cause.repeats or cause.follows
        yield from reversed(chain)
