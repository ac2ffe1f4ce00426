"""Runs a system's own commands, each with a deadline."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jobyard.printable import blanked
from jobyard.process_group import guarded_group, wait_or_kill
from jobyard.runner.system import nameless_file
from jobyard.units import format_duration

LOOK_ALIKE_MARK = "# A jobyard look-alike, written by `jobyard compat install`."

_LONGEST_COMPLAINT = 600


class CommandError(Exception):
    """The system could not be asked, or its answer cannot be trusted."""


class Answer(NamedTuple):
    program: str
    code: int
    output: bytes
    errors: str

    @property
    def text(self) -> str:
        return self.output.decode("utf-8", "replace")

    @property
    def complaint(self) -> str:
        """On one line."""
        said = " ".join(blanked(self.errors or self.text).split())
        return said[-_LONGEST_COMPLAINT:] or f"{self.program} exited with code {self.code}"

    def checked(self) -> Answer:
        if self.code:
            raise CommandError(self.complaint)
        return self


def is_look_alike(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(200).split(b"\n")[1:2] == [LOOK_ALIKE_MARK.encode()]
    return False


def find_program(name: str, folders: Iterable[str]) -> str | None:
    """Never one of our look-alikes, which would hand the job straight back."""
    found = (shutil.which(name, path=folder) for folder in folders if os.path.isabs(folder))
    return next((path for path in found if path and not is_look_alike(path)), None)


class Commands:
    def __init__(self, environment: Mapping[str, str], seconds: float) -> None:
        self.environment = dict(environment)
        self._seconds = seconds

    def _find(self, name: str) -> str | None:
        return find_program(name, self.environment.get("PATH", os.defpath).split(":"))

    def has(self, name: str) -> bool:
        return self._find(name) is not None

    def run(
        self,
        words: Sequence[str],
        given: bytes = b"",
        directory: str = "/",
        variables: Mapping[str, str] | None = None,
        seconds: float = math.inf,
    ) -> Answer:
        """Raises CommandError if it cannot be started, or is killed at the deadline."""
        name = words[0]
        if (path := self._find(name)) is None:
            raise CommandError(f"{name} is not found on PATH")
        seconds = min(seconds, self._seconds)
        try:
            # Files, not pipes, which a child of the command could hold open.
            with (
                open(nameless_file(), "w+b") as source,
                open(nameless_file(), "w+b") as output,
                open(nameless_file(), "w+b") as errors,
            ):
                source.write(given)
                source.seek(0)
                with guarded_group() as group:
                    process = subprocess.Popen(
                        [path, *words[1:]],
                        stdin=source,
                        stdout=output,
                        stderr=errors,
                        cwd=directory,
                        env={**self.environment, **(variables or {})},
                        process_group=group,
                    )
                    code = wait_or_kill(process, group, seconds)
                if code is None:
                    raise CommandError(f"{name} gave no answer in {format_duration(seconds)}")
                if code < 0:
                    raise CommandError(f"{name} was killed by signal {-code}")
                output.seek(0)
                errors.seek(0)
                return Answer(name, code, output.read(), errors.read().decode("utf-8", "replace"))
        except OSError as error:
            raise CommandError(f"cannot run {name}: {error.strerror}") from None
