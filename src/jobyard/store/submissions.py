"""Reads submissions and submitters. To an ordinary user, each cluster of another's is one submission."""

from __future__ import annotations

import heapq
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from jobyard.model.ids import JobId, cluster_of
from jobyard.model.job import Job, State

from .database import encode
from .indexing import OPAQUE, term_of
from .reader import STATE_COLUMNS
from .view import View

_UNFINISHED = "idle + running + suspended + held + removing"
_FINISHED = "succeeded + failed + removed"
_SCOPES = {
    "queue": f"{_UNFINISHED} > 0",
    "history": f"{_UNFINISHED} = 0 AND {_FINISHED} > 0",
    "all": f"{_UNFINISHED} + {_FINISHED} > 0",
}
_COLUMNS = f"latest, id, owner, batch, {STATE_COLUMNS}"


class Submission(NamedTuple):
    latest: int
    """Its last cluster. With `key`, its place in a listing."""
    key: int
    owner: Any
    batch: str | None
    """Set if later clusters of that name join it."""
    counts: tuple[int, ...]
    is_redacted: bool = False


class Submitter(NamedTuple):
    owner: Any
    uid: int | None
    counts: tuple[int, ...]
    latest: int | None


def _submission(row: tuple[Any, ...]) -> Submission:
    latest, key, owner, batch, *counts = row
    return Submission(latest, key, json.loads(owner), batch and json.loads(batch), tuple(counts))


class Submissions(View):
    def newest_first(
        self, before: tuple[int, int], scope: str, owner: str | None, name: str | None
    ) -> Iterator[Submission]:
        if self._caller.is_admin:
            return self._stored(before, scope, owner, name)
        own = (
            self._stored(before, scope, self._caller.name, name) if owner in (None, self._caller.name) else ()
        )
        has_others = name is None and owner != self._caller.name
        others = self._of_others(before, scope, owner) if has_others else ()
        return iter(heapq.merge(filter(self._is_open, own), others, key=lambda each: each[:2], reverse=True))

    def _is_open(self, submission: Submission) -> bool:
        """A pool may give one cluster id to two owners, and an account's name may pass to another uid."""
        if self._caller.is_admin:
            return True
        sql = """SELECT 1 FROM submission_parts CROSS JOIN clusters ON id = cluster
                 WHERE submission = ? AND uid IS NOT ? LIMIT 1"""
        return not self._value(sql, submission.key, self._caller.uid)

    def _stored(
        self, before: tuple[int, int], scope: str, owner: str | None, name: str | None
    ) -> Iterator[Submission]:
        index = "submissions_unfinished" if scope == "queue" else "submissions_by_age"
        terms, values = [_SCOPES[scope]], []
        if owner is not None:
            index = index if scope == "queue" else "submissions_by_owner"
            terms.append("owner = ?")
            values.append(encode(owner))
        if name is not None:
            index = "submissions_by_name"
            terms.append("batch = ?")
            values.append(encode(name))
        select = f"SELECT {_COLUMNS} FROM submissions INDEXED BY {index} WHERE {' AND '.join(terms)}"
        # Two ranges, because one comparison of pairs would rescan all that share a cluster.
        for rest, place in (
            ("latest = ? AND id < ? ORDER BY", before),
            ("latest < ? ORDER BY latest DESC,", before[:1]),
        ):
            yield from map(_submission, self._rows(f"{select} AND {rest} id DESC", *values, *place))

    def _of_others(self, before: tuple[int, int], scope: str, owner: str | None) -> Iterator[Submission]:
        """Whether two clusters have one name is private too, so they are not grouped."""
        owners = [
            each.owner for each in self.submitters() if each.owner != self._caller.name and any(each.counts)
        ]
        if not owners or (owner is not None and owner not in owners):
            return
        source = f"INDEXED BY tallies_unfinished WHERE {_UNFINISHED} > 0 AND" if scope == "queue" else "WHERE"
        sql = f"""SELECT DISTINCT cluster FROM tallies {source} cluster <= ?1 AND (
                      SELECT owner != ?2 AND owner = coalesce(?3, owner)
                      FROM submission_parts AS part CROSS JOIN submissions ON id = submission
                      WHERE part.cluster = tallies.cluster AND part.batch = tallies.batch)
                  ORDER BY cluster DESC"""
        for (cluster,) in self._rows(sql, before[0], encode(self._caller.name), owner and encode(owner)):
            found = self._whole_cluster(cluster)
            if (
                found
                and found[:2] < before
                and not (scope == "history" and any(found.counts[: State.SUCCEEDED]))
            ):
                yield found

    def _whole_cluster(self, cluster_id: int) -> Submission | None:
        counts, cluster = tuple(self._store.counts(JobId(cluster_id))), self._store.cluster(cluster_id)
        if not (cluster and any(counts)):
            return None
        return Submission(cluster_id, JobId(cluster_id).keys[0], cluster.ad.get("Owner"), None, counts, True)

    def at(self, key: int) -> Submission | None:
        """Failing that, a cluster's id finds the submission that it is part of."""
        cluster_id = cluster_of(key)
        is_bare = key == JobId(cluster_id).keys[0]
        select = f"SELECT {_COLUMNS} FROM submissions WHERE {_SCOPES['all']} AND id"
        row = self._value(f"{select} = ?", key)
        if row is None and is_bare:
            row = self._value(
                f"{select} IN (SELECT submission FROM submission_parts WHERE cluster = ?) LIMIT 1", cluster_id
            )
        if row and self._is_open(found := _submission(row)):
            return found
        return self._whole_cluster(cluster_id) if is_bare else None

    def of_job(self, job: Job) -> Submission | None:
        if not self._caller.may_use(job.cluster):
            return self._whole_cluster(job.cluster.id)
        sql = "SELECT submission FROM submission_parts WHERE cluster = ? AND batch = ?"
        key = self._value(sql, job.cluster.id, encode(job.batch))
        return None if key is None else self.at(key)

    def clusters(self, submission: Submission, most: int) -> tuple[list[int], int]:
        """The newest that have jobs of it, in ascending order, and how many there are."""
        if submission.is_redacted:
            return [submission.latest], 1
        sql = f"""SELECT DISTINCT cluster FROM submission_parts CROSS JOIN tallies USING (cluster, batch)
                  WHERE submission = ? AND {_SCOPES["all"]} ORDER BY cluster DESC LIMIT ?"""
        newest = [cluster for (cluster,) in self._rows(sql, submission.key, most + 1)]
        if len(newest) <= most:
            return newest[::-1], len(newest)
        return newest[most - 1 :: -1], self._value(
            "SELECT parts FROM submissions WHERE id = ?", submission.key
        )

    def is_shared_out(self, cluster_id: int) -> bool:
        """Whether its jobs have had more than one batch name."""
        return bool(self._value("SELECT 1 FROM tallies WHERE cluster = ? LIMIT 1 OFFSET 1", cluster_id))

    def jobs(self, submission: Submission) -> Iterator[Job]:
        if submission.is_redacted:
            yield from self._store.jobs(*JobId(submission.latest).keys)
            return
        sql = f"""SELECT cluster, batch FROM submission_parts CROSS JOIN tallies USING (cluster, batch)
                  WHERE submission = ? AND {_SCOPES["all"]} ORDER BY cluster, batch"""
        for cluster, text in self._rows(sql, submission.key):
            keys, name = JobId(cluster).keys, json.loads(text)
            jobs = (
                self._named(name, keys) if name and self.is_shared_out(cluster) else self._store.jobs(*keys)
            )
            yield from (job for job in jobs if job.batch == name)

    def _named(self, name: str, keys: tuple[int, int]) -> Iterator[Job]:
        """And perhaps others. A cluster may have a name for each of a million jobs."""
        sql = "SELECT key FROM jobs WHERE finished {} AND batch = ? AND key BETWEEN ? AND ? ORDER BY key"
        streams = (
            self._rows(
                sql.format(test),
                term,
                *keys,
            )
            for test in ("IS NULL", "IS NOT NULL")
            for term in {term_of(name), OPAQUE}
        )
        return filter(None, (self._store.job(key) for (key,) in heapq.merge(*streams)))

    def submitters(self) -> list[Submitter]:
        latest = "SELECT max(latest) FROM submissions WHERE owner = submitters.owner"
        rows = self._rows(f"SELECT owner, uid, ({latest}), {STATE_COLUMNS} FROM submitters ORDER BY owner")
        return [Submitter(json.loads(owner), uid, tuple(counts), last) for owner, uid, last, *counts in rows]
