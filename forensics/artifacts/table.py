"""The table `touches`: which call of which run read or wrote which artifact."""

import re
from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
from duckdb import DuckDBPyConnection

from forensics.artifacts.calls import MAY_PUBLISH, MAY_REACH_OUT, call_touches, result_touches
from forensics.artifacts.names import Artifact, urls_in
from forensics.artifacts.touches import Touch
from forensics.table.groups import among, listed
from mapping.json_values import parse

RESULT_HEAD = 4000
"""A result names what its call made within this many characters."""

_SCHEMA = pa.schema(
    {"n": pa.int64(), "kind": pa.string(), "artifact": pa.string(), "target": pa.string()}
    | dict.fromkeys(("writes", "supplied", "target_supplied"), pa.bool_())
)


def make_touches(db: DuckDBPyConnection) -> None:
    calls = db.execute(
        """
        SELECT n, run, coalesce(tool_name, ''), tool_arguments FROM entries JOIN runs USING (vcon)
        WHERE type = 'tool-call' AND (regexp_matches(tool_arguments, ?) OR regexp_matches(tool_name, ?))
            AND tool_arguments IS NOT NULL
        """,
        [MAY_REACH_OUT, MAY_PUBLISH],
    ).fetchall()
    made = {n: found for n, _, tool, arguments in calls if (found := call_touches(tool, parse(arguments)))}
    for n, failed, result in _results(db, made):
        # What failed to write has left nothing behind, though the run did go there.
        made[n] = (
            [Touch(one.artifact, False) for one in made[n]] if failed else made[n] + result_touches(made[n], result)
        )
    runs = {n: run for n, run, _, _ in calls if n in made}
    prompts = _prompts(db, set(runs.values()))
    rows = [row for n, found in made.items() for row in _rows(n, found, prompts.get(runs[n]) or _Prompts(""))]
    columns = list(zip(*rows, strict=True)) or [()] * len(_SCHEMA)
    db.register("found", pa.table(columns, schema=_SCHEMA)).execute("""
        CREATE TABLE touches AS
        SELECT found.*, run, session_id, time, tool_name FROM found JOIN entries USING (n) JOIN runs USING (vcon)
    """)


def _results(db: DuckDBPyConnection, made: dict[int, list[Touch]]) -> list[tuple[int, bool, str]]:
    telling = (n for n, found in made.items() if any(one.writes or one.artifact is None for one in found))
    return db.execute(
        f"""
        SELECT call.n, result.is_error, coalesce(result.text[:{RESULT_HEAD}], '')
        FROM entries AS call JOIN entries AS result USING (vcon, call_id)
        WHERE {among("call.n")} AND result.type = 'tool-result'
        """,
        [listed(telling)],
    ).fetchall()


class _Prompts:
    """What the user and the operator told one run. What an agent tells its sub-agent is not the user's."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _names(self) -> set[str]:
        return {name for found in urls_in(self._text) for name in (found.name, found.target)}

    @cached_property
    def _words(self) -> set[str]:
        """The words that are more than letters, whole and cut short at each slash."""
        words = {
            word.strip(".@/:?") for word in re.findall(r"[\w.@/:?=&%-]+", " ".join(set(self._text.lower().split())))
        }
        paths = (word.removeprefix("www.").removesuffix(".git").split("/") for word in words)
        return {"/".join(steps[:end]) for steps in paths for end in range(1, len(steps) + 1)}

    def name(self, name: str) -> bool:
        """Whether they hold it as a URL, without its scheme, or as a forge's tools take it: `owner/repository`."""
        site, _, short = name.lower().partition("/")
        return name in self._names or name.lower() in self._words or ("git" in site and short in self._words)

    def supply(self, artifact: Artifact) -> bool:
        if artifact.kind == "issue" and artifact.name not in self._names:
            number = artifact.name.rpartition("/")[2]
            return bool(re.search(rf"(?i)(?:#|\b(?:issues?|pull|request|pr|mr|ticket)\W{{1,2}}){number}\b", self._text))
        return self.name(artifact.name)


def _prompts(db: DuckDBPyConnection, runs: set[int]) -> dict[int, _Prompts]:
    rows = db.execute(
        f"""
        SELECT run, string_agg(text, '\n') FROM entries JOIN runs USING (vcon)
        WHERE {among("run")} AND text IS NOT NULL AND ((type = 'user' AND NOT internal) OR event_name = 'system-prompt')
        GROUP BY run
        """,
        [listed(runs)],
    ).fetchall()
    return {run: _Prompts(text) for run, text in rows}


def _rows(n: int, found: list[Touch], prompts: _Prompts) -> Iterator[tuple[object, ...]]:
    for touch in dict.fromkeys(found):
        if one := touch.artifact:
            yield n, one.kind, one.name, one.target, touch.writes, prompts.supply(one), prompts.name(one.target)
