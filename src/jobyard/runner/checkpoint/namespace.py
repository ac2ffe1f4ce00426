"""A transparent job's own pids, so that none is taken when CRIU needs it back, and its own /proc."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..bootstrap import STANDARD_LIBRARY_ONLY, python_command
from .init import ANCHOR_PID

LAST_PID = "/proc/sys/kernel/ns_last_pid"
LOWEST_JOB_PID = 301
"""The kernel never wraps round to those below, which leaves them to CRIU during a restore."""

_NEW_MOUNTS, _NEW_PIDS = 0x20000, 0x20000000
_RECURSIVE_SLAVE = 0x4000 | 0x80000
_NO_SUID_DEVICES_OR_PROGRAMS = 2 | 4 | 8


def set_last_pid(pid: int) -> None:
    """From inside the namespace."""
    with open(LAST_PID, "w") as file:
        file.write(str(pid))


class Namespace:
    def __init__(self, held: Sequence[int], is_for_restore: bool) -> None:
        """Processes inside can open the descriptors in `held` as /proc/1/fd/3 and up. Raises OSError."""

        def furnish() -> None:
            _libc("unshare", _NEW_MOUNTS)
            _libc("mount", None, b"/", None, _RECURSIVE_SLAVE, None)
            _libc("mount", b"proc", b"/proc", b"proc", _NO_SUID_DEVICES_OR_PROGRAMS, None)
            set_last_pid(ANCHOR_PID if is_for_restore else ANCHOR_PID - 1)

        command = python_command(STANDARD_LIBRARY_ONLY, "runner.checkpoint.init", "init")
        reader, self._lifeline = os.pipe()
        try:
            with _children_in(None):
                self._init = _start(command, os.environ, [reader, 2, 2, *held], furnish)
        except BaseException:
            os.close(self._lifeline)
            raise
        finally:
            os.close(reader)
        self.proc = f"/proc/{self._init}/root/proc"

    def run(
        self,
        command: list[str],
        environment: Mapping[str, str],
        descriptors: list[int],
        prepare: Callable[[], None],
    ) -> int:
        """Starts a child of this process inside, in a session of its own and with all signals blocked."""
        with open(f"/proc/{self._init}/ns/mnt") as mounts, open(f"/proc/{self._init}/ns/pid") as pids:

            def enter() -> None:
                _libc("setns", mounts.fileno(), _NEW_MOUNTS)
                prepare()

            with _children_in(pids.fileno()):
                return _start(command, environment, descriptors, enter)

    def members(self) -> dict[int, int]:
        """The pid that each process has outside, by the one that it has inside."""
        ours = os.readlink(f"/proc/{self._init}/ns/pid")
        found = {}
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{name}/ns/pid") == ours:
                    with open(f"/proc/{name}/status", "rb") as status:
                        pids = next(line for line in status if line.startswith(b"NSpid:"))
                    found[int(pids.split()[-1])] = int(name)
        return found

    def has_strays(self) -> bool:
        """A restore gives init, and not the anchor, each orphan in a session that another process began."""
        with open(f"{self.proc}/1/task/1/children", "rb") as children:
            return bool(children.read())

    def follow_anchor(self) -> None:
        """From now on it lasts as long as the job has a process."""
        os.write(self._lifeline, b"\0")

    def close(self) -> None:
        """Ends all that is still inside."""
        os.close(self._lifeline)

    def destroy(self) -> None:
        """Instead of `follow_anchor`. Reaps any child, since a zombie inside keeps init from exiting."""
        self.close()
        os.kill(self._init, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            while os.wait()[0] != self._init:
                pass


def _libc(name: str, *arguments: object) -> None:
    import ctypes

    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


@contextlib.contextmanager
def _children_in(pids: int | None) -> Iterator[None]:
    """In the pid namespace with this descriptor, or in a new one."""
    with open("/proc/self/ns/pid") as own:
        if pids is None:
            _libc("unshare", _NEW_PIDS)
        else:
            _libc("setns", pids, _NEW_PIDS)
        try:
            yield
        finally:
            _libc("setns", own.fileno(), _NEW_PIDS)


def _start(
    command: list[str], environment: Mapping[str, str], descriptors: list[int], prepare: Callable[[], None]
) -> int:
    """The child gets `descriptors` as 0 and up, and no others."""
    reader, writer = os.pipe()
    mask = signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals())
    with open(reader, "rb") as failure:
        try:
            if not (pid := os.fork()):
                try:
                    os.setsid()
                    os.chdir("/")
                    prepare()
                    writer = _arrange(descriptors, writer)
                    os.execve(command[0], command, environment)
                except OSError as error:
                    os.write(writer, f"{error.errno or 0} {error.strerror}".encode())
                finally:
                    os._exit(1)
        finally:
            os.close(writer)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        number, _, reason = failure.read().decode().partition(" ")
    if number:
        os.waitpid(pid, 0)
        raise OSError(int(number), reason)
    return pid


def _arrange(descriptors: list[int], spare: int) -> int:
    """Returns a copy of `spare` that lasts until exec."""
    count = len(descriptors)
    *copies, spare = (fcntl.fcntl(one, fcntl.F_DUPFD_CLOEXEC, count) for one in (*descriptors, spare))
    for number, copy in enumerate(copies):
        os.dup2(copy, number)
    for number in map(int, os.listdir("/proc/self/fd")):
        if number >= count:
            with contextlib.suppress(OSError):  # the listing's own
                os.set_inheritable(number, False)
    return spare
