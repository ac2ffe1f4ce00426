"""Finds names where no field marks them: whatever is not made of the words of Linux, HTCondor and Slurm.

A site may call an attribute, a setting or a mount anything. So these are cleaned the other way round: what is
known stays, and the rest is a name. A word that a newer version brings only costs an alias.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import resources

from ..rulebook import vocabulary
from ..table import GONE, Kind, Names

Span = tuple[int, int]

_TOKEN = re.compile(rb"[A-Za-z0-9\x80-\xff]+(?:[_-]+[A-Za-z0-9\x80-\xff]+)*")
_WORD = re.compile(rb"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FIGURE = re.compile(rb"0x[\da-f]+|[\d_-]+(?:T\d+|[eE]-?\d*)?|REMOVED")
_COMPONENT = re.compile(rb"[^/]+")
_DISTRIBUTED = re.compile(
    rb"(?:/usr)?/(?:s?bin|lib\w*|share|include)/|/proc/|/sys/(?!fs/cgroup)|/dev/[^/]+\Z"
)
_LIBRARY = re.compile(rb"(?:lib|ld-)[\w.+-]*\.so[.\d]*|[\w.-]+\.cpython-[\w-]+\.so")


@cache
def _words() -> frozenset[bytes]:
    return vocabulary().union(resources.files(__package__).joinpath("system_words.txt").read_bytes().split())


@lru_cache(maxsize=1 << 14)
def is_familiar(token: bytes) -> bool:
    """`NumJobStarts` and `x86_64` are; `HasMatlab` is not, nor is `a7f3k9`, for all its short words."""
    if _FIGURE.fullmatch(token) or token.lower() in _words():
        return True
    words = [word.lower() for word in _WORD.findall(token)]
    is_known = all(len(word) == 1 or word in _words() for word in words)
    return token.isascii() and is_known and len(re.findall(rb"\d[A-Za-z]{1,2}(?![a-z])", token)) < 2


def unfamiliar(text: bytes) -> Iterator[Span]:
    return (token.span() for token in _TOKEN.finditer(text) if not is_familiar(token[0]))


def is_plain(text: bytes) -> bool:
    return not any(unfamiliar(text))


def plain_or_gone(text: bytes) -> bytes:
    return text if is_plain(text) else GONE.encode()


def unfamiliar_components(path: bytes) -> Iterator[Span]:
    """What the distribution installed is nobody's name."""
    if not _DISTRIBUTED.match(path):
        for component in _COMPONENT.finditer(path):
            if (spans := list(unfamiliar(component[0]))) and not _LIBRARY.fullmatch(component[0]):
                yield component.start() + spans[0][0], component.start() + spans[-1][1]


def unfamiliar_in(pattern: str, *needles: str, kind: Kind = Kind.OTHER) -> Names:
    return Names(kind, pattern, needles, each=unfamiliar)


PATHS = Names(
    Kind.PATH,
    r"(/(?<![\w\x80-\xff./)\]<*%+-]/)[\w.\x80-\xff][^\s\"'\\,;=:|<>()\[\]{}`]*)",
    ("/",),
    each=unfamiliar_components,
    is_wordwise=True,
)
"""The generic rule trusts all that lies under /var, /opt, /run and /etc."""
