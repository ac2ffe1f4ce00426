"""`--dry-run`: shows what an engine would be sent. It needs no manager, and changes nothing."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from typing import Any

from jobyard.client.client import Client
from jobyard.client.submitting import config_for_submitting
from jobyard.config import Config
from jobyard.config.engines import EngineConfig
from jobyard.drivers.contract import Request, Shipment
from jobyard.drivers.envoy import make_driver
from jobyard.engines.remote import choice, offers
from jobyard.errors import InputError
from jobyard.manager import admission
from jobyard.model import attributes
from jobyard.model.destination import stays_here
from jobyard.model.ids import job_key
from jobyard.model.job import Cluster, Gate, Job, State
from jobyard.model.submission import ClusterSpec

from .rows import shell_words
from .terminal import safe


class Rehearsal(Client):
    """Prints what it is asked to queue, as cluster 1 onwards."""

    _last_cluster = 0

    def _reserve_cluster(self, engine: str | None) -> int:
        self._last_cluster += 1
        return self._last_cluster

    def _send(
        self, clusters: list[dict[str, Any]], after: list[str], engine: str | None, warnings: list[str]
    ) -> list[int]:
        config = config_for_submitting(self._yard)
        specs = [each.spec for each in admission.check([ClusterSpec(**cluster) for cluster in clusters])]
        ids = [spec.id or self._reserve_cluster(engine) for spec in specs]
        chosen = config.engine(engine)
        self._warn_of(warnings + choice.objections(chosen, specs))
        for cluster_id, spec in zip(ids, specs, strict=True):
            jobs = self._jobs(cluster_id, spec)
            if chosen and not stays_here(spec.ad):
                self._show_shipments(jobs, chosen, config)
            else:
                for job in jobs:
                    print(f"{job.id}  {safe(shell_words([job.get('Cmd'), *job.arguments()]))}")
        return ids

    def _jobs(self, cluster_id: int, spec: ClusterSpec) -> Iterator[Job]:
        ad = {**attributes.INITIAL, "QDate": int(time.time()), "SubmitHost": os.uname().nodename, **spec.ad}
        cluster = Cluster(cluster_id, ad, Gate.OPEN, self._yard.output)
        return (
            Job(job_key(cluster_id, p), cluster, State.IDLE, spec.job_attrs(p)) for p in range(spec.count)
        )

    def _show_shipments(self, jobs: Iterator[Job], engine: EngineConfig, config: Config) -> None:
        driver = make_driver(engine, {}, f"{self._yard.spool}/engine-{engine.name}")
        packer = offers.Packer(engine, self._yard.spool, "0" * 16, config.kill_grace)
        filling: dict[Request, tuple[Shipment, list[Job]]] = {}

        def show(shipment: Shipment, members: list[Job]) -> None:
            first, more = members[0], f" and {len(members) - 1:,} more" if members[1:] else ""
            print(f"# {first.id}{more}: {safe(shell_words([first.get('Cmd'), *first.arguments()]))}")
            print(*map(safe, driver.describe(shipment).rstrip("\n").split("\n")), sep="\n")

        for attempt, job in enumerate(jobs, 1):
            try:
                request, task = packer.pack(job, time.time())
            except ValueError as error:
                raise InputError(f"job {job.id} would be held: {error}") from None
            empty = Shipment(f"jy00000000-{attempt}", offers.label_of(job), request, [])
            shipment, members = filling.setdefault(request, (empty, []))
            shipment.tasks.append(task._replace(attempt=attempt))
            members.append(job)
            if len(members) == min(engine.max_array, engine.max_queued):
                show(*filling.pop(request))
        for shipment, members in filling.values():
            show(shipment, members)
