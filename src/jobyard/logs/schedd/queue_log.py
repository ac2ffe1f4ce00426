"""Follows job_queue.log through compactions and restarts, and says what changed."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import BinaryIO

from .attributes import respelled
from .batch import BATCH_BYTES, LARGEST_AD, Entry, Jobs, jobs_of
from .files import checksum, open_plain, read_at, text_of
from .table import CLUSTER_AD, Ad, Key, Table


class QueueLog:
    def __init__(self, path: str, shown: set[Key], warn: Callable[[str], None]) -> None:
        """`shown` has the jobs that were in the queue when it was last followed."""
        self.path = path
        self._shown = shown
        self._warn = warn
        self._file: BinaryIO | None = None
        self._table = Table(())
        self._offset = self._checksum = 0
        self._is_in_long_line = False
        self._left: dict[Key, tuple[Ad, Ad] | None] = {}
        self._renewed: list[int] = []
        self._queued: list[Key] = []

    @property
    def has_changes(self) -> bool:
        return bool(self._left or self._queued)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def read(self) -> None:
        """Only when all changes have been taken. Raises OSError."""
        is_intact = self._file is not None and checksum(self._file, self._offset) == self._checksum
        status = os.stat(self.path)
        if self._file and is_intact:
            # The schedd ends a log before it puts the compacted one in its place.
            self._play(self._file)
        if not (self._file and is_intact and os.path.samestat(status, os.fstat(self._file.fileno()))):
            self._begin_again()
        table = self._table
        self._left |= table.left
        self._renewed = sorted(cluster for cluster, proc in table.changed if proc == CLUSTER_AD)
        table.changed.update((c, proc) for c in self._renewed for proc in table.clusters.get(c, ()))
        present = (key for key in table.changed if key[1] != CLUSTER_AD and table.ad(key) is not None)
        self._queued = sorted(present, reverse=True)
        self._shown.difference_update(self._left)
        self._shown.update(self._queued)
        table.changed, table.left = set(), {}

    def _begin_again(self) -> None:
        file = open_plain(self.path)
        if os.fstat(file.fileno()).st_size == 0 and self._shown:  # a schedd's log always has a header
            file.close()
            return
        self.close()
        old, new = self._table, Table(self._shown)
        self._file, self._table, self._offset, self._is_in_long_line = file, new, 0, False
        self._play(file)
        new.shown = None
        new.changed = {key for key in new.changed if key in old.changed or new.ad(key) != old.ad(key)}
        new.left = {key: last for key, last in (old.left | new.left).items() if new.ad(key) is None}
        self._left = {key: None for key in self._shown if new.ad(key) is None}

    def _play(self, file: BinaryIO) -> None:
        """Up to the last whole line that is there now."""
        size, table = os.fstat(file.fileno()).st_size, self._table
        while self._offset < size:
            data = read_at(file, self._offset, min(LARGEST_AD, size - self._offset))
            start = data.find(b"\n") + 1 if self._is_in_long_line else 0
            if end := data.rfind(b"\n") + 1:
                table.play(text_of(data[start:end]).split("\n")[:-1])
                self._is_in_long_line = False
            elif len(data) < LARGEST_AD:
                break
            elif not self._is_in_long_line:
                self._is_in_long_line = True
                table.line_number += 1
                table.bad_lines.append(table.line_number)
            self._offset += end or len(data)
        self._checksum = checksum(file, self._offset)
        if table.bad_lines:
            more = f", and so are {len(table.bad_lines) - 1:,} more" if len(table.bad_lines) > 1 else ""
            self._warn(f"{self.path}:{table.bad_lines[0]}: a malformed or overlong record is left out{more}")
            table.bad_lines = []

    def take(self) -> tuple[Jobs, list[int], Jobs]:
        """A part of the changes: jobs that left, renewed clusters, and jobs that are new or changed."""
        left, queued = _Gathering(), _Gathering()
        while self._left and left.size < BATCH_BYTES:
            key, last = self._left.popitem()
            if last is None or not left.add(key, {}, last[0] | last[1]):
                left.entries.append(Entry(*key, None))
                left.size += 30
        if self._left:
            return left.jobs(), [], queued.jobs()
        while self._queued and queued.size < BATCH_BYTES:
            cluster, proc = self._queued.pop()
            ads = self._table.clusters[cluster]
            if not queued.add((cluster, proc), ads.get(CLUSTER_AD, {}), ads[proc]):
                self._warn(
                    f"{self.path}: job {cluster}.{proc} is left out: its ad passes {LARGEST_AD >> 20} MB"
                )
        renewed, self._renewed = self._renewed, []
        return left.jobs(), renewed, queued.jobs()


class _Gathering:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.size = 0
        self._bases: dict[int, str] = {}
        self._last_base: tuple[Ad, str] = ({}, "{}")

    def add(self, key: Key, base: Ad, own: Ad) -> bool:
        """False if it is too large."""
        members = [respelled(m, base[name][0])[1] if name in base else m[1] for name, m in own.items()]
        if "clusterid" not in base and "clusterid" not in own:
            members.append(f'"ClusterId":{key[0]}')
        text = "{" + ",".join(members) + "}"
        if base is not self._last_base[0]:
            self._last_base = base, "{" + ",".join(member[1] for member in base.values()) + "}"
        base_text = self._last_base[1]
        if len(text) + len(base_text) > LARGEST_AD:
            return False
        self.size += len(text) + (0 if key[0] in self._bases else len(base_text))
        self._bases[key[0]] = base_text
        self.entries.append(Entry(*key, text))
        return True

    def jobs(self) -> Jobs:
        return jobs_of(self._bases, self.entries)
