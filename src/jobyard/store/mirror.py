"""Writes the copy of an attached schedd's jobs: a file of its own, with the tables of a yard's store.

A cluster's stored ad is only a base that its jobs mostly repeat. It stays while one of them is in history.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from jobyard.errors import newer_format
from jobyard.model.ids import JobId, cluster_of, proc_of
from jobyard.model.job import Gate, State
from jobyard.model.mirrored import TWIN, MirroredCluster, MirroredJob, difference, in_one_spelling

from .charges import Charges
from .database import atomically, encode, open_for_writing
from .indexing import COLUMNS, INDEXED_COLUMNS, Indexes, Term, terms_of
from .mirror_reader import WHOLE_CLUSTERS, MirrorReader
from .reader import JOB_COLUMNS, STATE_COLUMNS

_FORMAT = 1
_INDEXED_NAMES = {name.lower() for name in COLUMNS}
_NAMES_KEPT = 10_000
_TABLES = """
    -- Clusters of history that are alike share a base. Their own rows then have only the Owner.
    CREATE TABLE bases (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, ad TEXT NOT NULL) STRICT;
    CREATE TABLE base_uses (cluster INTEGER PRIMARY KEY, base INTEGER NOT NULL) STRICT;
"""
_ADD_JOB = f"""INSERT INTO jobs (priority, key, state, finished, stop_reason, attrs, {INDEXED_COLUMNS})
    VALUES (0, ?, ?, ?, ?, ?{", ?" * len(COLUMNS)})"""
_ADD_TO_TALLY = f"""
    INSERT INTO tallies (cluster, batch, {STATE_COLUMNS}) VALUES (?, ?{", ?" * len(State)})
    ON CONFLICT DO UPDATE SET {", ".join(f"{c} = {c} + excluded.{c}" for c in STATE_COLUMNS.split(", "))}"""


class Attributes(NamedTuple):
    values: dict[str, Any]
    text: str


def remove_mirror(path: str) -> None:
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path + suffix)


class Mirror(MirrorReader):
    def __init__(self, path: str, uid_of_owner: Callable[[Any], int | None]) -> None:
        super().__init__(open_for_writing(path), "")
        # How far the files were read is committed with their jobs, so a lost commit is only read again.
        self._db.pragma("synchronous", "normal")
        self._db.pragma("wal_autocheckpoint", 4096)
        self._uid_of_owner = uid_of_owner
        self._charges = Charges(self._db)
        self._names_seen: set[str] = set()
        self._indexed_names: set[str] = set()
        self._rows_to_add: list[tuple[Any, ...]] = []
        self._tally_changes: Counter[tuple[int, str, State]] = Counter()
        if (found := self.meta("mirror_format")) is None:
            with atomically(self._db):
                self._db.execute(_TABLES)
                self.set_meta("mirror_format", _FORMAT)
        elif found != _FORMAT:
            self.close()
            raise newer_format(path, found, _FORMAT)
        self._db.execute(WHOLE_CLUSTERS)

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with atomically(self._db):
                yield
                self._charges.write()
        finally:
            self._rows_to_add = []
            self._tally_changes.clear()
            self._clusters.clear()
            self._charges.discard()

    def queued_ids(self) -> list[tuple[int, int]]:
        rows = self._rows("SELECT key FROM jobs INDEXED BY jobs_in_queue WHERE finished IS NULL")
        return [(cluster_of(key), proc_of(key)) for (key,) in rows]

    def totals(self) -> dict[str, int]:
        return {name: self.meta(f"mirror_{name}") or 0 for name in ("queued", "finished")}

    def stored(self, keys: Iterable[int]) -> dict[int, MirroredJob]:
        sql = f"SELECT {JOB_COLUMNS} FROM jobs WHERE key IN (SELECT value FROM json_each(?))"
        jobs = map(self._job, self._rows(sql, encode(list(keys))))
        return {job.key: job for job in jobs if isinstance(job, MirroredJob)}

    def bases(
        self, offered: dict[int, Attributes], are_shared: bool
    ) -> dict[int, tuple[MirroredCluster, dict[str, Any]]]:
        """Each cluster, and what turns its stored ad into the offered one. A new cluster takes that."""
        sql = "SELECT id, ad, uid FROM clusters WHERE id IN (SELECT value FROM json_each(?))"
        stored = {cluster_id: (text, uid) for cluster_id, text, uid in self._rows(sql, encode(list(offered)))}
        found, rows, uses = {}, [], []
        shared: dict[str, tuple[int, str]] = {}
        for cluster_id, base in offered.items():
            if cluster_id not in stored:
                text, uid = stored[cluster_id] = (base.text, self._uid_of_owner(base.values.get("Owner")))
                if are_shared:
                    if text not in shared:
                        shared[text] = (self._share(text), encode({"Owner": base.values.get("Owner")}))
                    base_id, text = shared[text]
                    uses.append((cluster_id, base_id))
                rows.append((cluster_id, text, uid))
            text, uid = stored[cluster_id]
            ad = base.values if text == base.text else json.loads(text)
            bridge = {} if ad is base.values else difference(base.values, ad)
            found[cluster_id] = (MirroredCluster(cluster_id, ad, Gate.OPEN, "", None, uid), bridge)
        self._write("INSERT INTO main.clusters (id, gate, ad, uid) VALUES (?, 0, ?, ?)", rows)
        self._write("INSERT INTO base_uses VALUES (?, ?)", uses)
        return found

    def _share(self, text: str) -> int:
        digest = hashlib.sha256(text.encode()).digest()
        if (base_id := self._value("SELECT id FROM bases WHERE digest = ?", digest)) is None:
            base_id = self._value("INSERT INTO bases (digest, ad) VALUES (?, ?) RETURNING id", digest, text)
        return int(base_id)

    def renew(self, cluster_ids: list[int]) -> None:
        """Lets those with no job in history take a new base. All their jobs must be added again."""
        for cluster_id in cluster_ids:
            keys = JobId(cluster_id).keys
            in_history = (
                "SELECT 1 FROM jobs NOT INDEXED WHERE key BETWEEN ? AND ? AND finished IS NOT NULL LIMIT 1"
            )
            if not self._value(in_history, *keys):
                self._db.execute("DELETE FROM jobs WHERE key BETWEEN ? AND ?", keys)
                self._count("queued", -self._db.changes())
                self._db.execute("DELETE FROM tallies WHERE cluster = ?", (cluster_id,))
                self._db.execute("DELETE FROM main.clusters WHERE id = ?", (cluster_id,))
                self._db.execute("DELETE FROM base_uses WHERE cluster = ?", (cluster_id,))
                self._clusters.pop(cluster_id, None)

    def _count(self, name: str, change: int) -> None:
        if change:
            self.set_meta(f"mirror_{name}", (self.meta(f"mirror_{name}") or 0) + change)

    def replace(self, old: Iterable[MirroredJob], new: Iterable[tuple[MirroredJob, str | None]]) -> None:
        """Each new job comes with its own attributes as JSON, if that is at hand."""
        change = Counter[bool]()
        gone = []
        for job in old:
            gone.append((job.key,))
            change[job.finished is None] -= 1
            if job.tallied and not job.key & TWIN:
                self._tally_changes[job.cluster.id, *job.tallied] -= 1
            self._charges.add(job, -1)
        self._write("DELETE FROM jobs WHERE key = ?", gone)
        disputed = set()
        inherited: dict[int, tuple[Term, ...]] = {}
        for job, text in new:
            if None in job.attrs.values() and (own := in_one_spelling(job.attrs)) is not job.attrs:
                job.attrs, text = own, None
            job.state = job.state_by_ad()
            if not job.key & TWIN:
                self._tally_changes[job.cluster.id, job.batch, job.state] += 1
            self._charges.add(job)
            if job.cluster.uid is not None and job.get("Owner") != job.cluster.ad.get("Owner"):
                disputed.add((job.cluster.id,))
            change[job.finished is None] += 1
            note = job.stop_reason and encode(job.stop_reason)
            if (base := id(job.cluster.ad)) not in inherited:
                inherited[base] = terms_of(job.cluster.ad)
            row = (job.key, int(job.state), job.finished, note, text or encode(job.attrs))
            self._rows_to_add.append(row + terms_of(self._indexed(job.attrs), inherited[base]))
        self._flush()
        # A cluster whose id was used again by another owner is left to the admins.
        self._write("UPDATE main.clusters SET uid = NULL WHERE id = ?", list(disputed))
        self._count("queued", change[True])
        self._count("finished", change[False])

    def _indexed(self, own: dict[str, Any]) -> dict[str, Any]:
        """Saves putting every name of every job into lower case."""
        if not self._names_seen.issuperset(own):
            if len(self._names_seen) > _NAMES_KEPT:
                self._names_seen, self._indexed_names = set(), set()
            self._names_seen.update(own)
            self._indexed_names.update(name for name in own if name.lower() in _INDEXED_NAMES)
        return {name: own[name] for name in self._indexed_names if name in own}

    def _flush(self) -> None:
        self._write(_ADD_JOB, self._rows_to_add)
        Indexes(self._db).cover(row[0] for row in self._rows_to_add)
        tallies: dict[tuple[int, str], list[int]] = {}
        for (cluster, batch, state), change in self._tally_changes.items():
            if change:
                tallies.setdefault((cluster, batch), [0] * len(State))[state] = change
        rows: list[tuple[Any, ...]] = [
            (cluster, encode(batch), *counts) for (cluster, batch), counts in tallies.items()
        ]
        self._write(_ADD_TO_TALLY, rows)
        emptied = (
            f"DELETE FROM tallies WHERE cluster = ? AND batch = ? AND {STATE_COLUMNS.replace(',', ' +')} = 0"
        )
        self._write(emptied, [row[:2] for row in rows if sum(row[2:]) < 0])
        self._rows_to_add = []
        self._tally_changes.clear()
        self._clusters.clear()
