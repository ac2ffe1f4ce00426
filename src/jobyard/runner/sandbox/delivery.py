"""Puts outputs in the user's directories, each whole or not at all.

Every output is first built and synced under a temporary name beside its destination. Only when all are built
are they renamed. A directory that does not exist yet is built whole, and so appears with all its contents.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

from . import trees
from .plan import OUTPUT, ProblemError, reason_of
from .spool import TEMPORARY_PREFIX, Workspace
from .stop import Stop
from .trees import Item


def deliver(items: list[Item], workspace: Workspace, stop: Stop) -> list[ProblemError]:
    """Each item's name is its destination. One that fails does not keep the others back."""
    problems: list[ProblemError] = []
    temporaries: dict[str, str] = {}

    @contextlib.contextmanager
    def writing(destination: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"cannot write the output {destination}: {reason_of(error)}"
            problems.append(ProblemError(OUTPUT, error.errno, message))
            if destination in temporaries:
                with contextlib.suppress(OSError):  # frees its space for the rest
                    trees.remove(temporaries.pop(destination))

    with stop.interrupting():
        parcels = _parcels(items)
        prefix = TEMPORARY_PREFIX + os.urandom(6).hex()
        for number, destination in enumerate(parcels):
            temporaries[destination] = os.path.join(os.path.dirname(destination), f"{prefix}-{number}")
        if temporaries:
            workspace.record(temporaries=list(temporaries.values()))
        built = {}
        for destination, contents in parcels.items():
            with writing(destination):
                built[destination] = _build(
                    contents, destination, temporaries[destination], workspace.scratch
                )
        # Syncs cost less after all the writes, when one commit of the file system's journal serves many.
        for destination, paths in built.items():
            with writing(destination):
                for path in paths:
                    trees.sync(path)
    changed: set[str] = set()
    for destination, temporary in list(temporaries.items()):
        with writing(destination):
            _publish(temporary, destination, changed)
    for directory in changed:
        with writing(directory), contextlib.suppress(PermissionError):  # a drop box cannot be opened
            trees.sync(directory)
    return problems


def _parcels(items: list[Item]) -> dict[str, list[Item]]:
    """Groups the items by the path whose renaming makes them appear."""
    parcels: dict[str, list[Item]] = {}
    exists: dict[str, bool] = {}  # asked once, so that another job's mkdir cannot split a parcel
    for item in {item.name: item for item in items}.values():
        if stat.S_ISDIR(item.mode) and exists.setdefault(item.name, os.path.isdir(item.name)):
            continue
        top = item.name
        while True:
            parent = os.path.dirname(top)
            if parent not in exists:
                exists[parent] = os.path.isdir(parent)
            if exists[parent]:
                break
            top = parent
        parcels.setdefault(top, []).append(item)
    return parcels


def _build(contents: list[Item], destination: str, temporary: str, scratch: str) -> set[str]:
    """Returns the paths to sync."""
    _check_replaceable(destination, contents[0])
    may_link = not _gives_ownership(os.path.dirname(destination))
    made = set()
    for item in contents:
        target = temporary + item.name[len(destination) :]
        if target != temporary:
            trees.make_directories(os.path.dirname(target))
        if not (may_link and _link(item, target, scratch)):
            trees.copy(item, target)
        if stat.S_ISREG(item.mode):
            made.add(target)
        while target != temporary:
            target = os.path.dirname(target)
            made.add(target)
    return made


def _check_replaceable(destination: str, item: Item) -> None:
    with contextlib.suppress(FileNotFoundError):
        mode = os.lstat(destination).st_mode
        if stat.S_ISDIR(mode) and item.name == destination and not stat.S_ISDIR(item.mode):
            raise OSError(errno.EISDIR, "a directory has that name")
        if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode) or stat.S_ISDIR(mode)):
            raise OSError(errno.EEXIST, "a device, pipe or socket has that name")


def _gives_ownership(directory: str) -> bool:
    """Whether files made here take a group or an access list from it, which a hard link would not."""
    with contextlib.suppress(OSError, AttributeError):
        if "system.posix_acl_default" in os.listxattr(directory):
            return True
    return bool(os.stat(directory).st_mode & stat.S_ISGID)


def _link(item: Item, target: str, scratch: str) -> bool:
    """Saves the copy, for a file that goes when the scratch directory does."""
    status = os.lstat(item.source)
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1 or not status.st_mode & stat.S_IRUSR:
        return False
    directory = trees.real_directory(os.path.dirname(item.source))
    if not (directory + "/").startswith(trees.real_directory(scratch) + "/"):
        return False
    try:
        os.link(item.source, target)
    except OSError:
        return False
    return True


def _publish(temporary: str, destination: str, changed: set[str]) -> None:
    pending = [(temporary, destination)]
    while pending:
        source, target = pending.pop()
        try:
            os.rename(source, target)
            changed.add(os.path.dirname(target))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            # Another job has made the directory meanwhile.
            pending += ((f"{source}/{name}", f"{target}/{name}") for name in os.listdir(source))
