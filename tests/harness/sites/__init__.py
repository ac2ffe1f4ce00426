"""Real batch systems for the contract suite, and what their users and admins can do to a job."""

import contextlib
import importlib
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

PEERS = Path(__file__).parents[2] / "clusters" / "peers"
QUICK = 'poll_interval = 0.3\nlost_after = "2s"\ntimeout = "20s"\n'


class Site:
    kind = "local"
    submitter = ""
    """The names of its commands."""

    def __init__(self):
        self.env = {}

    def start(self):
        pass

    def stop(self):
        pass

    @contextlib.contextmanager
    def running(self):
        self.start()
        try:
            yield self
        finally:
            self.stop()

    def yard(self, make_yard, tmp_path):
        """A yard that sends its jobs here."""
        yard = make_yard(tmp_path / "yard")
        yard.env |= self.env
        self.configure(yard)
        return yard

    def configure(self, yard, text=""):
        """`text` goes on in the engine's section."""
        yard.configure("gpus = []")
        if self.kind != "local":
            path = yard.home / "config.toml"
            given = {line.partition(" ")[0] for line in text.splitlines()}
            quick = "".join(line for line in QUICK.splitlines(True) if line.partition(" ")[0] not in given)
            section = f'[engines.campus]\nkind = "{self.kind}"\n{quick}{text}\n'
            path.write_text(f'default_engine = "campus"\n{path.read_text()}{section}')

    def __call__(self, *words, check=True):
        """Runs one of its commands."""
        env = {**os.environ, **self.env}
        return subprocess.run(words, env=env, check=check, capture_output=True, text=True, timeout=60).stdout

    def wrap(self, yard, program, script):
        """Puts a shell script in the place of one of its commands, which is then in $real."""
        real = shutil.which(program, path=self.env.get("PATH", os.environ["PATH"]))
        folder = yard.work / "wrappers"
        folder.mkdir(exist_ok=True)
        lines = f"#!/bin/sh\nreal={shlex.quote(real)}; work={shlex.quote(str(yard.work))}\n{script}\n"
        (folder / program).write_text(lines)
        (folder / program).chmod(0o755)
        yard.env["PATH"] = f"{folder}:{yard.env['PATH']}"

    def unfinished(self):
        """The ids of the jobs that wait or run there."""
        raise NotImplementedError

    def preempt(self, job_id):
        """Takes a running job off its node, as the system does to make room."""
        raise NotImplementedError

    def cancel(self, job_id):
        raise NotImplementedError

    def closed(self):
        """A context in which it takes jobs, and starts none."""
        raise NotImplementedError

    def controller(self):
        """The pid of the daemon that answers its commands."""
        raise NotImplementedError

    @contextlib.contextmanager
    def frozen(self):
        os.kill(pid := self.controller(), signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)


def site_of(kind):
    if kind == "local":
        return Site()
    module = importlib.import_module(f"{__name__}.{kind}")
    return next(each for each in Site.__subclasses__() if each.__module__ == module.__name__)()
