"""The text form of an ad's `Arguments` and `Environment`: HTCondor's "new" syntax without its outer quotes.

Words are parted by white space. Single quotes protect it, and inside them `''` is one quote.
"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

_SPECIAL = frozenset(" \t\r\n'")


def join_words(words: Iterable[str]) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    if _SPECIAL.isdisjoint(word):
        return word or "''"
    # HTCondor quotes only the special characters, not the whole word.
    return re.sub(r"[ \t\r\n']+", lambda run: "'" + run[0].replace("'", "''") + "'", word)


def arguments_of(ad: Mapping[str, Any]) -> list[str]:
    """From `Arguments`, or else from `Args`, which has no quoting."""
    quoted = ad.get("Arguments")
    return split_words(quoted) if quoted else _split_plain(ad.get("Args", ""))


def arguments_as_shown(ad: Mapping[str, Any]) -> list[str]:
    """For an ad of an attached pool too, where they may be no text, or have a quote that is not closed."""
    texts = {name: ad[name] for name in ("Arguments", "Args") if isinstance(ad.get(name), str)}
    try:
        return arguments_of(texts)
    except ValueError:
        return _split_plain(texts["Arguments"])


def _split_plain(text: str) -> list[str]:
    return re.findall(r"[^ \t\r\n]+", text)


def split_words(text: str) -> list[str]:
    """Raises ValueError when a quote is never closed."""
    if "'" not in text:
        return _split_plain(text)
    if text.count("'") % 2:
        raise ValueError("a single quote is never closed")
    words = re.findall(r"(?:[^ \t\r\n']+|'[^']*')+", text)
    return [re.sub(r"'((?>(?:[^']+|'')*))'", lambda quoted: quoted[1].replace("''", "'"), w) for w in words]


def join_environment(variables: Mapping[str, str]) -> str:
    return join_words(f"{name}={value}" for name, value in variables.items())


def split_environment(text: str) -> dict[str, str]:
    """Raises ValueError when a word is not NAME=VALUE."""
    variables = {}
    for word in split_words(text):
        name, equals, value = word.partition("=")
        if not name or not equals:
            raise ValueError(f"{word!r} is not NAME=VALUE")
        variables[name] = value
    return variables
