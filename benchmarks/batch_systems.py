"""Trivial jobs through jobyard, against the same jobs submitted natively to the same cluster.

It starts a Slurm and an HTCondor of its own on loopback, and so needs root.
"""

from __future__ import annotations

import contextlib
import os
import pwd
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from measuring import Figure, Yard, fresh_yard, main, seconds_of, sized, spread

JOBS = sized(200)
_PEERS = Path(__file__).parents[1] / "tests" / "clusters" / "peers"


@contextlib.contextmanager
def started(script: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        os.chmod(parent, 0o755)
        folder = Path(parent, "site")
        two_slots = {**os.environ, "SLURM_CLUSTER_CPUS": "1", "HTCONDOR_POOL_CPUS": "2"}
        subprocess.run(
            [_PEERS / script, "start", folder], check=True, stdout=subprocess.DEVNULL, env=two_slots
        )
        try:
            yield folder
        finally:
            subprocess.run([_PEERS / script, "stop", folder], check=True)


def _output(yard: Yard, *words: str) -> str:
    return subprocess.run(
        words, env=yard.env, cwd=yard.folder, check=True, capture_output=True
    ).stdout.decode()


def _compare(title: str, rounds: int, native: Callable[[], None], ours: Callable[[], None]) -> Figure:
    pairs = [(seconds_of(native), seconds_of(ours)) for _ in range(rounds)]
    ratios = [through / direct for direct, through in pairs]
    direct, through = map(statistics.median, zip(*pairs, strict=True))
    return Figure(
        f"{JOBS} trivial jobs on {title}, against native submission",
        f"{spread(ratios, '.2f')} times: {through:.1f} s against {direct:.1f} s",
        "1.5 times",
        statistics.median(ratios) <= 1.5,
    )


def _through(yard: Yard, engine: str) -> None:
    yard("wait", yard("run", "--engine", engine, "--count", JOBS, "--", "/bin/true"))


def slurm(rounds: int, directory: str | None) -> Iterator[Figure]:
    with started("slurm-cluster") as site, fresh_yard(directory) as yard:
        yard.env["SLURM_CONF"] = f"{site}/slurm.conf"

        def native() -> None:
            _output(yard, "sbatch", f"--array=1-{JOBS}", "--output=/dev/null", "--wrap=/bin/true")
            while _output(yard, "squeue", "--noheader", "--format=%i"):
                time.sleep(0.2)

        yield _compare("Slurm", rounds, native, lambda: _through(yard, "slurm"))


def htcondor(rounds: int, directory: str | None) -> Iterator[Figure]:
    with started("htcondor-pool") as site, ProcessPoolExecutor(1, get_context("fork")) as child:
        yield child.submit(_on_htcondor, site, rounds, directory).result()


def _on_htcondor(site: Path, rounds: int, directory: str | None) -> Figure:
    if os.geteuid() == 0:  # HTCondor takes no job of root's
        account = pwd.getpwuid(site.stat().st_uid)
        os.setgroups([])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    with fresh_yard(directory) as yard:
        yard.env["PATH"] = f"{site}/bin:{yard.env['PATH']}"
        streams = "output = $(Process).out\nerror = $(Process).err\nlog = native.log"
        (yard.folder / "native.sub").write_text(f"executable = /bin/true\n{streams}\nqueue {JOBS}\n")

        def native() -> None:
            _output(yard, "condor_submit", "native.sub")
            _output(yard, "condor_wait", "native.log")
            (yard.folder / "native.log").unlink()

        return _compare("HTCondor", rounds, native, lambda: _through(yard, "htcondor"))


if __name__ == "__main__":
    sys.exit(main(__doc__, slurm, htcondor))
