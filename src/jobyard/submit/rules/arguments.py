"""`arguments` in its two syntaxes, and `shell`."""

import re
from typing import Any

from jobyard.submit.batch import Batch
from jobyard.submit.columns import listed
from jobyard.submit.messages import MistakeError, shown
from jobyard.words import join_words, split_words

_BLANKS = re.compile(r"[ \t\r\n]+")
_BARE_QUOTE = re.compile(r'(?<!\\)"')
# Quotes that protect nothing, as in "'$(name)'" when the name is one word.
_NEEDLESS_QUOTES = re.compile(r"(?>(?:[^']++|'[^' \t\r\n]++'(?!'))*)")


def set_arguments(batch: Batch) -> None:
    """The old syntax gives `Args` and the new gives `Arguments`. A job has one of the two."""
    texts: Any = batch.text("arguments")
    if _all_plain(listed(texts)):
        batch.attributes["Args"] = texts
    elif texts is None:
        batch.attributes["Arguments"] = ""
    else:
        batch.attributes["Args"] = batch.value("arguments", _old_syntax)
        batch.attributes["Arguments"] = batch.value("arguments", _new_syntax)
        if isinstance(texts, list) and None in texts:
            batch.derive(lambda text: {} if text else {"Arguments": ""}, texts)
    if batch.has("shell"):
        if texts is not None:
            batch.warn(
                "arguments", "arguments has no effect, because shell is set", "add them to shell's line"
            )
        batch.derive(_shell, batch.text("shell"))


def _all_plain(texts: list[Any]) -> bool:
    """Whether all are already as `Args` has them, which one pass over a large sweep can tell."""
    if not all(texts):
        return False
    together = " ".join(texts)
    return not any(special in together for special in ('"', "  ", "\t", "\r", "\n"))


def _shell(command: str | None) -> dict[str, Any]:
    return {"Args": None, "Arguments": join_words(["-c", command])} if command else {}


def _old_syntax(text: str) -> str | None:
    if text.startswith('"'):
        return None
    if _BARE_QUOTE.search(text):
        raise MistakeError(
            f"{shown(text)} has a double quote, but does not start with one",
            "put the whole value in double quotes and group words with single ones: \"-c 'two words'\"",
        )
    return _BLANKS.sub(" ", text.replace('\\"', '"'))


def _new_syntax(text: str) -> str | None:
    if not text.startswith('"'):
        return None
    inner = inside_quotes(text)
    if "'" in inner and not _NEEDLESS_QUOTES.fullmatch(inner):
        return join_words(words_of(inner))
    inner = inner.replace("'", "")
    return (inner if inner.isprintable() and "  " not in inner else _BLANKS.sub(" ", inner)).strip(" ")


def inside_quotes(text: str) -> str:
    """The new syntax without its outer double quotes. Inside them, two stand for one."""
    inner = text[1:-1]
    if len(text) < 2 or not text.endswith('"') or '"' in inner.replace('""', ""):
        raise MistakeError(
            f"the double quotes in {shown(text)} do not enclose the whole value",
            "use one pair around all of it, 'single quotes' to group words, and \"\" for a double quote",
        )
    return inner.replace('""', '"')


def words_of(text: str) -> list[str]:
    try:
        return split_words(text)
    except ValueError:
        cause = f"a single quote in {shown(text)} is never closed"
        raise MistakeError(cause, "close it; an apostrophe is written twice inside quotes: 'it''s'") from None
