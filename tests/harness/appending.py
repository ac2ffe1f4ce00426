"""Drives the writer of user logs as a manager would, and reads the logs with HTCondor's reader."""

import contextlib
import fcntl
import os
import signal
import traceback

import htcondor2

from jobyard.clerk.userlogs import Entry, LogWriter
from jobyard.logs.render import render
from jobyard.model.events import Event

from . import until


def entries(path, seqs, form="text", umask=0o022, cluster=1):
    """An event's proc is its seq, so a log tells which it has."""
    attrs = {"HoldReason": "a reason, ünïcode too", "HoldReasonCode": 1, "HoldReasonSubCode": 0}
    return [Entry(seq, str(path), umask, form, cluster, seq, "hold", 1.8e9 + seq, attrs) for seq in seqs]


def text_of(batch):
    return b"".join(render(e.cluster, e.proc, Event(e.type, e.time, e.attrs), e.form) for e in batch)


def append(path, data):
    """As HTCondor does: one write, and no lock."""
    with open(path, "ab", buffering=0) as file:
        file.write(data)


def read_log(path):
    """One pass, so anything that makes the reader pause shows as missing events."""
    with htcondor2.JobEventLog(str(path)) as log:
        return [dict(event) for event in log.events(stop_after=0)]


def seqs_in(*paths, cluster=1):
    events = [event for path in paths if path.exists() for event in read_log(path)]
    return [event["Proc"] for event in events if event["Cluster"] == cluster]


def writer(directory, name="journal", yard_id="yard"):
    return contextlib.closing(LogWriter(str(directory / name), yard_id))


def write(directory, batch, settled=0, stuck=()):
    """One life of a clerk."""
    with writer(directory) as clerk:
        return clerk.write(batch, settled, list(stuck))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@contextlib.contextmanager
def process(function):
    """Runs the function in a child, which has ended when the block has. Yields its pid."""
    pid = os.fork()
    if not pid:
        try:
            function()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    try:
        yield pid
    finally:
        os.kill(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)


def has_succeeded(pid):
    """Waits for the end of a `process`."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT).si_status == 0


def survives(function):
    with process(function) as pid:
        return has_succeeded(pid)


@contextlib.contextmanager
def locked(path):
    sign = path.with_suffix(".taken")

    def hold():
        fcntl.lockf(os.open(path, os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)
        sign.touch()
        signal.pause()

    with process(hold):
        until(sign.exists)
        yield


def fill(disk):
    with contextlib.suppress(OSError), open(disk / "filler", "ab", buffering=0) as file:
        while file.write(b"x" * 4096):
            pass
    assert os.statvfs(disk).f_bavail == 0
