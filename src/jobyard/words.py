"""A list of words as one text: HTCondor's "new" syntax without its outer quotes.

Words are parted by white space. Single quotes protect it, and inside them `''` is one quote.
"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

BLANKS = " \t\r\n"

_SPECIAL = frozenset(BLANKS + "'")


def join_words(words: Iterable[str]) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    if _SPECIAL.isdisjoint(word):
        return word or "''"
    # HTCondor quotes only the special characters, not the whole word.
    return re.sub(r"[ \t\r\n']+", lambda run: "'" + run[0].replace("'", "''") + "'", word)


def split_plain(text: str) -> list[str]:
    """For the old syntax, which has no quoting."""
    return re.findall(r"[^ \t\r\n]+", text)


def split_words(text: str) -> list[str]:
    """Raises ValueError when a quote is never closed."""
    if "'" not in text:
        return split_plain(text)
    if text.count("'") % 2:
        raise ValueError("a single quote is never closed")
    words = re.findall(r"(?:[^ \t\r\n']+|'[^']*')+", text)
    return [re.sub(r"'((?>(?:[^']+|'')*))'", lambda quoted: quoted[1].replace("''", "'"), w) for w in words]
