"""Every call that only Linux has, each with a plain POSIX fallback.

An attempt's processes are recognised by a tag that they inherit. The tag rides on the soft limit for file
locks, which the kernel stopped enforcing in 2.4.25: unlike a process group, a parent or an environment
variable, it survives `setsid`, a double fork, `env -i` and the death of the keeper.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import resource
import signal
import struct
import sys
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import _socket

TAG_VARIABLE = "JOBYARD_TAG"  # carries the tag too, for hosts whose hard limit leaves no room for it
# Leads a program's process group, and kills it if we die: nobody else would keep its deadline.
GROUP_GUARD = ("/bin/sh", "-c", "read line; kill -s KILL 0")

_RLIMIT_LOCKS = 10
_PR_SET_CHILD_SUBREAPER = 36
_MFD_CLOEXEC = 1
_LINUX = sys.platform == "linux"
_TAG_FITS_LIMIT = _LINUX and resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY


class Process(NamedTuple):
    pid: int
    started: int
    """Clock ticks since boot, which tell it from a later process with the same pid."""


class _Stat(NamedTuple):
    parent: int
    session: int
    started: int


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def boot_id() -> str:
    """Empty where the system has none."""
    return _read("/proc/sys/kernel/random/boot_id").decode().strip()


def host_id() -> str:
    """Stays the same when the host is renamed, but not across a restart or into a container. May be empty."""
    try:
        return f"{boot_id()} {os.readlink('/proc/self/ns/uts')}"
    except OSError:
        return ""


def _stat(pid: int) -> _Stat | None:
    """None once the process has exited."""
    fields = _read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()
    # A process whose first thread has exited shows as a zombie while its other threads run.
    if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    return _Stat(int(fields[1]), int(fields[3]), int(fields[19]))


def identify(pid: int) -> Process | None:
    """The living process with this pid."""
    if _LINUX:
        stat = _stat(pid)
        return stat and Process(pid, stat.started)
    return Process(pid, 0) if _may_signal(pid) else None


def _may_signal(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def send_signal(process: Process, number: int) -> None:
    """Does nothing if the process is gone, even if another now has its pid."""
    if identify(process.pid) == process:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)


def tag_next_children(tag: int | None) -> None:
    """Processes started from now on carry this tag, or none."""
    if _TAG_FITS_LIMIT:
        unlimited = resource.RLIM_INFINITY
        resource.setrlimit(_RLIMIT_LOCKS, (unlimited if tag is None else tag, unlimited))


def give_own_tag(pid: int) -> bool:
    try:
        resource.prlimit(pid, _RLIMIT_LOCKS, resource.getrlimit(_RLIMIT_LOCKS))
    except OSError:
        return False
    return True


def tag_of(pid: int) -> int | None:
    if _TAG_FITS_LIMIT:
        try:
            return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
        except PermissionError:  # another user's
            soft = _read(f"/proc/{pid}/limits").partition(b"Max file locks")[2].split()[:1]
            return int(soft[0]) if soft and soft[0].isdigit() else None
        except OSError:
            return None
    return _tag_in_environment(pid)


def expects_signal(pid: int, number: int) -> bool:
    """Whether the process has a handler for it, or blocks it in order to wait for it."""
    if not _LINUX:
        return True
    if b"sigtimedwait" in _read(f"/proc/{pid}/wchan"):  # which hides what it waits for
        return True
    lines = _read(f"/proc/{pid}/status").splitlines()
    masks = {line[:6]: int(line.split()[1], 16) for line in lines if line.startswith((b"SigCgt", b"SigBlk"))}
    blocked = masks.get(b"SigBlk", 0)
    # A shell blocks every signal for a moment while it starts a command.
    is_all = bin(blocked).count("1") > 30
    return bool((masks.get(b"SigCgt", 0) | (0 if is_all else blocked)) >> (number - 1) & 1)


def next_sender(number: int) -> int:
    """Waits for a blocked signal. Returns the pid that sent it, or 0 if that is not known."""
    if _LINUX:
        return signal.sigwaitinfo({number}).si_pid
    signal.sigwait({number})
    return 0


def _tag_in_environment(pid: int) -> int | None:
    environment = b"\0" + _read(f"/proc/{pid}/environ")
    value = environment.partition(f"\0{TAG_VARIABLE}=".encode())[2].partition(b"\0")[0]
    return int(value) if value.isdigit() and len(value) < 20 else None


def find_tagged(is_ours: Callable[[int], bool], leaders: Mapping[int, int]) -> dict[int, list[Process]]:
    """The living processes of each tag. `leaders` gives the tags of this process's unreaped children by pid.

    A process that shed its tag still counts while its parent or its session's leader does.
    """
    if not _LINUX:
        return {tag: [Process(-pid, 0)] for pid, tag in leaders.items() if _may_signal(-pid)}
    me = os.getpid()
    stats: dict[int, _Stat] = {}
    tags = dict(leaders)
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        stat = _stat(pid) if pid != me and _may_signal(pid) else None
        if stat is None:
            continue
        stats[pid] = stat
        if pid not in tags:
            tag = tag_of(pid)
            if stat.parent == me and (tag is None or not is_ours(tag)):
                tag = _tag_in_environment(pid)
            if tag is not None and is_ours(tag):
                tags[pid] = tag
    found: dict[int, list[Process]] = {}
    for pid, stat in sorted(stats.items(), key=lambda item: (item[1].started, item[0])):
        tag = tags.get(pid) or tags.get(stat.parent) or tags.get(stat.session)
        if tag:
            tags[pid] = tag
            found.setdefault(tag, []).append(Process(pid, stat.started))
    return found


def kill_tagged(is_ours: Callable[[int], bool]) -> bool:
    """Returns whether there was anything to kill. To be repeated until there is not: one may have forked."""
    trees = find_tagged(is_ours, {})
    for processes in trees.values():
        for process in processes:
            send_signal(process, signal.SIGKILL)
    return bool(trees)


@functools.cache
def load_prctl() -> Callable[..., int] | None:
    with contextlib.suppress(ImportError):  # some builds of Python lack ctypes
        import ctypes

        return ctypes.CDLL(None).prctl if _LINUX else None
    return None


def adopt_orphans() -> None:
    """Makes this process the parent of every descendant that loses its own."""
    global _adopting
    if prctl := load_prctl():
        _adopting = prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


_adopting = False


def can_adopt_and_tag() -> bool:
    """Whether a process that another has forked can become a child of ours, with a tag."""
    return _adopting and _TAG_FITS_LIMIT


def may_have_orphans(known_children: Collection[int]) -> bool:
    """False only if no descendant outlived its parent: a far cheaper question than `find_tagged`."""
    if not _adopting:
        return True
    try:
        descriptor = os.open(f"/proc/self/task/{os.getpid()}/children", os.O_RDONLY)
    except OSError:
        return True
    children = 0
    while chunk := os.read(descriptor, 16384):
        children += chunk.count(b" ")
    os.close(descriptor)
    return children > len(known_children)


def cpu_seconds(pid: int) -> tuple[float, float]:
    """In user and in system mode, with the children that it has waited for."""
    ticks = [int(field) for field in _read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()[11:15]] or [
        0
    ] * 4
    rate = os.sysconf("SC_CLK_TCK")
    return (ticks[0] + ticks[2]) / rate, (ticks[1] + ticks[3]) / rate


def _kilobytes(table: bytes, names: tuple[bytes, ...]) -> int:
    return sum(int(line.split()[1]) for line in table.splitlines() if line.startswith(names))


def resident_kilobytes(pid: int) -> int:
    """Memory that the kernel cannot take back by rereading a file."""
    return _kilobytes(_read(f"/proc/{pid}/status"), (b"RssAnon:", b"RssShmem:", b"VmSwap:"))


def proportional_kilobytes(pid: int) -> int:
    """As `resident_kilobytes`, with pages that forked processes share divided among them. Much slower."""
    rollup = _read(f"/proc/{pid}/smaps_rollup")
    if b"Pss_Anon:" in rollup:
        return _kilobytes(rollup, (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:"))
    resident = resident_kilobytes(pid)
    return min(resident, _kilobytes(rollup or _read(f"/proc/{pid}/smaps"), (b"Pss:",)) or resident)


def peak_kilobytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss // 1024 if sys.platform == "darwin" else usage.ru_maxrss


def nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("jobyard")
    with contextlib.suppress(ImportError, AttributeError):  # conda's Python is built for a libc without it
        import ctypes

        if (descriptor := int(ctypes.CDLL(None).memfd_create(b"jobyard", _MFD_CLOEXEC))) >= 0:
            return descriptor
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def usable_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if _LINUX else list(range(os.cpu_count() or 1))


def confine_to_cpus(cpus: Collection[int]) -> None:
    if _LINUX:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cpus)


def peer_uid(connection: _socket.socket) -> int:
    """Who made the other end of a Unix socket. -1, which is nobody's, where the system does not say."""
    if not _LINUX:
        return -1
    import _socket

    credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, struct.calcsize("iII"))
    return int(struct.unpack("iII", credentials)[1])


def lock_holder(path: str) -> int | None:
    """The pid that holds a `lockf` lock on the file; 0 or less if it is not a process that we can see.

    Not for the holder itself: closing any descriptor of the file drops its lock.
    """
    layout, pid_field, type_field = ("hhqqi4x", 4, 0) if _LINUX else ("qqihh", 2, 3)
    request = [0] * 5
    request[type_field] = fcntl.F_WRLCK
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
            answer = struct.unpack(layout, fcntl.fcntl(file, fcntl.F_GETLK, struct.pack(layout, *request)))
    except (FileNotFoundError, NotADirectoryError):
        return None
    return None if answer[type_field] == fcntl.F_UNLCK else int(answer[pid_field])
