"""What surrounds every command: its standard streams, its errors and its way of ending."""

from __future__ import annotations

import os
import sys

from jobyard.errors import JobyardError, UnavailableError

from .terminal import note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_BROKEN_PIPE = 141


def run_program(name: str, command: Callable[[], int], failure_code: int | None = None) -> int:
    """`failure_code` replaces the exit code of every error."""
    _undo_locale_coercion()
    for stream, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, stream) is None:  # closed by the caller
            setattr(sys, stream, open(os.devnull, mode))  # noqa: SIM115
    try:
        code = command()
        sys.stdout.flush()
    except JobyardError as error:
        note(f"{name}: {error}")
        return failure_code or error.exit_code
    except KeyboardInterrupt:
        return _die_of_interrupt()
    except OSError as error:
        # Python would otherwise try the unwritten output again on its way out, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        note(f"{name}: {error.filename or 'cannot write the result'}: {error.strerror}")
        return failure_code or UnavailableError.exit_code
    return code


def _die_of_interrupt() -> int:
    """A shell goes on with its script after Ctrl-C unless the command died of the signal."""
    import signal

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)
    return 128 + signal.SIGINT


def _undo_locale_coercion() -> None:
    """Under the C locale Python sets LC_CTYPE for itself. Jobs are to get the environment as it was."""
    if "LC_CTYPE" not in os.environ:
        return
    try:
        with open("/proc/self/environ", "rb") as file:
            original = [entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
    except OSError:
        return
    if original:
        os.environb[b"LC_CTYPE"] = original[0].partition(b"=")[2]
    else:
        del os.environ["LC_CTYPE"]
