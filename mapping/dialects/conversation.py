"""The attributes that name a conversation."""

from collections.abc import Iterable

from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from mapping.items import value_of
from mapping.json_values import Json, as_text

# In this order, since Claude Code gives a sub-agent's spans that agent's id as their `gen_ai.conversation.id`.
_KEYS = ("session.id", "gen_ai.conversation.id")
_APP_PREFIXES = ("ai.telemetry.metadata.", "ai.settings.context.")
_APP_ENDINGS = ("sessionid", "conversationid", "threadid", "chatid")
_PREFIXES = _KEYS + _APP_PREFIXES


def conversation_in(attributes: Json) -> str | None:
    for key in _KEYS:
        if key in attributes and (found := as_text(attributes[key])):
            return found
    for key in sorted([key for key in attributes if key.startswith(_APP_PREFIXES)]):
        if key.lower().replace("_", "").endswith(_APP_ENDINGS) and (found := as_text(attributes[key])):
            return found
    return None


def conversation_id(attributes: Iterable[KeyValue]) -> str | None:
    """The same for raw attributes, of which it decodes no others."""
    return conversation_in({pair.key: value_of(pair.value) for pair in attributes if pair.key.startswith(_PREFIXES)})
