"""The INPUT arguments of `convert` and `send`: read through their shims, with progress and a count of failures."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from receiver.cli.terminal import one_line
from receiver.errors import ReceiverError

if TYPE_CHECKING:
    from vac_shims.capture import Capture

Paths = Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Files, or folders of them.", show_default=False)]
Platform = Annotated[
    Literal["otel", "claude_code", "anthropic", "openai_responses", "openai_agents", "hermes"] | None,
    typer.Option(help="The inputs' format. Recognised from their content when left out."),
]


def say(line: str) -> None:
    print(one_line(line), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


class Inputs:
    """One file that fails ends the command with its error. Among several, or in a folder, the rest go on."""

    def __init__(self, paths: list[Path], platform: str | None) -> None:
        from vac_shims.platforms import find_inputs

        self.files = find_inputs(paths, platform)
        self.name = ", ".join(map(str, paths))
        if not self.files:
            raise ReceiverError(f"{self.name}: no input files there")
        self.many = len(paths) > 1 or paths[0].is_dir()
        self.failed = 0
        self._platform = platform
        self._unread = {path.absolute() for path in self.files}

    def read(self) -> Iterator["Capture"]:
        from vac_shims.platforms import read_many

        for capture in read_many(self.files, self._platform, self.fail if self.many else None):
            for path in capture.files.values():
                if self.many and path.absolute() in self._unread:
                    say(f"{self._advance(path)} {path}")
            yield capture

    def fail(self, path: Path, error: Exception | str) -> None:
        self.failed += 1
        say(f"{self._advance(path)} error: {error}")

    def conclude(self, outcome: str) -> None:
        if self.many:
            say(f"{counted(len(self.files), 'file')}, {self.failed} failed; {outcome}")
        if self.failed:
            raise typer.Exit(1)

    def _advance(self, path: Path) -> str:
        self._unread.discard(path.absolute())
        return f"[{len(self.files) - len(self._unread)}/{len(self.files)}]"
