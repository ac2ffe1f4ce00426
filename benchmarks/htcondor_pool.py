"""Trivial jobs through jobyard, against the same jobs submitted natively to the same HTCondor pool.

It starts a pool of its own on loopback. Run as root, it goes on as the pool's account.
"""

from __future__ import annotations

import os
import pwd
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import Figure, Yard, fresh_yard, main, seconds_of, spread

JOBS = 200
_POOL = Path(__file__).parents[1] / "tests" / "clusters" / "peers" / "htcondor-pool"
_NATIVE = f"""
executable = /bin/true
output = native.$(Process).out
error = native.$(Process).err
log = native.log
queue {JOBS}
"""


def _native(yard: Yard) -> None:
    (yard.folder / "native.log").unlink(missing_ok=True)
    for words, given in ((["condor_submit", "-"], _NATIVE), (["condor_wait", "native.log"], "")):
        subprocess.run(
            words, input=given.encode(), env=yard.env, cwd=yard.folder, check=True, capture_output=True
        )


def _through(yard: Yard) -> None:
    yard("wait", yard("run", "--engine", "htcondor", "--count", JOBS, "--", "/bin/true"))


def _become_owner_of(pool: Path) -> None:
    """HTCondor takes no job of root's."""
    if os.geteuid() == 0:
        account = pwd.getpwuid(pool.stat().st_uid)
        subprocess.run(["chown", "-R", f"{account.pw_name}:", pool.parent], check=True)
        os.setgroups([])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)


def htcondor(rounds: int, directory: str | None) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        os.chmod(parent, 0o755)
        pool, script = Path(parent, "pool"), Path(parent, "htcondor-pool")
        script.write_bytes(_POOL.read_bytes())  # where the pool's account can read it
        subprocess.run(["bash", script, "start", pool], check=True)
        try:
            _become_owner_of(pool)
            with fresh_yard(directory) as yard:
                yard.env["PATH"] = f"{pool}/bin:{yard.env['PATH']}"
                pairs = [(seconds_of(_native, yard), seconds_of(_through, yard)) for _ in range(rounds)]
        finally:
            subprocess.run(["bash", script, "stop", pool], check=True, cwd="/")
    ratios = [through / direct for direct, through in pairs]
    direct, through = map(statistics.median, zip(*pairs, strict=True))
    yield Figure(
        f"{JOBS} trivial jobs on HTCondor, against native submission",
        f"{spread(ratios, '.2f')} times: {through:.1f} s against {direct:.1f} s",
        "1.5 times",
        statistics.median(ratios) <= 1.5,
    )


if __name__ == "__main__":
    sys.exit(main(__doc__, htcondor))
