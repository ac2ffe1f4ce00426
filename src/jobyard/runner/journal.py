"""The keeper's record of starts and ends, from which its successor learns what happened.

A start is written before the spawn, so a whole journal of this boot proves that an attempt missing from it
never ran. Such a journal continues its epoch; any other begins a new one.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable

from . import system
from .formats import refuse_newer
from .protocol import Report, encode_line

_FORMAT = 1
_COMPACT_BYTES = 1 << 20


class Journal:
    def __init__(self, path: str) -> None:
        self._path = path
        self._partial_path = path + ".partial"
        self._descriptor: int | None = None
        self._appended = 0
        self.epoch = os.urandom(8).hex()

    def recover(self) -> list[Report]:
        whole = os.path.exists(self._path)
        try:
            with open(self._path if whole else self._partial_path, "rb") as file:
                lines = file.read().splitlines()
        except OSError:
            return []
        records = [_decode(line) for line in lines]
        header = records[0] if records else None
        refuse_newer(self._path, header and header.get("format"), _FORMAT)
        if header is None or header.get("format") != _FORMAT:
            return []
        if whole and None not in records and header["boot"] and header["boot"] == system.boot_id():
            self.epoch = header["epoch"]
        return [record for record in records[1:] if record is not None]

    @property
    def is_whole(self) -> bool:
        return self._descriptor is not None

    @property
    def wants_rewrite(self) -> bool:
        return self._appended > _COMPACT_BYTES

    def append(self, report: Report) -> None:
        if self._descriptor is None:
            return
        line = encode_line(report)
        self._appended += len(line)
        with contextlib.suppress(OSError):
            if os.write(self._descriptor, line) == len(line):
                return
        self._abandon()

    def sync(self) -> None:
        if self._descriptor is not None:
            try:
                os.fsync(self._descriptor)
            except OSError:
                self._abandon()

    def rewrite(self, reports: Iterable[Report]) -> None:
        header = {"format": _FORMAT, "epoch": self.epoch, "boot": system.boot_id()}
        text = b"".join(map(encode_line, [header, *reports]))
        draft = self._path + ".new"
        self._close()
        self._appended = 0
        try:
            self._descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
            if os.write(self._descriptor, text) == len(text):
                os.rename(draft, self._path)
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(self._partial_path)
                return
        except OSError:
            pass
        self._abandon()

    def _abandon(self) -> None:
        """Marks the journal as having a gap. Renaming needs no disk space, and keeps what was written."""
        self._close()
        with contextlib.suppress(OSError):
            os.rename(self._path, self._partial_path)

    def _close(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self._descriptor)
            self._descriptor = None


def _decode(line: bytes) -> Report | None:
    try:
        record = json.loads(line)
    except ValueError:
        return None
    return record if isinstance(record, dict) else None
