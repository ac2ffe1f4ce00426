"""What a generation holds, and where.

generation-7/manifest.json   written last
generation-7/files/          copies, by their names in the working directory
generation-7/elsewhere/      copies of other files, by their absolute paths
generation-7/images/         CRIU's
"""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

from . import records
from .plan import Generation

STATE = "state"
OUTPUT = "output"
"""Measured where it is."""
COPIED_OUTPUT = "copied-output"
"""An output in a sandbox. Its copy may be longer, since later generations add to it."""
DIRECTORY = "directory"
LINK = "link"
HARD_LINK = "hard-link"
PIPE = "pipe"
ABSENT = "absent"

IMAGES = "images"

FILE = "manifest.json"
_FOLDER = re.compile(r"generation-([1-9][0-9]*)")


class Entry(NamedTuple):
    name: str
    """Relative to the working directory, or absolute if it is outside."""
    kind: str
    mode: int = 0
    mtime: int = 0
    """In nanoseconds."""
    size: int = 0
    content: str = ""
    """The digest of a file, or the target of a link."""

    def copy_in(self, folder: str) -> str:
        return f"{folder}/elsewhere{self.name}" if os.path.isabs(self.name) else f"{folder}/files/{self.name}"


class Manifest(NamedTuple):
    number: int
    attempt: int
    time: float
    work: float
    root: str
    patterns: list[str]
    """Those in force. A file that only a later pattern matches may have been there all along."""
    entries: list[Entry]
    """Each directory comes before its contents."""
    images: list[Entry]
    census: dict[str, int]
    """See `opened.take_census`."""

    def generation(self, home: str) -> Generation:
        size = sum(entry.size for entry in self.entries + self.images if entry.kind == STATE)
        return Generation(self.number, folder_of(home, self.number), self.time, self.work, size)

    def publish(self, folder: str) -> None:
        records.write(f"{folder}/{FILE}", self._asdict())


def from_record(record: dict[str, Any]) -> Manifest:
    entries = {key: [Entry(*entry) for entry in record[key]] for key in ("entries", "images")}
    return Manifest(**{key: record[key] for key in Manifest._fields})._replace(
        entries=entries["entries"], images=entries["images"]
    )


def read_manifest(folder: str) -> Manifest:
    try:
        return from_record(records.read(f"{folder}/{FILE}"))
    except (KeyError, TypeError):
        raise records.DamagedError(f"{folder}/{FILE} is not a manifest") from None


def folder_of(home: str, number: int) -> str:
    return f"{home}/generation-{number}"


def numbers_in(home: str) -> list[int]:
    """Of the folders there, whole or not, without the starting state."""
    try:
        return sorted(int(match[1]) for match in map(_FOLDER.fullmatch, os.listdir(home)) if match)
    except OSError:
        return []
