"""Reads which conversation a span or log record belongs to."""

from collections.abc import Iterable

from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from mapping.dialects.key_cache import KeyCache
from mapping.dialects.producer import Fact
from mapping.dialects.registry import PRODUCERS, keys_stating
from mapping.items import value_of
from mapping.json_values import Json, first_text

_KEYS = keys_stating(Fact.CONVERSATION_ID)
_METADATA_PREFIXES = tuple(prefix for producer in PRODUCERS for prefix in producer.conversation_prefixes)
_METADATA_ENDINGS = ("sessionid", "conversationid", "threadid", "chatid")


def _names_a_conversation(key: str) -> bool:
    is_metadata = key.startswith(_METADATA_PREFIXES)
    return key in _KEYS or (is_metadata and key.lower().replace("_", "").endswith(_METADATA_ENDINGS))


_NAMES_A_CONVERSATION = KeyCache(_names_a_conversation)


def conversation_in(attributes: Json) -> str | None:
    """Return the id of the conversation that these attributes name."""
    keys = list(_NAMES_A_CONVERSATION.select(attributes))
    if not keys:
        return None
    return first_text(attributes, _KEYS) or first_text(attributes, sorted(keys))


def conversation_id(attributes: Iterable[KeyValue]) -> str | None:
    """Return the id of the conversation that raw attributes name, decoding only those whose keys name one."""
    candidates = {pair.key: value_of(pair.value) for pair in attributes if _NAMES_A_CONVERSATION[pair.key]}
    return conversation_in(candidates) if candidates else None
