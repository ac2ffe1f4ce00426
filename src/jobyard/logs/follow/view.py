"""A file as it was at one moment, whether or not it could be opened."""

import os
from typing import NamedTuple

from jobyard.logs.follow.lookout import Signature, signature_at, signature_of
from jobyard.logs.follow.patterns import Patterns
from jobyard.logs.follow.position import SPAN
from jobyard.logs.follow.trust import ABSENT, RefusedError, open_log, problem_of

_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_IS_COMPRESSED = "is not read: it is compressed; unpack it into `jobyard events --log /dev/stdin`"


class View(NamedTuple):
    path: str
    series: str
    status: os.stat_result
    head: bytes = b""
    problem: str | None = None
    is_linked: bool = False
    is_error: bool = False  # the problem may pass with no change to the file

    @property
    def signature(self) -> Signature:
        return signature_of(self.status) if self.status.st_ino else None

    @property
    def identity(self) -> tuple[int, int]:
        return self.status.st_dev, self.status.st_ino

    def is_unmoved(self, patterns: Patterns) -> bool:
        """Whether the file is still there, and has at most grown."""
        if signature_at(self.path) == self.signature:
            return True
        now = look(patterns, self.path, self.series)
        return now is not None and now.identity == self.identity and now.head.startswith(self.head)


def look(patterns: Patterns, path: str, series: str) -> View | None:
    try:
        with open_log(patterns, path, series) as (descriptor, status, is_linked):
            head = os.pread(descriptor, SPAN, 0)
            return View(
                path,
                series,
                status,
                head,
                _IS_COMPRESSED if head.startswith(_COMPRESSED) else None,
                is_linked,
            )
    except ABSENT:
        return None
    except RefusedError as error:
        return View(path, series, error.status, problem=problem_of(error))
    except OSError as error:
        unknown = os.stat_result((0, 0, 0, 0, os.geteuid(), 0, 0, 0, 0, 0))
        return View(path, series, status_at(path) or unknown, problem=problem_of(error), is_error=True)


def status_at(path: str, inode: int | None = None, follow: bool = True) -> os.stat_result | None:
    """None unless there is a file, and on that inode."""
    try:
        status = os.stat(path, follow_symlinks=follow)
    except OSError:
        return None
    return status if inode in (None, status.st_ino) else None
