"""Checks the engines: that their commands are there, and on request that a real job runs."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jobyard.config import Config
from jobyard.config.engines import EngineConfig
from jobyard.engines.remote.choice import destination_for
from jobyard.errors import JobyardError, WaitTimeoutError
from jobyard.units import format_duration

from .findings import error, ok, split_advice, warning

if TYPE_CHECKING:
    from jobyard.client.client import Client
    from jobyard.client.results import Finding

_PATIENCE_SECONDS = 300
# Answers in the file that it was given, which shows that the node both reads and writes there.
_PROBE = 'read question < "$1" && echo "$question" answered > "$1"; echo "$2"'


def check_engines(config: Config) -> Iterator[Finding]:
    for name in dict.fromkeys((config.default_engine, *config.engines)):
        try:
            if engine := config.engine(name):
                destination_for(engine, dict(os.environ))
        except JobyardError as problem:
            make = error if name == config.default_engine else warning
            yield make("engines", *split_advice(problem, "correct its section of config.toml"))
        else:
            more = f"; `jobyard doctor --engine {name}` tries a real job" if engine else ""
            yield ok("engines", f"{name} has its commands{more}" if engine else f"{name} can be used")


def try_engine(client: Client, name: str, engine: EngineConfig | None) -> Iterator[Finding]:
    """In the current directory, since that is what the user's jobs will need."""
    nonce = os.urandom(8).hex()
    with tempfile.NamedTemporaryFile("w", prefix=".jobyard-doctor-", dir=".") as probe:
        print(nonce, file=probe, flush=True)
        if os.geteuid() == 0:  # HTCondor runs root's jobs as another account
            os.fchmod(probe.fileno(), 0o666)
        command = ["/bin/sh", "-c", _PROBE, "probe", probe.name, nonce]
        job = client.run(command, name="doctor", engine=name, rerun=False, priority=10**9)
        try:
            finding = _outcome(client, job, name, nonce)
        finally:
            with contextlib.suppress(JobyardError):
                client.rm(job)
        yield finding
        if finding["level"] == "ok":
            with open(probe.name) as answer:
                yield _sharing(name, engine, answer.read() == f"{nonce} answered\n")


def _outcome(client: Client, job: int, name: str, nonce: str) -> Finding:
    for _ in range(_PATIENCE_SECONDS):
        with contextlib.suppress(WaitTimeoutError):
            if client.wait(job, timeout=1)["succeeded"] and nonce.encode() in b"".join(client.logs(job)):
                return ok("engines", f"{name} ran a job, on {client.show(job).get('RemoteHost')}")
        why = client.why(job)[0]
        if why["state"] == "succeeded":
            remedy = "put the yard on a file system that the nodes share, with JOBYARD_HOME"
            return error("engines", f"{name} ran a job, but its output did not arrive", remedy)
        if why["state"] not in ("idle", "running") or f"jobyard doctor --engine {name}" in why["next_steps"]:
            remedy = "mend that; the nodes must see the yard and this directory, and have Python 3.9 or later"
            return error("engines", f"a test job on {name} {why['reason']}", remedy)
    waited = format_duration(_PATIENCE_SECONDS)
    return warning("engines", f"after {waited}, a test job {why['reason']}", "try again when there is room")


def _sharing(name: str, engine: EngineConfig | None, is_shared: bool) -> Finding:
    if is_shared:
        return ok("engines", f"the nodes of {name} share this directory")
    message = f"the nodes of {name} do not share {os.getcwd()}"
    if engine and engine.kind == "htcondor":
        if engine.shared_filesystem is False:
            return ok("engines", f"{message}, and need not")
        return warning("engines", message, f"set shared_filesystem = false under [engines.{name}]")
    return error("engines", message, "work in a directory on the cluster's shared file system")
