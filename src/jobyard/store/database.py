"""Opens the store, brings it up to date, and puts SQLite's failures into users' words."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
from collections.abc import Iterator

import apsw

from jobyard.errors import UnavailableError, newer_format

from .indexing import Indexes
from .schema import APPLICATION_ID, FIRST_INDEXED, MIGRATIONS

_BUSY_MILLISECONDS = 10_000
_WAL_BYTES_KEPT = 8 << 20

encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class DiskFullError(UnavailableError):
    pass


class DamagedStoreError(UnavailableError):
    def __init__(self, path: str, problem: object) -> None:
        super().__init__(
            f"the store {path} is damaged: {problem}\n"
            "  `jobyard doctor` says more, and `jobyard doctor --salvage` saves what can be read"
        )


class UnreadableRowError(ValueError):
    """SQLite can read it, but it does not hold what was put there."""


@contextlib.contextmanager
def decoding(what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise UnreadableRowError(f"{what} cannot be read ({error!s:.200})") from error


def is_beyond_one_row(error: BaseException) -> bool:
    """Whether the disk or the database failed, so that going on with other rows would not help."""
    cause = error.__cause__ if isinstance(error, UnavailableError) else error
    if _is_malformed_json(cause):
        return False
    return isinstance(error, DiskFullError) or isinstance(cause, apsw.Error | MemoryError)


def _is_malformed_json(error: BaseException | None) -> bool:
    return isinstance(error, apsw.SQLError) and "malformed JSON" in str(error)


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except (
        apsw.CorruptError,
        apsw.NotADBError,
        json.JSONDecodeError,
        UnicodeDecodeError,
        UnreadableRowError,
    ) as error:
        raise DamagedStoreError(path, error) from error
    except apsw.SQLError as error:
        if not _is_malformed_json(error):
            raise
        raise DamagedStoreError(path, error) from error
    except (apsw.FullError, apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError) as error:
        for file in (path, path + "-wal", path + "-shm", os.path.dirname(path)):
            if os.path.exists(file) and not os.access(file, os.R_OK | os.W_OK):
                raise UnavailableError(
                    f"{file} cannot be read and written\n  see `jobyard doctor`"
                ) from error
        # A quota or a limit on file size reaches SQLite as a plain I/O error.
        cause = (
            "is full" if isinstance(error, apsw.FullError) else f"is full, over quota or failing ({error})"
        )
        raise DiskFullError(disk_message(os.path.dirname(path), cause)) from error


@contextlib.contextmanager
def atomically(connection: apsw.Connection) -> Iterator[None]:
    """A transaction, or a part of one that can be undone alone."""
    is_outermost = not connection.in_transaction
    with explained(connection.filename):
        connection.execute("BEGIN" if is_outermost else "SAVEPOINT part")
        try:
            yield
            connection.execute("COMMIT" if is_outermost else "RELEASE part")
        except BaseException:
            # After some failures, a full disk among them, SQLite has already rolled everything back.
            if connection.in_transaction:
                connection.execute("ROLLBACK" if is_outermost else "ROLLBACK TO part; RELEASE part")
            raise


def disk_message(directory: str, cause: str) -> str:
    return (
        f"the disk that holds {directory} {cause}\n"
        "  nothing that was acknowledged is lost; free some space and the yard carries on by itself"
    )


def open_for_writing(path: str) -> apsw.Connection:
    with explained(path):
        connection = apsw.Connection(path)
        connection.set_busy_timeout(_BUSY_MILLISECONDS)
        # Kept between runs, the log's files let the store open on a disk that has filled meanwhile.
        keep = ctypes.c_int(1)
        connection.file_control("main", apsw.SQLITE_FCNTL_PERSIST_WAL, ctypes.addressof(keep))
        version = _version(connection, path)
        connection.pragma("journal_mode", "wal")
        connection.pragma("synchronous", "full")
        connection.pragma("journal_size_limit", _WAL_BYTES_KEPT)
        connection.pragma("cache_size", -16384)
        connection.pragma("temp_store", "memory")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            with atomically(connection):
                connection.execute(script)
                if number == FIRST_INDEXED:
                    Indexes(connection).rebuild()
                connection.pragma("application_id", APPLICATION_ID)
                connection.pragma("user_version", number)
    return connection


def open_for_reading(path: str) -> apsw.Connection:
    with explained(path):
        connection = apsw.Connection(path, flags=apsw.SQLITE_OPEN_READONLY)
        connection.set_busy_timeout(_BUSY_MILLISECONDS)
        _version(connection, path)
    return connection


def _version(connection: apsw.Connection, path: str) -> int:
    version: int = connection.pragma("user_version")
    if version and connection.pragma("application_id") != APPLICATION_ID:
        raise DamagedStoreError(path, "it is not a jobyard store")
    if version > len(MIGRATIONS):
        raise newer_format(f"the store {path}", version, len(MIGRATIONS))
    return version
