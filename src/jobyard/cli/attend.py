"""`jobyard run --wait`: stands in for the command itself."""

from __future__ import annotations

import contextlib
import sys

from jobyard.client.client import Client
from jobyard.errors import WaitTimeoutError

from .one_job import describe
from .terminal import note

_PATIENCE_SECONDS = 0.5
_COMPLETED = 4


def attend(yard: Client, cluster: int) -> int:
    try:
        _say_if_waiting(yard, cluster)
        for stream, chunk in yard._output(cluster, ["Out", "Err"], follow=True):
            target = sys.stdout if stream == "Out" else sys.stderr
            target.buffer.write(chunk)
            target.flush()
        if yard.wait(cluster)["succeeded"]:
            return 0
    except KeyboardInterrupt:
        note(
            f"job {cluster} carries on\n"
            f"  `jobyard logs {cluster} --follow` shows it, and `jobyard rm {cluster}` ends it"
        )
        raise
    explanation = yard.why(cluster)[0]
    ad = yard.show(explanation["job"])
    if ad["JobStatus"] != _COMPLETED or ad["ExitBySignal"] or sys.stderr.isatty():
        note(describe(explanation))
    if ad["JobStatus"] != _COMPLETED:
        return 1
    return 128 + int(ad["ExitSignal"]) if ad["ExitBySignal"] else int(ad["ExitCode"])


def _say_if_waiting(yard: Client, cluster: int) -> None:
    """Only to a person: a script reads stderr as the job's own."""
    if not sys.stderr.isatty() or yard.show(cluster)["NumJobStarts"]:
        return
    with contextlib.suppress(WaitTimeoutError):
        yard.wait(f"{cluster}.0", timeout=_PATIENCE_SECONDS)
    explanation = yard.why(f"{cluster}.0")[0]
    if explanation["state"] == "idle":
        note(f"job {explanation['job']} {explanation['reason']}")
