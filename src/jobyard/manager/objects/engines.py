"""How many jobs each engine has. Where a job goes is private, so an ordinary user counts only their own."""

from __future__ import annotations

from collections import Counter

from jobyard.config.engines import EngineConfig
from jobyard.model.access import Caller
from jobyard.model.machine import decode_shape
from jobyard.store.reader import Reader
from jobyard.store.reports import Reports

from .health import Row

LOCAL = "local"

_SHOWN = ("partition", "account", "max_time", "max_queued", "poll_interval")


def settings(config: EngineConfig) -> Row:
    """Its options and environment may hold a secret."""
    return {name: value for name in _SHOWN if (value := getattr(config, name))}


def loads(store: Reader, caller: Caller) -> tuple[Counter[str], Counter[str]]:
    """By engine, the jobs that wait for it and those that it has."""
    view, waiting, active = Reports(store, caller), Counter[str](), Counter[str]()
    for line, count in view.line_lengths():
        shape = decode_shape(line)
        if caller.confined_to in (None, shape.uid):
            waiting[shape.destination.partition(" ")[0].rpartition("-")[0] or LOCAL] += count
    started = view.attempts_by_cluster(only_started=True)
    for cluster_id, count in view.attempts_by_cluster(only_started=False).items():
        if (cluster := store.cluster(cluster_id)) and caller.may_use(cluster):
            if cluster.destination:
                active[cluster.destination.engine] += count
            else:  # the keeper is offered short jobs in advance
                active[LOCAL] += started[cluster_id]
                waiting[LOCAL] += count - started[cluster_id]
    return waiting, active
