"""Starts one program, with no shell or Python in between."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` is slow to import, which a node does for each job
import errno
import os

from .userlog import OWN_STREAMS, check_log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Launch = dict[str, "Any"]
"""program, argv, environment, directory, stdin, stdout, stderr, log, inputs, umask and appends; and for the
keeper, megabytes, seconds, stop_signal, grace and sandbox."""

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
IGNORED_BY_PYTHON = (_signal.SIGPIPE, _signal.SIGXFSZ)
_NULL = os.open(os.devnull, os.O_RDWR)


class CannotStartError(Exception):
    def __init__(self, step: str, number: int, message: str) -> None:
        super().__init__(message)
        self.problem = {"step": step, "errno": number, "message": message}


def spawn(launch: Launch, environment: dict[str, str], in_session: bool = False) -> int:
    """Returns the pid, which leads a new session, or else a group. For one thread: it changes directory."""
    opened: list[int] = []
    own_umask = os.umask(launch["umask"])
    try:
        try:
            os.chdir(launch["directory"])
        except OSError as error:
            raise _failure("directory", "enter the directory", launch["directory"], error) from None
        for path in launch["inputs"]:
            try:
                os.stat(path)
            except OSError as error:
                raise _failure("transfer-input", "find the input", path, error) from None
        if launch["log"]:  # the clerk writes it, but a job must not run unrecorded
            try:
                check_log(launch["log"], launch["umask"])
            except OSError as error:
                raise _failure("log", "write the log file", launch["log"], error) from None
        stdin = _open("input", launch["stdin"], os.O_RDONLY, opened)
        flags = _APPEND if launch.get("appends") else _APPEND | os.O_TRUNC
        stdout = _open("output", launch["stdout"], flags, opened)
        stderr = _open("output", launch["stderr"], flags, opened)
        actions = [(os.POSIX_SPAWN_DUP2, *pair) for pair in ((stdin, 0), (stdout, 1), (stderr, 2))]
        options: dict[str, Any] = {
            "file_actions": actions,
            **grouping(launch, in_session),
        }
        return _execute(launch["program"], launch["argv"], environment, options)
    except (ValueError, TypeError) as error:  # such as a NUL in an argument
        raise CannotStartError("program", errno.EINVAL, f"cannot run {launch['program']}: {error}") from None
    finally:
        for descriptor in opened:
            os.close(descriptor)
        os.umask(own_umask)
        os.chdir("/")


def grouping(launch: Launch, in_session: bool = False) -> dict[str, Any]:
    """PBS knows a job's processes by their session, so on a node they stay in ours."""
    return {"setpgroup": 0} if in_session or launch.get("stays_in_session") else {"setsid": True}


def _failure(step: str, action: str, path: str, error: OSError) -> CannotStartError:
    return CannotStartError(step, error.errno or 0, f"cannot {action} {path}: {error.strerror}")


def _open(step: str, path: str, flags: int, opened: list[int]) -> int:
    if path == os.devnull:
        return _NULL
    if path.startswith(OWN_STREAMS):
        raise CannotStartError(step, errno.EBADF, f"a queued job has no {path}; name a file for its {step}")
    try:
        # Without O_NONBLOCK, a named pipe with nobody at its other end would stall every job.
        descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    except OSError as error:
        raise _failure(step, f"open the {step} file", path, error) from None
    opened.append(descriptor)
    os.set_blocking(descriptor, True)
    return descriptor


def _execute(program: str, argv: list[str], environment: dict[str, str], options: dict[str, Any]) -> int:
    try:
        return os.posix_spawn(
            program,
            argv,
            environment,
            setsigmask=(),
            setsigdef=IGNORED_BY_PYTHON,
            **options,
        )
    except OSError as error:
        first_line = _first_line(program)
        if error.errno == errno.ENOEXEC and b"\0" not in first_line and program != "/bin/sh":
            # As shells do, take a text file with no #! line for a shell script.
            return _execute("/bin/sh", ["/bin/sh", program, *argv[1:]], environment, options)
        if error.errno == errno.ENOENT and first_line:
            error.strerror = _missing_interpreter(first_line)
        elif error.errno == errno.EACCES and first_line:
            error.strerror = "it is not executable; run chmod +x on it"
        raise _failure("program", "run", program, error) from None


def _first_line(program: str) -> bytes:
    try:
        if not os.path.isfile(program):
            return b""
        with open(program, "rb") as file:
            return file.readline(256)
    except OSError:
        return b""


def _missing_interpreter(first_line: bytes) -> str:
    if not first_line.startswith(b"#!"):
        return "the loader that it was built for is missing"
    if first_line.endswith(b"\r\n"):
        return "its #! line has a Windows line end; convert the file with dos2unix"
    return f"its interpreter {os.fsdecode(first_line[2:].strip())} is missing"
