"""Describe the turns of a thread, and split a model call's input into turns."""

from itertools import islice

from msgspec import Struct

from mapping.json_values import comparable_text
from mapping.model.context import User
from mapping.model.message_parts import (
    MessagePart,
    Note,
    Prompt,
    Reasoning,
    Reply,
    StopReason,
    SystemPrompt,
    ToolRequest,
    ToolResult,
)
from mapping.model.session import Agent, Entry
from mapping.model.steps import Exchange, Step
from mapping.session.pairing import RequestKey, ToolCall, request_key

MODEL_OUTPUT_TYPES = frozenset({Reply, Reasoning, ToolRequest})
_OUTPUT_AND_STOP_TYPES = MODEL_OUTPUT_TYPES | {StopReason}

# Looking no further back for a text that was joined or split keeps a long turn linear.
_RECENT_TEXTS = 64

TextPart = Reply | Reasoning | Note
"""A part that has no id, and is recognised by its text."""
TextKey = tuple[type[MessagePart], str]
"""The type and the text by which a `TextPart` is recognised."""


class Turn(Struct, eq=False):
    """A known turn: a prompt, and all that followed it up to the next prompt."""

    prompt: str | None = None
    """The prompt's text, stripped. None where the telemetry begins in the middle of a turn."""
    first_entry: Entry | None = None
    """The entry before which an earlier turn, or this turn's prompt, is inserted if history shows one."""
    texts: dict[TextKey, list[Entry]] = {}
    """The turn's replies, reasoning and notes, each with an entry for every time that it occurred."""
    calls: dict[ToolCall, None] = {}
    """The turn's tool calls, as an ordered set."""
    calls_by_tool: dict[str | None, list[ToolCall]] = {}
    calls_by_request: dict[RequestKey, list[ToolCall]] = {}
    """The same calls, by their tool and arguments when they joined the turn."""
    answered_by: set[Agent | None] = set()
    """The agents that gave output in this turn. It is empty while the prompt has had no answer."""
    final_reply: str | None = None
    """The last reply in a model call's output, unless a tool request followed it."""
    ends_in_tool_run: bool = False
    """Whether a tool that no model requested has run since the last output."""
    trace_id: str = ""
    """The trace in which the turn was first seen."""
    user: User | None = None
    """Who gave the prompt, in a session with several users."""
    system_prompt: str | None = None
    """The system prompt under which the turn was last answered."""

    def add_text(self, part: TextPart, entry: Entry) -> None:
        """Remember that this entry holds one occurrence of the part."""
        self.texts.setdefault(text_key(part), []).append(entry)

    def add_call(self, call: ToolCall) -> None:
        if call in self.calls:
            return
        self.calls[call] = None
        if call.entry:
            self.calls_by_tool.setdefault(call.entry.name, []).append(call)
            self.calls_by_request.setdefault(request_key(call.entry.name, call.entry.content), []).append(call)

    def add_requested_call(self, call: ToolCall) -> None:
        """Add a call that a model's message holds."""
        call.requested = True
        self.add_call(call)

    def contains_text(self, key: TextKey) -> bool:
        """Tell whether the text is within the turn's latest texts of its type, run together and with no white space."""
        part_type, text = key
        if not text:
            return False
        latest = list(islice(reversed(self.texts), _RECENT_TEXTS))
        known = "".join(known_text for known_type, known_text in reversed(latest) if known_type is part_type)
        return "".join(text.split()) in "".join(known.split())


class ResentTurn(Struct, frozen=True):
    """A turn as one call's input has it: the input's parts from `start` up to `stop`."""

    prompt: str | None
    """The prompt's text, stripped. None where the input begins in the middle of a turn."""
    start: int
    stop: int


def text_key(part: TextPart) -> TextKey:
    """Return the key by which a part is recognised when it is resent."""
    if type(part) is Reasoning:
        return Reasoning, part.text.strip() or part.encrypted or ""
    text = part.text.strip() if type(part) is Reply else ""
    return type(part), text or comparable_text(part.content)


def system_prompt_of(step: Step) -> str | None:
    if not isinstance(step, Exchange):
        return None
    parts = step.instructions or step.inputs
    return parts[0].text if parts and isinstance(parts[0], SystemPrompt) else None


def split_into_turns(parts: list[MessagePart]) -> list[ResentTurn]:
    """Split an input before each prompt, into at least one turn.

    What precedes the first prompt is a turn only if it holds model output or a tool result.
    """
    starts = [index for index, part in enumerate(parts) if type(part) is Prompt]
    if not starts or _holds_part_of_a_turn(parts[: starts[0]]):
        starts.insert(0, 0)
    stops = [*starts[1:], len(parts)]
    turns = []
    for start, stop in zip(starts, stops, strict=True):
        first = parts[start]
        prompt = first.text.strip() if isinstance(first, Prompt) else None
        turns.append(ResentTurn(prompt, start, stop))
    return turns


def _holds_part_of_a_turn(parts: list[MessagePart]) -> bool:
    return any(type(part) in MODEL_OUTPUT_TYPES or type(part) is ToolResult for part in parts)


def end_of_history(parts: list[MessagePart]) -> int:
    """Return the index at which an input's history ends: after the last model output that something else follows."""
    index = len(parts)
    # Model output at the very end has had no response, so what prompted it is not yet history.
    while index and type(parts[index - 1]) in _OUTPUT_AND_STOP_TYPES:
        index -= 1
    while index and type(parts[index - 1]) not in MODEL_OUTPUT_TYPES:
        index -= 1
    return index
