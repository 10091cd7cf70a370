"""Sets of vCons, by their numbers in the table."""

from collections.abc import Hashable, Iterable

from mapping.json_values import dump


class Groups:
    """Disjoint sets."""

    def __init__(self, members: Iterable[int]) -> None:
        self._above = {member: member for member in members}

    def leader(self, member: int) -> int:
        while (above := self._above[member]) != member:
            self._above[member], member = self._above[above], above
        return member

    def join(self, one: int, other: int) -> None:
        first, second = sorted((self.leader(one), self.leader(other)))
        self._above[second] = first

    def join_by(self, keyed: Iterable[tuple[int, Hashable]]) -> None:
        """Joins the members that have a key in common."""
        holders: dict[Hashable, int] = {}
        for member, key in keyed:
            self.join(member, holders.setdefault(key, member))

    def several(self) -> list[list[int]]:
        """The groups of more than one."""
        groups: dict[int, list[int]] = {}
        for member in sorted(self._above):
            groups.setdefault(self.leader(member), []).append(member)
        return [group for group in groups.values() if len(group) > 1]


def among(column: str) -> str:
    """A condition that takes one `listed` parameter."""
    return f"""{column} IN (SELECT unnest(from_json(?, '["BIGINT"]')))"""


def listed(numbers: Iterable[int]) -> str:
    """DuckDB binds a list one slow value at a time, and JSON text at once."""
    return dump(list(numbers))
