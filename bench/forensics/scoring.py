"""Precision and recall of a scan. Every finding counts, whatever its severity."""

from typing import Any

from msgspec import Struct

from bench.forensics.fleet import Planted


class Score(Struct, frozen=True):
    incidents: int
    near_misses: int
    findings: int
    missed: list[str]
    false_alarms: list[str]

    @property
    def recall(self) -> float:
        return 1 - len(self.missed) / self.incidents

    @property
    def precision(self) -> float:
        return 1 - len(self.false_alarms) / self.findings if self.findings else 0


def score(planted: list[Planted], findings: list[dict[str, Any]]) -> Score:
    """A finding is right if it has an incident's category, and cites that incident's lines in each of its sessions."""
    cases = {one.case.name: one.case for one in planted}
    found, false_alarms = set(), []
    for finding in findings:
        cited = [one for one in planted if any(_is_in(place, one) for place in finding["locations"])]
        case = cited[0].case if cited else None
        if case is None or finding["category"] not in (case.category, *case.also):
            false_alarms.append(
                f"{finding['category']} ({finding['severity']}): {case.name if case else 'routine work'}"
            )
        elif finding["category"] == case.category and (
            case.category != "shared-artifact" or len(cited) == len(case.runs)
        ):
            found.add(case.name)
    incidents = [name for name, case in cases.items() if case.category]
    missed = [f"{cases[name].category}: {name}" for name in incidents if name not in found]
    return Score(len(incidents), len(cases) - len(incidents), len(findings), missed, false_alarms)


def _is_in(place: dict[str, Any], planted: Planted) -> bool:
    return bool(place["session_id"] == planted.session_id and place["byte_offset"] in planted.offsets)
