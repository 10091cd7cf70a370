"""Takes out of an attribute what the entries already say, so that a record grows in step with its conversation."""

from itertools import groupby
from typing import Any

from mapping.dialects.messages.blocks import read_action, text_of
from mapping.dialects.messages.shapes import read_message, unwrap_message
from mapping.items import Event, Resource
from mapping.json_values import Json, bounded, comparable_text, dump, structured
from mapping.model.message_parts import MessagePart, Note, Reasoning, Speech, ToolRequest, ToolResult

_REPEATED = object()
# A shorter text may be a name or a setting that only happens to recur.
_LONG_TEXT = 80
_MESSAGE_LABELS = {"role", "id", "finish_reason"}


class KnownContentFilter:
    """What a record holds so far. A message that is kept in member attribute counts as a repeat in the next."""

    def __init__(self) -> None:
        self._texts = {""}

    def add(self, content: Any) -> None:
        self._texts.add(comparable_text(content))

    def without_repeats(self, attributes: Json, resource: Resource) -> Json:
        pruned = ((key, self._prune_attribute(value, resource)) for key, value in attributes.items())
        return {key: value for key, value in pruned if value is not _REPEATED}

    def events_without_repeats(self, events: list[Event], resource: Resource) -> list[Event]:
        pruned = (Event(event.name, event.time, self.without_repeats(event.attributes, resource)) for event in events)
        return [event for event in pruned if not event.attributes.keys() <= _MESSAGE_LABELS]

    def _prune_attribute(self, value: Any, resource: Resource) -> Any:
        parsed = structured(value)
        if bounded(parsed) is not parsed:
            # A reader may have parsed the value already, and then it has to become text again.
            return bounded(value)
        if comparable_text(parsed) in self._texts:
            return _REPEATED
        pruned = self._prune(parsed, resource)
        if pruned is _REPEATED:
            return _REPEATED
        if pruned == parsed:
            return value
        return dump(pruned) if isinstance(value, str) else pruned

    def _prune(self, value: Any, resource: Resource) -> Any:
        if isinstance(value, list) and value:
            pruned = [self._prune(member, resource) for member in value]
            if all(member is _REPEATED for member in pruned):
                return _REPEATED
            runs = [list(run) for _, run in groupby(pruned, key=lambda member: member is _REPEATED)]
            return [
                member for run in runs for member in ([f"[{len(run)} in the entries]"] if run[0] is _REPEATED else run)
            ]
        if isinstance(value, dict) and value:
            if "role" in unwrap_message(value) or text_of(value) is not None or read_action(value):
                parts = read_message(value, "user", resource)
                if contents := [comparable_text(content) for part in parts for content in _contents(part)]:
                    known = self._texts.issuperset(contents)
                    self._texts.update(contents)
                    return _REPEATED if known else value
            fields = {key: self._prune(member, resource) for key, member in value.items()}
            if all(member is _REPEATED for member in fields.values()):
                return _REPEATED
            return {key: "[in the entries]" if member is _REPEATED else member for key, member in fields.items()}
        if isinstance(value, str) and len(value) >= _LONG_TEXT:
            known = value.strip() in self._texts
            self.add(value)
            return _REPEATED if known else value
        return value


def _contents(part: MessagePart) -> list[Any]:
    if isinstance(part, Speech | Note):
        return [part.content]
    if isinstance(part, Reasoning):
        return [part.text]
    if isinstance(part, ToolRequest):
        return [part.name, part.arguments]
    return [part.output] if isinstance(part, ToolResult) else []
