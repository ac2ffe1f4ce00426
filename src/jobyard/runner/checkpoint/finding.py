"""Finds the files that a job's checkpoints protect."""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .manifest import ABSENT, COPIED_OUTPUT, DIRECTORY, LINK, OUTPUT, PIPE, STATE
from .plan import DESTINATION_PREFIX, Checkpointing, OpenFiles

_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_KINDS = {stat.S_IFREG: STATE, stat.S_IFDIR: DIRECTORY, stat.S_IFLNK: LINK, stat.S_IFIFO: PIPE}


class Found(NamedTuple):
    kind: str
    status: os.stat_result
    """Meaningless if it is absent."""


_NOTHING = Found(ABSENT, os.stat_result((0,) * 10))


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError as error:
        if error.errno not in _NOT_THERE:
            raise
        return None


def stamp_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_within(path: str, directory: str) -> bool:
    return (path + "/").startswith(directory.rstrip("/") + "/")


def walk(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """The names of all that is below `top`. Unlike `trees.walk`, it takes every link as a link."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        for child in _children(f"{top}/{prefix}"):
            if status := status_of(f"{top}/{prefix}{child}"):
                yield prefix + child, status
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{prefix}{child}/")


def _children(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError as error:
        if error.errno not in _NOT_THERE:
            raise
        return []


def _matches(root: str, pattern: str) -> Iterator[str]:
    """As in a shell, wildcards skip hidden names and `**` follows no link. A name also matches itself."""
    parts = [part for part in pattern.split("/") if part]
    pending, seen = [("/" if os.path.isabs(pattern) else root, 0, False)], set()
    while pending:
        path, index, is_guess = step = pending.pop()
        if step in seen:
            continue
        seen.add(step)
        if index == len(parts):
            yield path
            continue
        part = parts[index]
        try:
            if part == "**":
                if index + 1 < len(parts):
                    pending.append((path, index + 1, is_guess))
                for name in (name for name in _children(path) if not name.startswith(".")):
                    child = os.path.join(path, name)
                    if index + 1 == len(parts):
                        yield child
                    elif (status := status_of(child)) and stat.S_ISDIR(status.st_mode):
                        pending.append((child, index, True))
            elif any(wildcard in part for wildcard in "*?["):
                for name in _children(path):
                    is_seen = part.startswith(".") or not name.startswith(".")
                    if name == part or (is_seen and fnmatch.fnmatchcase(name, part)):
                        pending.append((os.path.join(path, name), index + 1, True))
            elif status_of(os.path.join(path, part)):
                pending.append((os.path.join(path, part), index + 1, is_guess))
        except PermissionError:
            if not is_guess:  # a wildcard may well reach someone else's directory
                raise


def _resolved(path: str) -> str:
    """Resolves all links but the last."""
    directory, base = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(directory), base))


def _yard_of(directory: str) -> str:
    """The job's directory is in YARD/spool, or in YARD/spool/USER."""
    spool = os.path.dirname(directory)
    spools = (spool, os.path.dirname(spool))
    return next((os.path.dirname(path) for path in spools if os.path.basename(path) == "spool"), directory)


class Scope:
    """A name is a path relative to the working directory, or an absolute one outside it."""

    def __init__(
        self, plan: Checkpointing, root: str, is_sandbox: bool, streams: list[str], never: list[str]
    ) -> None:
        self.root = os.path.realpath(root)
        self.is_sandbox = is_sandbox
        self.inputs: dict[str, os.stat_result] = {}
        self._plan = plan
        self._prefix = self.root.rstrip("/") + "/"
        never = [os.path.join(root, path) for path in never]
        self._never = {*map(os.path.realpath, never), *map(_resolved, never)}
        self._streams = {os.path.realpath(os.path.join(root, path)) for path in streams} - self._never
        own = (plan["directory"], os.path.dirname(plan["directory"]), _yard_of(plan["directory"]))
        self._barred = [os.path.realpath(path) for path in (*own, plan["destination"]) if path]
        # Other jobs' checkpoints lie beside ours.
        destinations = [os.path.realpath(os.path.dirname(plan["destination"]))] if plan["destination"] else []
        self._checkpoints = tuple(os.path.join(path, DESTINATION_PREFIX) for path in destinations)

    def name(self, path: str) -> str:
        return path.removeprefix(self._prefix)

    def path(self, name: str) -> str:
        return name if name.startswith("/") else self._prefix + name

    def is_scratch(self, name: str) -> bool:
        return self.is_sandbox and not name.startswith("/")

    def is_barred(self, path: str) -> bool:
        """A working directory inside the yard, as a sandbox is, is the job's all the same."""
        return (
            path in self._never
            or (path.startswith(self._checkpoints) and not self.root.startswith(self._checkpoints))
            or any(
                is_within(path, barred)
                and not (self.root.startswith(barred + "/") and is_within(path, self.root))
                for barred in self._barred
            )
        )

    def note_inputs(self) -> None:
        """While the scratch directory is fresh."""
        self.inputs = dict(walk(self.root)) if self.is_sandbox else {}

    def streams(self) -> dict[str, Found]:
        """Those that are files."""
        found = {}
        for path in self._streams:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                if stat.S_ISREG((status := os.stat(path)).st_mode):
                    found[self.name(path)] = Found(OUTPUT, status)
        return found

    def matching(self, patterns: list[str], follows: Callable[[str], bool] = bool) -> dict[str, Found]:
        """Each file counts as state. `follows` says which matched links stand for their targets too."""
        paths = [_resolved(path) for pattern in patterns for path in _matches(self.root, pattern)]
        found = self._below(paths)
        for path in paths:
            name = self.name(path)
            if found.get(name, _NOTHING).kind == LINK and follows(name):
                target = os.path.realpath(path)
                found.update(self._below([target]))
                if not os.path.lexists(target) and self.may_touch(target):
                    found[self.name(target)] = _NOTHING  # the job may make it through the link
        return found

    def matches_any(self, pattern: str) -> bool:
        try:
            return any(_matches(self.root, pattern))
        except OSError:
            return False

    def may_touch(self, path: str) -> bool:
        return path not in self._streams and not self.is_barred(path)

    def may_restore(self, name: str) -> bool:
        """The streams of a job that names no file for them are in the yard."""
        return (path := self.path(name)) in self._streams or not self.is_barred(path)

    def _below(self, paths: Iterable[str]) -> dict[str, Found]:
        found, pending = {}, list(paths)
        while pending:
            name = self.name(path := pending.pop())
            if name in found or not self.may_touch(path) or not (status := status_of(path)):
                continue
            kind = _KINDS.get(stat.S_IFMT(status.st_mode), PIPE)
            if kind == DIRECTORY:
                pending += (os.path.join(path, child) for child in _children(path))
            if kind != PIPE and path != self.root:
                found[name] = Found(kind, status)
        return found

    def protected(self, opened: OpenFiles) -> dict[str, Found]:
        """`opened` has names."""
        found = _as_outputs(self.matching(self._plan["outputs"]))
        found.update(self.matching(self._plan["files"]))
        for kind, names in ((OUTPUT, opened.outputs), (STATE, opened.state)):
            for name in names:
                status = status_of(self.path(name))
                if name not in found and (not status or stat.S_ISREG(status.st_mode)):
                    found[name] = Found(kind, status) if status else _NOTHING
        if self.is_sandbox:
            outputs = {name for name in found if found[name].kind == OUTPUT}
            found = {name: found[name] for name in found if not self.is_scratch(name)}
            found.update(self._changes(outputs))
        return {**found, **self.streams()}

    def _changes(self, outputs: set[str]) -> dict[str, Found]:
        """All that sets the scratch directory apart from a fresh one."""
        found = dict.fromkeys(self.inputs, _NOTHING)
        for name, status in walk(self.root):
            kind, before = _KINDS.get(stat.S_IFMT(status.st_mode)), self.inputs.get(name)
            if kind == DIRECTORY:
                is_unchanged = before and before.st_mode == status.st_mode
            else:
                is_unchanged = before and stamp_of(before) == stamp_of(status)
            if is_unchanged or self.path(name) in self._never:
                found.pop(name, None)
            elif kind:
                found[name] = Found(COPIED_OUTPUT if kind == STATE and name in outputs else kind, status)
        return found


def _as_outputs(found: dict[str, Found]) -> dict[str, Found]:
    return {name: one._replace(kind=OUTPUT) if one.kind == STATE else one for name, one in found.items()}
