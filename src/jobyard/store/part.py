"""What the classes that each hold the SQL of a few tables have in common."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import apsw


class Part:
    def __init__(self, connection: apsw.Connection) -> None:
        self._db = connection

    def _rows(self, sql: str, *values: Any) -> Iterator[tuple[Any, ...]]:
        return iter(self._db.execute(sql, values))

    def _value(self, sql: str, *values: Any) -> Any:
        return self._db.execute(sql, values).get

    def _write(self, sql: str, rows: list[Any]) -> None:
        if rows:
            self._db.executemany(sql, rows)

    def meta(self, name: str) -> Any:
        return self._value("SELECT value FROM meta WHERE name = ?", name)

    def set_meta(self, name: str, value: int | str) -> None:
        self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, value))
