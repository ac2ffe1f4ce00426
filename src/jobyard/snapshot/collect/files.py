"""Lists directories and copies files, whatever lies there: links, pipes, devices, cores, growing logs."""

from __future__ import annotations

import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from jobyard.units import format_megabytes

from ..manifest import Status
from ..secrets import A_KEY, HEAD, Secrets, is_named_as_a_key, why_withheld
from .table import File, Row, Skipped, Tree

MOST_FILES = 50_000
"""In one tree."""
_MOST_DEPTH = 16
_CHUNK = 1 << 20


class Room:
    """Copies may fill under half of the free space, since cleaning and packing need as much again."""

    def __init__(self, folder: Path) -> None:
        self._left = int(shutil.disk_usage(folder).free * 0.45)
        self._lock = threading.Lock()

    def take(self, size: int) -> int:
        """A large file gets at most half of what is left, so that it crowds out no small one."""
        with self._lock:
            granted = min(size, self._left // 2)
            self._left -= granted
            return granted


def why_unreadable(error: OSError, is_optional: bool) -> tuple[Status, str]:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "absent" if is_optional else "skipped", "it does not exist"
    if isinstance(error, PermissionError):
        return "skipped", "permission denied"
    return "failed", error.strerror or str(error)


def copy(
    row: File, target: Path, room: Room, secrets: Secrets, beat: Callable[[], None]
) -> tuple[Status, str]:
    # Opening a device may have effects, and opening a pipe may block.
    if not stat.S_ISREG(os.stat(row.source).st_mode):
        return "withheld", "not a regular file"
    names = (row.source.name, row.source.resolve().name)
    if any(map(is_named_as_a_key, names)):
        secrets.learn_from(row.source)
        return "withheld", A_KEY
    with open(os.open(row.source, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as source:
        found = os.fstat(source.fileno())
        head = source.read(HEAD)
        if reason := why_withheld(names[0], head) or why_withheld(names[1], head):
            return "withheld", reason
        wanted = min(found.st_size, row.limit)
        granted = room.take(wanted)
        cause = f"it is over {_size(row.limit)}" if granted == wanted else "TMPDIR has too little room"
        is_cut = granted < found.st_size
        if is_cut and (b"\0" in head or not granted):
            return "skipped", cause
        if is_cut:
            source.seek(found.st_size - granted)
            head = source.read(min(granted, _CHUNK)).partition(b"\n")[2]
        with open(target, "wb") as copied:
            copied.write(head)
            # The kernel's own files claim to be empty.
            end = found.st_size or row.limit
            while (left := end - source.tell()) > 0 and (chunk := source.read(min(left, _CHUNK))):
                copied.write(chunk)
                beat()
            if not is_cut and found.st_size and os.fstat(source.fileno()).st_size > end:
                copied.write(source.readline(_CHUNK))  # the line that was being written
    os.utime(target, (found.st_mtime, found.st_mtime))
    return ("truncated", f"{cause}, so only its end is kept") if is_cut else ("ok", "")


def _size(size: int) -> str:
    return format_megabytes(size / (1 << 20))


def walk(tree: Tree, beat: Callable[[], None]) -> Iterator[Row]:
    """Raises OSError if the top cannot be listed."""
    top = tree.source.resolve()
    pending, count = [(tree.path, tree.source, 0)], 0
    while pending:
        place, directory, depth = pending.pop()
        try:
            with os.scandir(directory) as listing:
                children = sorted(listing, key=lambda child: child.name)
        except OSError as error:
            if not depth:
                raise
            status, reason = why_unreadable(error, is_optional=True)
            yield Skipped(place, reason, status)
            continue
        for child in children:
            beat()
            path = f"{place}/{child.name}"
            if not depth and child.name in tree.without:
                continue
            if not child.is_dir(follow_symlinks=False):
                if row := _row_for(tree, top, path, Path(child.path)):
                    count += 1
                    yield row
            elif is_named_as_a_key(child.name):
                yield Skipped(path, A_KEY, "withheld")
            elif depth >= _MOST_DEPTH:
                yield Skipped(path, f"over {_MOST_DEPTH} directories deep")
            elif tree.recursive:
                pending.append((path, Path(child.path), depth + 1))
            if count >= MOST_FILES:
                yield Skipped(tree.path, f"it has over {MOST_FILES:,} files, and the rest are left out")
                return


def _row_for(tree: Tree, top: Path, path: str, source: Path) -> Row | None:
    try:
        found = source.lstat()
        modified_at = source.stat().st_mtime if source.exists() else found.st_mtime
    except OSError as error:
        status, reason = why_unreadable(error, is_optional=True)
        return Skipped(path, reason, status)
    if tree.wanted and not tree.wanted(source, modified_at):
        return None
    # Whoever can write to the directory could otherwise have root pack any file.
    if stat.S_ISLNK(found.st_mode) and not Path(os.path.realpath(source)).is_relative_to(top):
        return Skipped(path, "a link that leads outside its directory", "withheld")
    return File(path, source, tree.limit, optional=True)
