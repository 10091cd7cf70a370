"""Finds input files, recognises each one's platform from its content, and hands it to that platform's shim."""

import importlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol, cast

from vac_shims.capture import Capture
from vac_shims.claude_code.layout import is_side_file, session_file
from vac_shims.errors import ShimError
from vac_shims.records import File

OnError = Callable[[Path, ShimError], None]

PLATFORMS = {
    "otel": "OpenTelemetry spans or logs",
    "claude_code": "a Claude Code transcript",
    "anthropic": "an Anthropic Messages log",
    "openai_responses": "an OpenAI Responses log",
    "openai_agents": "an OpenAI Agents SDK export",
    "hermes": "a Hermes archive",
}
# One conversation of these may lie in many files, so their shims get all the files at once.
_READ_TOGETHER = ("anthropic", "openai_responses", "openai_agents")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


class Shim(Protocol):
    """What the module `vac_shims.<platform>` offers."""

    def recognises(self, file: File) -> bool:
        """Whether the file is of this platform, usually judged by `file.head()`."""

    def read(self, files: Sequence[File]) -> Iterable[Capture]:
        """OTLP from files that it recognised. A bad record is a gap, and ShimError is for a file that gives nothing."""


def find_inputs(paths: Iterable[Path], platform: str | None = None) -> list[Path]:
    """The files named, and the data files in and below the folders named. A session's side files are part of it."""
    found: dict[str, Path] = {}
    for path in paths:
        files = _files_below(path, platform) if path.is_dir() else [path]
        if not files:
            raise ShimError(f"{path}: the folder holds no {', '.join(_suffixes(platform))} file")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return [file for file in found.values() if not _is_read_with_another(file, found)]


def _is_read_with_another(file: Path, found: dict[str, Path]) -> bool:
    session = session_file(file)
    return session is not None and session != file and os.path.realpath(session) in found


def _suffixes(platform: str | None) -> tuple[str, ...]:
    if platform is None:
        return _JSON_SUFFIXES + _DATABASE_SUFFIXES
    return _DATABASE_SUFFIXES if platform == "hermes" else _JSON_SUFFIXES


def _files_below(folder: Path, platform: str | None) -> list[Path]:
    """Hidden folders count, since transcripts lie in `.claude`. Hidden files are other programs' state and scraps."""
    files = []
    for parent, _, names in os.walk(folder, onerror=lambda error: files.append(Path(error.filename))):
        for name in names:
            if not name.startswith(".") and name.lower().removesuffix(".gz").endswith(_suffixes(platform)):
                files.append(Path(parent, name))
    return sorted(file for file in files if not is_side_file(file) and not _is_pipe(file))


def _is_pipe(path: Path) -> bool:
    """Reading one would wait for a writer. What cannot be examined is kept, so that reading it gives the error."""
    try:
        return path.is_fifo()
    except OSError:
        return False


def read_many(files: Iterable[Path], platform: str | None = None, on_error: OnError | None = None) -> Iterator[Capture]:
    """A file that cannot be read goes to `on_error`, or raises without one. The message begins with its path."""
    if platform is not None and platform not in PLATFORMS:
        raise ShimError(f"unknown platform {platform!r}; use one of {', '.join(PLATFORMS)}")
    waiting: dict[str, list[File]] = {}
    for path in files:
        try:
            captures = _read_or_hold(File(path), platform, waiting)
        except ShimError as error:
            _report(path, error, on_error)
        else:
            yield from captures
    for name, held in waiting.items():
        try:
            yield from _shim(name).read(held)
        except ShimError as error:
            _report(held[0].path, error, on_error)


def _read_or_hold(file: File, platform: str | None, waiting: dict[str, list[File]]) -> list[Capture]:
    """The captures come as a list, so that the file's bytes are freed before they are mapped."""
    name = recognise(file, platform)
    if name not in _READ_TOGETHER:
        return list(_shim(name).read([file]))
    waiting.setdefault(name, []).append(file)
    return []


def _report(path: Path, error: ShimError, on_error: OnError | None) -> None:
    error = ShimError(f"{path}: {error}")
    if on_error is None:
        raise error from None
    on_error(path, error)


def _shim(platform: str) -> Shim:
    return cast(Shim, importlib.import_module(f"vac_shims.{platform}"))


def recognise(file: File, expected: str | None = None) -> str:
    """The file's platform. Raises ShimError if it has none, or another than the one expected."""
    if expected and _shim(expected).recognises(file):
        return expected
    found = next((name for name in PLATFORMS if name != expected and _shim(name).recognises(file)), None)
    if found is None:
        raise ShimError(_why_unreadable(file, expected))
    if expected:
        raise ShimError(f"holds {PLATFORMS[found]}, not {PLATFORMS[expected]}; use --platform {found}")
    return found


def _why_unreadable(file: File, expected: str | None) -> str:
    first = next(file.head(), None)
    if first is None:
        if file.is_database:
            return f"is a SQLite database, but not {PLATFORMS[expected or 'hermes']}"
        if not file.gaps:
            return "is empty"
        if b"\0" in file.data:
            return "is not UTF-8 text; save it as JSON in UTF-8"
        return f"holds no whole JSON object; what starts at byte {file.gaps[0]['offset']} is {file.gaps[0]['reason']}"
    if "vcon" in first or "signatures" in first:
        return "is already a vCon"
    wanted = PLATFORMS[expected] if expected else f"from any known platform ({', '.join(PLATFORMS)})"
    return f"is JSON, but not {wanted}"
