"""The files that an evicted attempt keeps for the job's next one."""

from __future__ import annotations

import contextlib
import os
import stat

from . import trees
from .inputs import copy_in
from .spool import JOB_PREFIX, Workspace


class Kept:
    """Each attempt's files go under its number in one rename, so the highest number is always whole."""

    def __init__(self, spool: str, job: str) -> None:
        self._path = f"{spool}/{JOB_PREFIX}{job}"

    def _generations(self) -> list[str]:
        try:
            numbers = sorted(int(name) for name in os.listdir(self._path) if name.isdecimal())
        except FileNotFoundError:
            return []
        return [f"{self._path}/{number}" for number in numbers]

    def exist(self) -> bool:
        return os.path.lexists(self._path)

    def restore(self, scratch: str) -> None:
        """Copies, so that they are still there if this attempt is killed."""
        for newest in self._generations()[-1:]:
            copy_in(newest, "", scratch, "kept file")

    def save(self, listed: list[str], workspace: Workspace) -> None:
        draft = f"{workspace.path}/kept"
        os.mkdir(draft)
        for name in map(os.path.normpath, listed):
            source = os.path.join(workspace.scratch, name)
            if name.split("/")[0] not in ("", "..") and os.path.exists(source):
                trees.make_directories(os.path.dirname(f"{draft}/{name}"))
                for item in trees.walk(source, name):
                    link_or_copy(item, f"{draft}/{item.name}")
        sync_tree(draft)
        older = self._generations()
        with contextlib.suppress(FileExistsError):
            os.mkdir(self._path, 0o700)
        os.rename(draft, f"{self._path}/{workspace.attempt}")
        trees.sync(self._path)
        trees.sync(os.path.dirname(self._path))
        for generation in older:
            trees.remove(generation)

    def discard(self, workspace: Workspace) -> None:
        """In one step, so that no attempt finds a part of them."""
        with contextlib.suppress(FileNotFoundError):
            os.rename(self._path, f"{workspace.path}/discarded")


def sync_tree(top: str) -> None:
    for item in trees.walk(top, ""):
        if not stat.S_ISLNK(item.mode):
            trees.sync(item.source)


def link_or_copy(item: trees.Item, target: str) -> None:
    """The grace period leaves little time to copy."""
    if stat.S_ISREG(item.mode) and not os.path.islink(item.source):
        with contextlib.suppress(OSError):
            os.link(item.source, target)
            return
    trees.copy(item, target)
