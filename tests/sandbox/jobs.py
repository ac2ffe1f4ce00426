"""Short ways to describe sandboxed jobs and to look at what they leave."""

import os
from pathlib import Path

from harness import COMPLETED, HELD, lines_of, until


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def files_under(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


def start(yard, script, commands="", transfer="YES", queue="queue"):
    """Queues a shell script that starts from the directory `home`, and returns its first job's id."""
    home(yard).mkdir(exist_ok=True)
    (yard.work / "job.sh").write_text(f"#!/bin/sh\n{script}\n")
    if transfer != "YES":
        (yard.work / "job.sh").chmod(0o755)
    common = "executable = job.sh\ninitialdir = home\noutput = ../out\nerror = ../err"
    cluster = yard.submit(f"{common}\nshould_transfer_files = {transfer}\n{commands}\n{queue}\n")
    return f"{cluster}.0"


def settled(yard, job):
    return until(lambda: (ad := yard.ad(job))["JobStatus"] in (COMPLETED, HELD) and ad)


def succeed(yard, script, commands="", **options):
    """Runs the script to its successful end, and returns the lines that it printed."""
    ad = settled(yard, start(yard, script, commands, **options))
    assert (ad["JobStatus"], ad.get("ExitCode")) == (COMPLETED, 0), (ad.get("HoldReason"), errors(yard))
    assert spooled(yard) == []
    return printed(yard)


def held(yard, script, commands="", **options):
    """Runs the script until it is held, and returns the code and the reason."""
    ad = settled(yard, start(yard, script, commands, **options))
    assert ad["JobStatus"] == HELD, errors(yard)
    assert spooled(yard) == []
    return ad["HoldReasonCode"], ad["HoldReason"]


def home(yard):
    return yard.work / "home"


def printed(yard):
    return lines_of(yard.work / "out")


def errors(yard):
    return lines_of(yard.work / "err")


def spooled(yard):
    spool = Path(yard.home, "spool")
    return sorted(os.listdir(spool)) if spool.exists() else []


FOR_EVER = "while :; do sleep 0.05; done"
LIST_FILES = "find . -type f ! -name job.sh | cut -c3- | LC_ALL=C sort"
