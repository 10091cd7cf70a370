"""Remembers what was worked out about the short texts that every span repeats, such as the keys of its attributes."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# Senders choose the keys, so only so many are remembered, and only short ones.
_MAX_KEYS = 4096
_MAX_KEY_LENGTH = 200


class KeyCache(dict[str, T]):
    """Gives `classify(key)` as `cache[key]`. A known key costs a lookup, where `functools.lru_cache` costs a call."""

    def __init__(self, classify: Callable[[str], T]) -> None:
        super().__init__()
        self._classify = classify

    def select(self, keys: Iterable[str]) -> Iterator[str]:
        """Yield the keys whose verdict is true."""
        return filter(self.__getitem__, keys)

    def __missing__(self, key: str) -> T:
        verdict = self._classify(key)
        if len(self) >= _MAX_KEYS:
            self.clear()
        if len(key) <= _MAX_KEY_LENGTH:
            self[key] = verdict
        return verdict
