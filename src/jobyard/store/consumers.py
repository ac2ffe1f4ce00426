"""Named readers of events, and how far each has read."""

from __future__ import annotations

from typing import NamedTuple

from .part import Part

_NO_USER = -1


class Consumer(NamedTuple):
    uid: int | None
    name: str
    seq: int
    updated: float


def _user(uid: int | None) -> int:
    return _NO_USER if uid is None else uid


class Consumers(Part):
    def position(self, uid: int | None, name: str) -> int | None:
        seq: int | None = self._value(
            "SELECT seq FROM consumers WHERE uid = ? AND name = ?", _user(uid), name
        )
        return seq

    def all(self) -> list[Consumer]:
        sql = f"SELECT nullif(uid, {_NO_USER}), name, seq, updated FROM consumers ORDER BY name, uid"
        return [Consumer(*row) for row in self._rows(sql)]

    def count(self, uid: int | None) -> int:
        return int(self._value("SELECT count(*) FROM consumers WHERE uid = ?", _user(uid)))

    def move(self, uid: int | None, name: str, seq: int, now: float) -> None:
        self._db.execute("INSERT OR REPLACE INTO consumers VALUES (?, ?, ?, ?)", (_user(uid), name, seq, now))

    def forget(self, uid: int | None, name: str) -> None:
        self._db.execute("DELETE FROM consumers WHERE uid = ? AND name = ?", (_user(uid), name))
