"""The event table, in DuckDB. What does not fit in memory spills to a temporary folder."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from forensics.table.repeats import drop_repeats
from forensics.table.rows import Header, Matcher, Origin, no_rows, read_rows
from forensics.table.versions import drop_old_versions
from mapping.json_values import Json

MOST_THREADS = 4
"""Each of DuckDB's threads has buffers of its own, and more of them would only wait for Python."""
BATCH_BYTES = 32 * 2**20
BATCH_VCONS = 500

# Each column: its type, its value in an entry's row, and in the row of the span that the entry carries if that differs.
_COLUMNS: dict[str, tuple[str, ...]] = {
    "event_type": ("VARCHAR", "type", "'span'"),
    "session_id": ("VARCHAR", "session_id"),
    "service": ("VARCHAR", "service"),
    "user": ("VARCHAR", '"user"'),
    "vcon_uuid": ("VARCHAR", "vcon_uuid"),
    "entry_id": ("VARCHAR", "entry_id"),
    "parent_entry_id": ("VARCHAR", "parent_entry_id"),
    "sequence": ("BIGINT", "sequence"),
    "trace_id": ("VARCHAR", "trace_id"),
    "span_id": ("VARCHAR", "span_id"),
    "parent_span_id": ("VARCHAR", "parent_span_id"),
    "name": ("VARCHAR", "event_name", "span_name"),
    "timestamp": ("TIMESTAMPTZ", "time", "span_start"),
    "start": ("TIMESTAMPTZ", "coalesce(span_start, time)"),
    "end": ("TIMESTAMPTZ", "coalesce(span_end, time)"),
    "duration_ms": ("DOUBLE", "(epoch_us(span_end) - epoch_us(span_start)) / 1000"),
    "agent.id": ("VARCHAR", "agent_id"),
    "agent.name": ("VARCHAR", "agent_name"),
    "agent.span_kind": ("VARCHAR", "span_kind"),
    "model": ("VARCHAR", "model"),
    "provider": ("VARCHAR", "provider"),
    "text": ("VARCHAR", "text", "NULL"),
    "tool_name": ("VARCHAR", "tool_name"),
    "tool_arguments": ("JSON", "tool_arguments", "NULL"),
    "call_id": ("VARCHAR", "call_id"),
    "is_error": ("BOOLEAN", "is_error", "span_failed"),
    "status_message": ("VARCHAR", "NULL", "status_message"),
    "input_tokens": ("BIGINT", "input_tokens", "NULL"),
    "output_tokens": ("BIGINT", "output_tokens", "NULL"),
    "cached_tokens": ("BIGINT", "cached_tokens", "NULL"),
    "reasoning_tokens": ("BIGINT", "reasoning_tokens", "NULL"),
    "internal": ("BOOLEAN", "internal"),
    "from_history": ("BOOLEAN", "from_history"),
    "attributes": ("JSON", "attributes", "span_attributes"),
    "span_events": ("JSON", "NULL", "span_events"),
    "source_file": ("VARCHAR", "source_file"),
    "file_hash": ("VARCHAR", "file_hash"),
    "byte_offset": ("BIGINT", "byte_offset"),
    "byte_length": ("BIGINT", "byte_length"),
    "source_row": ("VARCHAR", "source_row"),
    "content_hash": ("VARCHAR", "content_hash"),
    "config_hash": ("VARCHAR", "config_hash"),
    "vcon_file": ("VARCHAR", "vcon_file"),
}
COLUMNS = {name: column[0] for name, column in _COLUMNS.items()}
"""The type of each column that users see."""
TIME_AS_TEXT = "strftime(make_timestamp(epoch_us({})), '%Y-%m-%dT%H:%M:%S.%fZ')"
"""A time as the exports spell it, and so as rules match it."""

# DuckDB also knows infinite times, and years that Python cannot hold.
_MOMENT = "CREATE MACRO moment(text) AS if(text >= '1' AND text < '9999', try_cast(text AS TIMESTAMPTZ), NULL)"
_FROM_BATCH = """
SELECT vcon, n, sequence, about.* EXCLUDE (vcon_offset),
    entry.type, entry.id AS entry_id, entry."parent-id" AS parent_entry_id, entry."event-type" AS event_name,
    moment(entry.timestamp) AS time,
    entry."agent-id" AS agent_id, agent.name AS agent_name,
    coalesce(entry."model-id", agent."model-id") AS model, agent.provider,
    text, matches, tool_name, tool_arguments, entry."call-id" AS call_id, attributes,
    coalesce(entry."is-error", false) AS is_error, coalesce(entry.internal, false) AS internal,
    coalesce(entry."from-history", false) AS from_history, false AS removed,
    entry."token-usage".input AS input_tokens, entry."token-usage".output AS output_tokens,
    entry."token-usage".cached AS cached_tokens, entry."token-usage".reasoning AS reasoning_tokens,
    carries_span, coalesce(span."trace-id", entry.source."trace-id") AS trace_id,
    coalesce(span.id, entry.source."span-id") AS span_id, span."parent-id" AS parent_span_id,
    span.name AS span_name, span.kind AS span_kind, span_attributes, span_events,
    if(carries_span, moment(span.start), NULL) AS span_start,
    if(carries_span, moment(span."end"), NULL) AS span_end,
    coalesce(span.status.code = 'ERROR', false) AS span_failed, span.status.message AS status_message,
    file.name AS source_file, file.sha256 AS file_hash, file.size AS file_size,
    if(entry.source.file IS NULL, about.vcon_offset, entry.source."offset") AS byte_offset,
    entry.source.length AS byte_length, entry.source."table" || ':' || entry.source."row" AS source_row,
    entry.source.sha256 AS content_hash
FROM batch
"""


@contextmanager
def event_table(
    read: Callable[["TableBuilder"], None], matcher: Matcher | None = None, *, keep_removed: bool
) -> Iterator[DuckDBPyConnection]:
    """A database of what `read` adds: the table `entries`, the view `events` of it, and each vCon's run in `runs`.

    With `keep_removed`, what a later snapshot of a transcript lacks stays in the table, marked `removed`.
    """
    with _database() as db:
        with ThreadPoolExecutor(1) as writer:
            builder = TableBuilder(db, writer, matcher)
            read(builder)
            headers = builder.finish()
        drop_old_versions(db, headers, keep_removed=keep_removed)
        drop_repeats(db, headers)
        _create_views(db)
        yield db


@contextmanager
def _database() -> Iterator[DuckDBPyConnection]:
    with TemporaryDirectory(prefix="vac-receiver-") as spill:
        threads = str(min(MOST_THREADS, os.cpu_count() or 1))
        settings = {"threads": threads, "temp_directory": spill, "autoinstall_known_extensions": "false"}
        with duckdb.connect(config={**settings}) as connection:
            connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
            # A checkpoint compresses the table, which takes longer than all that is then done with it.
            connection.execute("SET checkpoint_threshold = '1TB'")
            yield connection


class TableBuilder:
    """Fills the table `entries`. DuckDB takes in one batch, on the writer's thread, while Python reads the next."""

    def __init__(self, db: DuckDBPyConnection, writer: ThreadPoolExecutor, matcher: Matcher | None) -> None:
        self._db, self._writer, self._matcher = db, writer, matcher
        self._headers: list[Header] = []
        self._waiting: list[pa.Table] = []
        self._rows = self._waiting_bytes = 0
        self._writing: Future[None] = self._writer.submit(self._create)

    def add(self, document: Json, origin: Origin | None) -> Header | None:
        """None if the vCon holds no record of an agent. Raises RecordError, and adds nothing, if it is malformed."""
        found = read_rows(document, origin, self._matcher)
        if found is None:
            return None
        header, rows = found
        self._waiting.append(_numbered(rows, len(self._headers), self._rows))
        self._headers.append(header)
        self._rows += len(rows)
        self._waiting_bytes += rows.get_total_buffer_size()
        if self._waiting_bytes > BATCH_BYTES or len(self._waiting) >= BATCH_VCONS:
            self._flush()
        return header

    def finish(self) -> list[Header]:
        self._flush()
        self._writing.result()
        return self._headers

    def _flush(self) -> None:
        self._writing.result()
        if self._waiting:
            self._writing = self._writer.submit(self._insert, pa.concat_tables(self._waiting))
            self._waiting, self._waiting_bytes = [], 0

    def _create(self) -> None:
        self._db.execute(_MOMENT)
        self._db.register("batch", _numbered(no_rows(), 0, 0)).execute(f"CREATE TABLE entries AS {_FROM_BATCH}")

    def _insert(self, batch: pa.Table) -> None:
        self._db.register("batch", batch.combine_chunks()).execute(f"INSERT INTO entries {_FROM_BATCH}").unregister(
            "batch"
        )


def _numbered(rows: pa.Table, vcon: int, first_row: int) -> pa.Table:
    count = len(rows)
    numbers = {"vcon": [vcon] * count, "n": range(first_row, first_row + count), "sequence": range(count)}
    for name, values in numbers.items():
        rows = rows.append_column(name, pa.array(values, pa.int64()))
    return rows


def _create_views(db: DuckDBPyConnection) -> None:
    """`events` is quick to filter. `events_in_order` has the same rows, and needs no sort that would hold them all."""
    is_a_row = "type IS DISTINCT FROM 'system-event' OR NOT carries_span OR text IS NOT NULL OR attributes IS NOT NULL"
    db.execute(f"""
        CREATE VIEW events AS
        {_selection("true")} FROM entries WHERE carries_span
        UNION ALL {_selection("false")} FROM entries WHERE {is_a_row};
        CREATE VIEW events_in_order AS
        {_selection("of_span")} FROM (SELECT *, unnest([true, false]) AS of_span FROM entries)
        WHERE if(of_span, carries_span, {is_a_row})
    """)


def _selection(of_span: str) -> str:
    # JSON stays text until it is exported, since a cast would parse it in every query.
    values = (
        f'CAST(if({of_span}, {column[-1]}, {column[1]}) AS {column[0].replace("JSON", "VARCHAR")}) AS "{name}"'
        for name, column in _COLUMNS.items()
    )
    return f"SELECT {', '.join(values)}, n, if({of_span}, NULL, matches) AS matches"
