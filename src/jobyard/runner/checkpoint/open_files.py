"""Finds the files that processes hold open for writing."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator

from .plan import OpenFiles

# These look like regular files. Those under /dev/shm really are.
_KERNELS_OWN = ("/proc/", "/sys/", "/dev/mqueue/", "/dev/hugepages/")


def find_open_files(processes: list[str]) -> OpenFiles:
    """`processes` are directories of a /proc. One that exits meanwhile is passed over."""
    outputs: set[str] = set()
    state: set[str] = set()
    for process in processes:
        with contextlib.suppress(OSError):
            for path, is_appended_to in _written(process):
                (outputs if is_appended_to else state).add(path)
            state.update(_mapped(process))
    return OpenFiles(sorted(outputs - state), sorted(state))


def _written(process: str) -> Iterator[tuple[str, bool]]:
    for number in os.listdir(f"{process}/fd"):
        link = f"{process}/fd/{number}"
        with contextlib.suppress(OSError, IndexError):  # it was closed
            if os.lstat(link).st_mode & stat.S_IWUSR and (path := _named_file(link)):
                size = os.stat(link).st_size
                with open(f"{process}/fdinfo/{number}", "rb") as file:
                    words = file.read(256).split()
                position, flags = int(words[1]), int(words[3], 8)
                # The size was read first, so a file that grows meanwhile still counts as written at its end.
                is_at_end = flags & os.O_ACCMODE == os.O_WRONLY and position >= size
                yield path, bool(flags & os.O_APPEND) or is_at_end


def _mapped(process: str) -> Iterator[str]:
    with open(f"{process}/maps", "rb") as maps:
        shared = [line.split()[0] for line in maps if line.split(None, 2)[1][1::2] == b"ws"]
    for addresses in shared:
        start, end = (int(address, 16) for address in addresses.split(b"-"))
        with contextlib.suppress(OSError):
            if path := _named_file(f"{process}/map_files/{start:x}-{end:x}"):
                yield path


def _named_file(link: str) -> str | None:
    """None too for a deleted file, which CRIU saves itself."""
    path = os.readlink(link)
    if not path.startswith("/") or path.startswith(_KERNELS_OWN):
        return None
    held = os.stat(link)
    return path if stat.S_ISREG(held.st_mode) and os.path.samestat(held, os.stat(path)) else None
