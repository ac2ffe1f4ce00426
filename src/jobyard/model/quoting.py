"""An ad's `Arguments` and `Environment`, each of which is a list of words in one text."""

from __future__ import annotations

from jobyard.words import join_words, split_plain, split_words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any


def arguments_of(ad: Mapping[str, Any]) -> list[str]:
    """From `Arguments`, or else from `Args`, which has no quoting."""
    quoted = ad.get("Arguments")
    return split_words(quoted) if quoted else split_plain(ad.get("Args", ""))


def arguments_as_shown(ad: Mapping[str, Any]) -> list[str]:
    """For an ad of an attached pool too, where they may be no text, or have a quote that is not closed."""
    texts = {name: ad[name] for name in ("Arguments", "Args") if isinstance(ad.get(name), str)}
    try:
        return arguments_of(texts)
    except ValueError:
        return split_plain(texts["Arguments"])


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
