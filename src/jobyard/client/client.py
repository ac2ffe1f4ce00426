"""`jobyard.Client`: what the commands do, from Python."""

from __future__ import annotations

import os
import time as clock

from jobyard.errors import InputError, WaitTimeoutError

from .actions import ActionClient
from .base import id_texts, site_variables
from .events import EventClient
from .queries import QueryClient, job_path
from .reports import ReportClient
from .workflows import WorkflowClient

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence
    from typing import Any

    from jobyard.doctor.report import SalvageReport

    from .base import Id
    from .command import Text
    from .results import (
        Ad,
        Checkpoint,
        DaemonStatus,
        Finding,
        Progress,
        Summary,
    )

_MOST_JOBS = 1_000_000
_PROGRESS_SECONDS = 0.25


class Client(QueryClient, ActionClient, EventClient, ReportClient, WorkflowClient):
    """Talks to one yard, and starts its manager when that is needed. Threads may share one.

    `home` is the yard's directory, by default the one that the commands use. Warnings go to `on_warning`, by
    default as a `JobyardWarning`. A job id is a cluster number, or a string such as "7.0".
    """

    # Queueing

    def run(
        self,
        command: Sequence[Text],
        *,
        count: int = 1,
        cpus: int = 1,
        memory: int | str | None = None,
        gpus: float = 0,
        time: float | str | None = None,
        name: str | None = None,
        priority: int = 0,
        retries: int = 0,
        after: Id | Sequence[Id] = (),
        hold: bool = False,
        rerun: bool = True,
        output: Text | None = None,
        error: Text | None = None,
        log: Text | None = None,
        engine: str | None = None,
        partition: str | None = None,
        account: str | None = None,
        engine_options: Sequence[str] = (),
        cwd: Text | None = None,
        env: Mapping[str, str] | None = None,
        checkpoint_exit_code: int | None = None,
        checkpoint_files: Text | Sequence[Text] | None = None,
        checkpoint_outputs: Text | Sequence[Text] | None = None,
        checkpoint_every: float | str | None = None,
        transparent: bool = False,
        checkpoint_signal: int | str | None = None,
        checkpoint_grace: float | str | None = None,
        checkpoint_keep: int | None = None,
        checkpoint_destination: Text | None = None,
        checkpoint_precious: float | str | None = None,
        checkpoint_patience: float | str | None = None,
        checkpoint_max_restarts: int | None = None,
    ) -> int:
        """Queues a command, with no shell between, and returns its cluster id once that is on disk.

        As a number, `memory` is in megabytes and a duration in seconds. The names of files and the globs may
        contain $(Cluster) and $(Process). `cwd` and `env` default to this process's.
        """
        from . import command as describe

        if type(count) is not int or not 1 <= count <= _MOST_JOBS:
            raise InputError(f"count must be from 1 to {_MOST_JOBS:,}, not {count!r}")
        prerequisites = id_texts([after] if isinstance(after, (int, str)) else after)
        directory = describe.working_directory(cwd)

        def complain(problem: str) -> None:
            if not prerequisites:
                raise InputError(problem)
            self._warn(problem)

        ad = describe.resource_attributes(cpus, memory, gpus, time, priority, retries)
        environment = os.environ if env is None else env
        ad |= describe.command_ad(command, directory, environment, complain)
        ad |= describe.visible_cards(environment) if gpus else {}
        for attribute, path in zip(describe.FILE_ATTRIBUTES, (output, error, log), strict=True):
            if path is not None:
                ad[attribute] = describe.as_text(os.path.join(directory, os.fsdecode(path)))
        ad |= {"JobBatchName": describe.as_text(name)} if name else {}
        ad |= describe.cluster_attributes(partition, account, engine_options)
        ad |= {"JobStatus": 5} if hold else {}
        ad |= {} if rerun else {"Rerunnable": False}
        warnings = describe.file_warnings(ad, count)
        checkpointing = {
            "exit code": checkpoint_exit_code,
            "file": checkpoint_files,
            "output": checkpoint_outputs,
            "every": checkpoint_every,
            "transparent": transparent or None,
            "signal": checkpoint_signal,
            "grace": checkpoint_grace,
            "keep": checkpoint_keep,
            "destination": checkpoint_destination,
            "precious": checkpoint_precious,
            "patience": checkpoint_patience,
            "max restarts": checkpoint_max_restarts,
        }
        if given := {option: value for option, value in checkpointing.items() if value not in (None, [], ())}:
            from .checkpoint_settings import add_checkpointing

            warnings += add_checkpointing(ad, given, self._yard)
        cluster: dict[str, Any] = {"count": count, "ad": ad, "varying": {}}
        templates = {
            n: t for n in describe.TEMPLATE_ATTRIBUTES if (t := describe.file_template(ad.get(n, "")))
        }
        if any("{cluster}" in template for template in templates.values()):
            cluster["id"] = self._reserve_cluster(engine)
        for attribute, template in templates.items():
            del ad[attribute]
            cluster["varying"][attribute] = [
                template.format(cluster=cluster.get("id"), proc=p) for p in range(count)
            ]
        return self._send([cluster], prerequisites, engine, warnings)[0]

    def submit(
        self, file: Text, assignments: Mapping[str, object] | Sequence[str] = (), *, engine: str | None = None
    ) -> list[int]:
        """Queues an HTCondor submit file, all of it or nothing, and returns its cluster ids.

        A DAG goes to `submit_dag`, and has one id.
        """
        from .submitting import is_dag, read_file

        if is_dag(file):
            return [self.submit_dag(file, assignments, engine=engine)]
        submission = read_file(
            self._yard, file, assignments, lambda: self._reserve_cluster(engine), engine=engine
        )
        clusters = [vars(cluster) for cluster in submission.clusters]
        if not clusters:
            self._warn_of(submission.warnings)
            return []
        return self._send(clusters, [], engine, submission.warnings)

    def dry_run(
        self, file: Text, assignments: Mapping[str, object] | Sequence[str] = (), *, engine: str | None = None
    ) -> Iterator[Ad]:
        """The ads that `submit` would queue, as cluster 1 onwards. It needs no manager.

        A DAG gives its own ad, and those of the nodes whose files can be read already.
        """
        import itertools

        from .submitting import is_dag, read_file

        if is_dag(file):
            from .dags import DagFile

            parts = DagFile(file, assignments).rehearse(self._yard, engine, self._warn)
            return (ad for part in parts for ad in part.ads())
        submission = read_file(self._yard, file, assignments, itertools.count(1).__next__, engine=engine)
        self._warn_of(submission.warnings)
        return submission.ads()

    def _reserve_cluster(self, engine: str | None) -> int:
        return int(self._transport.post("/clusters", {"engine": engine})["id"])

    def _send(
        self, clusters: list[dict[str, Any]], after: list[str], engine: str | None, warnings: list[str]
    ) -> list[int]:
        name = "CheckpointTransparent"
        if any(each["ad"].get(name) or any(each.get("varying", {}).get(name, ())) for each in clusters):
            from .checkpoint_settings import refuse_unusable_criu

            refuse_unusable_criu()
        body = {"clusters": clusters, "after": after, "engine": engine, "environment": site_variables()}
        try:
            reply = self._transport.post("/submissions", body)
        except InputError:
            self._warn_of(warnings)  # one of them may be the cause
            raise
        self._warn_of(warnings + reply["warnings"])
        return [cluster["id"] for cluster in reply["clusters"]]

    # Looking; see also QueryClient

    def checkpoints(self, job_id: Id) -> list[Checkpoint]:
        """Those that are kept, newest first."""
        kept: list[Checkpoint] = self._transport.get(job_path(job_id) + "/checkpoints")
        return kept

    def logs(self, job_id: Id, *, stderr: bool = False, follow: bool = False) -> Iterator[bytes]:
        """A job's output in pieces; for a cluster, each job's in turn. `follow` goes on to its end."""
        return (chunk for _, chunk in self._output(job_id, ["Err" if stderr else "Out"], follow))

    def _output(self, job_id: Id, streams: list[str], follow: bool) -> Iterator[tuple[str, bytes]]:
        from .output import read_output
        from .waiting import Poller

        names = ["ClusterId", "ProcId", "JobStatus", "NumJobStarts", "Iwd", "OwnerUid", "DAG_File", *streams]
        poller = Poller(self._transport, self._warn) if follow else None
        ads = list(self.jobs(job_id, attrs=names))
        if ads and "DAG_File" in ads[0]:
            from .workflow_output import read_nodes_output

            own_id = ads[0]["ClusterId"]
            return read_nodes_output(
                self._transport, own_id, lambda: self.jobs(own_id, attrs=names), streams, poller
            )
        return read_output(self._transport, ads, streams, poller, self._warn)

    def wait(
        self, *ids: Id, timeout: float | None = None, on_progress: Callable[[Progress], None] | None = None
    ) -> Progress:
        """Returns when none of the jobs can go further; look at the result's "succeeded".

        It rides through a restart of the manager, and raises `WaitTimeoutError` after `timeout` seconds.
        """
        from .waiting import Poller

        if not ids:
            raise InputError("say which jobs to wait for")
        texts, poller = id_texts(ids), Poller(self._transport, self._warn)
        deadline = clock.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            left = deadline - clock.monotonic()
            progress = poller.poll(texts, min(left, _PROGRESS_SECONDS) if on_progress else left)
            if progress and on_progress:
                on_progress(progress)
            if progress and progress["settled"]:
                return progress
            if clock.monotonic() >= deadline:
                raise WaitTimeoutError(f"still unfinished after {timeout:g} seconds; the jobs carry on")

    def watch(self, *ids: Id, interval: float = 1.0, limit: int = 1000) -> Iterator[Summary]:
        """A summary every `interval` seconds until no job can go further. Finished batches stay in it."""
        from .waiting import Poller, watch

        return watch(Poller(self._transport, self._warn), id_texts(ids), interval, limit)

    # The yard itself

    def daemon_status(self) -> DaemonStatus:
        """Starts nothing."""
        from .launcher import status

        return status(self._yard)

    def daemon_start(self, *, take_over: bool = False, shared: bool = False) -> None:
        """`take_over` claims a yard from a host that is gone. With `shared`, root opens it to all users."""
        from .launcher import start

        start(self._yard, self._warn, take_over, shared)

    def daemon_stop(self, *, kill_jobs: bool = False) -> None:
        """Jobs run on, unless `kill_jobs` ends them; they then run again when the manager next starts."""
        from .launcher import stop

        stop(self._yard, kill_jobs)

    def doctor(self, *, engine: str | None = None) -> list[Finding]:
        """Checks the yard and the host, and changes nothing. With `engine`, it also runs a real job there."""
        from jobyard.doctor.checks import examine

        return examine(self._yard, engine, self)

    def salvage(self) -> SalvageReport:
        """Replaces a damaged store with all that can be read from it, and says what is lost."""
        from jobyard.doctor.salvage import salvage

        return salvage(self._yard)
