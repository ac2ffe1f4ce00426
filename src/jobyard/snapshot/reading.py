"""`jobyard.Snapshot`: reads a snapshot from Python."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import tempfile
import weakref
from collections.abc import Callable, Generator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO, Self

from jobyard import clock
from jobyard.client.queries import QueryClient
from jobyard.client.results import Event
from jobyard.errors import InputError

from .browse.opening import Opened
from .manifest import Entry as ManifestEntry
from .manifest import Manifest
from .manifest import Problem as ManifestProblem
from .scratch import removed_afterwards

__all__ = ["Manifest", "ManifestEntry", "ManifestProblem", "Snapshot"]


class Snapshot(QueryClient):
    """An archive or a directory that `jobyard snapshot` or pbs_snapshot wrote. Use it in a `with` block.

    It is unpacked under TMPDIR until it is closed. Jobs are looked up as with `Client`, where `source` is one
    of `systems`: by default, the first that has jobs. Time stands still at `taken_at`.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, on_warning: Callable[[str], None] | None = None
    ) -> None:
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(
                removed_afterwards(Path(tempfile.mkdtemp(prefix="jobyard-")).absolute())
            )
            self._opened = Opened(Path(path), folder, whole=True)
            stack.enter_context(self._opened.served())
            self._close = weakref.finalize(self, stack.pop_all().close)
        super().__init__(folder, on_warning=on_warning)
        self._client = self._opened.client(on_warning)
        self._transport = self._client._transport

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        """Removes what was unpacked."""
        self._close()

    @property
    def manifest(self) -> Manifest | None:
        """None for one that pbs_snapshot wrote."""
        return self._opened.contents.manifest

    @property
    def systems(self) -> list[str]:
        """Those of "jobyard", "pbs", "htcondor" and "slurm" that it has."""
        return [system.name for system in self._opened.systems.present]

    @property
    def taken_at(self) -> datetime:
        return datetime.fromtimestamp(self._opened.contents.taken_at, UTC)

    def _root(self) -> Path:
        if not self._close.alive:
            raise InputError("the snapshot is closed")
        return self._opened.contents.root

    def files(self, pattern: str = "*") -> list[str]:
        """Their names below the top folder, in order. In the pattern, * matches / too."""
        root = self._root()
        names = (str(file.relative_to(root)) for file in root.rglob("*") if file.is_file())
        return sorted(name for name in names if fnmatch.fnmatchcase(name, pattern))

    def open(self, name: str) -> BinaryIO:
        """One of `files`. Raises InputError if there is none of that name."""
        path = self._root() / name
        if name.startswith("/") or ".." in name.split("/") or not os.path.isfile(path):
            raise InputError(f"the snapshot has no file {name!r:.200}\n  files() lists those that it has")
        return open(path, "rb")

    def read(self, name: str) -> bytes:
        """All of one of `files`."""
        with self.open(name) as file:
            return file.read()

    def events(
        self,
        *ids: int | str,
        after: str | None = None,
        since: float | str | datetime | timedelta | None = None,
        where: str | None = None,
        source: str | None = None,
    ) -> Generator[Event]:
        """Events in order. `after` is an event's cursor."""
        name = self._opened.systems.usual.source if source is None else source
        before = clock.stopped_at.set(self._opened.contents.taken_at)
        try:
            return self._client.events(*ids, after=after, since=since, where=where, source=name)
        finally:
            clock.stopped_at.reset(before)
