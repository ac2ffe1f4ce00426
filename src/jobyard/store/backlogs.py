"""Events that have yet to be written to a job's `log`, or mailed."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, get_args

from .events import COLUMNS, Row
from .part import Part

Backlog = Literal["log_backlog", "mail_backlog"]


class LogEntry(NamedTuple):
    seq: int
    path: str
    umask: int
    form: str
    job: int
    type: str
    time: float
    attrs: str


class Backlogs(Part):
    def waiting(self, through: int = 2**62) -> set[tuple[Backlog, int | None]]:
        """Who has events in which."""
        sql = "SELECT DISTINCT uid FROM {} WHERE seq <= ?"
        return {
            (backlog, uid)
            for backlog in get_args(Backlog)
            for (uid,) in self._rows(sql.format(backlog), through)
        }

    def last_to_log(self, uid: int | None) -> int:
        return int(self._value("SELECT max(seq) FROM log_backlog WHERE uid IS ?", uid) or 0)

    def to_log(
        self, uid: int | None, after: int, limit: int, umask_of: Callable[[int], int]
    ) -> list[LogEntry]:
        sql = """SELECT seq, path, coalesce(form, 'text'), job, type, time, attrs
                 FROM log_backlog CROSS JOIN events USING (seq)
                 WHERE seq > ? AND log_backlog.uid IS ? ORDER BY seq LIMIT ?"""
        return [
            LogEntry(seq, json.loads(path), umask_of(job), form, job, *event)
            for seq, path, form, job, *event in self._rows(sql, after, uid, limit)
        ]

    def to_mail(self, uid: int | None, limit: int) -> dict[str, list[Row]]:
        """By address."""
        some = "SELECT seq, address FROM mail_backlog WHERE uid IS ? ORDER BY seq LIMIT ?"
        sql = f"SELECT address, {COLUMNS} FROM ({some}) CROSS JOIN events USING (seq) ORDER BY seq"
        by_address: dict[str, list[Row]] = {}
        for row in self._rows(sql, uid, limit):
            by_address.setdefault(json.loads(row[0]), []).append(row[1:])
        return by_address

    def clear(self, backlog: Backlog, seqs: Iterable[int]) -> None:
        self._write(f"DELETE FROM {backlog} WHERE seq = ?", [(seq,) for seq in seqs])
