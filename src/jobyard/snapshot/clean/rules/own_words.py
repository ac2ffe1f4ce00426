"""What jobyard itself can say. It is read from the constants in its code, so that no list can go stale.

A message that jobyard put together keeps its fixed parts, and loses whatever was put in between.
"""

from __future__ import annotations

import errno
import functools
import importlib.machinery
import os
import re
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from ..table import GONE

_PACKAGE = Path(__file__).parents[3]
_SAY_NOTHING_OF_JOBS = ("snapshot", "cli", "compat", "console")
_LONGEST_MESSAGE = 4000
_PLACEHOLDER = re.compile(r"%[.\d]*[a-z]|\{[^{}]*\}")
_WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"\S+")
_TRIMMED = "()[]'\"`,;:."
_FIGURE = re.compile(r"[-+]?(?:\d[\d.,:]*(?:[dhms%]|[KMGT]B)?)+|[KMGT]B|SIG[A-Z0-9]{2,6}|[=<>-]*")
PATH = r"(?:/[\w.+@-]+)+/?"
_PATH = re.compile(PATH, re.ASCII)


class _Vocabulary(NamedTuple):
    words: frozenset[str]
    folded_words: frozenset[str]
    phrases: dict[str, list[tuple[str, ...]]]
    """By their first word, the longest first."""


def _strings(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType):
        yield from _strings(constant.co_consts)
    elif isinstance(constant, tuple | frozenset):
        for member in constant:
            yield from _strings(member)


def _bare_words(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (word.strip(_TRIMMED) for word in text.split())))


@functools.cache
def _vocabulary() -> _Vocabulary:
    texts = set(map(os.strerror, errno.errorcode))
    for file in _PACKAGE.rglob("*.py"):
        if file.relative_to(_PACKAGE).parts[0] not in _SAY_NOTHING_OF_JOBS:
            texts.update(_strings(importlib.machinery.SourceFileLoader("", str(file)).get_code("")))
    words = {word for text in texts if re.fullmatch(r"[\w\s]+", text) for word in text.split()}
    # A constant with no space in it is more likely a key than a part of a sentence.
    found = {_bare_words(part) for text in texts if " " in text for part in _PLACEHOLDER.split(text)}
    phrases: dict[str, list[tuple[str, ...]]] = {}
    for phrase in sorted(filter(None, found), key=len, reverse=True):
        phrases.setdefault(phrase[0], []).append(phrase)
    return _Vocabulary(frozenset(words), frozenset(map(str.lower, words)), phrases)


@functools.lru_cache(maxsize=4096)
def is_own_name(name: str) -> bool:
    """Of an attribute. Some are put together from two parts, as TotalGPUs is."""
    words = _vocabulary().words
    if name.startswith("Request"):  # the rest would be a custom resource
        return name in words
    return name in words or any(
        name[:cut] in words and name[cut:] in words
        for cut in range(3, min(len(name), 40) - 2)
        if name[cut].isupper()
    )


def has_only_own_words(text: str) -> bool:
    known = _vocabulary().folded_words
    return all(word.lower() in known or _FIGURE.fullmatch(word) for word in _WORD.findall(text))


@functools.lru_cache(maxsize=4096)
def own_part(message: str, is_ours: bool = False) -> str:
    """Its phrases, figures and plain absolute paths stay, but nothing of what looks like a user's text."""
    tokens = [each for each in _TOKEN.finditer(message[:_LONGEST_MESSAGE]) if each[0].strip(_TRIMMED)]
    words = tuple(each[0].strip(_TRIMMED) for each in tokens)
    is_own = [False] * len(words)
    has_a_phrase = False
    for at, word in enumerate(words):
        for phrase in _vocabulary().phrases.get(word, ()):
            if words[at : at + len(phrase)] == phrase:
                is_own[at : at + len(phrase)] = [True] * len(phrase)
                has_a_phrase |= len(phrase) > 1
                is_ours |= at == 0 and len(phrase) > 2
                break
    if not (is_ours or not message or (has_a_phrase and 2 * sum(is_own) > len(words))):
        return GONE
    parts, done, was_gone = [], 0, False
    for token, word, is_kept in zip(tokens, words, is_own, strict=True):
        is_kept = is_kept or bool(_FIGURE.fullmatch(word) or _PATH.fullmatch(word))
        if is_kept or not was_gone:
            parts += [message[done : token.start()], token[0] if is_kept else token[0].replace(word, GONE)]
        done, was_gone = token.end(), not is_kept
    return "".join(parts)
