"""Saves and restores an unmodified program with CRIU.

The runner has up to three children here, all in the job's namespace: its init, the anchor, and CRIU. Only the
anchor and its descendants are saved.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import shutil
import signal
import sys

from .. import system
from ..bootstrap import STANDARD_LIBRARY_ONLY, python_command
from ..sandbox.plan import ProblemError, reason_of
from ..spawn import CannotStartError, Launch
from .criu_run import CriuRun, Hook
from .init import ANCHOR_PID
from .namespace import LAST_PID, LOWEST_JOB_PID, Namespace
from .open_files import find_open_files
from .plan import STEP, Checkpointing, Generation, OpenFiles

_FORMAT = 1
_RECORD = "namespace.json"
_SYSTEM_PATH = ("/usr/sbin", "/sbin")
_SYS_PTRACE_AND_SYS_ADMIN = 1 << 19 | 1 << 21
_LARGEST_DELETED_FILE = "1G"
_LEAST_SECONDS = 300.0
_SLOWEST_BYTES_A_SECOND = 2e6
_PASSING_ERRORS = (errno.ENOMEM, errno.ENOSPC, errno.EAGAIN, errno.EADDRINUSE, errno.ESTALE)


class RestoreError(Exception):
    def __init__(self, message: str, is_permanent: bool) -> None:
        super().__init__(message)
        self.is_permanent = is_permanent


def why_unusable(search_path: str) -> str | None:
    if sys.platform != "linux" or not os.path.exists(LAST_PID):
        return "CRIU needs a Linux kernel with checkpoint and restore (CONFIG_CHECKPOINT_RESTORE)"
    if not _find_criu(search_path):
        return "CRIU is not installed: there is no `criu` on PATH, in /usr/sbin or in /sbin"
    if os.geteuid() != 0:
        return "CRIU needs root, and this job would not run as root"
    with open("/proc/self/status", "rb") as status:
        capabilities = next(int(line.split()[1], 16) for line in status if line.startswith(b"CapEff:"))
    if ~capabilities & _SYS_PTRACE_AND_SYS_ADMIN:
        return "CRIU needs CAP_SYS_ADMIN and CAP_SYS_PTRACE, which root does not have here"
    return None


def _find_criu(search_path: str) -> str | None:
    folders = [*filter(os.path.isabs, search_path.split(os.pathsep)), *_SYSTEM_PATH]
    return shutil.which("criu", path=os.pathsep.join(folders))


class Transparent:
    def __init__(self, plan: Checkpointing, launch: Launch, environment: dict[str, str]) -> None:
        if reason := why_unusable(plan["search_path"]):
            raise ProblemError(STEP, errno.ENOTSUP, f"cannot checkpoint it transparently: {reason}")
        self._plan = plan
        self._launch = launch
        self._environment = environment
        self._hook = Hook()
        self._namespace: Namespace | None = None
        self._frozen: tuple[CriuRun, int] | None = None

    def start(self) -> int:
        """Returns the pid of a child that ends as the program does."""
        try:
            namespace = self._new_namespace(is_for_restore=False)
            try:
                return self._start_anchor(namespace)
            except BaseException:
                self._abandon(namespace)
                raise
        except OSError as error:
            message = f"cannot start it in a pid namespace, which CRIU needs: {reason_of(error)}"
            raise ProblemError(STEP, error.errno, message) from None

    def restore(self, generation: Generation) -> int:
        """As `start`, once the job's files are as they were. After a RestoreError none of it has run."""
        images = os.path.join(generation.path, "images")
        try:
            with open(os.path.join(images, _RECORD), "rb") as file:
                record = json.load(file)
            if record["format"] != _FORMAT:
                raise RestoreError("another version of jobyard saved its processes", False)
        except (FileNotFoundError, ValueError):
            raise RestoreError("it holds no saved processes", True) from None
        except OSError as error:
            raise RestoreError(f"cannot read {images}: {reason_of(error)}", False) from None
        try:
            namespace = self._new_namespace(is_for_restore=True)
            try:
                return self._restore_anchor(namespace, images, record["last_pid"])
            except BaseException:
                self._abandon(namespace)
                raise
        except OSError as error:
            reason = reason_of(error)
            may_pass = error.errno != errno.EIO or any(os.strerror(one) in reason for one in _PASSING_ERRORS)
            raise RestoreError(reason, not may_pass) from None

    def dump(self, folder: str) -> OpenFiles:
        """Leaves the job frozen until `thaw`. After an OSError it is running."""
        assert self._namespace
        if self._namespace.has_strays():
            raise OSError(
                errno.ENOTSUP, "a daemon that it started has been restored, and cannot be saved again"
            )
        size = 1024 * sum(map(system.resident_kilobytes, self._namespace.members().values()))
        options = f"--tree={ANCHOR_PID}", "--leave-running", f"--ghost-limit={_LARGEST_DELETED_FILE}"
        criu = self._run_criu(self._namespace, "dump", folder, *options)
        try:
            last_pid = criu.reach_hook(_seconds_for(size))
            with open(os.path.join(folder, _RECORD), "w") as file:
                json.dump({"format": _FORMAT, "last_pid": last_pid}, file)
            files = self.open_files()
        except BaseException:
            criu.close()
            raise
        self._frozen = criu, last_pid
        return files

    def kill_frozen(self) -> None:
        """After `dump`. CRIU is spared, since the job would run on for a moment if it died first."""
        assert self._namespace and self._frozen
        with contextlib.suppress(OSError):
            for inside, pid in self._namespace.members().items():
                with contextlib.suppress(ProcessLookupError):
                    if inside >= ANCHOR_PID and os.getsid(pid) != self._frozen[0].pid:
                        os.kill(pid, signal.SIGKILL)

    def thaw(self) -> None:
        if self._frozen:
            (criu, last_pid), self._frozen = self._frozen, None
            with contextlib.closing(criu), contextlib.suppress(OSError):
                criu.finish(last_pid)

    def open_files(self) -> OpenFiles:
        if not self._namespace:
            return OpenFiles([], [])
        proc = self._namespace.proc
        try:
            pids = [name for name in os.listdir(proc) if name.isdigit() and int(name) >= LOWEST_JOB_PID]
        except OSError:  # the job has ended
            pids = []
        return find_open_files([f"{proc}/{pid}" for pid in pids])

    def _new_namespace(self, is_for_restore: bool) -> Namespace:
        if self._namespace:
            self._namespace.close()
            self._namespace = None
        self._namespace = Namespace(self._hook.held, is_for_restore)
        return self._namespace

    def _abandon(self, namespace: Namespace) -> None:
        self._namespace = None
        namespace.destroy()

    def _start_anchor(self, namespace: Namespace) -> int:
        # The program takes a pid that no other has outside either, since programs name files after theirs.
        pid = os.getpid() if os.getpid() >= LOWEST_JOB_PID else os.getpid() + LOWEST_JOB_PID
        command = python_command(STANDARD_LIBRARY_ONLY, "runner.checkpoint.anchor", "anchor")
        reader, writer = os.pipe()
        with open(reader, "rb") as answer, open(system.nameless_file(), "w") as orders:
            try:
                json.dump({"launch": self._launch, "environment": self._environment, "pid": pid}, orders)
                orders.seek(0)
                anchor = namespace.run(
                    command, os.environ, [orders.fileno(), writer, 2], system.adopt_orphans
                )
            finally:
                os.close(writer)
            if not (text := answer.read()):
                raise OSError(errno.EIO, "its parent process failed; see manager.log in the yard")
        if problem := json.loads(text):
            raise CannotStartError(problem["step"], problem["errno"], problem["message"])
        namespace.follow_anchor()
        return anchor

    def _restore_anchor(self, namespace: Namespace, images: str, last_pid: int) -> int:
        size = sum(entry.stat().st_size for entry in os.scandir(images))
        criu = self._run_criu(namespace, "restore", images, "--restore-detached", "--restore-sibling")
        with contextlib.closing(criu):
            criu.reach_hook(_seconds_for(size))
            members = namespace.members()
            # They come back with the tag of the attempt that was saved. Until now, killing init ends them.
            for pid in members.values():
                system.give_own_tag(pid)  # one that keeps the old tag still ends with init
            if ANCHOR_PID not in members:
                raise OSError(errno.ESRCH, "it was killed while it was being restored")
            criu.finish(last_pid)
        namespace.follow_anchor()
        return members[ANCHOR_PID]

    def _run_criu(self, namespace: Namespace, action: str, images: str, *options: str) -> CriuRun:
        search_path = self._plan["search_path"]
        if not (program := _find_criu(search_path)):
            raise OSError(errno.ENOENT, "CRIU is no longer installed")
        work = os.path.join(
            self._plan["directory"], "criu"
        )  # for its statistics, which are no part of images
        os.makedirs(work, 0o700, exist_ok=True)
        command = [program, action, f"--images-dir={images}", f"--work-dir={work}", *options]
        return CriuRun(namespace, self._hook, command, search_path)


def _seconds_for(size: int) -> float:
    return _LEAST_SECONDS + size / _SLOWEST_BYTES_A_SECOND
