"""The rows of a collector table, and what a system's module gives the runner.

A row's `path` is its place in the snapshot. Making a row touches no file and runs nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ..manifest import Entry, Status

FILE_LIMIT = 128 << 20
LOG_LIMIT = 2 << 30


@dataclass(frozen=True)
class Command:
    """Stores a program's stdout. It is ended once it has printed nothing for `seconds`.

    A program that is not installed is a gap, unless it is `optional`. `env` is added to the caller's.
    """

    path: str
    argv: Sequence[str]
    seconds: float = 20
    env: Mapping[str, str] = field(default_factory=dict)
    good_codes: Sequence[int] = (0,)
    optional: bool = False


@dataclass(frozen=True)
class File:
    """Copies a regular file, or its last `limit` bytes. Its absence is a gap, unless it is `optional`."""

    path: str
    source: Path
    limit: int = FILE_LIMIT
    optional: bool = False


@dataclass(frozen=True)
class Tree:
    """Copies the files under a directory, or those that `wanted(file, modified_at)` picks.

    Core files, keys, special files and links that lead outside it are listed and left out. The names in
    `without` are left to other rows.
    """

    path: str
    source: Path
    wanted: Callable[[Path, float], bool] | None = None
    recursive: bool = True
    limit: int = FILE_LIMIT
    optional: bool = False
    without: Sequence[str] = ()


@dataclass(frozen=True)
class Made:
    """A file, or a directory of files, that `write(target)` makes. An exception is the entry's reason."""

    path: str
    write: Callable[[Path], object]


@dataclass(frozen=True)
class Skipped:
    """Only a line in the manifest."""

    path: str
    reason: str
    status: Status = "skipped"


@dataclass(frozen=True)
class Later:
    """Rows that are known only after a look at the disk or a command. `path` names them if that hangs."""

    path: str
    rows: Callable[[], Iterable[Row]]


Row = Command | File | Tree | Made | Skipped | Later


@dataclass(frozen=True)
class Answer:
    """`exit_code` is None if the program was not found or timed out; `stderr` then says which."""

    exit_code: int | None
    stdout: str
    stderr: str


class Context(Protocol):
    """What `plan`, `Later` and `Made` may use. Each runs in its own thread, and is given up if it hangs."""

    @property
    def days(self) -> int: ...

    @property
    def since(self) -> float:
        """Logs last written before this time are not wanted."""

    def ask(self, argv: Sequence[str], seconds: float = 5, env: Mapping[str, str] | None = None) -> Answer:
        """Runs a program for its answer, which is not stored."""

    def report(self, problem: str) -> None:
        """Adds a line to what looks wrong."""


@dataclass(frozen=True)
class Gathered:
    """A system's entries by path, and the snapshot's folder."""

    folder: Path
    entries: Mapping[str, Entry]

    def ok(self, path: str) -> bool:
        return path in self.entries and self.entries[path].status == "ok"

    def lines(self, path: str) -> Iterable[str]:
        """No lines if the file was not collected."""
        try:
            with open(self.folder / path, encoding="utf-8", errors="surrogateescape") as file:
                yield from file
        except OSError:
            return


@dataclass(frozen=True)
class Review:
    """A system's part of the summary. `job_counts` is by state, and None if it is unknown."""

    job_counts: Mapping[str, int] | None = None
    problems: Sequence[str] = ()


@dataclass(frozen=True)
class CorePlace:
    """A directory that may hold `core*` files.

    `logs(program, crashed_at)` gives the rows for that day's log of the program that made one.
    """

    directory: Path
    logs: Callable[[str, float], Iterable[Row]] = lambda program, crashed_at: ()


@dataclass(frozen=True)
class Plan:
    """What a module's `plan(context)` returns, or None if its system is not on this host.

    `review` runs last and reads only what was gathered. The `disks` are checked for room, and the `hosts`
    for whether they resolve. `programs` are directories in which a core's program may lie. The content of
    the `secrets`, files or directories, is kept out of the snapshot under any name. All that the rows
    store passes through `redact`, in pieces of whole lines, which takes out the secrets that lie among it.
    """

    rows: Sequence[Row]
    review: Callable[[Gathered], Review] = lambda gathered: Review()
    cores: Sequence[CorePlace] = ()
    programs: Sequence[Path] = ()
    disks: Sequence[Path] = ()
    hosts: Sequence[str] = ()
    secrets: Sequence[Path] = ()
    redact: Callable[[bytes], bytes] | None = None
