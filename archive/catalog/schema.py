"""The archive's tables.

A record's `position` is its key and its place in time: the milliseconds of `created_at`, then a tie-breaker. So the
index, which is kept in the order of that key, gives the newest matches first without sorting them all.
"""

from datetime import UTC, datetime, timedelta

from archive.catalog.detection_tables import create_tables as create_detection_tables
from archive.erasure.memory import create_tables as create_erasure_tables
from archive.log.entries import create_tables as create_log_tables
from store.db.database import PerDatabase, Statement, Transaction
from store.db.migrations import Schema
from store.schema import keep_out_of_statistics

POSITIONS_PER_MILLISECOND = 1 << 20
EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(2200, 1, 1, tzinfo=UTC)

SEVERITIES = ("informational", "low", "medium", "high", "critical")
"""A row of `findings` holds its severity as an index into this."""


def first_position_at(time: datetime) -> int:
    """Return the lowest position of a record that was created at this time."""
    milliseconds = (min(max(time, EARLIEST), LATEST) - EARLIEST) // timedelta(milliseconds=1)
    return milliseconds * POSITIONS_PER_MILLISECOND


async def _create_tables(tx: Transaction) -> None:
    # `team` is empty for a record without one. `summary` is a `Record` as JSON.
    record_columns = """uuid TEXT NOT NULL, digest TEXT NOT NULL UNIQUE, is_current BOOLEAN NOT NULL, amends TEXT,
        redacts TEXT, series TEXT, entries BIGINT NOT NULL, session_key TEXT NOT NULL, day TEXT NOT NULL,
        team TEXT NOT NULL, service TEXT NOT NULL, users TEXT NOT NULL, summary TEXT NOT NULL"""
    statements: list[Statement] = [
        PerDatabase(
            sqlite=f"CREATE TABLE catalog_records (position INTEGER PRIMARY KEY, {record_columns})",
            postgres=f"CREATE TABLE catalog_records (position BIGINT PRIMARY KEY, {record_columns})",
        ),
        "CREATE INDEX catalog_records_uuid ON catalog_records (uuid)",
        "CREATE INDEX catalog_records_session ON catalog_records (session_key, position)",
        "CREATE INDEX catalog_records_amends ON catalog_records (amends) WHERE amends IS NOT NULL",
        "CREATE INDEX catalog_records_redacts ON catalog_records (redacts) WHERE redacts IS NOT NULL",
        "CREATE INDEX catalog_records_series ON catalog_records (series) WHERE series IS NOT NULL",
        # Each row keeps its terms, so it can be deleted even when the vCon's file is gone.
        PerDatabase(
            sqlite="""CREATE VIRTUAL TABLE catalog_index
                      USING fts5(terms, detail = none, columnsize = 0, tokenize = "ascii tokenchars '_'")""",
            postgres='CREATE TABLE catalog_index (position BIGINT PRIMARY KEY, terms TEXT[] COLLATE "C" NOT NULL)',
        ),
        PerDatabase(sqlite=None, postgres="CREATE INDEX catalog_index_terms ON catalog_index USING gin (terms)"),
        """CREATE TABLE catalog_usage (position BIGINT NOT NULL, model TEXT NOT NULL, calls BIGINT NOT NULL,
               input BIGINT NOT NULL, output BIGINT NOT NULL, cached BIGINT NOT NULL, reasoning BIGINT NOT NULL)""",
        "CREATE INDEX catalog_usage_position ON catalog_usage (position)",
        # The number of current records, so that a chart of the whole archive does not have to count them.
        """CREATE TABLE catalog_days (day TEXT NOT NULL, team TEXT NOT NULL, records BIGINT NOT NULL,
               PRIMARY KEY (day, team))""",
        # `finding` is the finding as JSON.
        """CREATE TABLE findings (position BIGINT NOT NULL, fingerprint TEXT NOT NULL, category TEXT NOT NULL,
               severity INTEGER NOT NULL, finding TEXT NOT NULL, PRIMARY KEY (position, fingerprint))""",
        "CREATE INDEX findings_category ON findings (category, severity, position)",
        # The records that were scanned, so that "no findings" can be told from "not looked at".
        "CREATE TABLE catalog_scans (position BIGINT PRIMARY KEY)",
    ]
    for statement in statements:
        await tx.execute(statement)
    await create_log_tables(tx)
    await create_detection_tables(tx)
    await create_erasure_tables(tx)
    await keep_out_of_statistics(
        tx,
        "catalog_records.users",
        "catalog_records.summary",
        "catalog_index.terms",
        "findings.finding",
        "detection_alerts.body",
        "purge_tasks.target",
        "holds.hold",
    )


SCHEMA = Schema(
    name="archive",
    version_table="archive_migrations",
    migrations=[_create_tables],
    # A plan that was made while the tables were empty must not go on scanning them.
    postgres_settings="SET enable_seqscan = off;",
)
