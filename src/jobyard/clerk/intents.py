"""The journal of writes to user logs: what is about to be written where, and how far each log has got.

It has two files, which take turns. A turn begins with the whole state, and goes on with a record for each
change. Both files keep their room, so a full disk stops neither, and a sync has no metadata to commit.
A line's checksum continues that of the line before, so what is left of an earlier turn never passes.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import zlib
from collections.abc import Collection
from typing import Any, NamedTuple

from jobyard.runner.formats import refuse_newer
from jobyard.runner.system import boot_id

from .disk import sync, sync_directory, write_at

PLANNED, BEGUN, WRITTEN = range(3)
"""How far a write had got. These notes are not synced, so they count only until the machine restarts."""

_FORMAT = 1
_ROOM = 1 << 17

Record = list[Any]


class Intent(NamedTuple):
    """One write to one file. Its events may name the file by different paths."""

    path: str
    inode: int
    modified_ns: int
    offset: int
    """Where the file ended. A writer that takes no lock can push the text further on."""
    anchor: int
    """A checksum of the bytes before `offset`, by which a copy of the file is known too."""
    form: str
    events: list[tuple[str, int, str]]
    """Path, seq and text, with one character for each byte."""

    def texts(self) -> list[bytes]:
        return [text.encode("latin-1") for _, _, text in self.events]

    def paths(self) -> set[str]:
        return {path for path, _, _ in self.events}


class Journal:
    def __init__(self, path: str, yard_id: str) -> None:
        """Waits until no other process has this journal."""
        self.last_seq: dict[str, int] = {}
        self.unfinished: dict[str, Intent] = {}
        self.stage: dict[str, int] = {}
        self._header = {"format": _FORMAT, "yard": yard_id, "boot": boot_id()}
        self._turn = 0
        self._end: int | None = None  # of this turn; None when it cannot be continued
        self._end_limit = 0
        self._checksum = 0
        self._files: list[int] = []
        try:
            self._files.append(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
            _wait_for_lock(self._files[0])
            self._files.append(os.open(path + ".2", os.O_RDWR | os.O_CREAT, 0o600))
            self._load(path)
            sync_directory(os.path.dirname(path))
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        while self._files:
            os.close(self._files.pop())

    def plan(self, intents: list[Intent]) -> None:
        """Returns when the intents are durable. If it raises, nothing may be written."""
        record = ["plan", intents]
        text = _encode(record)
        if self._end is not None and self._end + len(text) < self._end_limit:
            self._append([text])
            self._sync()
        else:
            self._begin_turn(text)
        begun = ["begun", [intent.path for intent in intents]]
        self._append([_encode(begun)])
        self._apply(record)
        self._apply(begun)

    def note_written(self, intent: Intent) -> None:
        self._note(["written", intent.path])

    def note_doubt(self, intent: Intent) -> None:
        self._note(["begun", [intent.path]])

    def finish(self, intent: Intent, count: int) -> None:
        """The first `count` events are durable, and the others are not in the log."""
        self._note(["finished", intent.path, count])

    def forget(self, settled: int, stuck: Collection[str]) -> None:
        self.last_seq = {path: seq for path, seq in self.last_seq.items() if seq > settled or path in stuck}
        for intent in list(self.unfinished.values()):
            if all(seq <= settled and path not in stuck for path, seq, _ in intent.events):
                self.finish(intent, 0)

    def _note(self, record: Record) -> None:
        self._apply(record)
        if self._end is not None:
            with contextlib.suppress(OSError):  # the log itself has the answer
                self._append([_encode(record)])

    def _apply(self, record: Record) -> None:
        match record:
            case ["plan", intents]:
                for intent in map(Intent._make, intents):
                    self.unfinished[intent.path], self.stage[intent.path] = intent, PLANNED
            case ["begun", paths]:
                self.stage.update(dict.fromkeys(paths, BEGUN))
            case ["written", path]:
                self.stage[path] = WRITTEN
            case ["finished", path, count]:
                del self.stage[path]
                self.last_seq.update(event[:2] for event in self.unfinished.pop(path).events[:count])

    def _append(self, texts: list[bytes]) -> None:
        end, self._end = self._end or 0, None
        lines = []
        for text in texts:
            self._checksum = zlib.crc32(text, self._checksum)
            lines.append(b"%08x %s\n" % (self._checksum, text))
        self._end = write_at(self._files[self._turn % 2], b"".join(lines), end)

    def _sync(self) -> None:
        end, self._end = self._end, None
        sync(self._files[self._turn % 2])
        self._end = end

    def _begin_turn(self, first_record: bytes) -> None:
        state = {"last_seq": self.last_seq, "unfinished": [*self.unfinished.values()], "stage": self.stage}
        # The salt tells this from an earlier try at the same turn.
        text = _encode({**self._header, "turn": self._turn + 1, "salt": os.urandom(4).hex(), **state})
        self._turn += 1
        self._end, self._end_limit, self._checksum = None, max(_ROOM * 3 // 4, 2 * len(text)), 0
        file = self._files[self._turn % 2]
        try:
            if os.fstat(file).st_size > _ROOM:
                os.ftruncate(file, _ROOM)
            self._append([text, first_record])
            self._sync()
        except OSError:
            self._turn -= 1  # the other file is still the only one that is sure to be whole
            raise

    def _load(self, path: str) -> None:
        turns = []
        for file in self._files:
            size = os.fstat(file).st_size
            records = _decode(os.pread(file, size, 0))
            refuse_newer(path, records and records[0].get("format"), _FORMAT)
            if records and all(records[0].get(name) == self._header[name] for name in ("format", "yard")):
                turns.append(records)
            if size < _ROOM:
                with contextlib.suppress(OSError):
                    write_at(file, bytes(_ROOM - size), size)
        if not turns:
            return
        state, *changes = max(turns, key=lambda records: records[0]["turn"])
        self._turn = state["turn"]
        sync(self._files[self._turn % 2])  # its writer may have been killed first
        self._apply(["plan", state["unfinished"]])
        self.last_seq, self.stage = state["last_seq"], state["stage"]
        for record in changes:
            self._apply(record)
        if not state["boot"] or state["boot"] != self._header["boot"]:
            self._apply(["begun", list(self.unfinished)])


def _wait_for_lock(descriptor: int) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise


def _encode(record: object) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode()


def _decode(data: bytes) -> list[Any]:
    records, checksum = [], 0
    for line in data.split(b"\n"):
        checksum = zlib.crc32(line[9:], checksum)
        if len(line) < 10 or line[:9] != b"%08x " % checksum:
            break
        records.append(json.loads(line[9:]))
    return records
