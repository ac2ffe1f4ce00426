"""Which paths are followed, and whose they claim to be."""

import fnmatch
import glob
import os
import re
from collections.abc import Sequence
from functools import lru_cache

from jobyard.errors import InputError

USER = "{user}"
_DEEP = "**"
_LONGEST = 4095
_WILDCARD = re.compile(r"[*?[]|\{user\}")


def check_pattern(pattern: str) -> None:
    if len(os.fsencode(pattern)) > _LONGEST or "\0" in pattern:
        raise InputError(f"a log's path has at most {_LONGEST} bytes, and no NUL: {pattern[:60]!r}")
    if not pattern.startswith("/"):
        raise InputError(f"{pattern!r} is not an absolute path\n  begin it with /")
    if pattern.endswith("/") or (is_literal(pattern) and os.path.isdir(pattern)):
        inside = os.path.join(pattern, "*.log")
        raise InputError(f"{pattern} is a directory\n  name the logs in it, such as '{inside}'")
    _, parts = _split(pattern)
    if ".." in parts:
        raise InputError(f"{pattern}: `..` cannot follow a wildcard\n  write the path without it")
    for braces in re.findall(r"\{[^{}]*\}", "/".join(parts)):
        if braces != USER and not os.path.lexists(pattern):
            advice = f"a pattern may have *, **, ?, [] and {USER}; [{{] stands for a brace"
            raise InputError(f"{pattern}: {braces} means nothing here\n  {advice}")


def is_literal(pattern: str) -> bool:
    if not _WILDCARD.search(pattern):
        return True
    try:
        # Otherwise anybody could hide all the logs in a shared directory, by making a file named `*.log`.
        return USER not in pattern and os.lstat(pattern).st_uid in (0, os.geteuid())
    except OSError:
        return False


def tidy(path: str) -> str:
    """Keeps `..`, which may follow a symbolic link."""
    return "/" + "/".join(name for name in path.split("/") if name not in ("", "."))


def _split(pattern: str) -> tuple[str, list[str]]:
    """The directory that is named outright, and the parts below it."""
    names = tidy(pattern).split("/")[1:]
    wild = next((at for at, name in enumerate(names) if _WILDCARD.search(name)), len(names) - 1)
    return "/" + "/".join(names[:wild]), names[wild:] + (["*"] if names[-1] == _DEEP else [])


@lru_cache(maxsize=4096)
def _compiled(part: str, user: str) -> re.Pattern[str]:
    wild = fnmatch.translate(part.replace(USER, glob.escape(user) or "?*"))
    visible = "" if part.startswith(".") else r"(?!\.)"
    return re.compile(rf"{visible}{wild}|{re.escape(part)}\Z" if USER not in part else visible + wild)


class _Glob:
    def __init__(self, pattern: str) -> None:
        self.base, self.parts = _split(pattern)
        self.claims = USER in pattern
        self._prefix = os.path.join(self.base, "")

    def _reached(self, path: str, user: str = "") -> set[int]:
        """How many of the parts the path may have used up."""
        if not (path + "/").startswith(self._prefix):
            return set()
        reached, parts = {0}, self.parts
        for name in filter(None, path[len(self._prefix) :].split("/")):
            before, reached = reached, set()
            for at in before:
                while at < len(parts) and parts[at] == _DEEP:
                    if name[0] != ".":
                        reached.add(at)
                    at += 1
                if at < len(parts) and _compiled(parts[at], user).match(name):
                    reached.add(at + 1)
        return reached

    def matches(self, path: str, user: str = "") -> bool:
        return len(self.parts) in self._reached(path, user)

    def goes_on(self, directory: str, levels: int) -> bool:
        """Whether a match could lie at least so many levels below it."""
        return any(at + levels <= len(self.parts) for at in self._reached(directory))


class Patterns:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._globs: list[_Glob] = []
        self.named: dict[str, set[str]] = {}  # the names given outright, by directory
        for pattern in patterns:
            if is_literal(pattern):
                directory, name = os.path.split(tidy(pattern))
                self.named.setdefault(directory, set()).add(name)
            else:
                self._globs.append(_Glob(pattern))
        self.bases = {*self.named, *(one.base for one in self._globs)}

    def names(self, path: str) -> bool:
        directory, _, name = path.rpartition("/")
        return name in self.named.get(directory or "/", ())

    def match(self, path: str) -> bool:
        return self.names(path) or any(one.matches(path) for one in self._globs)

    def search(self, directory: str) -> bool:
        return any(one.goes_on(directory, 1) for one in self._globs)

    def search_below(self, directory: str) -> bool:
        return any(one.goes_on(directory, 2) for one in self._globs)

    def enter(self, directory: str, is_link: bool) -> bool:
        """`**` follows no link, as one might lead in a circle."""
        return any(one.goes_on(directory, 1) for one in self._globs if not (is_link and _DEEP in one.parts))

    def base(self, path: str) -> str:
        """The directory down to which the user chose the way to this path."""
        bases = (one.base for one in self._globs if len(one.parts) > 1 and one.matches(path))
        return min(bases, key=len, default=os.path.dirname(path))

    def claim(self, path: str) -> bool:
        return any(one.claims and one.matches(path) for one in self._globs)

    def allow(self, path: str, user: str) -> bool:
        return any(one.claims and one.matches(path, user) for one in self._globs)
