"""The table `touches`: which call of which run read or wrote which artifact."""

from collections.abc import Iterator

import pyarrow as pa
from duckdb import DuckDBPyConnection

from forensics.artifacts.calls import MAY_PUBLISH, MAY_REACH_OUT, call_touches
from forensics.artifacts.prompts import MOMENT, Moment, Prompts, read_prompts
from forensics.artifacts.results import result_may_tell, result_touches
from forensics.artifacts.saved import saved_script_touches
from forensics.artifacts.touches import Touch
from forensics.table.groups import among, listed
from mapping.json_values import parse

RESULT_HEAD = 4000
"""A result names what its call made within this many characters."""

_SCHEMA = pa.schema(
    {"n": pa.int64(), "kind": pa.string(), "artifact": pa.string(), "target": pa.string()}
    | dict.fromkeys(("writes", "as_origin", "supplied", "target_supplied"), pa.bool_())
)
# A run's home is the `origin` that its workspace came with, and not one that it cloned or set itself.
_TOUCHES = r"""
    CREATE TABLE touches AS
    WITH setups AS (
        SELECT run, lower(string_agg(text, ' ')) AS commands FROM entries JOIN runs USING (vcon)
        WHERE type = 'tool-call'
            AND regexp_matches(text, '\b(git\b.* (clone|remote (add|set-url))|gh repo (clone|create|fork)) ')
        GROUP BY run
    )
    SELECT found.*, run, session_id, time, tool_name,
        as_origin AND NOT contains(coalesce(commands, ''), parse_filename(artifact)) AS home
    FROM found JOIN entries USING (n) JOIN runs USING (vcon) LEFT JOIN setups USING (run)
"""


def make_touches(db: DuckDBPyConnection) -> None:
    calls = db.execute(
        """
        SELECT n, coalesce(tool_name, ''), tool_arguments FROM entries
        WHERE type = 'tool-call' AND (regexp_matches(tool_arguments, ?) OR regexp_matches(tool_name, ?))
            AND tool_arguments IS NOT NULL
        """,
        [MAY_REACH_OUT, MAY_PUBLISH],
    ).fetchall()
    made = {n: found for n, tool, arguments in calls if (found := call_touches(tool, parse(arguments)))}
    for n, found in saved_script_touches(db):
        made[n] = made.get(n, []) + found
    for n, failed, result in _results(db, made):
        # What failed to write has left nothing behind, though the run did go there.
        made[n] = (
            [Touch(one.artifact, False) for one in made[n]] if failed else made[n] + result_touches(made[n], result)
        )
    reaching = db.execute(
        f"SELECT n, run, {MOMENT} FROM entries JOIN runs USING (vcon) WHERE {among('n')}", [listed(made)]
    ).fetchall()
    prompts = read_prompts(db, {run for _, run, _ in reaching})
    rows = [row for n, run, moment in reaching for row in _rows(n, moment, made[n], prompts[run])]
    columns = list(zip(*rows, strict=True)) or [()] * len(_SCHEMA)
    db.register("found", pa.table(columns, schema=_SCHEMA)).execute(_TOUCHES)


def _results(db: DuckDBPyConnection, made: dict[int, list[Touch]]) -> list[tuple[int, bool, str]]:
    telling = (n for n, found in made.items() if any(map(result_may_tell, found)))
    return db.execute(
        f"""
        SELECT call.n, result.is_error, coalesce(result.text[:{RESULT_HEAD}], '')
        FROM entries AS call JOIN entries AS result USING (vcon, call_id)
        WHERE {among("call.n")} AND result.type = 'tool-result'
        """,
        [listed(telling)],
    ).fetchall()


def _rows(n: int, moment: Moment, found: list[Touch], prompts: Prompts) -> Iterator[tuple[object, ...]]:
    for touch in dict.fromkeys(found):
        if one := touch.artifact:
            told = prompts.supply(one, moment), prompts.name_target_of(one, moment)
            yield n, one.kind, one.name, one.target, touch.writes, touch.remote == "origin", *told
