"""Reads leased chunks in a worker process, so that raw telemetry never passes through the service a second time."""

import abc
import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from store.checksums import is_intact
from store.db import sqlite_errors
from store.db.database import Row, Statement, sqlite_path
from store.errors import StoreDamagedError, StoreUnavailableError
from store.model import LeasedUnit, Signal
from store.schema import SCHEMA

StoredChunk = tuple[int, Signal, str | None, bool, bytes]
"""A chunk's id, its signal, its sender, whether the receiver saw its files, and its bytes."""


class ChunkReader(abc.ABC):
    """A blocking, read-only connection to the store, which connects when it is first used."""

    def read(self, chunk_ids: list[int]) -> Iterator[StoredChunk]:
        """Yield the chunks in the order of their arrival, without any that are damaged or missing.

        Raises `StoreUnavailableError` in an outage.
        """
        for chunk_id, signal, sender, files_seen, data, checksum in self._readable_rows(chunk_ids):
            if is_intact(checksum, data, signal, sender, bool(files_seen)):
                yield chunk_id, signal, sender, files_seen, data

    def _readable_rows(self, chunk_ids: list[int]) -> Iterator[Sequence[Any]]:
        last_id = 0
        try:
            for row in self._rows(chunk_ids):
                last_id = row[0]
                yield row
        except StoreDamagedError:
            # A damaged page ends the query, so the chunks that are left are read one by one.
            for chunk_id in chunk_ids:
                if chunk_id > last_id:
                    with contextlib.suppress(StoreDamagedError):
                        yield from self._rows([chunk_id])

    @abc.abstractmethod
    def _rows(self, chunk_ids: list[int]) -> Iterator[Sequence[Any]]:
        """Yield each chunk with its checksum, in the order of their ids."""

    @abc.abstractmethod
    def query(self, statement: Statement, *values: Any) -> Sequence[Row]:
        """Return the rows of any other query. Raises `StoreUnavailableError` in an outage."""

    @abc.abstractmethod
    def close(self) -> None:
        """Close the connection."""


class BatchChunks:
    """The chunks of units that were claimed together, which one query reads when the first of them is asked for."""

    def __init__(self, reader: ChunkReader, units: list[LeasedUnit]) -> None:
        self._reader = reader
        self._units = units

    def take(self, unit: LeasedUnit) -> Iterable[StoredChunk]:
        """Return one unit's chunks as `ChunkReader.read` does, and forget them."""
        chunks_by_id = self._chunks_by_id
        if chunks_by_id is None:
            return self._reader.read(unit.chunks)
        return [chunks_by_id.pop(chunk_id) for chunk_id in unit.chunks if chunk_id in chunks_by_id]

    @cached_property
    def _chunks_by_id(self) -> dict[int, StoredChunk] | None:
        """All of the chunks, or None if each unit is to read its own."""
        if len(self._units) == 1:
            # A unit that is alone may be huge, so its chunks are not all in memory at once.
            return None
        chunk_ids = sorted([chunk_id for unit in self._units for chunk_id in unit.chunks])
        try:
            return {chunk[0]: chunk for chunk in self._reader.read(chunk_ids)}
        except StoreUnavailableError:
            # The disk may fail on one unit's chunks only, which must not hold up the others.
            return None


class _SqliteReader(ChunkReader):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def _rows(self, chunk_ids: list[int]) -> Iterator[Sequence[Any]]:
        sql = """SELECT id, signal, sender, files_seen, data, checksum FROM pieces
                 WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id"""
        return self._each_row(sql, [json.dumps(chunk_ids)])

    def query(self, statement: Statement, *values: Any) -> Sequence[Row]:
        sql = statement if isinstance(statement, str) else statement.sqlite
        encoded = [json.dumps(value) if isinstance(value, list) else value for value in values]
        by_name = {str(number): value for number, value in enumerate(encoded, start=1)}
        return list(self._each_row(sql, by_name)) if sql else []

    def _each_row(self, sql: str, values: Any) -> Iterator[Row]:
        try:
            if self._connection is None:
                self._connection = sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True, isolation_level=None)
                self._connection.text_factory = sqlite_errors.decode_text
            # A cursor that stayed open would keep the write-ahead log from being reused.
            with contextlib.closing(self._connection.execute(sql, values)) as rows:
                yield from rows
        except sqlite3.Error as error:
            raise sqlite_errors.classify(error, f"the store {self._path}") from error

    def close(self) -> None:
        if self._connection:
            self._connection.close()


class _PostgresReader(ChunkReader):
    def __init__(self, url: str) -> None:
        # Imported here, since a worker on SQLite would pay for them in memory and never use them.
        import asyncio

        from store.db import postgres

        self._url = url
        self._postgres = postgres
        self._loop = asyncio.new_event_loop()
        self._connection: Any = None

    def _rows(self, chunk_ids: list[int]) -> Iterator[Sequence[Any]]:
        sql = "SELECT id, signal, sender, files_seen, data, checksum FROM pieces WHERE id = ANY($1) ORDER BY id DESC"
        newest_first = self.query(sql, chunk_ids)
        # Popping lets each chunk be freed as soon as the caller is done with it.
        while newest_first:
            yield newest_first.pop()

    def query(self, statement: Statement, *values: Any) -> list[Row]:
        sql = statement if isinstance(statement, str) else statement.postgres
        try:
            return list(self._loop.run_until_complete(self._fetch(sql, values)))
        except self._postgres.DRIVER_ERRORS as error:
            self._disconnect()
            raise self._postgres.classify(error, "the PostgreSQL store") from error

    async def _fetch(self, sql: str, values: Sequence[Any]) -> Any:
        if self._connection is None:
            self._connection = await self._postgres.connect(self._url, SCHEMA)
        return await self._connection.fetch(sql, *values)

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.terminate()
        self._connection = None

    def close(self) -> None:
        self._disconnect()
        self._loop.close()


def new_reader(url: str) -> ChunkReader:
    """Return a reader for the database at the URL."""
    path = sqlite_path(url)
    return _SqliteReader(path) if path else _PostgresReader(url)


def open_reader(url: str) -> contextlib.AbstractContextManager[ChunkReader]:
    """Return a reader for the store at the URL, to be used in a `with` block."""
    return contextlib.closing(new_reader(url))
