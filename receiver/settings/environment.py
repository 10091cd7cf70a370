"""What the environment adds to the settings: `${NAME}` in values, and `VAC_SECTION__KEY` overrides."""

import contextlib
import os
import re
from dataclasses import dataclass
from typing import Any

import msgspec

from receiver.errors import ReceiverError

Location = tuple[str | int, ...]

_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")


@dataclass(frozen=True, slots=True)
class Unset:
    """Stands for a value that needs a variable which is unset or empty."""

    variable: str


def substitute(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: substitute(item) for key, item in value.items()}
    if isinstance(value, list):
        return [substitute(item) for item in value]
    if not isinstance(value, str) or not value:
        return value
    for match in _REFERENCE.finditer(value):
        if match[2] is None and not os.environ.get(match[1]):
            return Unset(match[1])
    # `${NAME:-}` is how a file says that a setting is optional.
    return _REFERENCE.sub(lambda match: os.environ.get(match[1]) or match[2], value) or None


def override(tree: dict[str, Any]) -> None:
    """Only names with a double underscore count: Kubernetes, for one, sets VAC_RECEIVER_PORT by itself."""
    paths = {name: name[4:].lower().split("__") for name in os.environ if name.startswith("VAC_") and "__" in name}
    # Wholes before their parts, and a list's second item before its tenth.
    for name in sorted(paths, key=lambda name: [key.zfill(4) for key in paths[name]]):
        _put(tree, paths[name], _value_of(name), name)


def _value_of(variable: str) -> Any:
    text = os.environ[variable]
    if text == "null" or text.startswith(("[", "{")):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(text)
    return text or Unset(variable)


def _put(node: Any, path: list[str], value: Any, variable: str) -> Any:
    if not path:
        return value
    key, *rest = path
    if key.isdecimal() and not isinstance(node, dict):
        items, index = node if isinstance(node, list) else [], int(key)
        if index > len(items):
            raise ReceiverError(f"{variable} skips an item: the next one in that list is number {len(items)}")
        items[index : index + 1] = [_put(items[index] if index < len(items) else None, rest, value, variable)]
        return items
    section = node if isinstance(node, dict) else {}
    section[key] = _put(section.get(key), rest, value, variable)
    return section


def prune(value: Any, unset: dict[Location, str], location: Location = ()) -> Any:
    """Leaves out what is null, empty or `Unset`, so that it takes its default, and notes each `Unset` in `unset`."""
    if isinstance(value, Unset):
        unset[location] = value.variable
        return None
    if isinstance(value, dict):
        pairs = ((str(key), prune(item, unset, (*location, str(key)))) for key, item in value.items())
        return {key: item for key, item in pairs if item is not None}
    if isinstance(value, list):
        items = (prune(item, unset, (*location, index)) for index, item in enumerate(value))
        return [item for item in items if item is not None]
    # An empty token is refused later. Dropping it here would open the receiver to everyone.
    return None if value == "" and location[:2] != ("otlp", "token") else value
