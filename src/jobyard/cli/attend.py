"""`jobyard run --wait`: stands in for the command itself."""

from __future__ import annotations

import contextlib
import os
import stat
import sys

from jobyard.client.client import Client
from jobyard.errors import WaitTimeoutError

from .one_job import describe
from .terminal import note, warn

_PATIENCE_SECONDS = 0.5
_COMPLETED = 4


def attend(yard: Client, cluster: int, takes_checkpoints: bool) -> int:
    try:
        _say_if_input_is_lost()
        _say_if_waiting(yard, cluster)
        for stream, chunk in yard._output(cluster, ["Out", "Err"], follow=True):
            target = sys.stdout if stream == "Out" else sys.stderr
            target.buffer.write(chunk)
            target.flush()
        if yard.wait(cluster)["succeeded"]:
            if takes_checkpoints and (doubt := yard.show(cluster).get("CheckpointNote")):
                warn(doubt)
            return 0
    except (KeyboardInterrupt, BrokenPipeError):
        _say_it_carries_on(cluster)
        raise
    explanation = yard.why(cluster)[0]
    ad = yard.show(explanation["job"])
    if ad["JobStatus"] != _COMPLETED or ad["ExitBySignal"] or sys.stderr.isatty():
        note(describe(explanation))
    if explanation["state"] == "idle":  # behind a job that is held
        _say_it_carries_on(cluster)
    if ad["JobStatus"] != _COMPLETED:
        return 1
    return 128 + int(ad["ExitSignal"]) if ad["ExitBySignal"] else int(ad["ExitCode"])


def _say_it_carries_on(cluster: int) -> None:
    steps = f"`jobyard logs {cluster} --follow` shows it, and `jobyard rm {cluster}` ends it"
    note(f"job {cluster} stays in the queue\n  {steps}")


def _say_if_input_is_lost() -> None:
    if sys.stderr.isatty() and stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode):
        warn("a queued job cannot read this pipe\n  save the input, and run: sh -c 'COMMAND < FILE'")


def _say_if_waiting(yard: Client, cluster: int) -> None:
    """Only to a person: a script reads stderr as the job's own."""
    if not sys.stderr.isatty() or yard.show(cluster)["NumJobStarts"]:
        return
    with contextlib.suppress(WaitTimeoutError):
        yard.wait(f"{cluster}.0", timeout=_PATIENCE_SECONDS)
    explanation = yard.why(f"{cluster}.0")[0]
    if explanation["state"] == "idle":
        note(f"job {explanation['job']} {explanation['reason']}")
