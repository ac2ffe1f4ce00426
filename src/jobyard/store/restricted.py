"""The store as an ordinary user of a shared yard sees it.

Others' jobs are redacted as they are read, so that no constraint or listing can reach what is private.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import apsw

from jobyard.model.access import Caller, public_part, redacted
from jobyard.model.job import Cluster, Job

from .reader import Reader, Tally


class RestrictedReader(Reader):
    def __init__(self, connection: apsw.Connection, capture_directory: str, caller: Caller) -> None:
        super().__init__(connection, capture_directory)
        self._caller = caller
        self.confined_to = caller.confined_to

    def _load_cluster(self, cluster_id: int) -> Cluster | None:
        cluster = super()._load_cluster(cluster_id)
        if cluster and not self._caller.may_use(cluster):
            cluster.ad, cluster.capture_directory = redacted(cluster.ad), ""
        return cluster

    def _job(self, row: tuple[Any, ...]) -> Job:
        job = super()._job(row)
        if not self._caller.may_use(job.cluster):
            job.attrs, job.stop_reason = public_part(job.attrs), None
        return job

    def _tallies(self, clause: str, *values: Any) -> Iterator[Tally]:
        others: dict[int, Tally] = {}
        for tally in super()._tallies(clause, *values):
            if tally.uid == self._caller.uid:
                yield tally
                continue
            counts = others[tally.cluster].counts if tally.cluster in others else [0] * len(tally.counts)
            summed = tuple(map(sum, zip(counts, tally.counts, strict=True)))
            others[tally.cluster] = tally._replace(batch="", counts=summed)
        yield from others.values()
