"""The `name = value` lines in force at some point of a file. Commands and macros share one namespace."""

import os
import time
from dataclasses import dataclass, field

from jobyard.submit.disk import Disk
from jobyard.submit.limits import Budget, Clock
from jobyard.submit.messages import Place, Warnings
from jobyard.submit.sources import Site

CUSTOM_PREFIX = "my."


@dataclass(eq=False, slots=True)
class Definition:
    name: str
    """As first written."""
    text: str
    place: Place
    pinned: bool = False
    """Given on the command line, which outranks the file."""
    used: bool = False


def key_of(name: str) -> str:
    """Names ignore case, and `+Name` is `MY.Name`."""
    return (CUSTOM_PREFIX + name[1:] if name.startswith("+") else name).lower()


@dataclass
class Context:
    """What every step of reading one file shares."""

    site: Site
    constants: dict[str, str]
    engine_kind: str = "local"
    warnings: Warnings = field(default_factory=Warnings)
    budget: Budget = field(default_factory=Budget)
    clock: Clock = field(default_factory=Clock)
    disk: Disk = field(default_factory=Disk)
    undefined: dict[str, Place] = field(default_factory=dict)
    """The macros that were referred to, had no value and no default."""

    def __post_init__(self) -> None:
        if self.engine_kind == "htcondor":  # the file's paths and URLs were written for a pool
            self.site = self.site._replace(map_location=str)


def built_in_constants(path: str) -> dict[str, str]:
    now, system = time.time(), os.uname()
    year, month, day = time.strftime("%Y %m %d", time.localtime(now)).split()
    return {
        "dollar": "$",
        "submit_file": path,
        "submit_time": str(int(now)),
        "year": year,
        "month": month,
        "day": day,
        "arch": system.machine.replace("x86_64", "X86_64"),
        "opsys": system.sysname.upper(),
        "islinux": str(system.sysname == "Linux").lower(),
        "iswindows": "false",
    }
