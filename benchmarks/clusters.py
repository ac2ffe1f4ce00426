"""Trivial jobs through jobyard, against the same jobs submitted natively to the same cluster.

It starts a Slurm and an HTCondor of its own on loopback, and so needs root.
"""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import Figure, Yard, fresh_yard, main, seconds_of, spread

JOBS = 200
_PEERS = Path(__file__).parents[1] / "tests" / "clusters" / "peers"


@contextlib.contextmanager
def _started(script: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        os.chmod(parent, 0o755)
        folder = Path(parent, "site")
        subprocess.run([_PEERS / script, "start", folder], check=True, stdout=subprocess.DEVNULL)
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
    with _started("slurm-cluster") as site, fresh_yard(directory) as yard:
        yard.env["SLURM_CONF"] = f"{site}/slurm.conf"

        def native() -> None:
            _output(yard, "sbatch", f"--array=1-{JOBS}", "--output=/dev/null", "--wrap=/bin/true")
            while _output(yard, "squeue", "--noheader", "--format=%i"):
                time.sleep(0.2)

        yield _compare("Slurm", rounds, native, lambda: _through(yard, "slurm"))


if __name__ == "__main__":
    sys.exit(main(__doc__, slurm))
