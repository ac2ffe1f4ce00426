"""Reads the copy of an attached schedd's jobs, which has the tables of a yard's store."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import apsw

from jobyard.model.access import Caller
from jobyard.model.ids import JobId
from jobyard.model.job import Cluster, Gate, Job
from jobyard.model.mirrored import TWIN, MirroredCluster, MirroredJob

from .database import atomically, explained, open_for_reading
from .reader import Reader
from .restricted import RestrictedReader

T = TypeVar("T")

WHOLE_CLUSTERS = """
    CREATE TEMP VIEW IF NOT EXISTS clusters AS
    SELECT own.id AS id, gate, coalesce(bases.ad, own.ad) AS ad, uid, workflow FROM main.clusters AS own
        LEFT JOIN base_uses ON cluster = own.id LEFT JOIN bases ON bases.id = base
"""
"""It hides the table, so that every query of a yard's store finds a shared base in its place."""

_FIELDS = [field.name for field in dataclasses.fields(Job)]
_KNOWN_TO_ALL = ("ClusterId", "ProcId", "JobStatus", "GlobalJobId")


class MirrorReader(Reader):
    derives_attributes = False

    def _cluster(self, cluster_id: int, ad: dict[str, Any], gate: Gate, admitted: int | None) -> Cluster:
        return MirroredCluster(cluster_id, ad, gate, "", None, self.uid_of(cluster_id))

    def ranges_of(self, job_id: JobId) -> list[tuple[int, int]]:
        first, last = job_id.keys
        return [(first, last)] if job_id.proc is None else [(first, last), (first | TWIN, last | TWIN)]

    def _job(self, row: tuple[Any, ...]) -> Job:
        job = super()._job(row)
        return MirroredJob(*[getattr(job, name) for name in _FIELDS])


class RestrictedMirrorReader(RestrictedReader, MirrorReader):
    def __init__(self, connection: apsw.Connection, capture_directory: str, caller: Caller) -> None:
        super().__init__(connection, capture_directory, caller)
        self._whole = MirrorReader(connection, capture_directory)

    def _job(self, row: tuple[Any, ...]) -> Job:
        job = super()._job(row)
        if not self._caller.may_use(job.cluster):
            whole = self._whole._job(row)
            job.attrs |= {name: whole.get(name) for name in _KNOWN_TO_ALL}
        return job


class MirrorPool:
    def __init__(self, path: str) -> None:
        self._path = path
        self._unused: list[apsw.Connection] = []
        self._lock = threading.Lock()
        self._is_closed = False

    def read(self, question: Callable[[Reader], T], caller: Caller | None = None) -> T:
        """The question sees the copy at one moment, as far as the caller may. For any thread."""
        with self._lock:
            unused = self._unused.pop() if self._unused else None
        connection = unused or self._open()
        try:
            with atomically(connection):
                if caller is None or caller.is_admin:
                    return question(MirrorReader(connection, ""))
                return question(RestrictedMirrorReader(connection, "", caller))
        finally:
            with self._lock:
                self._unused.append(connection)
            if self._is_closed:
                self.close()

    def _open(self) -> apsw.Connection:
        connection = open_for_reading(self._path)
        with explained(self._path):
            connection.pragma("temp_store", "memory")
            connection.execute(WHOLE_CLUSTERS)
        return connection

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._unused:
                self._unused.pop().close()
