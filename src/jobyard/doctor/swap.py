"""Puts a salvaged store in the place of a damaged one, so that a kill at any moment loses nothing.

The new store is built in the directory that is to keep the damaged files. Moving store.db there is the point
of no return: before it the yard is untouched, and after it no manager starts until the swap is finished.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import shutil
import time
from pathlib import Path

from jobyard.yard import Yard

from .report import SalvageReport

_PREFIX = "damaged-"
_DRAFT = "salvaged.db"
_REPORT = "report.json"


class Swap:
    def __init__(self, yard: Yard, directory: Path) -> None:
        self.directory = directory
        self.draft = directory / _DRAFT
        self._store = Path(yard.store)
        self._damaged = directory / self._store.name

    @classmethod
    def begin(cls, yard: Yard) -> Swap:
        stem = _PREFIX + time.strftime("%Y%m%d-%H%M%S")
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        directory = next(path for name in names if not (path := Path(yard.home, name)).exists())
        directory.mkdir(0o700)
        return cls(yard, directory)

    @classmethod
    def interrupted(cls, yard: Yard) -> list[Swap]:
        return [cls(yard, draft.parent) for draft in sorted(Path(yard.home).glob(f"{_PREFIX}*/{_DRAFT}"))]

    @property
    def is_half_done(self) -> bool:
        return self._damaged.exists() and not self._store.exists()

    def abandon(self) -> None:
        """Does nothing once a damaged file has been moved."""
        if not self._damaged.exists():
            shutil.rmtree(self.directory, ignore_errors=True)

    def commit(self, report: SalvageReport) -> None:
        (self.directory / _REPORT).write_text(json.dumps(report, indent=2) + "\n")
        self.draft.chmod(0o600)
        _sync(self.draft, self.directory / _REPORT, self.directory, self._store.parent)
        try:
            self._store.rename(self._damaged)
        except FileNotFoundError:
            self._damaged.touch(0o600)

    def finish(self) -> SalvageReport:
        _sync(self.directory, self._store.parent)
        for suffix in ("-wal", "-shm"):
            with contextlib.suppress(FileNotFoundError):
                os.rename(f"{self._store}{suffix}", f"{self._damaged}{suffix}")
        # The old log must be gone for good first, or SQLite would apply it to the new store.
        _sync(self.directory, self._store.parent)
        self.draft.rename(self._store)
        _sync(self._store.parent, self.directory)
        report: SalvageReport = json.loads((self.directory / _REPORT).read_text())
        return report


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
