"""Finds the whole events in a text user log, while it is still being written."""

from __future__ import annotations

import os
import re
import time

from jobyard.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

SUBMIT, EXECUTE, EVICT, TERMINATE, ABORT = 0, 1, 4, 5, 9
SUSPEND, CONTINUE, HOLD, RELEASE, CLUSTER_SUBMIT, CLUSTER_REMOVE = 10, 11, 12, 13, 35, 36

# A look-ahead, because a head that is cut short can take the first digits of the next for its own.
_HEAD = re.compile(
    r"(?=([0-9]{3}) \(([0-9]{1,10})\.(-?[0-9]{1,10})\.(-?[0-9]{1,10})\) "
    r"(?:([0-9]{4})-)?([0-9]{2})[-/]([0-9]{2})[ T]([0-9]{2}):([0-9]{2}):([0-9]{2})[.0-9]*(Z?))"
)
_END = re.compile(rb"\.\.\.\r?\n")


class Event:
    def __init__(self, head: re.Match[str]) -> None:
        self._head = head
        self.type, self.cluster, self.proc, self.subproc = map(int, head.group(1, 2, 3, 4))
        self.text = head.string[head.start() :]

    @property
    def time(self) -> int:
        import calendar

        year = int(self._head[5] or time.localtime().tm_year)  # the oldest format has none
        month, day, hour, minute, second = map(int, self._head.group(6, 7, 8, 9, 10))
        moment = (year, month, day, hour, minute, second, 0, 0, -1)
        try:
            return calendar.timegm(moment) if self._head[11] else int(time.mktime(moment))
        except (ValueError, OverflowError):
            return 0


def _whole_event(block: str) -> Event | None:
    """A writer that died leaves the start of an event, and the next follows on, perhaps in mid-line."""
    found = None
    for head in _HEAD.finditer(block):
        is_indented = block[block.rfind("\n", 0, head.start()) + 1] in " \t"
        # Indented lines can hold a user's text, which may imitate a head. A termination has no such text.
        if not is_indented or (found and int(found[1]) == TERMINATE):
            found = head
    return Event(found) if found else None


class LogReader:
    def __init__(self, path: str, offset: int = 0) -> None:
        self._path = path
        self._offset = offset
        self._file_id: tuple[int, int] | None = None

    def new_events(self) -> Iterator[Event]:
        """Those that are complete since the last call. Raises OSError."""
        # Opened each time, which is what makes a network file system look for new data.
        with open(self._path, "rb") as file:
            facts = os.fstat(file.fileno())
            if facts.st_size < self._offset or self._file_id not in (None, (facts.st_dev, facts.st_ino)):
                self._offset = 0
            self._file_id = facts.st_dev, facts.st_ino
            self._refuse_other_formats(file.read(1))
            file.seek(self._offset)
            lines = []
            for line in file:
                lines.append(line)
                if _END.fullmatch(line):
                    block, lines = b"".join(lines), []
                    self._offset += len(block)
                    if event := _whole_event(block.decode("utf-8", "surrogateescape")):
                        yield event

    def _refuse_other_formats(self, first: bytes) -> None:
        """In any other file no job would be found, and all would seem done."""
        if first.strip(b"0123456789.\0\r\n"):
            raise InputError(
                f"{self._path} is not a user log in the text format\n"
                "  name the file that `log` names in the submit file, and leave out log_xml"
            )
