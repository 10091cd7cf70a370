"""Claude Code's transcripts."""

from vac_shims.records import File


def recognises(file: File) -> bool:
    return any("sessionId" in line and "type" in line for line in file.head())
