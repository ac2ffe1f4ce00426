"""Fills the scratch directory."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import time
from collections import Counter
from collections.abc import Callable

from ..spawn import Launch
from . import names, trees
from .plan import INPUT, ProblemError, Transfer, reason_of

# A copy is dated at least this far back, so that any write by the job changes its time, on any file system.
_COARSEST_CLOCK_SECONDS = 2


def check_reachable(transfer: Transfer) -> None:
    for location in filter(None, (*transfer["inputs"], transfer["stdin"])):
        if names.scheme_of(location) not in (None, *names.FETCHED_SCHEMES):
            message = f"cannot fetch the input {location}: {names.unmapped(location)}"
            raise ProblemError(INPUT, errno.EPROTONOSUPPORT, message)


def bring_in(transfer: Transfer, launch: Launch, scratch: str, source_of: Callable[[str], str]) -> Launch:
    """Returns the launch as it is in the scratch directory. `source_of` says where to read a local input."""

    def source(path: str) -> str:
        return source_of(os.path.join(launch["directory"], path))

    def bring(location: str, noun: str, keeps_paths: bool = False) -> str:
        name = names.arrival_name(location, keeps_paths)
        path = names.local_path(location)
        if path is None:
            _download(location, name, scratch, transfer["patience"])
        else:
            copy_in(source(path), name, scratch, noun)
        return os.path.join(scratch, name)

    inside = {**launch, "directory": scratch, "stdin": os.path.join(launch["directory"], launch["stdin"])}
    for location in transfer["inputs"]:
        bring(location, "input", transfer["keeps_paths"])
    if transfer["also_by_path"]:
        _place_by_path(transfer["inputs"], source, scratch)
    if transfer["stdin"]:
        inside["stdin"] = bring(transfer["stdin"], "standard input")
    if transfer["copies_program"]:
        program = bring(launch["program"], "executable")
        os.chmod(program, os.stat(program).st_mode | 0o555)
        inside.update(program=program, argv=[program, *launch["argv"][1:]])
    return inside


def _place_by_path(locations: list[str], source: Callable[[str], str], scratch: str) -> None:
    arrivals = Counter(names.arrival_name(location, False) for location in locations)
    spills_contents = any(location.endswith(("/", "/.")) for location in locations)
    for location in locations:
        name = os.path.normpath(location)
        target, base_name = os.path.join(scratch, name), os.path.basename(name)
        if names.scheme_of(location) or name.split("/")[0] in ("", ".", "..") or os.path.lexists(target):
            continue
        # A link costs nothing, but is right only if no other input can have taken that base name.
        with contextlib.suppress(OSError):
            if arrivals[base_name] == 1 and not spills_contents:
                trees.make_directories(os.path.dirname(target))
                os.link(os.path.join(scratch, base_name), target)
                continue
        copy_in(source(name), name, scratch, "input")


def copy_in(source: str, name: str, scratch: str, noun: str) -> None:
    try:
        trees.make_directories(os.path.dirname(os.path.join(scratch, name)))
        # Listed first, since the scratch directory may lie inside what is copied.
        for item in list(trees.walk(source, name)):
            source, target = item.source, os.path.join(scratch, item.name)
            trees.copy(item, target)
            if stat.S_ISREG(item.mode):
                _backdate(target, os.stat(source).st_mtime)
    except OSError as error:
        is_below = isinstance(error.filename, str) and error.filename.startswith(source + "/")
        message = f"cannot transfer the {noun} {error.filename if is_below else source}: {reason_of(error)}"
        raise ProblemError(INPUT, error.errno, message) from None


def _download(url: str, name: str, scratch: str, patience: float) -> None:
    from .fetch import fetch

    target = os.path.join(scratch, name)
    fetch(url, target, patience)
    _backdate(target, time.time())


def _backdate(path: str, modified: float) -> None:
    now = time.time()
    os.utime(path, (now, min(modified, now - _COARSEST_CLOCK_SECONDS)))
