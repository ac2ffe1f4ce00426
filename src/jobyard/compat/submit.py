"""`condor_submit`."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jobyard.errors import InputError
from jobyard.submit import Submission

from . import userlog
from .adforms import long_form
from .connection import Connection
from .flags import Arguments, Flag, ignored
from .submitfile import read_submission
from .tool import SCHEDULER_FLAGS, Tool
from .view import condor_view, id_of

if TYPE_CHECKING:
    from .tool import Warn


def _submit(arguments: Arguments, warn: Warn) -> int:
    yard, dry_run_file = Connection(on_warning=warn), arguments.value("dry-run")
    new_cluster_id = yard.reserve_cluster if dry_run_file is None else itertools.count(1).__next__
    most_jobs = arguments.number("maxjobs")
    with _without_stderr() if "terse" in arguments else contextlib.nullcontext():
        submission = read_submission(arguments, new_cluster_id)
    _check_size(submission, most_jobs, "single-cluster" in arguments)
    if dry_run_file is None and submission.clusters:
        _send(submission, yard)
    else:
        for warning in submission.warnings:
            warn(warning)
    if dry_run_file is not None:
        _write_ads(submission, dry_run_file)
    if "terse" in arguments:
        sys.stdout.writelines(f"{c.id}.0 - {c.id}.{c.count - 1}\n" for c in submission.clusters)
    elif dry_run_file is not None:
        _print_counts(submission, "Dry-Run", "dry-run")
    elif "verbose" in arguments or "-" in arguments.operands:
        print("" if "-" in arguments.operands else "Submitting job(s)")
        _print_queued_ads(submission, yard)
    else:
        _print_counts(submission, "Submitting", "submitted")
    return 0


@contextlib.contextmanager
def _without_stderr() -> Iterator[None]:
    """A submit file can run programs, which share our stderr."""
    with open(os.dup(2), "wb") as saved, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved.fileno(), 2)


def _check_size(submission: Submission, most_jobs: int | None, is_single_cluster: bool) -> None:
    jobs = sum(cluster.count for cluster in submission.clusters)
    if most_jobs and jobs > most_jobs:
        raise InputError(f"this makes {jobs:,} jobs, and -maxjobs is {most_jobs:,}\n  nothing was queued")
    if is_single_cluster and len(submission.clusters) > 1:
        raise InputError(
            "each executable needs a cluster, and -single-cluster allows one\n  nothing was queued"
        )


def _send(submission: Submission, yard: Connection) -> None:
    """Returns once the last job is in its log: `condor_wait` would take a log that lags for all jobs done."""
    cluster = submission.clusters[-1]
    ad = cluster.ad | cluster.job_attrs(cluster.count - 1)
    path = os.path.join(ad["Iwd"], ad.get("UserLog") or os.devnull)
    reader = userlog.LogReader(path, os.path.getsize(path) if os.path.exists(path) else 0)
    yard.send(submission)
    if userlog.can_write(path):
        userlog.await_job(reader, cluster.id, cluster.count - 1)


def _write_ads(submission: Submission, path: str) -> None:
    texts = (long_form(ad, "=") + "\n" for ad in submission.ads())
    if path == "-":
        sys.stdout.writelines(texts)
    else:
        with open(path, "w", encoding="utf-8") as file:
            file.writelines(texts)


def _print_counts(submission: Submission, doing: str, done: str) -> None:
    print(f"{doing} job(s)" + "." * sum(cluster.count for cluster in submission.clusters))
    for cluster in submission.clusters:
        print(f"{cluster.count} job(s) {done} to cluster {cluster.id}.")


def _print_queued_ads(submission: Submission, yard: Connection) -> None:
    for cluster in submission.clusters:
        for ad in yard.jobs(str(cluster.id)):
            print(f"** Proc {id_of(ad)}:\n{long_form(condor_view(ad))}")
    print()


TOOLS = {
    "condor_submit": Tool(
        "[FLAGS] [NAME=VALUE...] [FILE | -]",
        "Queues the jobs of a submit file, all or none. Without a file it reads stdin.",
        [
            Flag("-f[ile] FILE", "the submit file"),
            Flag("-a[ppend] LINE", "add a line before the queue statement; may be repeated"),
            Flag("-q[ueue] WORDS...", "the queue statement, for a file that has none"),
            Flag("-b[atch-name] NAME", "the name under which condor_q sums the jobs up"),
            Flag("-ter[se]", "print only the range of ids, and no warnings"),
            Flag("-v[erbose]", "print each job's ad, as the file name - also does"),
            Flag("-dry[-run] FILE", "queue nothing, and write the ads to FILE, or to stdout for -"),
            Flag("-max[jobs] N", "queue nothing if there are more than N jobs"),
            Flag("-single[-cluster]", "queue nothing if the jobs need several clusters"),
            ignored(
                "-s[pool]", "files are read when the job starts, and results go straight to their places"
            ),
            ignored("-dis[able]", "a missing executable is still an error"),
            ignored("-factory", "all the jobs are stored at once"),
            ignored("-u[nused]", "unused lines are always warned about"),
            *SCHEDULER_FLAGS,
        ],
        _submit,
    )
}
