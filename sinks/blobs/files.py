"""Blobs as files in a folder. Each file is whole, survives a power cut, and is private to its owner."""

import asyncio
import contextlib
import itertools
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeVar

from sinks.blobs.base import BlobError, BlobNotFoundError, check_key

T = TypeVar("T")

_TEMPORARY_PREFIX = "."
_TEMPORARY_SUFFIX = ".partial"
_ABANDONED_SECONDS = 10
# Each waits for the disk once for every file. More threads would share those waits, and take more CPU time.
_WRITING_THREADS = 2
# The files that one thread has open at once.
_OPEN_DRAFTS = 32


class FolderBlobStore:
    """A `BlobStore` whose keys are paths below one folder, which the first `put` makes."""

    def __init__(self, root: Path) -> None:
        self.location = str(root)
        self._root = root

    async def put(self, key: str, data: bytes) -> None:
        await _in_thread(publish, self._root / check_key(key), data)

    async def put_many(self, blobs: Mapping[str, bytes]) -> dict[str, BlobError]:
        pairs = [(check_key(key), data) for key, data in blobs.items()]
        shares = [pairs[first::_WRITING_THREADS] for first in range(min(len(pairs), _WRITING_THREADS))]
        results = await asyncio.gather(*(asyncio.to_thread(_publish_many, self._root, share) for share in shares))
        return {key: error for errors in results for key, error in errors.items()}

    async def get(self, key: str) -> bytes:
        return await _in_thread(_read, self._root / check_key(key))

    async def delete(self, key: str) -> None:
        await _in_thread(_remove, self._root, check_key(key))

    async def remove_abandoned(self) -> None:
        """Remove the temporary files that killed writers have left, which `list` does not show."""
        await _in_thread(_remove_abandoned, self._root)

    async def list(self, prefix: str = "") -> AsyncIterator[str]:
        # The generator does nothing until `sorted` reads it, in the thread.
        for key in await _in_thread(sorted, _find_keys(self._root, "", prefix)):
            yield key

    async def aclose(self) -> None:
        """Do nothing, since no file stays open between calls."""


def publish(path: Path, data: bytes) -> None:
    """Write a file durably, making any missing folders. A reader sees the old file or the new one, never a part."""
    with contextlib.closing(_Draft(path, data)) as draft:
        for step in _STEPS:
            step(draft)
    sync_folder(path.parent)


class _Draft:
    """A file that is written under a temporary name. Closing it removes it, unless it has been put in place."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self._data = data
        self._file: BinaryIO | None = None
        self._temporary: Path | None = None

    def write(self) -> None:
        folder = self.path.parent
        _make_folder(folder)
        descriptor, name = tempfile.mkstemp(dir=folder, prefix=_TEMPORARY_PREFIX, suffix=_TEMPORARY_SUFFIX)
        self._temporary = Path(name)
        self._file = os.fdopen(descriptor, "wb")
        self._file.write(self._data)
        self._file.flush()

    def start_syncing(self) -> None:
        """Have Linux start to write the bytes, so that the syncs of many drafts do not each wait for their own."""
        assert self._file
        if hasattr(os, "posix_fadvise"):
            # It is only advice, which a file system may refuse. `sync` reports any failure to write.
            with contextlib.suppress(OSError):
                os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def sync(self) -> None:
        """Put the bytes on the disk and close the file, since Windows cannot rename an open one."""
        assert self._file
        os.fsync(self._file.fileno())
        self._file.close()

    def put_in_place(self) -> None:
        """Give the file its name, which is not durable until its folder is synced."""
        assert self._temporary
        self._temporary.replace(self.path)
        self._temporary = None

    def close(self) -> None:
        # A failure here would hide the one that left the draft unfinished. `remove_abandoned` takes what stays.
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
        if self._temporary:
            with contextlib.suppress(OSError):
                self._temporary.unlink()


_STEPS = (_Draft.write, _Draft.start_syncing, _Draft.sync, _Draft.put_in_place)


def _publish_many(root: Path, blobs: list[tuple[str, bytes]]) -> dict[str, BlobError]:
    """Publish the blobs, with one sync of each folder for all that are in it. Return the errors, by key."""
    errors: dict[str, BlobError] = {}
    keys_by_folder: dict[Path, list[str]] = defaultdict(list)
    for first in range(0, len(blobs), _OPEN_DRAFTS):
        drafts = {key: _Draft(root / key, data) for key, data in blobs[first : first + _OPEN_DRAFTS]}
        errors |= _finish_together(drafts)
        for key, draft in drafts.items():
            if key not in errors:
                keys_by_folder[draft.path.parent].append(key)
    for folder, keys in keys_by_folder.items():
        try:
            sync_folder(folder)
        except OSError as error:
            errors |= dict.fromkeys(keys, BlobError(error.strerror))
    return errors


def _finish_together(drafts: dict[str, _Draft]) -> dict[str, BlobError]:
    """Take all the drafts through each step before the next. Return the errors, by key.

    Files that are made together share blocks of the folder and of the inode table, which the first sync writes for all.
    """
    errors = {}
    with contextlib.ExitStack() as open_drafts:
        for draft in drafts.values():
            open_drafts.callback(draft.close)
        for step, (key, draft) in itertools.product(_STEPS, drafts.items()):
            if key in errors:
                continue
            try:
                step(draft)
            except OSError as error:
                errors[key] = BlobError(error.strerror)
    return errors


async def _in_thread(function: Callable[..., T], *arguments: object) -> T:
    """Run a file operation off the event loop, and turn its failure into a `BlobError`."""
    try:
        return await asyncio.to_thread(function, *arguments)
    except OSError as error:
        raise BlobError(error.strerror) from error


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError as error:
        raise BlobNotFoundError(error.strerror) from error


def _remove(root: Path, key: str) -> None:
    path = root / key
    try:
        path.unlink()
    except FileNotFoundError:
        return
    sync_folder(path.parent)
    # A folder may be named after a session, so one that is left empty goes too.
    with contextlib.suppress(OSError):
        for folder in Path(key).parents[:-1]:
            (root / folder).rmdir()


def _remove_abandoned(root: Path) -> None:
    for path in root.rglob(f"{_TEMPORARY_PREFIX}*{_TEMPORARY_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                path.unlink()


def _find_keys(folder: Path, folder_key: str, prefix: str) -> Iterator[str]:
    """Yield the keys below `folder` that start with `prefix`. Only folders that can hold one are read."""
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except FileNotFoundError:
        return
    for entry in entries:
        key = folder_key + entry.name
        is_temporary = entry.name.startswith(_TEMPORARY_PREFIX) and entry.name.endswith(_TEMPORARY_SUFFIX)
        if entry.is_dir():
            if key.startswith(prefix) or prefix.startswith(f"{key}/"):
                yield from _find_keys(Path(entry.path), f"{key}/", prefix)
        elif key.startswith(prefix) and not is_temporary:
            yield key


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    """Flush a folder's list of names, without which a power cut could undo a rename or a removal."""
    if not hasattr(os, "O_DIRECTORY"):
        # Windows cannot open a folder, and journals its names itself.
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
