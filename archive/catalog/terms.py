"""The terms of the index: the words of a record, and a label for each value that a filter can ask for.

Text is split here and not by the database, so that SQLite and PostgreSQL find the same records.
"""

import hashlib
import itertools
import re
import unicodedata
from typing import Literal

Field = Literal["user", "session", "service", "sender", "team", "model", "tool", "file", "failed", "gaps"]

MAX_WORD_LENGTH = 64
"""A longer word is known by its beginning."""

# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han and Hangul, in which spaces do not set words apart.
_UNSPACED_RUN = re.compile(
    "([\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U0003ffff]+)"
)
# Lowers ASCII letters and blanks the rest of ASCII, and leaves the bytes of other characters as they are.
_FOLD_ASCII = bytes(
    byte if byte >= 0x80 else ord(chr(byte).lower() if chr(byte).isalnum() else " ") for byte in range(256)
)
# Turns every byte but a space into an x, so that a long word becomes a long run of them.
_SHAPES = bytes(byte if byte == ord(" ") else ord("x") for byte in range(256))
_LONG_WORD_SHAPE = b"x" * (MAX_WORD_LENGTH + 1)


class _Separators(dict[int, str]):
    """A table for `str.translate` that puts spaces around words. It is filled as characters are met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        is_invisible = category == "Cf" or "VARIATION SELECTOR" in unicodedata.name(character, "")
        if is_invisible:
            replacement = " " if character == "\u200b" else ""
        elif category[0] in "LMN":
            replacement = character
        else:
            # An emoji is a word by itself.
            replacement = f" {character} " if category == "So" else " "
        self[code] = replacement
        return replacement


_SEPARATORS = _Separators()


def label(field: Field, value: str = "") -> str:
    """Return the term that stands for one exact value of a field. No word has an underscore, so none can equal it."""
    return "_" + hashlib.blake2b(f"{field}:{value}".encode(errors="surrogatepass"), digest_size=12).hexdigest()


def words_of(text: str) -> set[str]:
    """Return the distinct words of a text, without case.

    In a script without spaces, each character and each pair of neighbours counts as a word.
    """
    folded = text.encode(errors="replace").translate(_FOLD_ASCII)
    pieces = set(folded.decode().split())
    other_scripts = [] if text.isascii() else [piece for piece in pieces if not piece.isascii()]
    if other_scripts:
        pieces.difference_update(other_scripts)
        pieces.update(_words_beyond_ascii(" ".join(other_scripts)))
    # One search of the whole text is much cheaper than measuring each word.
    may_have_long_word = other_scripts or _LONG_WORD_SHAPE in folded.translate(_SHAPES)
    return {word[:MAX_WORD_LENGTH] for word in pieces} if may_have_long_word else pieces


def _words_beyond_ascii(text: str) -> set[str]:
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    # Turkish pairs its dotted and dotless i differently, so all four count as one letter.
    folded = folded.replace("i\u0307", "i").replace("\u0131", "i")
    parts = _UNSPACED_RUN.split(folded.translate(_SEPARATORS))
    words = set(" ".join(parts[::2]).split())
    for run in parts[1::2]:
        words.update(run, map("".join, itertools.pairwise(run)))
    return words
