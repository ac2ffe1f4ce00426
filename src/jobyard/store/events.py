"""Reads the events in order, and drops the oldest."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import NamedTuple

from jobyard.model.events import TYPE_NUMBERS, UNKNOWN
from jobyard.model.ids import NO_JOB

from .part import Part

Row = tuple[int, float, int, str, str, str | None, int | None, str | None, str | None]
"""seq, time, job, type, attrs, owner, uid, source and file. attrs, owner and file are JSON."""

COLUMNS = "seq, time, job, type, attrs, owner, uid, source, file"
# Readers are sent the stored text undecoded, so this is where damage to it shows.
_CHECKED = COLUMNS.replace("attrs", "iif(json_valid(attrs, 2), attrs, '')")
_DAMAGED = '{"Message":"an event is damaged in the store, and was skipped; see `jobyard doctor`"}'
YARD, ALL = "yard", "all"

_TYPES = frozenset({*TYPE_NUMBERS, UNKNOWN, "notice"})
_PAGE_ROWS = 2000
_PAGE_BYTES = 4 << 20
_MOST_SCANNED = 50_000
_MOST_FOUND_BY_INDEX = 20_000
_OVERHEAD = 80  # an event's numbers and names, and its entry in the index
_SIZE = f"{_OVERHEAD} + octet_length(attrs) + coalesce(octet_length(file), 0)"


class Sieve(NamedTuple):
    """Which events a reader wants and may have. Notices are for everyone whom they can concern."""

    source: str = ALL
    keys: tuple[tuple[int, int], ...] = ()
    """The first and last of each range, in order and with no overlap."""
    uid: int | None = None
    since: float | None = None

    def passes(self, row: Row) -> bool:
        _, time, job, _, _, _, uid, source, _ = row
        if (self.uid is not None and uid not in (self.uid, None)) or (self.since and time < self.since):
            return False
        is_of_source = self.source in (ALL, source or YARD)
        if job == NO_JOB:
            return is_of_source or source is None
        if not (is_of_source and self.keys):
            return is_of_source
        following = bisect.bisect(self.keys, (job + 1,))
        return following > 0 and job <= self.keys[following - 1][1]

    def rough_sql(self) -> tuple[str, list[object]]:
        """Lets through all that `passes` does, and spares it most of the rest."""
        terms: list[tuple[str, list[object]]] = [("1", [])]
        if self.since:
            terms.append(("time >= ?", [self.since]))
        if self.uid is not None:
            terms.append(("coalesce(uid = ?, 1)", [self.uid]))
        if self.source != ALL:
            terms.append((f"(coalesce(source, '{YARD}') = ? OR job = {NO_JOB})", [self.source]))
        if self.keys:
            terms.append((f"(+job BETWEEN ? AND ? OR +job = {NO_JOB})", [self.keys[0][0], self.keys[-1][1]]))
        return " AND ".join(sql for sql, _ in terms), [value for _, values in terms for value in values]


def _notice_of_damage(row: Row) -> Row:
    seq, time, _, _, _, _, uid, source, _ = row
    return seq, time, NO_JOB, "notice", _DAMAGED, None, uid, source, None


class Events(Part):
    def head(self) -> int:
        """The number of the latest event."""
        return int(self._value("SELECT seq FROM sqlite_sequence WHERE name = 'events'") or 0)

    def floor(self) -> int:
        """The number of the latest event that was dropped."""
        return int(self.meta("events_floor") or 0)

    def page(self, after: int, until: int, sieve: Sieve) -> tuple[list[Row], int]:
        """A bounded amount of work. Also returns how far it looked."""
        first = self._value("SELECT min(seq) FROM events WHERE seq > ?", after)
        if first is None or first > until:
            return [], until
        if (
            sieve.keys
            and until - first > _PAGE_ROWS
            and (seqs := self._of_jobs(after, until, sieve)) is not None
        ):
            sql = f"SELECT {_CHECKED} FROM events WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq"
            found = self._rows(sql, str(seqs))
        else:
            until = min(until, first + _MOST_SCANNED)
            terms, values = sieve.rough_sql()
            source = f"events NOT INDEXED WHERE seq BETWEEN ? AND ? AND {terms}"
            sql = f"SELECT {_CHECKED} FROM {source} ORDER BY seq"
            found = self._rows(sql, first, until, *values)
        rows: list[Row] = []
        size = 0
        for row in found:
            rows.append(row if row[4] and row[3] in _TYPES else _notice_of_damage(row))
            size += len(row[4])
            if len(rows) >= _PAGE_ROWS or size > _PAGE_BYTES:
                until = row[0]
                break
        return list(filter(sieve.passes, rows)) if sieve.keys or sieve.source != ALL else rows, until

    def _of_jobs(self, after: int, until: int, sieve: Sieve) -> list[int] | None:
        """None if they are so many that it is quicker to read all the events."""
        entries = "SELECT seq FROM events INDEXED BY events_by_job WHERE job BETWEEN ? AND ?"
        room = _MOST_FOUND_BY_INDEX
        seqs: list[int] = []
        for span in (*sieve.keys, (NO_JOB, NO_JOB)):
            room -= self._value(f"SELECT count(*) FROM ({entries} LIMIT ?)", *span, room)
            if not room:
                return None
            seqs += (seq for (seq,) in self._rows(f"{entries} AND seq > ? AND seq <= ?", *span, after, until))
        return seqs

    def size(self) -> int:
        """The bytes that all the events take, roughly."""
        return int(self.meta("events_size") or 0)

    def grow(self, count: int, text_bytes: int) -> None:
        self.set_meta("events_size", self.size() + _OVERHEAD * count + text_bytes)

    def measure_afresh(self) -> None:
        self.set_meta("events_size", self._value(f"SELECT coalesce(sum({_SIZE}), 0) FROM events"))

    def oldest(self, count: int) -> Iterator[tuple[int, float, int]]:
        """The number of each, when it was stored, and its size."""
        sql = f"SELECT seq, coalesce(stored, time), {_SIZE} FROM events ORDER BY seq LIMIT ?"
        return self._rows(sql, count)

    def first_needed(self) -> int | None:
        """The oldest event that a consumer has not read, or that has yet to be logged or mailed."""
        first: int | None = self._value(
            """SELECT min(seq) FROM (SELECT min(seq) + 1 AS seq FROM consumers WHERE seq >= ?
               UNION ALL SELECT min(seq) FROM log_backlog UNION ALL SELECT min(seq) FROM mail_backlog)""",
            self.floor(),
        )
        return first

    def drop_through(self, seq: int, stored: float, size_left: int) -> None:
        self.set_meta("events_size", size_left)
        for table in ("log_backlog", "mail_backlog", "events"):
            self._db.execute(f"DELETE FROM {table} WHERE seq <= ?", (seq,))
        self.set_meta("events_dropped", (self.meta("events_dropped") or 0) + self._db.changes())
        self.set_meta("events_floor", seq)
        self.set_meta("events_floor_time", int(stored) + 1)
