"""Attributes that hold a list of messages, as JSON text or as a value."""

import contextlib
import json
import re
from collections import defaultdict, deque
from typing import Any

from msgspec import Struct

from mapping.dialects.messages import bodies
from mapping.dialects.messages.shapes import is_list_of_choices, read_messages, read_request, read_response
from mapping.dialects.messages.standard import read_standard, read_standard_instructions
from mapping.items import Resource
from mapping.json_values import as_list, as_object, parse
from mapping.model.message_parts import MessagePart, SystemPrompt
from mapping.model.steps import Exchange

_OPENS_A_LIST = re.compile(r'\s*\[\s*(\{|"|$)')
_SEPARATOR = re.compile(r"[\s,]*")
# Enough for a few agents that take turns.
_RECENT_LISTS = 4


class _RecentList(Struct, frozen=True, gc=False):
    """A list of messages that a later one may begin with."""

    opening: str
    """Its JSON text without the closing bracket."""
    resource: Resource
    parts: list[MessagePart]


class MessageReader:
    """Reads message attributes. Each call resends the history, so only what a text adds to a recent one is parsed."""

    def __init__(self) -> None:
        self._recent_by_role: defaultdict[str, deque[_RecentList]] = defaultdict(_new_recent_lists)

    def take(self, step: Exchange, key: str, role: str) -> list[MessagePart]:
        """Read an attribute that holds messages. One that is cut short stays in the record, and gives a gap."""
        value = step.attributes.get(key)
        if value is None:
            return []
        parts, is_whole = self.read(value, role, step.item.origin.resource)
        if not is_whole:
            step.declare("truncated", attribute=key)
            if role == "user":
                step.inputs_truncated = True
        elif isinstance(value, str) and value.startswith("{"):
            # A whole request or response holds more than its messages.
            step.mark_repeated(key)
        else:
            step.content[key] = step.attributes.pop(key)
        return parts

    def read(self, value: Any, role: str, resource: Resource) -> tuple[list[MessagePart], bool]:
        """Return the parts, and whether they are all of the value."""
        if not isinstance(value, str):
            return _read_attribute(value, role, resource), True
        recent = self._recent_by_role[role]
        known, rest = _split_off_known(value, resource, recent)
        if rest is None:
            return known, True
        new_parts = read_standard_instructions(rest) if role == "system" else None
        new_parts = new_parts or read_standard(rest, resource)
        if new_parts is None:
            try:
                messages = parse(rest)
            except ValueError:
                is_cut_json = _OPENS_A_LIST.match(value) or value.startswith('{"')
                if is_cut_json:
                    return read_messages(_whole_messages(value), role, resource), False
                messages = None
            if not isinstance(messages, list | dict):
                return _read_attribute(value, role, resource), True
            new_parts = _read_attribute(messages, role, resource)
        parts = known + new_parts
        may_be_resent = role != "assistant" and value.startswith("[") and value.endswith("}]")
        if parts and may_be_resent:
            recent.appendleft(_RecentList(value[:-1], resource, parts))
        return parts, True


def _new_recent_lists() -> deque[_RecentList]:
    return deque(maxlen=_RECENT_LISTS)


def _read_attribute(value: Any, role: str, resource: Resource) -> list[MessagePart]:
    """Read a parsed attribute: system instructions, a request or response, or else messages."""
    if role == "system":
        members = as_list(value) or [value]
        if not any("role" in as_object(member) for member in members):
            return read_messages({"role": role, "parts": value}, role, resource)
    elif role == "user" and bodies.is_request(value):
        return read_request(value, resource)
    elif role == "assistant" and (bodies.is_response(value) or is_list_of_choices(value)):
        return read_response(value, resource)
    return read_messages(value, role, resource)


def _split_off_known(text: str, resource: Resource, recent: deque[_RecentList]) -> tuple[list[MessagePart], str | None]:
    """Return the parts of a recent list that `text` begins with, and the list of what follows, if anything does."""
    for known in recent:
        if known.resource is resource and text.startswith(known.opening):
            end = len(known.opening)
            if text.startswith(",", end) and type(known.parts[-1]) is not SystemPrompt:
                return known.parts, "[" + text[end + 1 :]
            if text[end:] == "]":
                return known.parts, None
    return [], text


def _whole_messages(text: str) -> list[Any]:
    """Return the messages that come before the cut in a JSON list."""
    if not text.lstrip().startswith("["):
        return []
    messages = []
    position = text.index("[") + 1
    decoder = json.JSONDecoder()
    with contextlib.suppress(ValueError, RecursionError):
        while separator := _SEPARATOR.match(text, position):
            start = separator.end()
            _, position = decoder.raw_decode(text, start)
            messages.append(parse(text[start:position]))
    # Text with no role is the user's only if it is the whole input, and this is not.
    return [message for message in messages if not isinstance(message, str)]
