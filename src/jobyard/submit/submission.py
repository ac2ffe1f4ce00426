"""The result of reading a submit file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jobyard.model.submission import ClusterSpec
from jobyard.submit.columns import Column, compact
from jobyard.submit.limits import Budget

Part = tuple[int, dict[str, Column[Any]]]
"""The number of jobs that one queue statement makes, and their attributes."""


@dataclass
class Submission:
    clusters: list[ClusterSpec]
    warnings: list[str]

    def ads(self) -> Iterator[dict[str, Any]]:
        """Each job's whole ad."""
        for cluster in self.clusters:
            for proc in range(cluster.count):
                yield {"ClusterId": cluster.id, "ProcId": proc, **cluster.ad, **cluster.job_attrs(proc)}


def merge(parts: list[Part], budget: Budget) -> ClusterSpec:
    """One cluster, in which whatever all the jobs share is stored once."""
    cluster = ClusterSpec(sum(count for count, _ in parts), {})
    for name in dict.fromkeys(name for _, attributes in parts for name in attributes):
        column: Any = compact([attributes.get(name) for _, attributes in parts])
        if len(parts) > 1 and isinstance(column, list):
            budget.spend(cluster.count)
            column = []
            for count, attributes in parts:
                value = attributes.get(name)
                column += value if isinstance(value, list) else [value] * count
        column = compact(column)
        if isinstance(column, list):
            cluster.varying[name] = column
        elif column is not None:
            cluster.ad[name] = column
    return cluster
