"""Backtraces of core files and of live processes. A core itself is never packed."""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from jobyard.errors import InputError

from ..clean.table import GONE
from .core_notes import Crash, read_crash
from .daemons import DAEMON
from .host import kernel_files
from .redaction import without_secrets
from .table import Command, Context, CorePlace, Later, Plan, Row, Skipped

FOLDER = "core_file_bt"
MOST_CORES = 50
"""In one directory; the newest are examined."""

# No script runs, be it beside the core, beside the program or in a home directory.
_SETTINGS = ("auto-load off", "source open off", "width 0", "backtrace limit 1000")
_GDB = ["gdb", "-nx", "-batch", *(f"--init-eval-command=set {setting}" for setting in _SETTINGS)]
_BACKTRACE = ["-ex", "thread apply all backtrace full"]
_OFFLINE = {"DEBUGINFOD_URLS": ""}
_SYSTEMD_CORES = Path("/var/lib/systemd/coredump")
_COMPRESSED = (".gz", ".xz", ".bz2", ".zst", ".lz4")
_OF_A_PROCESS = ("status", "wchan", "stack", "limits", "cgroup", "io", "fd")
_STRING = re.compile(rb'(?<!\')"(?:[^"\\\n]|\\.)*"')
_KEY_VALUE = re.compile(
    rb'(\b\w*(?i:key|secret|passw)\w*(?:@entry)? ?= ?(?:0x\w+ (?:<\S+> )?)?)"(?:[^"\\\n]|\\.)+"'
)


def check_pids(pids: Iterable[int]) -> None:
    for pid in pids:
        if pid == os.getpid():
            raise InputError(
                f"--pid {pid} is the process that takes the snapshot, which cannot examine itself"
            )
        if not 0 < pid < 1 << 31 or not psutil.pid_exists(pid):
            raise InputError(f"--pid {pid}: no such process\n  `ps -e` lists those that run")


def plan(context: Context, plans: Sequence[Plan], pids: Sequence[int]) -> Plan:
    search = _Search(context, plans)
    rows: list[Row] = [
        Later(f"{FOLDER}/{number}", partial(search.cores_in, directory))
        for number, directory in enumerate(dict.fromkeys(place.directory for place in search.places))
    ]
    if search.places:
        rows.append(Later(f"{FOLDER}/elsewhere", search.cores_of_the_kernel))
    for pid in dict.fromkeys(pids):
        rows.append(Later(f"{FOLDER}/pid_{pid}", partial(_live, pid)))
    return Plan(rows, redact=_without_keys)


def _without_keys(text: bytes) -> bytes:
    gone = f'"{GONE}"'.encode()

    def unless_binary(string: re.Match[bytes]) -> bytes:
        """A value that is not text is of little use to a reader, and is how a key looks."""
        return gone if len(re.findall(rb"\\(?!000)[0-3][0-7][0-7]", string[0])) > 3 else string[0]

    return without_secrets(_KEY_VALUE.sub(rb"\1" + gone, _STRING.sub(unless_binary, text)))


def _live(pid: int) -> Iterator[Row]:
    """The kernel's view comes first, since gdb stops the process for as long as it looks."""
    yield kernel_files(f"{FOLDER}/pid_{pid}/process", [f"/proc/{pid}/{name}" for name in _OF_A_PROCESS])
    yield Command(f"{FOLDER}/pid_{pid}/backtrace.out", [*_GDB, f"--pid={pid}", *_BACKTRACE], env=_OFFLINE)


class _Search:
    def __init__(self, context: Context, plans: Sequence[Plan]) -> None:
        self._context = context
        self.places: list[CorePlace] = [place for plan in plans for place in plan.cores]
        self._programs = [directory for plan in plans for directory in plan.programs]
        self._taken: dict[str, Path] = {}

    def cores_of_the_kernel(self) -> Iterator[Row]:
        """Where the kernel sends all cores to one place, the batch systems' are among the others."""
        with suppress(OSError):
            pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
            directory = _SYSTEMD_CORES if "systemd-coredump" in pattern else Path(pattern).parent
            if directory.is_absolute() and all(directory != place.directory for place in self.places):
                yield from self.cores_in(directory, is_shared=True)

    def cores_in(self, directory: Path, is_shared: bool = False) -> Iterator[Row]:
        found = []
        with suppress(FileNotFoundError, NotADirectoryError):
            for entry in os.scandir(directory):
                if entry.name.startswith("core") and entry.is_file(follow_symlinks=False):
                    found.append((entry.stat().st_mtime, Path(entry.path)))
        if len(found) > MOST_CORES and not is_shared:
            self._context.report(f"{len(found):,} core files lie in one directory")
            older = len(found) - MOST_CORES
            yield Skipped(f"{FOLDER}/{directory.name}", f"its {older:,} oldest cores were not examined")
        for crashed_at, core in sorted(found, reverse=True)[:MOST_CORES]:
            yield from self._examine(core, crashed_at, is_shared)

    def _examine(self, core: Path, crashed_at: float, is_shared: bool) -> Iterator[Row]:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(crashed_at))
        crash, obstacle = _identify(core)
        if crash is None:
            if obstacle and (not is_shared or DAEMON.search(core.name)):
                self._context.report(f"a core file of {when} was not examined: {obstacle}")
                yield Skipped(self._place("unknown", core), obstacle)
            return
        name = os.path.basename(crash.program).removesuffix(".bin").lstrip(".") or "unknown"
        if is_shared and not DAEMON.fullmatch(name):
            return
        place = self._place(name, core)
        program = self._find(crash.program)
        cause = f" by {signal.Signals(crash.signal).name}" if crash.signal in list(signal.Signals) else ""
        doubt = "" if program and not crash.was_replaced else "; its program is gone or was replaced"
        self._context.report(f"a core was dumped at {when}{cause}{doubt}: {place}")
        files = [f"--se={program}"] if program else []
        yield Command(place, [*_GDB, *files, f"--core={core.absolute()}", *_BACKTRACE], 30, _OFFLINE)
        for each in self.places:
            if each.directory == core.parent or is_shared:
                yield from each.logs(name, crashed_at)

    def _place(self, program: str, core: Path) -> str:
        """Two directories may each hold a `core` of one program."""
        place, number = f"{FOLDER}/{program}/{core.name}.out", 1
        while self._taken.setdefault(place, core) != core:
            number += 1
            place = f"{FOLDER}/{program}/{core.name}.{number}.out"
        return place

    def _find(self, program: str) -> Path | None:
        """The core may come from before an upgrade that moved the program."""
        name = os.path.basename(program)
        candidates = [Path(program)] if os.path.isabs(program) else []
        candidates += [directory / name for directory in self._programs]
        return next(filter(os.path.isfile, candidates), None)


def _identify(core: Path) -> tuple[Crash | None, str]:
    """With no crash, what stands in the way, which is nothing for a file such as core.conf."""
    try:
        if crash := read_crash(core):
            return crash, ""
        with open(core, "rb") as file:
            start = file.read(4)
    except OSError as error:
        return None, f"it cannot be read: {error.strerror}"
    if core.suffix in _COMPRESSED:
        return None, "it is compressed; unpack it into the daemon's log directory, and take another snapshot"
    return None, "it is cut short or damaged" if start in (b"", b"\x7fELF") else ""
