"""Starts and stops a yard's manager and keeper."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator

from jobyard.errors import UnavailableError, error_from_wire
from jobyard.runner import protocol, system
from jobyard.runner.bootstrap import STANDARD_LIBRARY_ONLY, python_command
from jobyard.yard import Yard, at_socket, of_user

from .logout import logout_hazard
from .results import DaemonStatus
from .transport import BrokenConnectionError, NoAnswerError, NotListeningError, Transport, encode_request

_START_SECONDS = 120.0
_STOP_SECONDS = 20.0
_KILL_JOBS_SECONDS = 30.0


def _holder(path: str) -> int | None:
    try:
        return system.lock_holder(path)
    except OSError as error:
        raise UnavailableError(f"cannot read {path}: {error.strerror}") from None


def _keeper_lock(yard: Yard, uid: int | None) -> str:
    return os.path.join(of_user(yard.keeper, uid), protocol.LOCK)


def _keeper(yard: Yard, uid: int | None) -> int | None:
    if uid is None:
        return _holder(_keeper_lock(yard, uid))
    # The user can make that file anything, so only a process of their own is taken for their keeper.
    with contextlib.suppress(OSError):
        pid = system.lock_holder(_keeper_lock(yard, uid))
        return pid if pid and os.stat(f"/proc/{pid}").st_uid == uid else None
    return None


def _answering_manager(yard: Yard, seconds: float) -> int | None:
    with contextlib.suppress(NotListeningError, BrokenConnectionError, NoAnswerError):
        answer, _ = Transport(yard, print).exchange(encode_request("GET", "/status", None), seconds)
        return int(answer["pid"])
    return None


def status(yard: Yard) -> DaemonStatus:
    yard.look_again()
    owner = yard.read_owner()
    pid, keepers = None, []
    if yard.other_host() is None:
        # Whoever could open the lock could also keep a manager from starting.
        pid = (
            _answering_manager(yard, _STOP_SECONDS) if yard.is_shared and os.geteuid() else _holder(yard.lock)
        )
        keepers = [keeper for uid in yard.users() if (keeper := _keeper(yard, uid)) is not None]
    return {
        "running": pid is not None,
        "pid": pid,
        "keepers": keepers,
        "socket": owner.get("socket", yard.socket) if pid is not None else yard.socket,
        "home": yard.home,
        "host": owner.get("host"),
        "version": owner.get("version") if pid is not None else None,
        "shared": yard.is_shared,
    }


def _is_listening(yard: Yard) -> bool:
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
        probe.settimeout(1)
        at_socket(yard.socket, probe.connect)
        return True
    return False


def _holds_within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


@contextlib.contextmanager
def one_at_a_time(yard: Yard, verb: str = "start", shared: bool = False) -> Iterator[None]:
    """Of many first commands, one starts the manager and the rest find it running."""
    yard.look_again()
    if shared or yard.is_shared:
        from jobyard.sharing.setup import claim_home

        claim_home(yard, verb)
    else:
        yard.make_private()
    try:
        lock = os.open(yard.start_lock, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
    except OSError as error:
        advice = "set JOBYARD_HOME to a directory on a writable disk that has room and supports locks"
        raise UnavailableError(f"cannot lock {yard.start_lock}: {error.strerror}\n  {advice}") from None
    try:
        yield
    finally:
        os.close(lock)


def start(yard: Yard, warn: Callable[[str], None], take_over: bool = False, shared: bool = False) -> None:
    yard.look_again()
    if yard.is_shared and os.geteuid():
        if _answering_manager(yard, _STOP_SECONDS) is None:
            raise UnavailableError(
                f"the shared yard {yard.home} is not running\n  have root run `jobyard daemon start --shared`"
            )
        return
    with one_at_a_time(yard, "start", shared):
        if take_over and yard.other_host():
            yard.write_owner(in_use=False)
        yard.check_host()
        if shared or yard.is_shared:
            _start_shared(yard, warn)
            return
        if _has_manager(yard):
            return
        try:
            _spawn(yard, python_command(("-P",), "daemon", "manager", "detached", yard.home), yard.log)
        except UnavailableError:
            # A command that was killed while it started one has left that one on its way up.
            if not _has_manager(yard):
                raise
    if hazard := logout_hazard():
        warn("\n  ".join(hazard))


def _has_manager(yard: Yard) -> bool:
    """Waits for one that is starting or stopping."""
    if not _holds_within(_START_SECONDS, lambda: _is_listening(yard) or _holder(yard.lock) is None):
        raise UnavailableError("the manager is running but does not answer\n  try `jobyard daemon restart`")
    return _is_listening(yard)


def _start_shared(yard: Yard, warn: Callable[[str], None]) -> None:
    def is_gone() -> bool:
        return _holder(yard.launcher_lock) is None and _holder(yard.lock) is None

    # A launcher that is there is either replacing its manager, or on its way out.
    if not _holds_within(_START_SECONDS, lambda: is_gone() or bool(_answering_manager(yard, _STOP_SECONDS))):
        raise UnavailableError("the manager is running but does not answer\n  try `jobyard daemon restart`")
    if is_gone():
        _spawn(yard, _launcher(yard, warn, "detached"), f"{yard.home}/launcher.log")


def _launcher(yard: Yard, warn: Callable[[str], None], mode: str) -> list[str]:
    from jobyard.sharing.setup import prepare

    for warning in prepare(yard):
        warn(warning)
    return python_command(STANDARD_LIBRARY_ONLY, "sharing.launcher", "launcher", mode, yard.home)


def foreground_launcher(yard: Yard, warn: Callable[[str], None]) -> list[str]:
    """Sets a shared yard up, and returns the command that runs it."""
    with one_at_a_time(yard, "start", shared=True):
        if _holder(yard.launcher_lock) is not None:
            raise UnavailableError(f"a manager is already running for {yard.home}")
        return _launcher(yard, warn, "foreground")


def _spawn(yard: Yard, command: list[str], log_path: str) -> None:
    environment = dict(os.environ)
    # Started from inside a job, the manager would take the job's share of the GPUs for all there is.
    if environment.pop(system.TAG_VARIABLE, None):
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        if (visible := yard.read_owner().get("visible_gpus")) is not None:
            environment["CUDA_VISIBLE_DEVICES"] = visible
    try:
        with open(os.open(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as log:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd="/",
                env=environment,
                start_new_session=True,
                timeout=_START_SECONDS,
            )
        outcome = json.loads(done.stdout.splitlines()[-1])
    except OSError as error:
        raise UnavailableError(f"cannot start the manager: {error.filename}: {error.strerror}") from None
    except (ValueError, IndexError, subprocess.TimeoutExpired):
        raise UnavailableError(
            f"the manager did not start\n  see {log_path}, and try `jobyard doctor`"
        ) from None
    if outcome:
        raise error_from_wire(outcome["error"], outcome["message"])


def stop(yard: Yard, kill_jobs: bool) -> None:
    if not os.path.exists(yard.start_lock):
        return
    with one_at_a_time(yard, "stop"):
        yard.check_host()
        if kill_jobs and yard.read_owner():
            yard.write_owner(recalls_jobs=True)  # only the manager can reach those on clusters
        _end_holder(yard.launcher_lock, _STOP_SECONDS)
        _end_holder(yard.lock, _STOP_SECONDS)
        if yard.read_owner():
            yard.write_owner(stopped=True)
        # A keeper with nothing to look after has been told to go, and may need a moment.
        if kill_jobs or not yard.read_owner().get("in_use"):
            keepers = {uid: pid for uid in yard.users() if (pid := _keeper(yard, uid)) is not None}
            # All are told first, so that their jobs' periods of grace run side by side.
            for process in filter(None, (system.identify(pid) for pid in keepers.values() if pid > 0)):
                system.send_signal(process, signal.SIGTERM)
            for uid, pid in keepers.items():
                _end_holder(_keeper_lock(yard, uid), _KILL_JOBS_SECONDS, pid)
        if kill_jobs and (yard_id := yard.read_owner().get("yard_id")):
            for uid in yard.users():
                _end_leftovers(protocol.Tags(of_user(yard.keeper, uid), yard_id))
            yard.write_owner(in_use=False)


def _end_holder(lock: str, seconds: float, pid: int | None = None) -> None:
    pid = _holder(lock) if pid is None else pid
    process = system.identify(pid) if pid and pid > 0 else None
    if pid is not None and process is None and _holder(lock) == pid:
        raise UnavailableError(
            f"{lock} is held by a process in another container or on another host\n  stop it there"
        )
    if process is None:
        return
    for numbers in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,)):
        for number in numbers:
            system.send_signal(process, number)
        if _holds_within(seconds, lambda: system.identify(process.pid) != process):
            return
    raise UnavailableError(
        f"process {pid} does not end, even when killed\n  a disk that it uses may be hanging"
    )


def _end_leftovers(tags: protocol.Tags) -> None:
    """What a keeper that was killed has left running."""
    if not _holds_within(_STOP_SECONDS, lambda: not system.kill_tagged(tags.is_ours)):
        raise UnavailableError("some processes of jobs do not end, even when killed\n  a disk may be hanging")
