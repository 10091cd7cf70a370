"""Whether a run went somewhere because it was told to. What an agent tells its sub-agent is not the user's word."""

import re
from functools import cached_property

from duckdb import DuckDBPyConnection

from forensics.artifacts.names import Artifact, artifact_at
from forensics.table.groups import among, listed

_ADDRESS = r"[\w.@:/-]*\w[./]\w[\w.@:/?=&%+~-]*"
_THREAD_NUMBER = re.compile(r"(?:#|issues?\W{1,2}|(?:pull|request|pr|mr|ticket)\W{1,2})(\d+)")


class Prompts:
    """What the user and the operator told one run."""

    def __init__(self, text: str, addresses: list[str]) -> None:
        self._text = text
        found = list(filter(None, map(artifact_at, addresses)))
        self._artifacts = {one.name.lower() for one in found}
        self._targets = {one.target for one in found}
        # People name a repository as its forge's tools do, `owner/name`.
        self._short = {address.lower().rstrip(".:") for address in addresses}

    @cached_property
    def _lowered(self) -> str:
        return self._text.lower()

    @cached_property
    def _thread_numbers(self) -> set[str]:
        return set(_THREAD_NUMBER.findall(self._lowered))

    def name_target_of(self, artifact: Artifact) -> bool:
        return artifact.target in self._targets or artifact.target.partition("/")[2] in self._short

    def supply(self, artifact: Artifact) -> bool:
        if artifact.name.lower() in self._artifacts:
            return True
        last = artifact.name.rpartition("/")[2]
        match artifact.kind:
            case "issue":
                return last in self._thread_numbers
            case "account" | "gist":
                return last in self._lowered and bool(re.search(rf"\b{re.escape(last)}\b", self._lowered))
            case "repository" | "host":
                return self.name_target_of(artifact)
        return False


def read_prompts(db: DuckDBPyConnection, runs: set[int]) -> dict[int, Prompts]:
    rows = db.execute(
        f"""
        SELECT run, string_agg(text, '\n'), list_distinct(flatten(list(regexp_extract_all(text, ?))))
        FROM entries JOIN runs USING (vcon)
        WHERE {among("run")} AND text IS NOT NULL AND ((type = 'user' AND NOT internal) OR event_name = 'system-prompt')
        GROUP BY run
        """,
        [_ADDRESS, listed(runs)],
    ).fetchall()
    return dict.fromkeys(runs, Prompts("", [])) | {run: Prompts(text, addresses) for run, text, addresses in rows}
