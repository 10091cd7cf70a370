"""Where Claude Code keeps a session: `<id>.jsonl`, and beside it `<id>/` with sub-agents and large outputs.

Nothing here opens a file, so a watcher can ask about every change.
"""

import os
from pathlib import Path

SUBAGENTS = "subagents"
TOOL_RESULTS = "tool-results"


def session_file(path: Path) -> Path | None:
    """The transcript of the session that a path belongs to, which need not exist. None if it belongs to none."""
    for folder in path.parents:
        if folder.name in (SUBAGENTS, TOOL_RESULTS) and folder.parent.name:
            return folder.parent.with_name(folder.parent.name + ".jsonl")
    return path if path.suffix == ".jsonl" and not path.name.startswith(".") else None


def session_folder(transcript: Path) -> Path:
    return transcript.with_name(transcript.name.removesuffix(".gz").rpartition(".")[0] or transcript.name)


def session_files(transcript: Path) -> list[Path]:
    """The transcript and every file that may be read with it."""
    folder = session_folder(transcript)
    return [transcript, *files_in(folder / SUBAGENTS), *files_in(folder / TOOL_RESULTS)]


def files_in(folder: Path) -> list[Path]:
    """The plain files in and below one of a session's folders. No link is followed, since it could lead out."""
    if folder.is_symlink() or folder.parent.is_symlink():
        return []
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(path for path in paths if path.is_file() and not path.is_symlink())


def is_side_file(path: Path) -> bool:
    """Whether a path is Claude Code's, and no transcript."""
    if path.name.endswith(".meta.json"):
        return SUBAGENTS in path.parts
    return path.name == "sessions-index.json" or path.parent.name == TOOL_RESULTS
