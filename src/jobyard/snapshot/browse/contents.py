"""An unpacked snapshot. Anyone may have written its files, so only they are read, and with limits."""

from __future__ import annotations

import contextlib
import functools
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from jobyard.errors import InputError
from jobyard.model.events import seconds_of
from jobyard.model.usage import LAST_TIME

from ..manifest import Manifest
from ..unpacking import unpack

LONGEST_RECORD = 64 << 20
MOST_JOBS = 2_000_000
"""Of a PBS or a Slurm, whose arrays may be given as ranges."""

_CHUNK = 1 << 20
_MOST_GROWTH = 200
_BROWSED = re.compile(
    r"(?:^|/)(?:manifest\.json|ctime|pbs\.conf|jobyard/(?!logs/).*|job/qstat_\w*f\w*\.out|node/pbsnodes_a?v?a?\.out"
    r"|server_(?:priv/accounting|logs)/[^/]*|htcondor/(?:condor_\w+_long\.out|(?:spool|event_log)/.*)"
    r"|slurm/(?:scontrol_show_(?:job|node)\.out|sacct\.out|jobcomp\.txt))$"
)


class Contents:
    def __init__(self, source: Path, folder: Path, warn: Callable[[str], None], whole: bool) -> None:
        """Unless it is wanted `whole`, only the files that tell of jobs are unpacked."""
        self.source, self.warn = source, warn
        self.root = unpack(source, folder, None if whole else lambda name: bool(_BROWSED.search(name))).root
        self.manifest = Manifest.read(self.root)
        if not (self.manifest or any(map(self.has, ("ctime", "pbs.conf", "job", "server_priv")))):
            raise InputError(
                f"{source} is not a snapshot: it has no manifest.json, and none of PBS's files\n"
                "  give a file that `jobyard snapshot` or pbs_snapshot wrote"
            )
        self.taken_at = self._taken_at()
        offset = self.manifest and self.manifest.utc_offset
        self.utc_offset = offset if type(offset) is int and abs(offset) < 86400 else None

    def _taken_at(self) -> float:
        with contextlib.suppress(ValueError, TypeError, OSError, OverflowError):
            stamp = self.manifest.taken_at if self.manifest else None
            moment = seconds_of(stamp) if stamp else float((self.root / "ctime").read_bytes()[:40])
            if 0 < moment < LAST_TIME:
                return moment
        times = (file.stat().st_mtime for file in self.root.rglob("*") if file.is_file())
        return min(max(times, default=1.0), LAST_TIME)

    def has(self, name: str) -> bool:
        return (self.root / name).exists()

    def names_in(self, directory: str) -> list[str]:
        return sorted(
            f"{directory}/{file.name}" for file in (self.root / directory).glob("*") if file.is_file()
        )

    @functools.cached_property
    def _statuses(self) -> dict[str, str]:
        return {str(entry.path): entry.status for entry in self.manifest.entries} if self.manifest else {}

    def is_whole(self, name: str) -> bool:
        """Whether a command's output is there and has all that it had to say, even if that is nothing."""
        if name in self._statuses:
            return self._statuses[name] == "ok"
        return (self.root / name).is_file() and (self.root / name).stat().st_size > 0

    def pieces(self, name: str, end: bytes = b"\n") -> Iterator[bytes]:
        """Whole records, each with its `end`, about a megabyte at a time. None if there is no such file."""
        path = self.root / name
        if not path.is_file():
            return
        rest, room = b"", LONGEST_RECORD + _MOST_GROWTH * path.stat().st_size
        try:
            with gzip.open(path) if name.endswith(".gz") else open(path, "rb") as file:
                while chunk := file.read(_CHUNK):
                    whole, found, rest = (rest + chunk).rpartition(end)
                    room -= len(chunk)
                    if len(rest) > LONGEST_RECORD or room < 0:
                        self.warn(f"{name} is read only in part: it is beyond the limits of size")
                        return
                    if found:
                        yield whole + found
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.warn(f"{name} is damaged, and is read only in part")
        if rest.strip():
            yield rest.rstrip(b"\n") + end

    def lines(self, name: str) -> Iterator[str]:
        for piece in self.pieces(name):
            yield from piece.decode("utf-8", "surrogateescape").split("\n")[:-1]
