"""Checks a generation, and puts a job's files back as it has them. Killed halfway, this can be repeated."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Callable

from ..sandbox import trees
from . import copying
from .copying import opening
from .finding import Scope, is_within, status_of, walk
from .manifest import (
    ABSENT,
    COPIED_OUTPUT,
    DIRECTORY,
    HARD_LINK,
    IMAGES,
    LINK,
    OUTPUT,
    PIPE,
    STATE,
    Entry,
    Manifest,
)
from .records import DamagedError, reading
from .saving import Base, Saved, mark_of
from .tally import Tally


def verify(manifest: Manifest, folder: str, scope: Scope) -> Base:
    """Changes nothing. Raises DamagedError, or OSError for what is out of reach."""

    def check(entry: Entry) -> Saved:
        if entry.kind == STATE:
            return _check_copy(entry, entry.copy_in(folder))
        if entry.kind == COPIED_OUTPUT:
            return _check_output(entry, entry.copy_in(folder))
        if entry.kind == OUTPUT and entry.size:
            return _check_output(entry, scope.path(entry.name))
        return Saved(entry)

    for image in manifest.images:
        _check_copy(image, f"{folder}/{IMAGES}/{image.name}")
    checked = copying.for_each_file(check, manifest.entries, [entry.size for entry in manifest.entries])
    return Base(folder, {one.entry.name: one for one in checked})


def _check_copy(entry: Entry, path: str) -> Saved:
    with reading(path) as copy:
        status = os.fstat(copy)
        if status.st_size != entry.size or copying.digest(copy, entry.size) != entry.content:
            raise DamagedError(f"{path} is damaged")
    return Saved(entry, mark_of(status))


def _check_output(entry: Entry, path: str) -> Saved:
    with reading(path) as output:
        status = os.fstat(output)
        if status.st_size < entry.size:
            raise DamagedError(f"the output {path} has {status.st_size} bytes, and had {entry.size}")
        if (tally := Tally().extended(output, entry.size)).digest != entry.content:
            raise DamagedError(f"the first {entry.size} bytes of the output {path} have changed")
    return Saved(entry, mark_of(status), tally=tally)


def cut(path: str, size: int) -> None:
    if os.stat(path).st_size > size:
        _despite_mode(path, lambda: os.truncate(path, size))


def _despite_mode(path: str, change: Callable[[], object]) -> None:
    """For a file or directory that the job has made read-only."""
    try:
        change()
    except PermissionError as error:
        mode = stat.S_IMODE(os.stat(path).st_mode)
        if mode & stat.S_IWUSR or os.stat(path).st_uid != os.geteuid():
            raise error
        os.chmod(path, mode | stat.S_IWUSR)
        try:
            change()
        finally:
            os.chmod(path, mode)


def empty_streams(scope: Scope, but: Base | None = None) -> None:
    for name in scope.streams():
        if not but or name not in but.saved:
            with contextlib.suppress(PermissionError):  # the job cannot open it either, and is held for that
                os.truncate(scope.path(name), 0)


class Restoring:
    def __init__(self, scope: Scope, manifest: Manifest, base: Base, aside: str) -> None:
        """`aside` is a folder for the inputs that this displaces, so that it can be undone."""
        self._scope = scope
        self._manifest = manifest
        self._base = base
        self._aside = aside
        self._displaced: list[str] = []

    def restore(self) -> None:
        entries = [e for e in self._manifest.entries if self._scope.may_restore(e.name)]
        files = [entry for entry in entries if entry.kind in (STATE, COPIED_OUTPUT, OUTPUT)]
        self._remove_what_is_newer()  # first, since it makes room
        for entry in entries:
            self._make_way(entry)
            if entry.kind in (DIRECTORY, LINK, PIPE):
                self._make(entry)
        self._remove_what_is_newer()  # again, now that links lead where they did
        empty_streams(self._scope, but=self._base)
        files.sort(key=lambda entry: entry.kind != OUTPUT)
        copying.for_each_file(self._put_back, files, [entry.size for entry in files])
        for entry in entries:
            if entry.kind == HARD_LINK:
                os.link(self._scope.path(entry.content), self._scope.path(entry.name))
        for entry in reversed(entries):
            if entry.kind in (DIRECTORY, PIPE):
                _set_mode_and_time(self._scope.path(entry.name), entry)

    def undo(self) -> None:
        """Makes the scratch directory fresh again."""
        scope = self._scope
        for name, status in walk(scope.root):
            if name not in scope.inputs or name in self._displaced:
                trees.remove(scope.path(name))
            elif stat.S_ISDIR(status.st_mode):
                os.chmod(scope.path(name), stat.S_IMODE(scope.inputs[name].st_mode))
        for index, name in enumerate(self._displaced):
            os.rename(f"{self._aside}/{index}", scope.path(name))

    def _is_as_saved(self, name: str) -> bool:
        saved = self._base.saved.get(name)
        return bool(
            saved and saved.entry.kind == LINK and saved.entry.content == os.readlink(self._scope.path(name))
        )

    def _remove_what_is_newer(self) -> None:
        # What a newer link leads to was never the job's.
        found = self._scope.matching(self._manifest.patterns, follows=self._is_as_saved)
        for name, (kind, _) in sorted(found.items(), reverse=True):
            if name not in self._base.saved and kind != ABSENT and not self._scope.is_scratch(name):
                _remove_one(self._scope.path(name), kind == DIRECTORY)

    def _make_way(self, entry: Entry) -> None:
        path = self._scope.path(entry.name)
        # Below an input that has become a link, the path would lead somewhere else.
        if entry.kind == ABSENT and os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
            return
        if not (status := status_of(path)):
            if entry.kind != ABSENT:
                trees.make_directories(os.path.dirname(path))
        elif entry.kind == DIRECTORY and stat.S_ISDIR(status.st_mode):
            pass
        elif self._scope.is_scratch(entry.name):
            self._displace(entry.name)
        elif stat.S_ISLNK(status.st_mode):
            if not self._is_as_saved(entry.name):
                _remove_one(path, False)
        elif not (stat.S_ISREG(status.st_mode) and entry.kind in (STATE, OUTPUT)):
            _remove_one(path, stat.S_ISDIR(status.st_mode))

    def _displace(self, name: str) -> None:
        trees.make_directories(self._aside)
        os.rename(self._scope.path(name), f"{self._aside}/{len(self._displaced)}")
        self._displaced.append(name)

    def _make(self, entry: Entry) -> None:
        path, target = self._scope.path(entry.name), entry.content
        if entry.kind == DIRECTORY:
            if not os.path.isdir(path):
                _despite_mode(os.path.dirname(path), lambda: os.mkdir(path, 0o700))
        elif entry.kind == PIPE:
            os.mkfifo(path)
        elif not os.path.islink(path):
            if self._scope.is_sandbox and is_within(
                target, self._manifest.root
            ):  # the scratch may have moved
                target = self._scope.root + target[len(self._manifest.root) :]
            _despite_mode(os.path.dirname(path), lambda: os.symlink(target, path))

    def _put_back(self, entry: Entry) -> None:
        path, tally = self._scope.path(entry.name), self._base.saved[entry.name].tally
        if entry.kind == OUTPUT and not os.path.lexists(path):  # it was empty
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        elif entry.kind == OUTPUT or _begins_with(path, entry):
            cut(path, entry.size)
        else:
            self._copy_back(entry, path)
        _set_mode_and_time(path, entry)
        if tally:
            tally.follow(os.stat(path))

    def _copy_back(self, entry: Entry, path: str) -> None:
        """In place: that needs no second file's worth of room, and leaves nothing behind if it is killed."""
        directory, status = os.path.dirname(path), status_of(path)
        # Another name for the same file may be one that is not ours to change.
        if status and (status.st_nlink > 1 or not os.access(path, os.R_OK | os.W_OK)):
            _remove_one(path, False)
        _despite_mode(directory, lambda: os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)))
        copy = entry.copy_in(self._base.folder)
        with reading(copy) as source, opening(path, os.O_RDWR | os.O_TRUNC) as target:
            if copying.copy(source, entry.size, target) != entry.content and entry.kind == STATE:
                raise DamagedError(f"{copy} changed while it was being put back")


def _begins_with(path: str, entry: Entry) -> bool:
    with contextlib.suppress(DamagedError, PermissionError), reading(path) as file:
        status = os.fstat(file)
        may_be_cut = status.st_size == entry.size or (status.st_size > entry.size and status.st_nlink == 1)
        return may_be_cut and copying.digest(file, entry.size) == entry.content
    return False


def _remove_one(path: str, is_directory: bool) -> None:
    """A directory stays if it holds something that is not ours to remove."""
    try:
        _despite_mode(os.path.dirname(path), lambda: (os.rmdir if is_directory else os.unlink)(path))
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTEMPTY, errno.EEXIST):
            raise


def _set_mode_and_time(path: str, entry: Entry) -> None:
    status = os.stat(path)
    with contextlib.suppress(PermissionError):  # only its owner may
        if stat.S_IMODE(status.st_mode) != entry.mode:
            os.chmod(path, entry.mode)
        if status.st_mtime_ns != entry.mtime:
            os.utime(path, ns=(status.st_atime_ns, entry.mtime))
