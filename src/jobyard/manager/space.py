"""Keeps a little disk space back, so that results can still be recorded when the disk fills."""

from __future__ import annotations

import contextlib
import os

from jobyard.store.database import DiskFullError, disk_message
from jobyard.yard import Yard, size_of

_LARGEST_RESERVE = 4 << 20
_LEAST_FREE = 128 << 10


class Space:
    def __init__(self, yard: Yard) -> None:
        self._yard = yard
        disk = os.statvfs(yard.home)
        self.reserve_bytes = min(_LARGEST_RESERVE, disk.f_blocks * disk.f_frsize // 16 or _LARGEST_RESERVE)
        self.is_full = size_of(yard.reserve) < self.reserve_bytes
        self.check()

    def check(self) -> None:
        disk = os.statvfs(self._yard.home)
        # Some file systems report no sizes at all.
        free = disk.f_bavail * disk.f_frsize if disk.f_blocks else 2 * _LARGEST_RESERVE
        if free < _LEAST_FREE or (disk.f_files and not disk.f_favail):
            self.give_up_reserve()
        elif self.is_full and free > self.reserve_bytes + 2 * _LEAST_FREE:
            try:
                with open(self._yard.reserve, "wb") as file:
                    file.write(os.urandom(self.reserve_bytes))  # zeros would take no space if compressed
                self.is_full = False
            except OSError:
                self.give_up_reserve()

    def give_up_reserve(self) -> None:
        self.is_full = True
        with contextlib.suppress(OSError):
            os.truncate(self._yard.reserve, 0)

    def refuse_if_full(self) -> None:
        if self.is_full:
            raise DiskFullError(disk_message(self._yard.home, "is full or over quota, so no job was queued"))
