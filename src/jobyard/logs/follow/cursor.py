"""The positions in all the logs as one word, for a reader that has nowhere to store markers."""

import base64
import binascii
import json
import re
import struct
import zlib
from typing import Any

from jobyard.errors import InputError
from jobyard.logs.follow.catalog import Catalog, Log
from jobyard.logs.follow.position import Position

MOST_FILES = 256
TOO_MANY_FILES = "log1.many"
FROM_A_PIPE = "log1.pipe"

_PREFIX = "log1"
_SECOND = 10**9
_LONGEST_TABLE = 4 << 20
# A multiple of three bytes, so that each log's record has its own characters in base64.
_RECORD = struct.Struct(">QHIIBxx")
_WIDTH = _RECORD.size // 3 * 4
_ROTATED, _FINISHED, _TAINTED = 1, 2, 4


class Cursors:
    """Starts from where the catalog is now. An event then changes only the record of its own log."""

    def __init__(self, catalog: Catalog) -> None:
        self._places: dict[Log, int] = {}
        if len(catalog.at) > MOST_FILES:
            return
        logs = sorted(
            (log for logs in catalog.series.values() for log in logs if not log.gone_since),
            key=lambda log: log.rank,
        )
        rows = [
            [
                log.series,
                "" if log.path == log.series else log.path,
                log.inode,
                log.uid,
                log.modified // _SECOND,
            ]
            for log in logs
        ]
        table = zlib.compress(json.dumps([rows, catalog.passed_over], separators=(",", ":")).encode())
        self._text = bytearray(b"%s.%s." % (_PREFIX.encode(), base64.urlsafe_b64encode(table).rstrip(b"=")))
        for log in logs:
            self._places[log] = len(self._text)
            self._text += _record(log.position, _flags(log))

    def after(self, log: Log, position: Position) -> str:
        if not self._places:
            return TOO_MANY_FILES
        if (place := self._places.get(log)) is not None:
            self._text[place : place + _WIDTH] = _record(position, log.is_rotated)
        return self._text.decode()


def _flags(log: Log) -> int:
    return log.is_rotated * _ROTATED | log.is_finished * _FINISHED | log.is_tainted * _TAINTED


def _record(position: Position, flags: int) -> bytes:
    return base64.urlsafe_b64encode(_RECORD.pack(*position, flags))


def markers_of(cursor: str) -> dict[str, Any]:
    if cursor == TOO_MANY_FILES:
        raise InputError(
            f"a cursor cannot hold the positions in more than {MOST_FILES} logs\n"
            "  follow them with `jobyard attach NAME --logs GLOB` and `jobyard events --source NAME`"
        )
    if cursor == FROM_A_PIPE:
        raise InputError("that cursor's event came from a pipe, which cannot be resumed\n  save it to a file")
    if re.match(r"log([2-9]|[1-9][0-9]+)\.", cursor):
        raise InputError("that cursor is from a newer jobyard\n  upgrade jobyard")
    try:
        return _decode(cursor)
    except (ValueError, TypeError, AttributeError, RecursionError, binascii.Error, struct.error, zlib.error):
        shown = cursor if len(cursor) < 40 else cursor[:37] + "..."
        advice = "give the whole `cursor` of an event that `jobyard events --log` printed"
        raise InputError(f"{shown!r} is not a cursor in log files\n  {advice}") from None


def _decode(cursor: str) -> dict[str, Any]:
    prefix, table, records = cursor.split(".")
    if prefix != _PREFIX:
        raise ValueError(prefix)
    text = zlib.decompressobj().decompress(base64.urlsafe_b64decode(table + "=="), _LONGEST_TABLE)
    rows, passed_over = json.loads(text)
    catalog = Catalog({}, bool)
    catalog.begin()
    for series, digests in passed_over.items():
        catalog.pass_over(series, list(map(int, digests)))
    unpacked = _RECORD.iter_unpack(base64.urlsafe_b64decode(records))
    for (series, path, inode, uid, modified), (*position, flags) in zip(rows, unpacked, strict=True):
        number = catalog.next_number()
        log = Log(number, str(series), str(path or series), number, int(inode), int(uid), Position(*position))
        log.is_rotated, log.is_finished = bool(flags & _ROTATED), bool(flags & _FINISHED)
        log.is_tainted, log.modified = bool(flags & _TAINTED), int(modified) * _SECOND
        catalog.touch(log)
    return catalog.take_markers()
