"""Finds the events in a stretch of an HTCondor log, in any of its forms, and the damage between them.

Each form ends an event with a line that no user's text can make. The log is cut at those lines, and each
block is read by itself, so the events found do not depend on how the bytes arrived.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from .read_text import may_be_a_users_abort, read_text, text_starts

LARGEST_EVENT = 1 << 20
"""In bytes. `parse` consumes some of any `data` that is longer."""

_BOM = b"\xef\xbb\xbf"
_LAST_LINE = re.compile(r"\n(?:(\.\.\.)|\}|</c>|\{.*\}|<c>.*</c>)(?=\r?\n)")
_AD_START = re.compile(r'\{(?=\r?\n {0,2}"|")|<c>(?=\r?\n {0,4}<a |<a )')
_PREAMBLE = re.compile(r"(?>(?:[ \t\r\n]|\xef\xbb\xbf|<[?!][^<>]{0,200}>|</?classads>)*)")
_MOST_TRIES = 8
_KEPT_OF_A_LONG_BLOCK = 1 << 16
_TOO_LARGE = f"no event ends within {LARGEST_EVENT >> 20} MB"

_Reader = Callable[[str, float], tuple[int, int, str, float, dict[str, Any]]]


class Logged(NamedTuple):
    cluster: int
    proc: int
    type: str
    time: float
    attrs: dict[str, Any]
    end: int


class Damage(NamedTuple):
    start: int
    end: int
    problem: str


def parse(data: bytes, offset: int, reference_time: float) -> tuple[list[Logged | Damage], int]:
    """What is complete in `data`, and how many bytes that took.

    `data` begins between events, at `offset` in its file. `reference_time`, when the file was last written,
    gives the year to dates that have none.
    """
    # One character a byte keeps offsets true. The line end in front lets the first line be a last line too.
    text = "\n" + (b"\n" * len(_BOM) + data[len(_BOM) :] if data.startswith(_BOM) else data).decode("latin-1")
    origin = offset - 1
    found: list[Logged | Damage] = []
    at = 1
    for last_line in _LAST_LINE.finditer(text):
        stop = last_line.end()
        end = stop + 1 if text[stop] == "\n" else stop + 2
        if last_line[1]:
            read: _Reader = read_text
            block = text[at : last_line.start()]
        else:
            read, block = _ad_reader(text[stop - 1]), text[at:stop]
        try:
            found.append(Logged(*read(_decoded(block), reference_time), origin + end))
        except ValueError as error:
            _salvage(block, read, str(error), origin + at, origin + end, reference_time, found)
        at = end
    if len(text) - at > LARGEST_EVENT:
        kept_from = _possible_start(text, at)
        _add_damage(Damage(origin + at, origin + kept_from, _TOO_LARGE), found)
        at = kept_from
    return found, at - 1


def _ad_reader(last_character: str) -> _Reader:
    from .read_ads import read_json, read_xml

    return read_json if last_character == "}" else read_xml


def _decoded(block: str) -> str:
    if len(block) > LARGEST_EVENT:
        raise ValueError(_TOO_LARGE)
    if "\0" in block:
        raise ValueError("there are zero bytes, as a crash or a full disk leaves")
    if "\r" in block:
        block = block.replace("\r\n", "\n").removesuffix("\r")
    return block if block.isascii() else block.encode("latin-1").decode("utf-8", "surrogateescape")


def _salvage(
    block: str,
    read: _Reader,
    problem: str,
    start: int,
    end: int,
    reference_time: float,
    found: list[Logged | Damage],
) -> None:
    """A writer that died leaves the start of an event, and the next follows on, perhaps in mid-line."""
    preamble = _PREAMBLE.match(block)
    first = preamble.end() if preamble else 0
    earliest = max(first, len(block) - LARGEST_EVENT)
    if read is read_text:
        starts = text_starts(block, earliest, len(block))
    else:
        starts = [first, *(ad.start() for ad in _AD_START.finditer(block, max(first + 1, earliest)))]
    # Users' text never begins a line, so the last start that does is a true one.
    sure = max(
        (index for index, at in enumerate(starts) if at == first or block[at - 1] in "\n\0"), default=0
    )
    for at in starts[sure : sure + 1] + starts[sure + 1 :][-_MOST_TRIES:]:
        if at > first and block[at - 1] not in "\n\0" and may_be_a_users_abort(block[at:]):
            continue
        try:
            event = Logged(*read(_decoded(block[at:]), reference_time), end)
        except ValueError:
            continue
        if at > first:
            _add_damage(Damage(start, start + at, problem), found)
        found.append(event)
        return
    _add_damage(Damage(start, end, problem), found)


def _possible_start(text: str, at: int) -> int:
    """From where to keep a block that is too long for one event, in case a new one has begun near its end."""
    starts = text_starts(text, at + 2, len(text))[-1:] + [
        ad.start() for ad in _AD_START.finditer(text, at + 2)
    ]
    # One byte more is kept, which shows whether that start begins a line.
    return min(len(text) - _KEPT_OF_A_LONG_BLOCK, max(starts, default=len(text)) - 1)


def _add_damage(damage: Damage, found: list[Logged | Damage]) -> None:
    if found and isinstance(last := found[-1], Damage):
        found[-1] = last._replace(end=damage.end)
    else:
        found.append(damage)
