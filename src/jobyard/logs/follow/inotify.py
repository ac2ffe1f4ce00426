"""Change notification for directories. It only shortens delays: where it fails, polling finds the change."""

import contextlib
import os
import struct
from collections.abc import Iterator
from typing import Any

_MODIFY, _ATTRIB = 0x2, 0x4
_MOVED_FROM, _MOVED_TO, _CREATE, _DELETE, _DELETE_SELF, _MOVE_SELF = 0x40, 0x80, 0x100, 0x200, 0x400, 0x800
_OVERFLOW, _ONLY_DIRECTORY = 0x4000, 0x1000000
_ENTRIES = _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_WATCHED = _MODIFY | _ATTRIB | _ENTRIES | _DELETE_SELF | _MOVE_SELF | _ONLY_DIRECTORY
_EVENT = struct.Struct("iIII")


def _most_watches() -> int:
    """The limit is per user, so most of it is left to other programs."""
    try:
        with open("/proc/sys/fs/inotify/max_user_watches") as limit:
            return int(limit.read()) // 4
    except (OSError, ValueError):
        return 2048


class Inotify:
    def __init__(self, is_wanted: bool) -> None:
        self.descriptor = -1
        self.has_overflowed = False
        self._most = _most_watches()
        self._library: Any = None
        self._directories: dict[int, set[str]] = {}
        self._watches: dict[str, int] = {}
        if is_wanted:
            with contextlib.suppress(ImportError, AttributeError, OSError):  # no ctypes, or not Linux
                import ctypes

                self._library = ctypes.CDLL(None)
                self.descriptor = self._library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, directory: str) -> None:
        if self.descriptor < 0 or (directory not in self._watches and len(self._watches) >= self._most):
            return
        watch = self._library.inotify_add_watch(self.descriptor, os.fsencode(directory), _WATCHED)
        if watch != self._watches.get(directory):
            self.unwatch(directory)
            if watch >= 0:
                self._watches[directory] = watch
                self._directories.setdefault(watch, set()).add(directory)

    def unwatch(self, directory: str) -> None:
        if (watch := self._watches.pop(directory, None)) is not None:
            self._directories[watch].discard(directory)
            if not self._directories[watch]:
                del self._directories[watch]
                self._library.inotify_rm_watch(self.descriptor, watch)

    def changes(self) -> Iterator[tuple[str, str, bool]]:
        """Each one's directory and name, and whether the directory's entries changed."""
        try:
            data = os.read(self.descriptor, 1 << 18) if self.descriptor >= 0 else b""
        except BlockingIOError:
            return
        at = 0
        while at < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, at)
            at += _EVENT.size + length
            name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
            self.has_overflowed |= bool(mask & _OVERFLOW)
            for directory in self._directories.get(watch, ()):
                yield directory, name, bool(mask & _ENTRIES) or not name

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
            self.descriptor = -1
