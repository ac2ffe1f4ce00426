"""What all the look-alikes share: help, version, warnings, and the flags that name a scheduler."""

from __future__ import annotations

import os

from jobyard.cli.terminal import note
from jobyard.errors import InputError

from . import identity
from .flags import Arguments, Flag, ignored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Warn = Callable[[str], None]

SCHEDULER_FLAGS = [
    Flag("-n[ame] HOST", "accepted when it names this host", same_as="scheduler"),
    Flag("-p[ool] HOST", "likewise", same_as="scheduler"),
]
_COMMON_FLAGS = [
    ignored("-deb[ug]", "`jobyard doctor` checks the yard"),
    Flag("-vers[ion]", "print the version"),
    Flag("-h[elp]", "print this"),
]


class Tool:
    def __init__(
        self,
        usage: str,
        description: str,
        flags: list[Flag],
        execute: Callable[[Arguments, Warn], int],
        *,
        any_case: bool = False,
    ) -> None:
        self._usage = usage
        self._description = description
        self._flags = flags + [flag for flag in _COMMON_FLAGS if all(own.name != flag.name for own in flags)]
        self._any_case = any_case
        self._execute = execute

    def invoke(self, name: str, words: list[str]) -> int:
        arguments = Arguments(name, self._flags, words, self._any_case)
        if "help" in arguments:
            print(self._help(name))
            return 0
        if "version" in arguments:
            print(identity.version(), identity.platform(), sep="\n")
            return 0

        def warn(message: str) -> None:
            # Nextflow merges stderr into the stream from which it reads the id.
            if "terse" not in arguments:
                note(f"{name}: warning: {message}")

        for scheduler in arguments.values("scheduler"):
            _refuse_another(scheduler)
        for flag in dict.fromkeys(given.flag for given in arguments.given if given.flag.is_ignored):
            warn(f"-{flag.spelling} {flag.summary}")
        return self._execute(arguments, warn)

    def _help(self, name: str) -> str:
        width = max(len(flag.usage) for flag in self._flags)
        lines = [f"Usage: {name} {self._usage}", "", self._description, ""]
        lines += (f"  {flag.usage:<{width}}  {flag.summary}" for flag in self._flags)
        ending = "This is jobyard's look-alike. It acts on the yard that JOBYARD_HOME names, not on HTCondor."
        return "\n".join([*lines, "", ending])


def _refuse_another(scheduler: str) -> None:
    """An id meant for another queue would name the wrong job here."""
    host = scheduler.rpartition("@")[2].partition(":")[0].lower()
    ours = os.uname().nodename.lower()
    if host not in (ours, ours.partition(".")[0], "localhost"):
        raise InputError(
            f"{scheduler!r:.80} is not this host, and the look-alikes reach only the yard\n"
            "  leave out -name and -pool, or use HTCondor's own command"
        )
