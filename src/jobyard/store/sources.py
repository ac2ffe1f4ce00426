"""Other systems' logs that are attached, and how far each file has been read."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

from jobyard.model.access import Caller

from .database import encode
from .part import Part


class Schedd(NamedTuple):
    spool: str
    history: str | None
    environment: dict[str, str]
    """What lets HTCondor's commands find its pool."""


class Source(NamedTuple):
    name: str
    first_seq: int
    """Earlier events under this name are from a source that was detached."""
    token: str
    """Tells it from an earlier source of the same name."""
    patterns: list[str]
    owner: str
    uid: int | None
    is_trusted: bool
    """An admin attached it, so what it says of each file's owner is believed."""
    schedd: Schedd | None = None
    """In place of patterns."""

    def is_open_to(self, caller: Caller) -> bool:
        return self.is_trusted or caller.confined_to in (None, self.uid)


def _source(name: str, first_seq: int, description: str) -> Source:
    source = Source(name, first_seq, **json.loads(description))
    return source._replace(schedd=source.schedd and Schedd(*source.schedd))


class Sources(Part):
    def directory(self) -> str:
        """Where the copies of schedds' jobs are kept."""
        return os.path.join(os.path.dirname(self._db.filename), "sources")

    def all(self) -> list[Source]:
        rows = self._rows("SELECT name, first_seq, description FROM sources ORDER BY name")
        return [_source(*row) for row in rows]

    def named(self, name: str) -> Source | None:
        return next((source for source in self.all() if source.name == name), None)

    def add(self, source: Source) -> None:
        description = {field: getattr(source, field) for field in Source._fields[2:]}
        self._db.execute("INSERT INTO sources VALUES (?, ?, ?)", (*source[:2], encode(description)))

    def remove(self, name: str) -> None:
        self._db.execute(
            "DELETE FROM sources WHERE name = ?; DELETE FROM markers WHERE source = ?", (name, name)
        )

    def markers(self, name: str) -> dict[str, Any]:
        rows = self._rows("SELECT file, marker FROM markers WHERE source = ?", name)
        return {json.loads(file): json.loads(marker) for file, marker in rows}

    def set_markers(self, name: str, markers: dict[str, Any]) -> None:
        """None drops one."""
        kept = [
            (name, encode(file), encode(marker)) for file, marker in markers.items() if marker is not None
        ]
        dropped = [(name, encode(file)) for file, marker in markers.items() if marker is None]
        self._write("INSERT OR REPLACE INTO markers VALUES (?, ?, ?)", kept)
        self._write("DELETE FROM markers WHERE source = ? AND file = ?", dropped)
