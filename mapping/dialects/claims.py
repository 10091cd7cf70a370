"""Reads what a span says of itself by the words in its keys and the shape of its values, whoever produced it.

Nothing here knows a producer, so that the self-check also works for those that no reader knows.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

from mapping.dialects.key_cache import KeyCache
from mapping.dialects.messages.shapes import read_message, read_messages, unwrap_message
from mapping.items import Resource
from mapping.json_values import Json, as_count, as_list, as_object, bounded, structured, unquoted
from mapping.model.claims import Claims, Statement
from mapping.model.message_parts import MessagePart, Prompt, Reply, Speech
from mapping.model.steps import AgentRun, Step

_Meaning = Literal[
    "input tokens", "output tokens", "total tokens", "reply length", "stop reason", "message text", "input", "output"
]


def _token_key(words: str) -> str:
    return rf"(^|\.)(({words})_tokens?(_count)?|(usage|tokens?|token_count|token_usage)\.({words}))$"


# Keys are matched in snake case, and the first pattern that is found decides.
_MEANINGS_BY_PATTERN: dict[str, _Meaning | None] = {
    r"cache|detail|cost|limit|max|header|^(http|db|rpc|messaging|graphql|exception|error)\.": None,
    _token_key("input|prompt"): "input tokens",
    _token_key("output|completion"): "output tokens",
    _token_key("total"): "total tokens",
    r"(^|\.)response_length$": "reply length",
    r"(finish|stop)_reasons?$": "stop reason",
    r"(messages?|prompts?|completions?|choices)\.\d+\.(.*\.)?(content|text)$": "message text",
    r"(^|[._])(inputs?|prompt|arguments|args)(\.(value|text|messages))?$": "input",
    r"(^|[._])(outputs?|completion|response|result|answer)(\.(value|text|messages|content))?$": "output",
}
_PATTERNS = [(re.compile(pattern), meaning) for pattern, meaning in _MEANINGS_BY_PATTERN.items()]
_LONGEST_KEY = 200
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TOOL_STOP = re.compile(r"(tool|function)[-_]?(call|use)", re.IGNORECASE)
_EARLY_STOP = re.compile(r"length|max_|filter|safety|refusal|incomplete|error", re.IGNORECASE)
_IS_TOOL_STOP = KeyCache(lambda reason: _TOOL_STOP.search(reason) is not None)
_IS_EARLY_STOP = KeyCache(lambda reason: _EARLY_STOP.search(reason) is not None)
_MESSAGE_MARK = re.compile(r'"role"\s*:\s*"|"type"\s*:\s*"(human|ai)"')
# JSON, whole or cut, a Python repr, and an object's default name.
_NOT_PROSE = re.compile(
    r"""\s*([\[{(]\s*([\[{("'\]})]|$)|\[?[\w.]+\(\s*(\w+=|\)|$)|<[\w.]+ object |\w+=["'\[]|None$)"""
)
_WITHHELD = re.compile(r"[\W_]+(redacted|masked|filtered)[\W_]+", re.IGNORECASE)
# How some frameworks print a message.
_ROLE_LABEL = re.compile(r"\A(assistant|user|system|ai|human): ", re.IGNORECASE)
_PROMPT_FIELDS = ("input", "question", "query", "prompt", "task", "message", "user_input", "user_message")
_ANSWER_FIELDS = ("output", "answer", "response", "result", "final_output", "text", "content")


def _meaning_of(key: str) -> _Meaning | None:
    if len(key) > _LONGEST_KEY:
        return None
    snake_case = _WORD_START.sub("_", key).lower()
    return next((meaning for pattern, meaning in _PATTERNS if pattern.search(snake_case)), None)


_MEANINGS = KeyCache(_meaning_of)


def claims_in(attributes: Json) -> Claims:
    """Return the token counts and the reason for stopping that these attributes state."""
    claims = Claims()
    for key in _MEANINGS.select(attributes):
        meaning = _MEANINGS[key]
        value = attributes[key]
        if meaning == "input tokens":
            claims.input_tokens = as_count(value)
        elif meaning == "output tokens":
            claims.output_tokens = as_count(value)
        elif meaning == "total tokens":
            claims.total_tokens = as_count(value)
        elif meaning == "reply length":
            claims.reply_length = as_count(value)
        elif meaning == "stop reason":
            add_stop_reason(claims, str(value))
    return claims


def add_stop_reason(claims: Claims, reason: str) -> None:
    """Add to the claims what a reason for stopping means."""
    claims.stopped_for_tools |= _IS_TOOL_STOP[reason]
    claims.stopped_early |= _IS_EARLY_STOP[reason]


def statement_of(step: Step) -> Statement | None:
    """Return what a run, or a span of a chain, states as its input and its answer. Return None if it has no input."""
    if isinstance(step, AgentRun) and step.inputs:
        replies = [part.text for part in step.outputs if isinstance(part, Reply)]
        return Statement(step.inputs, _as_prose(replies[-1]) if replies else None, is_explicit=True)
    values = {_MEANINGS[key]: value for key, value in step.item.attributes.items()}
    if "input" not in values:
        return None
    resource = step.item.origin.resource
    request = bounded(structured(unquoted(values["input"])))
    request = as_object(request).get("inputs") or request
    answer = _answer_in(bounded(structured(unquoted(values.get("output")))), resource)
    messages = as_list(as_object(request).get("messages", request))
    if messages and all(map(_names_its_role, messages)):
        return Statement(read_messages(list(map(_as_message, messages)), "user", resource), answer, is_explicit=True)
    prompt = _prompt_in(request)
    return Statement([Prompt(prompt)] if prompt else [], answer, is_explicit=False)


def _as_prose(value: Any) -> str | None:
    """Return the value, stripped, if it is text that somebody could have said."""
    if not isinstance(value, str) or _NOT_PROSE.match(value) or _WITHHELD.fullmatch(value):
        return None
    return value.strip() or None


def _as_message(value: Any) -> Json:
    """Return a message as an object. LangChain also takes a pair of a role and a text."""
    match value:
        case [str(role), str(text)]:
            return {"role": role, "content": text}
    return unwrap_message(as_object(value))


def _names_its_role(message: Any) -> bool:
    return isinstance(_as_message(message).get("role"), str)


def _prompt_in(request: Any) -> str | None:
    """Return a function's only argument, or the one that is named like a prompt."""
    fields = as_object(request)
    fields = fields | as_object(fields.get("kwargs") or fields.get("input_args"))
    arguments = as_list(fields.get("args"))
    candidates = [request, *(fields.get(name) for name in _PROMPT_FIELDS), *(arguments if len(arguments) == 1 else ())]
    return next(filter(None, map(_as_prose, candidates)), None)


def _answer_in(response: Any, resource: Resource) -> str | None:
    fields = as_object(response)
    fields = as_object(fields.get("outputs")) or fields
    if messages := as_list(fields.get("messages")):
        replies = [part for part in read_message(_as_message(messages[-1]), "user", resource) if type(part) is Reply]
        return _as_prose(replies[-1].text) if replies else None
    candidates = [response, *(fields.get(name) for name in _ANSWER_FIELDS)]
    return next(filter(None, map(_as_prose, candidates)), None)


def messages_in(attributes: Json, resource: Resource, *, of_a_call: bool) -> Iterator[tuple[str, MessagePart]]:
    """Yield each part of a message that these attributes hold, with its attribute.

    Bare text counts where its key is that of a message, or of the input or output of a model call or a tool run.
    """
    for key, value in attributes.items():
        is_text = type(value) is str
        if not is_text and type(value) not in (list, dict):
            continue
        # Looking for a quotation mark first spares most values the pattern.
        if not is_text or ('"' in value and _MESSAGE_MARK.search(value)):
            for message in _messages_within(bounded(structured(value))):
                yield from ((key, part) for part in read_message(message, "user", resource))
        elif meaning := _MEANINGS[key]:
            is_content = meaning == "message text" or (of_a_call and meaning in ("input", "output"))
            if is_content and _as_prose(value):
                yield key, Speech(_ROLE_LABEL.sub("", value))


def has_empty_message(step: Step) -> bool:
    """Tell whether the step spells a message one attribute at a time, and has its role or type without its words."""
    if list not in map(type, step.content.values()):
        return False
    rows = (as_object(row) for value in step.content.values() if isinstance(value, list) for row in value)
    for row in rows:
        message = as_object(row.get("message", row))
        blocks = [as_object(block).get("message_content") for block in as_list(message.get("contents"))]
        if message == {"role": "user"} or ({"type": "text"} in blocks and "content" not in message):
            return True
    return False


def content_keys(attributes: Json) -> list[str]:
    """Return the keys that are named like an input or an output, and hold something."""
    return [key for key, value in attributes.items() if value and _MEANINGS[key] in ("input", "output")]


def _messages_within(value: Any) -> Iterator[Json]:
    """Yield the objects within a value that name a role."""
    if isinstance(value, dict):
        if _names_its_role(value):
            yield value
            return
        value = list(value.values())
    for member in as_list(value):
        yield from _messages_within(member)
