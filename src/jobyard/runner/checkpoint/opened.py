"""The files that a transparent job has opened, which nothing declared.

Such a file is seen only once the job has it open, and may have been written by then. Whether it was there at
a checkpoint, and how long, is told by the census taken then, or else by the time of its birth.
"""

from __future__ import annotations

import contextlib
import os
import stat
import struct
from collections import deque

from .finding import Scope, status_of
from .manifest import OUTPUT, STATE, Manifest
from .plan import OpenFiles
from .restoring import cut

Opened = dict[str, str]
"""The kind of each, by name."""

_LARGEST_CENSUS = 5000
_STATX_BTIME, _STATX_SIZE, _BTIME_OFFSET, _AT_FDCWD = 0x800, 256, 80, -100


def news(known: Opened, files: OpenFiles, scope: Scope) -> Opened:
    """What was once state stays state."""
    kinds = {**dict.fromkeys(files.outputs, OUTPUT), **dict.fromkeys(files.state, STATE)}
    named = {scope.name(path): kind for path, kind in kinds.items() if scope.may_touch(path)}
    return {name: kind for name, kind in named.items() if known.get(name) not in (kind, STATE)}


def take_census(scope: Scope) -> dict[str, int]:
    """The sizes of the files nearest the top of a shared directory. "DIRECTORY/" marks a whole listing."""
    census: dict[str, int] = {}
    pending = deque([] if scope.is_sandbox else [""])
    while pending and len(census) < _LARGEST_CENSUS:
        prefix = pending.popleft()
        with contextlib.suppress(OSError), os.scandir(scope.path(prefix)) as entries:
            for entry in entries:
                if len(census) >= _LARGEST_CENSUS:
                    return census
                census[prefix + entry.name] = entry.stat(follow_symlinks=False).st_size
                if entry.is_dir(follow_symlinks=False) and not scope.is_barred(entry.path):
                    pending.append(f"{prefix}{entry.name}/")
            census[prefix or "./"] = 0
    return census


def take_back(opened: Opened, manifest: Manifest, scope: Scope) -> list[str]:
    """Undoes the job's work on files that it first opened after `manifest`. Returns where it cannot."""
    beyond_help = []
    for name in sorted(opened.keys() - {entry.name for entry in manifest.entries}):
        path = scope.path(name)
        status = status_of(path)
        if not status or not stat.S_ISREG(status.st_mode) or scope.is_scratch(name):
            continue
        was_there = name in manifest.census
        if was_there and opened[name] == OUTPUT:
            cut(path, manifest.census[name])
        elif not was_there and (_was_absent(name, manifest.census) or _birth(path) > manifest.time):
            os.unlink(path)
        else:
            beyond_help.append(name)
    return beyond_help


def _was_absent(name: str, census: dict[str, int]) -> bool:
    while name not in census and name.strip("/"):
        name = os.path.dirname(name)
        if f"{name or '.'}/" in census:
            return True
    return False


def _birth(path: str) -> float:
    """0 if the system does not tell."""
    with contextlib.suppress(ImportError, AttributeError):
        import ctypes

        answer = ctypes.create_string_buffer(_STATX_SIZE)
        failed = ctypes.CDLL(None).statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, answer)
        if not failed and struct.unpack_from("I", answer)[0] & _STATX_BTIME:
            seconds, nanoseconds = struct.unpack_from("qI", answer, _BTIME_OFFSET)
            return float(seconds + nanoseconds / 1e9)
    return 0.0
