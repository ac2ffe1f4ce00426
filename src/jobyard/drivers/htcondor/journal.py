"""The event log that all of one user's jobs on one pool write to, and what it has said of each.

It is the depot's `events-NUMBER.log`. A job keeps the file that it was submitted with, so a full one is not
renamed: new jobs get the next number, and it is removed with the last of its own.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass

from jobyard.logs.parse import LARGEST_EVENT, Logged, parse

from .records import Record

FULL_BYTES = 1 << 20

_NAME = re.compile(r"events-([0-9]{1,9})\.log")
_CHUNK = 2 * LARGEST_EVENT


@dataclass
class _Place:
    inode: int = 0
    offset: int = 0


class Journal:
    def __init__(self, folder: str) -> None:
        self.records: dict[tuple[str, int], Record] = {}
        self.has_gaps = False
        """Whether events may be missing."""
        self._folder = folder
        self._by_id: dict[str, Record] = {}
        numbers = (int(found[1]) for found in map(_NAME.fullmatch, os.listdir(folder)) if found)
        self._places = {number: _Place() for number in sorted(numbers) or [1]}

    @property
    def newest(self) -> int:
        return max(self._places)

    def path_for_new_jobs(self) -> str:
        if self._places[self.newest].offset >= FULL_BYTES:
            self._places[self.newest + 1] = _Place()
        os.close(os.open(path := log_path(self._folder, self.newest), os.O_WRONLY | os.O_CREAT, 0o600))
        return path

    def add(self, record: Record) -> Record:
        """The first job to be seen for a task is the one that counts."""
        known = self.records.setdefault((record.token, record.index), record)
        if known.id == record.id:
            self._by_id[record.id] = known
        return known

    def read(self) -> list[Record]:
        """Returns those of which there is news."""
        changed: list[Record] = []
        for number, place in self._places.items():
            with contextlib.suppress(FileNotFoundError), open(log_path(self._folder, number), "rb") as file:
                status = os.fstat(file.fileno())
                if status.st_ino != place.inode or status.st_size < place.offset:
                    self.has_gaps |= place.offset > 0
                    place.inode, place.offset = status.st_ino, 0
                while data := os.pread(
                    file.fileno(), min(_CHUNK, status.st_size - place.offset), place.offset
                ):
                    events, used = parse(data, place.offset, status.st_mtime)
                    self.has_gaps |= not all(isinstance(event, Logged) for event in events)
                    taken = (self._take(event, number) for event in events if isinstance(event, Logged))
                    changed += filter(None, taken)
                    place.offset += used
                    if not used:
                        break
        return changed

    def _take(self, event: Logged, log: int) -> Record | None:
        job_id = f"{event.cluster}.{event.proc}"
        if event.type == "submit":
            # A schedd that has lost its queue gives out its ids again, so this replaces any earlier job.
            new = Record.from_note(
                event.attrs.get("UserNotes") or event.attrs.get("LogNotes", ""), job_id, log
            )
            return new and self.add(new)
        if record := self._by_id.get(job_id):
            record.take(event.type, event.time, event.attrs)
        return record

    def prune(self, tokens: Collection[str]) -> None:
        """Drops the jobs that have left HTCondor's queue, but for those with these tokens."""
        for key, record in list(self.records.items()):
            if record.token not in tokens and (record.has_vanished or not record.is_queued):
                del self.records[key]
                if self._by_id.get(record.id) is record:
                    del self._by_id[record.id]
        if len(self._places) > 1:
            for number in (
                self._places.keys() - {record.log for record in self.records.values()} - {self.newest}
            ):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(log_path(self._folder, number))
                del self._places[number]


def log_path(folder: str, number: int) -> str:
    return f"{folder}/events-{number}.log"
