"""Warns at submit of files that a resume would leave wrong: those not declared, and those that jobs share."""

from __future__ import annotations

import bisect
import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from jobyard.engines.local.sandbox import sandbox_of
from jobyard.model.checkpoint_values import globs
from jobyard.model.checkpoints import SETTINGS, is_declared
from jobyard.model.ids import JobId
from jobyard.model.job import UNFINISHED, Job
from jobyard.model.submission import ClusterSpec
from jobyard.store.reader import Reader

_DECLARATIONS = ("TransferCheckpoint", "CheckpointOutputs")
# This runs in the writer's thread, so a large submission or queue is only sampled.
_MOST_TALLIES = 5000
_MOST_CLUSTERS = 100
_MOST_JOBS = 1000
_MOST_CLAIMS = 5000
_MOST_COMPARISONS = 20_000
_LONGEST_PATH = 4096


class _Claim(NamedTuple):
    path: str
    """Absolute. It may be a glob."""
    pattern: str | None
    """None for a plain name."""
    job: str


def checkpoint_warnings(store: Reader, clusters: dict[int, ClusterSpec], uid: int | None) -> list[str]:
    """`clusters` have just been stored."""
    ids = [
        cluster_id
        for cluster_id, spec in clusters.items()
        if any(name in spec.ad or name in spec.varying for name in SETTINGS)
    ]
    if not ids:
        return []
    jobs = list(filter(is_declared, _sample(store, ids)))
    warnings = []
    if any(map(_declares_nothing, jobs)):
        warnings.append(
            "it declares no files and has no sandbox, so a checkpoint protects only stdout and stderr\n"
            "  name its state with --checkpoint-file (checkpoint_files), "
            "and files that grow with --checkpoint-output (checkpoint_outputs)"
        )
    tallies = itertools.islice(store.unfinished_tallies(), _MOST_TALLIES)
    queued = sorted({tally.cluster for tally in tallies if tally.uid == uid}.union(clusters))
    new = {job.key for job in jobs}
    others = (job for job in _sample(store, queued) if job.key not in new)
    if clash := _first_clash(_claims(jobs), _claims(others)):
        warnings.append(_describe(*clash))
    return warnings


def _sample(store: Reader, cluster_ids: list[int]) -> Iterator[Job]:
    """The first unfinished jobs of the oldest clusters, which run now, and of the newest."""
    if len(cluster_ids) > _MOST_CLUSTERS:
        cluster_ids = cluster_ids[: _MOST_CLUSTERS // 2] + cluster_ids[-_MOST_CLUSTERS // 2 :]
    for cluster_id in cluster_ids:
        jobs = itertools.islice(store.queued_jobs(*JobId(cluster_id).keys), _MOST_JOBS // len(cluster_ids))
        yield from (job for job in jobs if job.state in UNFINISHED)


def _has_sandbox(job: Job) -> bool:
    try:
        plan = sandbox_of(job, "")
    except ValueError:  # it will be held
        return True
    return bool(plan and plan["transfer"])


def _declared(job: Job) -> list[str]:
    return [pattern for name in _DECLARATIONS for pattern in globs(job.get(name))]


def _declares_nothing(job: Job) -> bool:
    return not (_declared(job) or job.get("CheckpointTransparent") or _has_sandbox(job))


def _claims(jobs: Iterable[Job]) -> list[_Claim]:
    claims = itertools.islice(itertools.chain.from_iterable(map(_claims_of, jobs)), _MOST_CLAIMS)
    return sorted((claim for claim in claims if len(claim.path) <= _LONGEST_PATH), key=lambda c: c.path)


def _claims_of(job: Job) -> Iterator[_Claim]:
    # A sandbox's stdout and stderr go straight to their final files too.
    for path in {os.path.normpath(job.output_path(name)) for name in ("Out", "Err") if job.get(name)}:
        if not path.startswith("/dev/") or path.startswith("/dev/shm/"):
            yield _Claim(path, None, job.id)
    declared, iwd = _declared(job), job.get("Iwd")
    for name in declared if declared and not _has_sandbox(job) else ():
        pattern = os.path.normpath(os.path.join(glob.escape(iwd), name)) if glob.has_magic(name) else None
        yield _Claim(os.path.normpath(os.path.join(iwd, name)), pattern, job.id)


def _first_clash(new: list[_Claim], others: list[_Claim]) -> tuple[_Claim, _Claim] | None:
    pairs = itertools.chain(_candidates(new, new), _candidates(new, others), _candidates(others, new))
    bounded = itertools.islice(pairs, _MOST_COMPARISONS)
    return next(
        ((one, other) for one, other in bounded if one.job != other.job and _covers(one, other)), None
    )


def _candidates(claims: list[_Claim], among: list[_Claim]) -> Iterator[tuple[_Claim, _Claim]]:
    """Each claim with those that begin as it does, up to its first wildcard."""
    paths = [claim.path for claim in among]
    for claim in claims:
        start = re.split(r"[*?[]", claim.path, maxsplit=1)[0] if claim.pattern else claim.path
        for index in range(bisect.bisect_left(paths, start), len(paths)):
            if not paths[index].startswith(start):
                break
            yield claim, among[index]


def _covers(one: _Claim, other: _Claim) -> bool:
    """Whether `one` names the other, or a directory that it is in. The other's wildcards count as letters."""
    if f"{other.path}/".startswith(f"{one.path}/"):
        return True
    if one.pattern is None:
        return False
    if "**" in one.pattern:
        return fnmatchcase(other.path, one.pattern.replace("**/", "*"))
    parts, names = one.pattern.split("/"), other.path.split("/")
    return len(parts) <= len(names) and all(map(fnmatchcase, names, parts))


def _describe(one: _Claim, other: _Claim) -> str:
    first, second = sorted((one.job, other.job), key=lambda job: tuple(map(int, job.split("."))))
    what = one.path if one.path == other.path else f"{other.path}, which {one.path} covers"
    return (
        f"jobs {first} and {second} both use {what}, so resuming one may undo the other's work\n"
        "  give each job its own files, with $(Cluster) and $(Process) in their names"
    )
