"""What the tables of HTCondor, Slurm and the host share: daemons' processes, and their rotated logs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from .table import LOG_LIMIT, File, Later, Row

DAEMON = re.compile(r"(?:pbs_|condor_)[\w.]+|slurm(?:ctld|d|dbd|stepd|restd|scriptd)|sackd|munged")
"""The batch systems' programs. The kernel cuts a process's name to 15 characters."""
FROZEN = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


def batch_processes() -> list[psutil.Process]:
    """Those of any batch system on this host, with PBS's database and jobyard's own."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE and _is_batch_process(process):
                found.append(process)
    return found


def _is_batch_process(process: psutil.Process) -> bool:
    name = process.name()
    if name == "postgres":
        return any("pbs" in word for word in process.cmdline())
    if name.startswith("python"):
        return any(word == "jobyard" or "from jobyard." in word for word in process.cmdline()[:9])
    return name == "jobyard" or bool(DAEMON.fullmatch(name))


def rotated(places: Mapping[str, Path], since: float, latest_always: bool = False) -> Iterator[Row]:
    """Rows for each log and its rotations, which are the files beside it whose names begin with its own.

    `places` maps a place in the snapshot to a log, whose name may have `*`. A rotation keeps its suffix.
    """
    for directory in dict.fromkeys(log.parent for log in places.values()):
        own = {place: log.name for place, log in places.items() if log.parent == directory}
        yield Later(next(iter(own)), _Listing(directory, own, since, latest_always))


class _Listing:
    def __init__(self, directory: Path, names: Mapping[str, str], since: float, latest_always: bool) -> None:
        self._directory, self._names = directory, names
        self._since, self._latest_always = since, latest_always

    def __call__(self) -> Iterator[Row]:
        try:
            entries = sorted(os.scandir(self._directory), key=lambda entry: entry.name)
        except FileNotFoundError:
            return
        for entry in entries:
            for place, name in self._names.items():
                head = re.match(".*".join(map(re.escape, name.split("*"))), entry.name)
                if head and self._is_wanted(entry, is_latest=entry.name == name):
                    stem = place.rpartition("/")[0] + "/" + head[0] if "*" in name else place
                    yield File(stem + entry.name[head.end() :], Path(entry.path), LOG_LIMIT, optional=True)
                    break

    def _is_wanted(self, entry: os.DirEntry[str], is_latest: bool) -> bool:
        # Whoever can write to the directory could link a rotation's name to a file that only root can read.
        if entry.is_symlink() and not is_latest:
            return False
        try:
            is_recent = entry.stat().st_mtime >= self._since
        except OSError:
            return True  # the copy says why it cannot be had
        return entry.is_file() and (is_recent or (is_latest and self._latest_always))
