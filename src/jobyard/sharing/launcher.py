"""The one process of a shared yard that stays root.

It runs the manager under an account with no rights, and starts it again if it dies. All that the manager can
ask of it is to start a clerk as a user; that clerk starts the user's keeper.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import pwd
import select
import signal
import socket
import subprocess
import sys
import time

from jobyard.clerk.hiring import clerk_command
from jobyard.errors import UnavailableError
from jobyard.runner import system
from jobyard.runner.bootstrap import python_command
from jobyard.yard import Yard, at_socket

_PASSED_ON = ("PATH", "TZ", "LANG")
_RESTART_SECONDS = 1.0
_STARTING_SECONDS = 10.0


class _Launcher:
    def __init__(self, yard: Yard, in_foreground: bool) -> None:
        self._yard = yard
        self._in_foreground = in_foreground
        with open(yard.shared_marker) as file:
            self._settings = json.load(file)
        # Held open, so that renaming a directory above them cannot redirect root's mkdir and chown.
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        self._parents = [os.open(path, flags) for path in (yard.output, yard.spool, yard.keeper)]
        self._home = os.open(yard.home, os.O_RDONLY | os.O_DIRECTORY)
        self._listener = socket.socket(socket.AF_UNIX)
        self._clerks: list[subprocess.Popen[bytes]] = []
        self._is_stopping = False
        self._signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._stop)

    def _stop(self, *_: object) -> None:
        self._is_stopping = True

    def run(self) -> int:
        self._listen()
        while True:
            began = time.monotonic()
            code = self._run_manager()
            lived = time.monotonic() - began
            cannot_start = code == UnavailableError.exit_code or (code > 0 and lived < _STARTING_SECONDS)
            if code != 0 and not (cannot_start or self._is_stopping):
                time.sleep(max(0.0, _RESTART_SECONDS - lived))
            if code == 0 or cannot_start or self._is_stopping:
                break
        with contextlib.suppress(OSError):  # the yard may have been deleted
            os.unlink(os.path.basename(self._yard.socket), dir_fd=self._home)
        for clerk in self._clerks:
            clerk.kill()
            clerk.wait()
        return max(0, code)

    def _listen(self) -> None:
        """Clients wait at this socket while a manager is being replaced."""
        # It gets its name last, or a user who comes too early would be told that they are not allowed in.
        path, group = f"{self._yard.socket}.new", self._settings["socket_gid"]
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        at_socket(path, self._listener.bind)
        os.chown(path, 0, group or 0)
        os.chmod(path, 0o666 if group is None else 0o660)  # connecting takes the right to write
        self._listener.listen(2048)
        os.rename(path, self._yard.socket)

    def _run_manager(self) -> int:
        requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        passed = (self._listener.fileno(), theirs.fileno())
        mode = "foreground" if self._in_foreground else "detached"
        command = python_command(("-I",), "daemon", "manager", mode, self._yard.home, *map(str, passed))
        with requests:
            with theirs:
                manager = subprocess.Popen(
                    command,
                    user=self._settings["uid"],
                    group=self._settings["gid"],
                    extra_groups=self._settings["groups"],
                    pass_fds=passed,
                    start_new_session=True,
                )
            os.dup2(2, 1)  # whoever started the yard reads stdout to its end
            watched = [self._signals, requests.fileno()]
            while (code := manager.poll()) is None:
                if self._is_stopping:
                    manager.terminate()
                ready = select.select(watched, [], [])[0]
                if self._signals in ready:
                    os.read(self._signals, 4096)
                    self._clerks = [clerk for clerk in self._clerks if clerk.poll() is None]
                elif not self._serve(requests):
                    watched.pop()
        return code

    def _serve(self, requests: socket.socket) -> bool:
        """False once the manager has hung up."""
        message, descriptors, _, _ = socket.recv_fds(requests, 16, 1)
        for channel in descriptors:
            try:
                self._start_clerk(pwd.getpwuid(int(message)), channel)
            except (KeyError, ValueError, OSError) as error:
                cause = "there is no such account" if isinstance(error, KeyError) else error
                with contextlib.suppress(OSError):
                    refusal = {"error": f"cannot act as uid {message.decode('latin-1')}: {cause}"}
                    os.write(channel, json.dumps(refusal).encode() + b"\n")
            os.close(channel)
        return bool(message)

    def _start_clerk(self, user: pwd.struct_passwd, channel: int) -> None:
        for parent in self._parents:
            with contextlib.suppress(FileExistsError):
                os.mkdir(str(user.pw_uid), 0o700, dir_fd=parent)
            os.chown(str(user.pw_uid), user.pw_uid, user.pw_gid, dir_fd=parent, follow_symlinks=False)
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        clerk = subprocess.Popen(
            clerk_command(),
            stdin=channel,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={**environment, "HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name},
            user=user.pw_uid,
            group=user.pw_gid,
            extra_groups=os.getgrouplist(user.pw_name, user.pw_gid),
            start_new_session=True,
        )
        self._clerks.append(clerk)


def main() -> None:
    mode, home = sys.argv[-2:]
    if mode == "detached" and os.fork():
        os._exit(0)
    system.tag_next_children(None)
    os.chdir("/")
    os.umask(0o077)
    yard = Yard(home)
    with open(yard.launcher_lock, "a") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            print(f"jobyard: a manager is already running for {home}", file=sys.stderr)
            sys.exit(UnavailableError.exit_code)
        sys.exit(_Launcher(yard, mode == "foreground").run())
