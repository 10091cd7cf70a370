"""Reads claimed pieces in a worker process, so that raw telemetry never passes through the service a second time."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from store.database import sqlite_path
from store.errors import StoreUnavailableError
from store.model import Signal

Stored = tuple[Signal, str | None, bool, bytes]
"""A piece's signal, its sender, whether the receiver saw its files, and its bytes."""

_SELECT = "SELECT signal, sender, files_seen, data FROM pieces WHERE id "


class Reader(Protocol):
    def read(self, pieces: list[int]) -> Iterator[Stored]:
        """Raises `StoreUnavailableError`."""


class SqliteReader:
    def __init__(self, path: Path) -> None:
        self._uri = f"{path.as_uri()}?mode=ro"
        self._connection: sqlite3.Connection | None = None

    def read(self, pieces: list[int]) -> Iterator[Stored]:
        try:
            self._connection = self._connection or sqlite3.connect(self._uri, uri=True, isolation_level=None)
            sql = _SELECT + "IN (SELECT value FROM json_each(?))"
            # A cursor that stayed open would keep the write-ahead log from being reused.
            with contextlib.closing(self._connection.execute(sql, [str(pieces)])) as rows:
                yield from rows
        except sqlite3.DatabaseError as error:
            raise StoreUnavailableError(str(error)) from error


class PostgresReader:
    def __init__(self, url: str) -> None:
        # Imported here, since a worker on SQLite would pay for them in memory and never use them.
        import asyncio

        self._url = url
        self._run = asyncio.Runner().get_loop().run_until_complete
        self._connection: Any = None

    def read(self, pieces: list[int]) -> Iterator[Stored]:
        from store import postgres

        try:
            self._connection = self._connection or self._run(postgres.connect(self._url))
            rows = self._run(self._connection.fetch(_SELECT + "= ANY($1) ORDER BY id DESC", pieces))
        except postgres.TROUBLE as error:
            if self._connection:
                self._connection.terminate()
            self._connection = None
            raise StoreUnavailableError(type(error).__name__) from error
        while rows:
            yield rows.pop()


def open_reader(url: str) -> Reader:
    path = sqlite_path(url)
    return SqliteReader(path) if path else PostgresReader(url)
