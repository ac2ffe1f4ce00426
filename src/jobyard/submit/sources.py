"""Gets the lines of submit files, included files and item lists, however they were saved."""

import codecs
import os
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from jobyard.host import as_native
from jobyard.submit import limits
from jobyard.submit.messages import MistakeError, Place, shown
from jobyard.submit.shell_habits import shell_advice

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LONGEST_PATH = 4096


def real_path(directory: str, path: str) -> str:
    """One that is too long to open stays as it is: resolving takes the square of its length."""
    if len(whole := os.path.join(directory, path)) > _LONGEST_PATH:
        return whole
    return os.fsencode(os.path.realpath(as_native(whole))).decode("utf-8", "surrogateescape")


class Site(NamedTuple):
    """Where a file is submitted from."""

    cwd: str
    environ: Mapping[str, str]
    map_location: Callable[[str], str]

    def read(self, path: str) -> list[str]:
        try:
            with open(as_native(os.path.join(self.cwd, path)), "rb") as file:
                return split_lines(file.read(limits.MAX_FILE_BYTES + 1), path)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "that is not a file name"
            advice = "check the name" + ("" if path.startswith("/") else f", which is relative to {self.cwd}")
            raise MistakeError(f"cannot read {shown(path)}: {reason}", shell_advice(path) or advice) from None

    def run(self, command: str) -> list[str]:
        """What a command prints. As in HTCondor, no shell comes between."""
        import shlex
        import subprocess

        try:
            process = subprocess.Popen(
                shlex.split(command) or [""],
                cwd=self.cwd,
                env=dict(self.environ),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
            )
        except (OSError, ValueError) as error:
            cause = f"cannot run {shown(command)}: {getattr(error, 'strerror', None) or error}"
            raise MistakeError(
                cause, "name a program and its arguments; for a pipeline use sh -c '...'"
            ) from None
        deadline = time.monotonic() + limits.COMMAND_SECONDS
        with process:
            assert process.stdout is not None
            try:
                lines = split_lines(_drain(process.stdout.fileno(), deadline), command)
                status = process.wait(max(0.0, deadline - time.monotonic()))
            except (TimeoutError, subprocess.TimeoutExpired):
                cause = f"{shown(command)} has not finished after {limits.COMMAND_SECONDS} seconds"
                raise MistakeError(cause, "save its output in a file, and name the file here") from None
            finally:
                process.kill()
        if status:
            raise MistakeError(f"{shown(command)} failed with status {status}", "run it by itself to see why")
        return lines


def _drain(descriptor: int, deadline: float) -> bytes:
    import selectors

    data = bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(descriptor, selectors.EVENT_READ)
        while len(data) <= limits.MAX_FILE_BYTES:
            if time.monotonic() > deadline or not selector.select(deadline - time.monotonic()):
                raise TimeoutError
            if not (chunk := os.read(descriptor, 1 << 20)):
                break
            data += chunk
    return bytes(data)


def split_lines(data: bytes, name: str) -> list[str]:
    if len(data) > limits.MAX_FILE_BYTES:
        cause = f"{shown(name)} gives more than {limits.MAX_FILE_BYTES >> 20} MB"
        raise MistakeError(cause, "check that it is the one you meant, or split it")
    try:
        encoding = _encoding(data)
        text = data.decode(encoding, "surrogateescape" if encoding == "utf-8" else "strict")
    except UnicodeDecodeError:
        raise MistakeError(f"{shown(name)} is damaged {encoding.upper()} text", "save it as UTF-8") from None
    # Joining files leaves byte-order marks in the middle, and DOS tools end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if (nul := text.find("\0")) >= 0:
        place = Place(name, text.count("\n", 0, nul) + 1)
        raise place.error(
            "this line holds a NUL byte, so the file is not text", "save it as plain UTF-8 text"
        )
    if text.count("\n") > limits.MAX_LINES:
        cause = f"{shown(name)} gives more than {limits.MAX_LINES:,} lines"
        raise MistakeError(cause, "check that it is the one you meant, or split it")
    return text.split("\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # UTF-16 without a mark shows as a zero in every other byte, and nowhere else.
    even, odd = data[:64:2], data[1:64:2]
    for encoding, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if high.count(0) > len(high) // 2 and 0 not in low:
            return encoding
    return "utf-8"
