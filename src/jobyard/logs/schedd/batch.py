"""What a follower hands over. Ads are JSON text, which is stored as it is."""

from __future__ import annotations

from typing import Any, NamedTuple

LARGEST_AD = 4 << 20
BATCH_BYTES = 2 << 20


class Entry(NamedTuple):
    cluster: int
    proc: int
    own: str | None
    """What differs from its cluster's base, where null hides. None if nothing is known of it any more."""
    time: int | None = None
    """When the schedd wrote it into history."""


class Jobs(NamedTuple):
    bases: list[tuple[str, list[int]]]
    """Attributes, and the clusters whose entries build on them."""
    entries: list[Entry]


def jobs_of(bases: dict[int, str], entries: list[Entry]) -> Jobs:
    clusters: dict[str, list[int]] = {}
    for cluster, text in bases.items():
        clusters.setdefault(text, []).append(cluster)
    return Jobs(list(clusters.items()), entries)


class Batch(NamedTuple):
    left: Jobs
    """No longer in the queue."""
    renewed: list[int]
    """Clusters all of whose queued jobs follow, in this batch and the next ones."""
    queued: Jobs
    recorded: Jobs
    """From the history files."""
    markers: dict[str, Any]
    """How far these have been read. None drops one."""
    is_whole: bool
    """False in the middle of a change to the queue, which must not be shown yet."""
    caught_up: bool
    files: int
    problem: str | None
    warnings: list[str]
