"""A real yard for a test, driven as a user would drive it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import apsw
import psutil

import jobyard

IDLE, RUNNING, REMOVED, COMPLETED, HELD, SUSPENDED = 1, 2, 3, 4, 5, 7
JOBYARD = str(Path(sys.executable).with_name("jobyard"))


def until(condition, seconds=30):
    """Waits for the condition's first true value, and returns it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def kill(pid, number=signal.SIGKILL):
    os.kill(pid, number)
    until(lambda: not is_alive(pid))


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


class Yard:
    """Call it with a command's words. `work` is the directory that commands run in."""

    def __init__(self, home, work):
        self.home, self.work = Path(home), Path(work)
        self.env = {**os.environ, "JOBYARD_HOME": str(home)}
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        self.client = jobyard.Client(home)
        self._background = []

    def configure(self, text="", cpus=2, memory="4GB"):
        """`text` goes on in [engines.local]."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.home / "config.toml").write_text(
            f'[engines.local]\ncpus = {cpus}\nmemory = "{memory}"\n{text}\n'
        )

    def __call__(self, *words, code=0, text=True, **options):
        options = {"env": self.env, "cwd": self.work, "timeout": 100, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        command = [JOBYARD, *(word if isinstance(word, bytes) else str(word) for word in words)]
        done = subprocess.run(command, capture_output=True, text=text, **options)
        assert "Traceback" not in str(done.stderr)
        assert code is None or done.returncode == code, (done.returncode, done.stdout, done.stderr)
        return done

    def spawn(self, *words, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        options = {"env": self.env, "cwd": self.work, **pipes, **options}
        self._background.append(subprocess.Popen([JOBYARD, *map(str, words)], **options))
        return self._background[-1]

    def json(self, *words):
        return json.loads(self(*words, "--json").stdout)

    def sh(self, script, *options):
        """Queues a shell script, and returns its cluster id."""
        return int(self("run", *options, "--", "sh", "-c", script).stdout)

    def gated(self, gate, *options, then="true"):
        """Queues a job that notes its start in GATE.starts, and runs until `open(gate)`."""
        wait = f"until [ -e {gate}.open ]; do sleep 0.02; done"
        return self.sh(f"echo $JOBYARD_JOB_ID >> {gate}.starts; {wait}; {then}", *options)

    def starts(self, gate):
        return lines_of(self.work / f"{gate}.starts")

    def open(self, gate):
        (self.work / f"{gate}.open").touch()

    def submit(self, text, *words):
        """Queues a submit file, and returns its first cluster id."""
        (self.work / "job.sub").write_text(text)
        return int(self("submit", "job.sub", *words).stdout.split()[0])

    def ad(self, job):
        return self.client.show(job)

    def reaches(self, job, status):
        """Waits for the job to have this JobStatus, and returns its ad."""
        return until(lambda: (ad := self.ad(job))["JobStatus"] == status and ad)

    def why(self, job):
        return self("why", job).stdout

    def events(self, job):
        """The types of the events stored for a job such as "1.0"."""
        cluster, proc = map(int, job.split("."))
        return [
            kind
            for (kind,) in self.query(
                "SELECT type FROM events WHERE job = ? ORDER BY seq", cluster << 32 | proc
            )
        ]

    def query(self, sql, *values):
        with contextlib.closing(apsw.Connection(f"{self.home}/store.db", apsw.SQLITE_OPEN_READONLY)) as store:
            return store.execute(sql, values).fetchall()

    def alter_store(self, sql, *values):
        with contextlib.closing(apsw.Connection(f"{self.home}/store.db")) as store:
            store.execute(sql, values)

    def manager_pid(self):
        return self.client.daemon_status()["pid"]

    def keeper_pid(self):
        return until(lambda: self.client.daemon_status()["keepers"])[0]

    def close(self):
        for process in self._background:
            process.kill()
            process.communicate()
        self.client.daemon_stop(kill_jobs=True)
        log = self.home / "manager.log"
        assert not log.exists() or "Traceback" not in log.read_text(errors="replace"), log.read_text()
