"""What the classes that each hold the SQL of a few tables have in common."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

import apsw

_RUNS = (256, 16)
_INSERT_OF_A_ROW = re.compile(r"(\s*INSERT [^?]*VALUES )(\((?:[^()?]|\?(?!\d)|\(\))*\))([^?]*)")


@functools.lru_cache(maxsize=128)
def _for_rows(sql: str, count: int) -> str | None:
    """An INSERT of many rows opens each index, and journals each page, only once."""
    parts = _INSERT_OF_A_ROW.fullmatch(sql)
    return f"{parts[1]}{','.join([parts[2]] * count)}{parts[3]}" if parts else None


class Part:
    def __init__(self, connection: apsw.Connection) -> None:
        self._db = connection

    def _rows(self, sql: str, *values: Any) -> Iterator[tuple[Any, ...]]:
        return iter(self._db.execute(sql, values))

    def _value(self, sql: str, *values: Any) -> Any:
        return self._db.execute(sql, values).get

    def _write(self, sql: str, rows: list[Any]) -> None:
        done = 0
        for count in _RUNS:
            while len(rows) - done >= count and (longer := _for_rows(sql, count)):
                self._db.execute(longer, list(itertools.chain.from_iterable(rows[done : done + count])))
                done += count
        if done < len(rows):
            self._db.executemany(sql, rows[done:])

    def meta(self, name: str) -> Any:
        return self._value("SELECT value FROM meta WHERE name = ?", name)

    def set_meta(self, name: str, value: int | str) -> None:
        self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, value))
