"""The lines that are no message. Whatever is not known to be a copy is kept as an event."""

import re
from typing import Any

from vac_shims.claude_code.speech import blocks_of, text_in
from vac_shims.claude_code.writer import Line, Writer
from vac_shims.json_text import Json, as_object, as_text

_COPIES = frozenset({"api-request-blob", "call-started", "last-prompt", "tools-used", "stream_event"})
_ENVELOPE = frozenset(
    {"type", "subtype", "uuid", "parentUuid", "sessionId", "timestamp", "isSidechain", "agentId", "userType"}
    | {"entrypoint", "cwd", "gitBranch", "version", "slug"}
)
_SYSTEM_PROMPT = "system-prompt"
# A command comes back in other words when it is run.
_COMMAND = re.compile(r"/[\w:-]+(\s|$)")


class Events:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._held: dict[tuple[str, str], list[tuple[Line, str, Json, Json]]] = {}
        self._superseded: set[tuple[str, str]] = set()

    def read(self, line: Line, kind: str) -> None:
        fields = line.fields
        if kind in _COPIES:
            return
        data = {key: value for key, value in fields.items() if key not in _ENVELOPE}
        if kind == "queue-operation":
            text = text_in(blocks_of(fields.get("content")))
            if text and fields.get("operation") == "enqueue" and not _COMMAND.match(text):
                self._hold(("prompt", text), line, "queued-prompt", data)
        elif kind == "attachment":
            self._read_attachment(line, as_object(data.pop("attachment", None)), data)
        elif kind == "progress":
            self._read_progress(line, as_object(fields.get("data")), data)
        elif kind == "api-request-shape":
            shape = dict(as_object(fields.get("shape")))
            if prompt := _system_prompt(shape.pop("system", None)):
                self._superseded.add((_SYSTEM_PROMPT, line.agent.launch))
                self._note_if_new(line, _SYSTEM_PROMPT, prompt)
            self._note_if_new(line, kind, shape)
        elif "uuid" in fields:
            self._writer.note(line, as_text(fields.get("subtype")) or kind, data)
        else:
            self._note_if_new(line, as_text(fields.get("subtype")) or kind, data)

    def _read_attachment(self, line: Line, attachment: Json, rest: Json) -> None:
        kind = as_text(attachment.get("type")) or "attachment"
        if kind == "prompt_snapshot" and (prompt := _system_prompt(attachment.get("systemPrompt"))):
            if line.agent.latest.get(kind) != prompt:
                line.agent.latest[kind] = prompt
                self._hold((_SYSTEM_PROMPT, line.agent.launch), line, _SYSTEM_PROMPT, prompt)
            return
        if kind == "environment" and (platform := as_text(as_object(attachment.get("snapshot")).get("platform"))):
            line.agent.environment.setdefault("os.type", "windows" if platform == "win32" else platform)
        self._writer.note(line, kind, rest | {key: value for key, value in attachment.items() if key != "type"})

    def _read_progress(self, line: Line, progress: Json, data: Json) -> None:
        kind = as_text(progress.get("type")) or "progress"
        if kind in ("agent_progress", "skill_progress"):
            # `normalizedMessages` repeats all of the sub-agent's earlier messages, in every line.
            progress.pop("normalizedMessages", None)
            self._hold(("agent", as_text(progress.get("agentId"))), line, kind, data)
        elif kind != "bash_progress":
            self._writer.note(line, kind, data)

    def _note_if_new(self, line: Line, name: str, data: Json) -> None:
        """Titles, modes and the like are written again and again."""
        if line.agent.latest.get(name) != data:
            line.agent.latest[name] = data
            self._writer.note(line, name, data)

    def _hold(self, original: tuple[str, str], line: Line, name: str, data: Json) -> None:
        """For a line that is usually a copy of another. It is kept if that other never comes."""
        if original not in self._superseded:
            self._held.setdefault(original, []).append((line, name, data, self._writer.place(line)))

    def prompt_arrived(self, text: str) -> None:
        if self._held and (held := self._held.get(("prompt", text))):
            del held[0]

    def agent_arrived(self, launch: str) -> None:
        self._superseded.add(("agent", launch))

    def finish(self) -> None:
        for original, held in self._held.items():
            for line, name, data, place in () if original in self._superseded else held:
                self._writer.note(line, name, data, place)


def _system_prompt(blocks: Any) -> Json | None:
    text = text_in(blocks_of(blocks), "\n\n")
    return {"content": text} if text else None
