"""Looks for damage anywhere in the store, and writes to none of its files."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from urllib.parse import quote

import apsw

from jobyard.errors import UnavailableError, newer_format
from jobyard.model.job import Gate, State
from jobyard.yard import size_of

from .database import DamagedStoreError
from .reader import STATE_COLUMNS
from .salvage_log import PAGE_BYTES, read_log
from .schema import APPLICATION_ID, MIGRATIONS

_BUSY_MILLISECONDS = 3000
_JSON_COLUMNS = {
    "clusters": ("ad",),
    "jobs": ("attrs", "shape", "stop_reason"),
    "events": ("attrs",),
    "log_backlog": ("path",),
    "requests": ("reply",),
    "workflows": ("standing", "outline", "origin"),
    "nodes": ("attempt", "node", "above", "below"),
    "joins": ("parents", "children"),
    "descriptions": ("description",),
}
_LOG_PROBLEM = "its write-ahead log has lost commits"

TRUE_TALLIES = f"""
    WITH names AS MATERIALIZED (SELECT id, ad -> 'JobBatchName' AS name FROM clusters),
    named AS (SELECT id, state, coalesce(attrs -> 'JobBatchName', name) AS name
              FROM jobs CROSS JOIN names ON id = key >> 32)
    SELECT id, iif(name LIKE '"%', name, '""') AS batch, {", ".join(f"sum(state = {s:d})" for s in State)}
    FROM named GROUP BY id, batch"""

_CONTRADICTIONS = {
    "its counters are missing or behind": """
        SELECT count(*) < 3 FROM meta WHERE name = 'yard_id' AND length(value) = 16
            OR name = 'last_cluster' AND value >= (SELECT coalesce(max(id), 0) FROM clusters)
            OR name = 'last_attempt'
                AND value >= (SELECT coalesce(max(attempt), 0) FROM jobs WHERE attempt IS NOT NULL)""",
    "its count of events is behind": """
        SELECT (SELECT max(seq) FROM events)
            > coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'events'), 0)""",
    "some jobs have no cluster": """
        SELECT 1 FROM jobs WHERE key >> 32 NOT IN (SELECT id FROM clusters) LIMIT 1""",
    "some jobs or clusters are in no known state": f"""
        SELECT EXISTS (SELECT 1 FROM jobs WHERE state NOT BETWEEN 0 AND {max(State):d})
            OR EXISTS (SELECT 1 FROM clusters WHERE gate NOT BETWEEN 0 AND {max(Gate):d})""",
    "its tallies disagree with its jobs": f"""
        WITH counted AS MATERIALIZED ({TRUE_TALLIES}),
        kept AS (SELECT cluster, batch, {STATE_COLUMNS} FROM tallies
                 WHERE max({STATE_COLUMNS}) OR min({STATE_COLUMNS}))
        SELECT EXISTS (SELECT * FROM counted EXCEPT SELECT * FROM kept)
            OR EXISTS (SELECT * FROM kept EXCEPT SELECT * FROM counted)""",
}


def refuse_damaged_log(path: str) -> None:
    """For use before the store is opened: SQLite would drop the commits in silence, and overwrite them."""
    if read_log(path).is_damaged:
        raise DamagedStoreError(path, _LOG_PROBLEM)


def find_damage(path: str, clusters_given_out: int) -> str | None:
    """The first sign of damage. Raises `UnavailableError` if the store cannot be judged."""
    try:
        return _damage_to_files(path, clusters_given_out) or _damage_within(path, clusters_given_out)
    except OSError as error:
        cause = f"cannot read {error.filename or path}: {error.strerror}"
        raise UnavailableError(f"{cause}\n  check its owner, its mode and its disk") from None
    except (apsw.BusyError, apsw.CantOpenError, apsw.ReadOnlyError, apsw.ProtocolError) as error:
        raise UnavailableError(
            f"cannot open the store {path}: {error}\n  run `jobyard daemon stop`, and try again"
        ) from None
    except (apsw.Error, UnicodeDecodeError) as error:
        return str(error)


def _damage_to_files(path: str, clusters_given_out: int) -> str | None:
    size = size_of(path)
    if not size:
        return "it is missing or empty" if clusters_given_out or size_of(path + "-wal") else None
    log = read_log(path)
    # A log that a manager is writing can look damaged for a moment, but not twice in the same place.
    if log.is_damaged and (again := read_log(path)).is_damaged and again.last_gap == log.last_gap:
        return _LOG_PROBLEM
    if log.newest_frames:
        return None  # the log may have the header, and the pages that the file lacks
    with open(path, "rb") as file:
        header = file.read(100)
    if not header.startswith(b"SQLite format 3\0"):
        return "its header is destroyed"
    if (expected := int.from_bytes(header[28:32]) * PAGE_BYTES) > (size := size_of(path)):
        return f"its tail is cut off: it has {size:,} of {expected:,} bytes"
    return None


def _damage_within(path: str, clusters_given_out: int) -> str | None:
    if not size_of(path):
        return None
    with _opened_untouched(path) as db:
        version = db.pragma("user_version")
        if (
            not version
            and not clusters_given_out
            and not db.execute("SELECT count(*) FROM sqlite_schema").get
        ):
            return None  # its first manager has yet to make the tables
        if db.pragma("application_id") != APPLICATION_ID or version < 1:
            return "it is not a jobyard store"
        if version > len(MIGRATIONS):
            raise newer_format(f"the store {path}", version, len(MIGRATIONS))
        return next(_problems(db, clusters_given_out), None)


@contextlib.contextmanager
def _opened_untouched(path: str) -> Iterator[apsw.Connection]:
    """An ordinary reader would make the log's files, or rebuild its index and so erase evidence."""
    has_log, has_index = (os.path.exists(path + suffix) for suffix in ("-wal", "-shm"))
    option = "immutable=1" if not has_log else "readonly_shm=1" if has_index else "vfs=unix-none"
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    with contextlib.closing(apsw.Connection(f"file://{quote(os.fsencode(path))}?{option}", flags)) as db:
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        db.set_busy_timeout(_BUSY_MILLISECONDS)
        if not has_index:
            db.execute("PRAGMA locking_mode = exclusive").fetchall()  # keeps the log's index in memory
        db.pragma("temp_store", "memory")  # the disk may be full
        db.execute("BEGIN")
        yield db


def _problems(db: apsw.Connection, clusters_given_out: int) -> Iterator[str]:
    if (verdict := db.execute("PRAGMA integrity_check(1)").get) != "ok":
        yield f"it fails SQLite's integrity check ({verdict.splitlines()[-1]})"
    db.create_scalar_function("python_parses", _parses, 1)
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}  # an older store has fewer
    for table, columns in (entry for entry in _JSON_COLUMNS.items() if entry[0] in tables):
        # SQLite's test is the quicker, but it refuses Python's NaN and lets stray bytes pass.
        is_broken = " OR ".join(
            f"((NOT json_valid({c}) OR {c} GLOB '*[^ -~]*') AND NOT python_parses(CAST({c} AS BLOB)))"
            for c in columns
        )
        if count := db.execute(f"SELECT count(*) FROM {table} WHERE {is_broken}").get:
            yield f"{count:,} of the rows in its table of {table} cannot be read"
    for problem, query in _CONTRADICTIONS.items():
        if db.execute(query).get:
            yield problem
    last = db.execute("SELECT value FROM meta WHERE name = 'last_cluster'").get
    if last < clusters_given_out:
        yield f"it ends at cluster {last}, but ids up to {clusters_given_out} were given out"


def _parses(*values: apsw.SQLiteValue) -> bool:
    (content,) = values
    try:
        if isinstance(content, bytes):
            json.loads(content.decode())
    except (ValueError, RecursionError):
        return False
    return True
