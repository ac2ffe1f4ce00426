"""A shared yard, and the people who use it."""

import json
import os
import pwd
import shutil
import subprocess

import psutil
from harness import is_alive, until
from harness.accounts import AccountsYard
from harness.public import public_directory

import jobyard


class User(AccountsYard):
    def __init__(self, server, name):
        super().__init__(server.home, server.root / name)
        self.name, self.account = name, pwd.getpwnam(name)
        self.uid = self.account.pw_uid
        self.env = {"PATH": f"{server.root}/bin:/usr/bin:/bin", "JOBYARD_HOME": str(self.home)}
        self.work.mkdir(0o700)
        os.chown(self.work, self.uid, self.account.pw_gid)
        self.client = jobyard.Client(self.home, on_warning=print)
        self.act_as(self.account, server.command, os.getgrouplist(name, self.account.pw_gid))
        self.transport.start_manager = lambda: None  # or root would start what the test has stopped

    def shell(self, script, code=0):
        options = {"env": self.env, "cwd": self.work, "timeout": 100, "stdin": subprocess.DEVNULL}
        done = subprocess.run(
            ["sh", "-c", script], capture_output=True, text=True, **options, **self.identity
        )
        assert "Traceback" not in done.stderr and "internal error" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, (done.returncode, done.stdout, done.stderr)
        return done

    def write(self, name, text, mode=0o644):
        path = self.work / name
        path.write_text(text)
        path.chmod(mode)
        os.chown(path, self.uid, self.account.pw_gid)
        return path

    def queue(self, script, **options):
        """As `sh`, without the cost of a command."""
        return self.client.run(["sh", "-c", script], cwd=self.work, env=self.env, **options)

    def gated(self, gate, **options):
        wait = f"until [ -e {gate}.open ]; do sleep 0.05; done"
        return self.queue(f"echo $JOBYARD_JOB_ID >> {gate}.starts; {wait}", **options)

    def finishes(self, job):
        assert self.client.wait(job, timeout=60)["succeeded"], self.client.why(job)

    def reason(self, job):
        return self.client.why(job)[0]["reason"]

    def stream(self, *words):
        return [json.loads(line) for line in self("events", "--json", *words).stdout.splitlines()]


class Server:
    """`admin` is one by a group. Programs in `root`/bin come first on the yard's PATH."""

    def __init__(self, accounts, command):
        self.root, self.command, self.accounts = public_directory(), command, accounts
        self.home = self.root / "yard"
        for directory in (self.home, self.root / "bin"):
            directory.mkdir()
            directory.chmod(0o755)
        self.users = [User(self, name) for name in ("root", accounts.alice, accounts.bob, accounts.admin)]
        self.superuser, self.alice, self.bob, self.admin = self.users
        self.configure()

    def configure(self, text="", cpus=2, gpus=()):
        """`text` goes on in [shared]."""
        path = self.home / "config.toml"
        path.write_text(
            f'[engines.local]\ncpus = {cpus}\nmemory = "4GB"\ngpus = {json.dumps(gpus)}\nkill_grace = 1\n'
            f'[shared]\nadmins = ["@{self.accounts.admins}"]\n{text}\n'
        )
        path.chmod(0o644)

    def install(self, name, script):
        path = self.root / "bin" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def public_folder(self, name):
        path = self.root / name
        path.mkdir()
        path.chmod(0o1777)
        return path

    def start(self):
        self.superuser("daemon", "start", "--shared")
        return self

    def manager(self):
        return psutil.Process(until(self.superuser.manager_pid))

    def keeper_of(self, user):
        def find():
            keepers = self.superuser.client.daemon_status()["keepers"]
            return [pid for pid in keepers if psutil.Process(pid).uids().real == user.uid]

        return until(find)[0]

    def processes(self):
        """Those that name the yard or work in it, and all of the ordinary accounts'."""
        uids = {user.uid for user in self.users} - {0}
        return [
            process
            for process in psutil.process_iter(["uids", "cmdline", "cwd"])
            if is_alive(process.pid)
            and (
                (process.info["uids"] and process.info["uids"].real in uids)
                or str(self.root) in f"{process.info['cmdline']} {process.info['cwd']}"
            )
        ]

    def close(self):
        try:
            for process in (process for user in self.users for process in user._background):
                process.kill()
                process.communicate()
            self.superuser.client.daemon_stop(kill_jobs=True)
            until(lambda: not self.processes())
            for log in self.home.rglob("*.log"):
                assert "Traceback" not in log.read_text(errors="replace"), log.read_text()
        finally:
            shutil.rmtree(self.root)
