"""Finds the whole events in a user log, while it is still being written."""

from __future__ import annotations

import contextlib
import os
import time

from jobyard.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from jobyard.logs.parse import Damage, Logged

_LOG_SECONDS = 15.0


class LogReader:
    def __init__(self, path: str, offset: int = 0) -> None:
        self.damage: list[Damage] = []
        """What was skipped so far."""
        self._path = path
        self._offset = offset
        self._file_id: tuple[int, int] | None = None

    def new_events(self) -> Iterator[Logged]:
        """Those that are complete since the last call. Raises OSError."""
        return (event for event, _ in self.new_events_with_text())

    def new_events_with_text(self) -> Iterator[tuple[Logged, bytes]]:
        from jobyard.logs.parse import LARGEST_EVENT, Damage, parse

        # Opened each time, which is what makes a network file system look for new data.
        with open(self._path, "rb") as file:
            facts = os.fstat(file.fileno())
            if facts.st_size < self._offset or self._file_id not in (None, (facts.st_dev, facts.st_ino)):
                self._offset = 0
            self._file_id = facts.st_dev, facts.st_ino
            self._refuse_other_files(file.read(1))
            consumed = 1
            while consumed:
                origin = file.seek(self._offset)
                data = file.read(2 * LARGEST_EVENT)
                found, consumed = parse(data, origin, facts.st_mtime)
                for item in found:
                    start, self._offset = self._offset, item.end
                    if isinstance(item, Damage):
                        self.damage.append(item)
                    else:
                        yield item, data[start - origin : item.end - origin]

    def _refuse_other_files(self, first: bytes) -> None:
        """In them no job would be found, and all would seem done."""
        if first.strip(b"0123456789.<{\xef\0\r\n"):
            raise InputError(
                f"{self._path} is not a user log\n  name the file that `log` names in the submit file"
            )


def can_write(path: str) -> bool:
    if os.path.exists(path):
        return os.path.isfile(path) and os.access(path, os.W_OK)
    return os.access(os.path.dirname(path), os.W_OK)


def await_job(reader: LogReader, cluster: int | None, proc: int) -> None:
    """Gives the log a while to show a new event of this job."""
    deadline = time.monotonic() + _LOG_SECONDS
    with contextlib.suppress(InputError):  # a file that holds other text too
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if any((event.cluster, event.proc) == (cluster, proc) for event in reader.new_events()):
                    return
            time.sleep(0.02)
