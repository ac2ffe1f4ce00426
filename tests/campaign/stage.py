"""Where a campaign plays: a yard, its users with their programs, and disks that can be filled."""

import contextlib
import itertools
import os
import pwd
import shutil
import subprocess
import threading
from pathlib import Path

import psutil
from harness import is_alive, until
from harness.public import public_directory

import jobyard

LOAD = Path(__file__).with_name("load")
STANDING_ROLES = ("submitter", "reader", "consumer")


class Stage:
    """With `accounts` the yard is a shared one. With `megabytes` it and the users' files have a disk each."""

    def __init__(self, command, seed, accounts=(), megabytes=None):
        self.root, self.is_shared = public_directory(), bool(accounts)
        self.home, self.work = self.root / "yard", self.root / "work"
        self.client = jobyard.Client(self.home, on_warning=lambda message: None)
        self.programs, self.disks = {}, []
        self._command, self._seed, self._serials = str(command), seed, itertools.count()
        self._is_over = threading.Event()
        self._janitor = threading.Thread(target=self._keep_things_running)
        entries = [pwd.getpwnam(name) for name in accounts] or [pwd.getpwuid(os.getuid())]
        self.users = dict(zip(("ann", "bob"), entries, strict=False))
        for directory in (self.home, self.work):
            directory.mkdir()
            if megabytes:
                subprocess.run(
                    ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", directory], check=True
                )
                self.disks.append(directory)
        shutil.copytree(LOAD, self.root / "load")
        (self.home / "config.toml").write_text(
            '[engines.local]\ncpus = 8\nmemory = "4GB"\ngpus = []\nkill_grace = 1\n'
        )
        subprocess.run(["chmod", "-R", "a+rX,go-w,-t", self.root], check=True)
        for name in ("testimony", "errors"):
            (self.root / name).touch()
            (self.root / name).chmod(0o666)
        for user, entry in self.users.items():
            shutil.copytree(LOAD, self.work / user, ignore=shutil.ignore_patterns("*.py", "*.sh"))
            for path in (self.work / user, *(self.work / user).iterdir()):
                os.chown(path, entry.pw_uid, -1)
            (self.work / user).chmod(0o700)

    def launch(self, user, role):
        entry = self.users[user]
        identity = {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []} if self.is_shared else {}
        python = Path(self._command).with_name("python")
        arguments = (self.root, user, role, f"{self._seed}-{next(self._serials)}", self._command)
        with open(self.root / "errors", "a") as errors:
            self.programs[user, role] = subprocess.Popen(
                [python, "-I", self.root / "load/user.py", *arguments],
                cwd=self.work / user,
                env={"PATH": "/usr/bin:/bin", "JOBYARD_HOME": str(self.home), "NOTE": f"secret-of-{user}"},
                stdin=subprocess.DEVNULL,
                stderr=errors,
                **identity,
            )
        return self.programs[user, role]

    def everyone(self, role):
        for program in [self.launch(user, role) for user in self.users]:
            assert program.wait() == 0, (self.root / "errors").read_text()

    def start(self):
        assert self._start_manager() == 0, (self.root / "errors").read_text()
        self.everyone("opener")
        self.everyone("prier")
        for user, role in itertools.product(self.users, STANDING_ROLES):
            self.launch(user, role)
        self._janitor.start()

    def _keep_things_running(self):
        """As systemd would. In a private yard it is left to the users' programs to start the manager."""
        while not self._is_over.wait(0.1):
            for user, role in itertools.product(self.users, STANDING_ROLES):
                if self.programs[user, role].poll() is not None:
                    self.launch(user, role)
            if self.is_shared and not self.client.daemon_status()["running"]:
                self._start_manager()

    def _start_manager(self):
        """By the command, since a manager runs the code of the installation that starts it."""
        command = [self._command, "daemon", "start", *["--shared"] * self.is_shared]
        with open(self.root / "errors", "a") as errors:
            environment = {**os.environ, "JOBYARD_HOME": str(self.home)}
            return subprocess.run(command, env=environment, stdout=errors, stderr=errors).returncode

    def processes(self, role):
        """The yard's processes that `ps` shows as manager, launcher, keeper, clerk or runner."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if role in process.cmdline() and self._is_of_yard(process):
                    found.append(process)
        return found

    def _is_of_yard(self, process):
        while process is not None:
            if any(word.startswith(str(self.home)) for word in process.cmdline()):
                return True
            process = process.parent()
        return False

    def fill(self, disk):
        with open(os.open(disk / "filler", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as filler:
            for _ in range(100):
                room = shutil.disk_usage(disk).free
                with contextlib.suppress(OSError):  # others take room and give it back meanwhile
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, room)
                if not room:
                    return

    def free(self):
        for disk in self.disks:
            (disk / "filler").unlink(missing_ok=True)

    def stop_programs(self):
        self._is_over.set()
        if self._janitor.is_alive():
            self._janitor.join()
        for program in self.programs.values():
            program.kill()
            program.wait()

    def close(self):
        try:
            self.stop_programs()
            self.free()
            self.client.daemon_stop(kill_jobs=True)
            until(lambda: not self._stragglers(), 60)
        finally:
            for disk in self.disks:
                subprocess.run(["umount", "--lazy", disk], check=True)
            shutil.rmtree(self.root)

    def _stragglers(self):
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if str(self.root) in str(process.info["cmdline"]) and is_alive(process.pid)
        ]
