"""Reads the new bytes of one open log."""

import os
from typing import Any, NamedTuple
from zlib import crc32

from jobyard.logs.follow.catalog import Catalog, Log
from jobyard.logs.follow.position import SPAN, Position
from jobyard.logs.follow.trust import owner_name
from jobyard.logs.parse import Damage, Logged, parse

_MOST_DAMAGE_NOTICES = 20  # for one read


class Followed(NamedTuple):
    cluster: int
    proc: int
    type: str
    time: float
    attrs: dict[str, Any]
    file: str
    owner: str
    uid: int


class StrayedError(Exception):
    """The file is not known to be the one that was being read."""


class Reading(NamedTuple):
    log: Log
    events: list[Logged]
    position: Position
    data: bytes
    data_start: int
    is_last: bool  # the file had no more, for now
    is_cut: bool
    has_zeros: bool

    def followed(self, file: str) -> list[Followed]:
        uid = self.log.uid
        whose = (file, owner_name(uid), uid)
        return [Followed._make(event[:5] + whose) for event in self.events]

    def position_after(self, event: Logged) -> Position:
        return self.position.at(event.end, self.data, self.data_start)


def read(catalog: Catalog, log: Log, descriptor: int, size: int, mtime: float, zeros_from: int) -> Reading:
    """Moves the log's position on. It stops at a NUL from `zeros_from` on: a network file system shows
    zeros where data has yet to arrive."""
    position = log.position
    offset, start = position.offset, position.tail_start
    while True:
        data = os.pread(descriptor, offset - start + size, start)
        # The head is read second, to catch a truncation that comes between the two.
        head = os.pread(descriptor, position.head_size, 0) if offset else data
        is_whole = len(data) >= offset - start and crc32(data[: offset - start]) == position.tail
        if not is_whole or not position.has_head(head):
            raise StrayedError
        new = data[offset - start :]
        zero = new.find(0, max(0, zeros_from - offset))
        is_last = len(new) < size or zero >= 0
        items, consumed = parse(new if zero < 0 else new[:zero], offset, mtime)
        if consumed or is_last:
            break
        size *= 4
    events = [item for item in items if isinstance(item, Logged)]
    if consumed:
        if not offset:
            head_size = min(SPAN, events[0].end if events else consumed)
            if position.head_size < head_size and catalog.is_placed(log):
                raise StrayedError  # it grew since the survey, and might have been copied and truncated too
            position = Position.before(data[:head_size])
        log.position = position = position.at(offset + consumed, data, start)
        log.is_finished = False
        catalog.touch(log)
    if len(events) < len(items):
        for message in damage_messages(items):
            catalog.tell(log.path, log.uid, message)
    is_cut = is_last and is_cut_event(new[consumed:])
    return Reading(log, events, position, data, start, is_last, is_cut, zero >= 0)


def is_cut_event(rest: bytes) -> bool:
    return rest.strip() not in (b"", b"</classads>")


def cut_message(offset: int) -> str:
    if offset:
        return f"ends in an event that is cut off, at byte {offset}"
    return "has no whole event: it is not an event log, or its first event is cut off"


def damage_messages(items: list[Logged | Damage]) -> list[str]:
    stretches = [item for item in items if isinstance(item, Damage)]
    told, rest = stretches[:_MOST_DAMAGE_NOTICES], stretches[_MOST_DAMAGE_NOTICES:]
    messages = [f"is damaged, and bytes {one.start} to {one.end} were skipped: {one.problem}" for one in told]
    if rest:
        messages.append(
            f"is damaged in {len(rest)} more places, which were skipped, up to byte {rest[-1].end}"
        )
    return messages


def skip_tainted(catalog: Catalog, log: Log, descriptor: int, size: int) -> None:
    """Nothing tells the owner's bytes from a forger's, so all that is there now is passed over."""
    position = log.position
    if size < position.offset or not position.is_in(descriptor):
        raise StrayedError
    if size > position.offset:
        catalog.tell(
            log.path,
            log.uid,
            f"is followed again, but bytes {position.offset} to {size} were skipped, as another user could "
            "have written them; `jobyard events --log` shows them",
        )
        if not position.offset:
            position = Position.before(os.pread(descriptor, min(size, SPAN), 0))
        log.position = position.moved_to(size, descriptor)
    log.is_tainted = False
    catalog.touch(log)
