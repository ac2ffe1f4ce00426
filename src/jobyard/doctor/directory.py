"""Checks the yard's directory and the disk under it."""

from __future__ import annotations

import os
import re
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path

from jobyard.client.results import Finding
from jobyard.units import MEGABYTE, format_megabytes
from jobyard.yard import Yard

from .findings import error, ok, warning

_NETWORK_KINDS = re.compile(
    r"nfs\d?|lustre|gpfs|beegfs|panfs|wekafs|afs|ceph|cifs|smb3|9p|fuse\.(sshfs|glusterfs|ceph-fuse|rclone|s3fs)"
)
_ELSEWHERE = "set JOBYARD_HOME to a directory of your own that is for jobyard alone"
_FULL_BYTES, _LOW_BYTES = 1 << 20, 100 << 20
_FEW_INODES = 1000


def nearest_existing(yard: Yard) -> str:
    return next(str(path) for path in (Path(yard.home), *Path(yard.home).parents) if os.path.lexists(path))


def check_directory(yard: Yard) -> Iterator[Finding]:
    home, existing = yard.home, nearest_existing(yard)
    if not os.path.isdir(existing):
        yield error("directory", f"{existing} is not a directory", _ELSEWHERE)
        return
    status = os.stat(existing)
    if yard.is_shared:
        yield _shared(yard, status)
    elif existing == home and status.st_uid != os.geteuid():
        yield error("directory", f"the yard {home} belongs to another user", _ELSEWHERE)
    elif not os.access(existing, os.W_OK | os.X_OK):
        remedy = f"make it writable, or {_ELSEWHERE}"
        yield error("directory", f"{existing} cannot be written to", remedy)
    elif existing != home:
        yield ok("directory", f"{home} does not exist yet; the first command makes it")
    elif status.st_mode & 0o077:
        yield _open_to_others(yard, stat.S_IMODE(status.st_mode))
    else:
        yield ok("directory", f"{home} is yours, private and writable")
    if _NETWORK_KINDS.fullmatch(kind := file_system_of(existing)):
        yield warning(
            "directory",
            f"{home} is on a network file system ({kind}), where commits are slow and locks may fail",
            "set JOBYARD_HOME to a directory on a local disk, or use this yard from one host only",
        )


def _shared(yard: Yard, status: os.stat_result) -> Finding:
    if status.st_uid != 0 or status.st_mode & 0o022:
        return error(
            "directory", f"users other than root can change {yard.home}", "give it to root, with mode 755"
        )
    rest = "; root's `jobyard doctor` also checks its store and configuration" if os.geteuid() else ""
    return ok("directory", f"{yard.home} is a shared yard{rest}")


def _open_to_others(yard: Yard, mode: int) -> Finding:
    message = f"{yard.home} is open to other users (mode {mode:o}), and a yard holds its jobs' environments"
    remedy = f"run `chmod 700 {shlex.quote(yard.home)}`"
    if os.path.exists(yard.start_lock) or set(os.listdir(yard.home)) <= {"config.toml", "lost+found"}:
        return warning("directory", message, remedy)
    return error("directory", f"{message}; it has other files, so jobyard will not close it", _ELSEWHERE)


def file_system_of(path: str, mounts: Path = Path("/proc/self/mounts")) -> str:
    """Its type, or nothing where the system does not say."""
    try:
        table = os.fsdecode(mounts.read_bytes())
    except OSError:
        return ""
    kinds = {}
    for line in filter(None, table.split("\n")):
        _, place, kind, *_ = line.split(" ")
        kinds[Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), place))] = kind
    real = Path(os.path.realpath(path))
    return next((kinds[place] for place in (real, *real.parents) if place in kinds), "")


def check_space(yard: Yard) -> Iterator[Finding]:
    disk = os.statvfs(nearest_existing(yard))
    if not disk.f_blocks:
        yield ok("space", "its file system does not say how much is free")
        return
    free = disk.f_bavail * disk.f_frsize
    where = f"the disk that holds {yard.home}"
    amount = format_megabytes(free // MEGABYTE)
    remedy = f"delete files on that disk, such as old jobs' output in {yard.output}; the yard then carries on"
    if free < _FULL_BYTES:
        yield error("space", f"{where} is full", remedy)
    elif disk.f_files and not disk.f_favail:
        yield error("space", f"{where} has no inodes left, so no file can be made", remedy)
    elif free < _LOW_BYTES:
        yield warning("space", f"{where} has only {amount} free", remedy)
    elif disk.f_files and disk.f_favail < _FEW_INODES:
        yield warning("space", f"{where} has only {disk.f_favail} inodes left", remedy)
    else:
        yield ok("space", f"{amount} free")
