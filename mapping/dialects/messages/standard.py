"""Messages that follow the GenAI conventions' own schema to the letter.

Most do, and reading them by that schema costs a third of working out each block's spelling, as `shapes` does for the
rest. Both give the same parts.
"""

from typing import Any, Literal, final

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mapping.dialects.messages.blocks import reasoning_in, tool_input, tool_output
from mapping.dialects.messages.shapes import PRINTED_NOTHING, speech_or_unread
from mapping.items import Count, Resource
from mapping.model.message_parts import (
    MessagePart,
    Prompt,
    Reasoning,
    Reply,
    Speech,
    StopReason,
    SystemPrompt,
    ToolRequest,
    ToolResult,
)


class _Part(Struct, tag_field="type", forbid_unknown_fields=True, gc=False, kw_only=True):
    source: Any = msgspec.field(name="vac.source", default=None)
    time: Count = msgspec.field(name="vac.time", default=0)


@final
class _Text(_Part, tag="text"):
    content: str


@final
class _Reasoning(_Part, tag="reasoning"):
    content: str
    encrypted: str | None = None


@final
class _Call(_Part, tag="tool_call"):
    name: str
    arguments: Any = None
    id: str | None = None


@final
class _Response(_Part, tag="tool_call_response"):
    response: Any = None
    id: str | None = None


class _Message(Struct, forbid_unknown_fields=True, gc=False):
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Text | _Reasoning | _Call | _Response]
    name: str | None = None
    finish_reason: str | None = None


_SPEAKERS: dict[str, type[Speech]] = {"system": SystemPrompt, "user": Prompt, "assistant": Reply}
_decode = msgspec.json.Decoder(list[_Message]).decode
# Only within a union does msgspec require a part's type.
_decode_instructions = msgspec.json.Decoder(tuple[_Text | _Reasoning]).decode


def read_standard(text: str, resource: Resource) -> list[MessagePart] | None:
    """Read a list of such messages. Return None if the text is anything else."""
    try:
        messages = _decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    message_parts: list[MessagePart] = []
    for message in messages:
        speaker = _SPEAKERS.get(message.role)
        if speaker is None and not _holds_only_results(message):
            return None
        adjacent: list[_Text] = []
        for part in message.parts:
            if type(part) is _Text:
                if part.content in PRINTED_NOTHING:
                    # Whether this was said depends on the rest of the message, which `shapes` weighs.
                    return None
                adjacent.append(part)
                continue
            if adjacent and speaker:
                message_parts += _speech(adjacent, speaker, resource)
                adjacent = []
            message_parts.append(_with_source(_read_action(part), part, resource))
        if adjacent and speaker:
            message_parts += _speech(adjacent, speaker, resource)
        if message.finish_reason and speaker is Reply:
            message_parts.append(StopReason(message.finish_reason))
    return message_parts


def read_standard_instructions(text: str) -> list[MessagePart] | None:
    """Read system instructions that are one block of plain text. Return None if the text is anything else."""
    try:
        (block,) = _decode_instructions(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    is_plain = type(block) is _Text and block.content and block.source is None and not block.time
    return [SystemPrompt(block.content)] if is_plain else None


def _holds_only_results(message: _Message) -> bool:
    return set(map(type, message.parts)) == {_Response}


def _speech(parts: list[_Text], speaker: type[Speech], resource: Resource) -> list[MessagePart]:
    texts = [part.content for part in parts]
    words = "".join(texts)
    if not words:
        return []
    read = speech_or_unread(speaker(words), resource, texts)
    if parts[0].source is None and not parts[0].time:
        return read
    return [_with_source(one, parts[0], resource) for one in read]


def _with_source(message_part: MessagePart, part: _Part, resource: Resource) -> MessagePart:
    if part.source is None and not part.time:
        return message_part
    source = None if part.source is None else resource.cite(part.source)
    return replace(message_part, source=source, time=part.time)


def _read_action(part: _Reasoning | _Call | _Response) -> MessagePart:
    if type(part) is _Call:
        return ToolRequest(part.id or None, part.name or "unknown", tool_input(part.arguments))
    if type(part) is _Response:
        return ToolResult(part.id or None, None, tool_output(part.response))
    return Reasoning(reasoning_in(part.content), part.encrypted or None)
