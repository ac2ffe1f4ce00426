"""A real HTCondor pool with four CPUs. It takes no job of root's, so root's tests use the pool's account."""

import contextlib
import os
import pwd
import shutil
import subprocess

import psutil

from harness import Yard, until
from harness.accounts import AccountsYard
from harness.public import public_directory, public_installation

from . import PEERS, Site

# Jobs with +Hidden see nothing of the directory that has all yards and their work.
_WRAPPER = """#!/bin/sh
grep -qix 'Hidden = true' "$_CONDOR_JOB_AD" || exec "$@"
exec unshare --user --map-root-user --mount sh -c 'mount -t tmpfs none "$0" && exec "$@"' {homes} "$@"
"""
_SETTINGS = """
USER_JOB_WRAPPER = {root}/wrapper
STARTER_UPDATE_INTERVAL = 1
STARTER_INITIAL_UPDATE_INTERVAL = 1
SHADOW_QUEUE_UPDATE_INTERVAL = 1
PERIODIC_EXPR_INTERVAL = 1
PID_SNAPSHOT_INTERVAL = 1
MASTER_BACKOFF_CONSTANT = 1
MEMORY = 4096
"""


class _PrivateYard(AccountsYard):
    """A private yard of another account's."""

    def __init__(self, root, account, command):
        super().__init__(root / "yard", root / "work")
        self.env |= {"HOME": str(root), "USER": account.pw_name, "LOGNAME": account.pw_name}
        for path in (root, self.home, self.work):
            path.mkdir(0o700, exist_ok=True)
            os.chown(path, account.pw_uid, account.pw_gid)
        self.act_as(account, command)
        self.transport.start_manager = lambda: self("daemon", "start")

    def close(self):
        for process in self._background:
            process.kill()
            process.communicate()
        self("daemon", "stop", "--kill-jobs")
        log = self.home / "manager.log"
        assert not log.exists() or "Traceback" not in log.read_text(errors="replace"), log.read_text()


class HTCondor(Site):
    kind, submitter = "htcondor", "condor_submit"

    def start(self):
        self._stack = contextlib.ExitStack()
        self.root = public_directory()
        self.directory, self.homes = self.root / "pool", self.root / "homes"
        self.homes.mkdir()
        (self.directory / "config.d").mkdir(parents=True)
        (self.directory / "config.d/tests").write_text(_SETTINGS.format(root=self.root))
        (self.root / "wrapper").write_text(_WRAPPER.format(homes=self.homes))
        (self.root / "wrapper").chmod(0o755)
        self._command = self._stack.enter_context(public_installation())
        self.env = {
            "CONDOR_CONFIG": f"{self.directory}/condor_config",
            "PATH": f"{self.directory}/bin:{os.environ['PATH']}",
        }
        env = {**os.environ, "HTCONDOR_POOL_CPUS": "4"}
        subprocess.run(["bash", PEERS / "htcondor-pool", "start", self.directory], env=env, check=True)

    def stop(self):
        subprocess.run(["bash", PEERS / "htcondor-pool", "stop", self.directory], check=True)
        self._stack.close()
        shutil.rmtree(self.root)

    def yard(self, make_yard, tmp_path):
        root = self.homes / os.urandom(4).hex()
        if os.geteuid() == 0:
            yard = _PrivateYard(root, pwd.getpwuid(self.directory.stat().st_uid), self._command)
        else:
            (root / "work").mkdir(parents=True)
            yard = Yard(root / "yard", root / "work")
        stand_in = make_yard(tmp_path / "unused")  # `make_yard` closes only what it has made
        stand_in.close = yard.close
        yard.env |= self.env
        self.configure(yard)
        return yard

    def unfinished(self):
        return self("condor_q", "-af:j", "JobStatus").split()[::2]

    def preempt(self, job_id):
        self("condor_vacate_job", job_id)

    def cancel(self, job_id):
        self("condor_rm", job_id)

    @contextlib.contextmanager
    def configured(self, text):
        """With more settings, which the machine's ad shows to be in force."""
        self._reconfigure(f"{text}\nChanged = true\nSTARTD_ATTRS = Changed\n", "true")
        try:
            yield
        finally:
            self._reconfigure("", "undefined")

    def _reconfigure(self, text, mark):
        (self.directory / "config.d/tests-more").write_text(text)
        self("condor_reconfig")
        until(lambda: set(self("condor_status", "-af", "Changed").split()) == {mark})

    def closed(self):
        return self.configured("START = false")

    def daemons(self, name):
        master = psutil.Process(int((self.directory / "master.pid").read_text()))
        found = []
        for process in master.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [process] if process.name() == name else []
        return found

    def controller(self):
        return self.daemons("condor_schedd")[0].pid
