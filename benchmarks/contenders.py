"""Each way to run N of `/bin/true` on two slots, timed from the first submission to the last job's end.

Starting a daemon is not timed. Each run is checked against the contender's own record of its jobs.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from batch_systems import started
from measuring import DISCARD, DRAINED, JOBYARD, Yard, seconds_of, sized, yard_in

_POLL_SECONDS = 0.02
_LONGEST_RUN = 600
_HYPERQUEUE_PYTHON = os.environ.get("HQ_PYTHON", sys.executable)


class FailedError(Exception):
    pass


class Contender(NamedTuple):
    name: str
    jobs: int
    method: str
    drain: Callable[[int, Path], float]
    """Takes the number of jobs and an empty folder, and returns seconds."""
    version: tuple[str, ...] = ()
    """A command that prints it."""
    lacks: Callable[[], str | None] = lambda: None

    @property
    def key(self) -> str:
        """Its name on the command line."""
        return "-".join(self.name.lower().replace(",", "").split())


def _output(folder: Path, *words: object, **variables: str) -> str:
    done = subprocess.run(
        list(map(str, words)),
        cwd=folder,
        env={**os.environ, "LC_ALL": "C", **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_LONGEST_RUN,
        check=True,
    )
    return done.stdout


def _expect(jobs: int, succeeded: int) -> None:
    if succeeded != jobs:
        raise FailedError(f"its own record shows that {succeeded:,} of {jobs:,} jobs succeeded")


def _poll(is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _LONGEST_RUN
    while not is_done():
        if time.monotonic() > deadline:
            raise FailedError(f"it had not finished after {_LONGEST_RUN} s")
        time.sleep(_POLL_SECONDS)


def _numbers(jobs: int, folder: Path) -> str:
    (folder / "numbers").write_text("".join(f"{number}\n" for number in range(jobs)))
    return "numbers"


def _xargs(jobs: int, folder: Path) -> float:
    return seconds_of(_output, folder, "xargs", "-a", _numbers(jobs, folder), "-P2", "-n1", "/bin/true")


def _through(yard: Yard, jobs: int, *submission: object) -> float:
    began = time.perf_counter()
    yard("wait", cluster := yard(*submission))
    seconds = time.perf_counter() - began
    _expect(jobs, yard.count(cluster, "ExitCode == 0 && NumJobStarts == 1"))
    return seconds


def _plain(options: tuple[str, ...], jobs: int, folder: Path) -> float:
    with yard_in(folder) as yard:
        seconds = _through(yard, jobs, "run", "--count", jobs, *options, "--", "/bin/true")
        if "--log" in options:
            _expect(jobs, (yard.folder / "log").read_text().count("Normal termination (return value 0)"))
        return seconds


def _sandboxed(jobs: int, folder: Path) -> float:
    with yard_in(folder) as yard:
        (yard.folder / "in").write_text("input\n")
        transfer = "should_transfer_files = YES\ntransfer_executable = false\ntransfer_input_files = in"
        (yard.folder / "job.sub").write_text(f"executable = /bin/true\n{transfer}\nqueue {jobs}\n")
        return _through(yard, jobs, "submit", "job.sub")


def _task_spooler(jobs: int, folder: Path) -> float:
    own = {"TS_SOCKET": f"{folder}/socket", "TMPDIR": str(folder), "TS_MAXFINISHED": str(jobs + 1)}

    def listed() -> list[list[str]]:
        return [line.split() for line in _output(folder, "tsp", "-l", **own).splitlines()[1:]]

    def drain() -> None:
        loop = "for ((i = 0; i < $0; i++)); do tsp -n /bin/true; done >/dev/null 2>&1; tsp -w"
        _output(folder, "bash", "-c", loop, jobs, **own)
        _poll(lambda: all(fields[1] == "finished" for fields in listed()))

    _output(folder, "sh", "-c", "tsp -S 2 >/dev/null 2>&1", **own)
    try:
        seconds = seconds_of(drain)
        _expect(jobs, sum(fields[3] == "0" for fields in listed()))
    finally:
        _output(folder, "tsp", "-K", **own)
    return seconds


def _parallel(jobs: int, folder: Path) -> float:
    words = ("parallel", "-j2", "-u", "--joblog", "log", "/bin/true", "::::", _numbers(jobs, folder))
    seconds = seconds_of(lambda: _output(folder, *words, PARALLEL_HOME=str(folder)))
    _expect(jobs, sum(line.split()[6:8] == ["0", "0"] for line in (folder / "log").read_text().splitlines()))
    return seconds


def _hyperqueue(jobs: int, folder: Path) -> float:
    # Its LocalCluster cannot be told where to listen, so it gets a network with nothing but loopback.
    isolated = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
    script = Path(__file__).resolve().with_name("drain_hyperqueue.py")
    seconds, succeeded = _output(folder, *isolated, _HYPERQUEUE_PYTHON, script, jobs).split()[-2:]
    _expect(jobs, int(succeeded))
    return float(seconds)


def _slurm(jobs: int, folder: Path) -> float:
    with started("slurm-cluster") as site:
        record = site / "log" / "jobcomp.txt"

        def drain() -> None:
            words = ("sbatch", f"--array=1-{jobs}", "--output=/dev/null", "--wrap=exec /bin/true")
            _output(site, *words, SLURM_CONF=f"{site}/slurm.conf")
            _poll(lambda: record.exists() and record.read_text().count("\n") >= jobs)

        seconds = seconds_of(drain)
        _expect(jobs, record.read_text().count(" JobState=COMPLETED "))
        return seconds


def _htcondor(jobs: int, folder: Path) -> float:
    with started("htcondor-pool") as site:
        record = site / "jobs.log"

        def drain() -> None:
            _output(site, site / "bin" / "condor_submit", "jobs.sub")
            _poll(lambda: record.read_text().count("Job terminated") >= jobs)

        in_place = "should_transfer_files = NO\nlog = jobs.log"
        (site / "jobs.sub").write_text(f"executable = /bin/true\n{in_place}\nqueue {jobs}\n")
        seconds = seconds_of(drain)
        _expect(jobs, record.read_text().count("Normal termination (return value 0)"))
        return seconds


def _needs(program: str, package: str) -> Callable[[], str | None]:
    return lambda: None if shutil.which(program) else f"`{program}` is missing; install {package}"


def _slurm_lacks() -> str | None:
    return _needs("sbatch", "slurm-wlm and munge")() or ("it needs root" if os.geteuid() else None)


def _hyperqueue_lacks() -> str | None:
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        _output(Path.cwd(), _HYPERQUEUE_PYTHON, "-c", "import hyperqueue")
        return _needs("ip", "iproute2")()
    return "install `hyperqueue` in a virtual environment of its own, and set `HQ_PYTHON` to its Python"


def _htcondor_prefix() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("HTCONDOR_POOL_PREFIX") or f"{cache}/htcondor-pool")


def _htcondor_lacks() -> str | None:
    if (_htcondor_prefix() / "installed").exists():
        return None
    return "HTCondor is missing; `tests/clusters/peers/htcondor-pool start DIR` installs it"


XARGS = Contender("xargs", DRAINED, "`-P2 -n1`; it stores nothing", _xargs, ("xargs", "--version"))
DEFAULT = Contender(
    "jobyard", DRAINED, "`run --count`; output kept", functools.partial(_plain, ()), (JOBYARD, "--version")
)
OURS = (
    DEFAULT,
    Contender("jobyard, no output", DRAINED, "output to /dev/null", functools.partial(_plain, DISCARD)),
    Contender(
        "jobyard, user log",
        DRAINED,
        "that, and `--log`",
        functools.partial(_plain, (*DISCARD, "--log", "log")),
    ),
    Contender("jobyard, sandbox", sized(500), "a scratch directory and one input for each", _sandboxed),
)
PEERS = (
    # It keeps a process and a connection for each waiting job, and takes under 1,000 of those.
    Contender(
        "task-spooler",
        sized(900),
        "`tsp -n` for each; no sync",
        _task_spooler,
        ("tsp", "-V"),
        _needs("tsp", "task-spooler"),
    ),
    Contender(
        "GNU parallel",
        sized(1_000),
        "`-j2 -u --joblog`; no sync",
        _parallel,
        ("parallel", "--version"),
        _needs("parallel", "parallel"),
    ),
    Contender(
        "HyperQueue",
        DRAINED,
        "tasks of one job, through `LocalCluster`; no journal",
        _hyperqueue,
        (_HYPERQUEUE_PYTHON, "-c", "import importlib.metadata as m; print(m.version('hyperqueue'))"),
        _hyperqueue_lacks,
    ),
    Contender(
        "Slurm",
        sized(200),
        "one array; no scheduling delay",
        _slurm,
        ("dpkg-query", "-Wf", "${Version}", "slurm-client"),
        _slurm_lacks,
    ),
    Contender(
        "HTCondor",
        sized(200),
        "one cluster, with a user log; short timers",
        _htcondor,
        ("env", "CONDOR_CONFIG=/dev/null", f"{_htcondor_prefix()}/usr/bin/condor_version"),
        _htcondor_lacks,
    ),
)
