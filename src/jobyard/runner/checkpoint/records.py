"""JSON files that carry a format and a checksum, and appear whole or not at all."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
from collections.abc import Iterator, Mapping
from typing import Any

from ..sandbox import trees

FORMAT = 1


class DamagedError(Exception):
    """Something that a checkpoint needs is not as it was, and waiting will not help."""


class NewerError(Exception):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is in the format of a newer jobyard; upgrade, then release the job")


@contextlib.contextmanager
def reading(path: str) -> Iterator[int]:
    """Opens a regular file. Any OSError that this raises means that it is out of reach."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedError(f"{path} is missing") from None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise DamagedError(f"{path} is no longer a file")
        yield descriptor
    finally:
        os.close(descriptor)


def _checksum(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def read(path: str) -> Any:
    with reading(path) as descriptor, open(descriptor, "rb", closefd=False) as file:
        text = file.read()
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        record = json.loads(text)
        if record["format"] > FORMAT:
            raise NewerError(path)
        if record.pop("checksum") == _checksum(record):
            return record
    raise DamagedError(f"{path} is damaged")


def encode(record: Mapping[str, Any]) -> str:
    record = {**record, "format": FORMAT}
    return json.dumps({**record, "checksum": _checksum(record)}) + "\n"


def write(path: str, record: Mapping[str, Any]) -> None:
    """Durably."""
    draft = path + ".new"
    try:
        trees.remove(draft)
        with open(draft, "x") as file:
            file.write(encode(record))
            file.flush()
            os.fsync(file.fileno())
        if os.path.isdir(path):
            trees.remove(path)
        os.replace(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
    trees.sync(os.path.dirname(path))


def make_folder(path: str) -> None:
    """Durably, and in a parent that exists."""
    if not os.path.isdir(path):
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)
        with contextlib.suppress(PermissionError):  # a drop box cannot be opened
            trees.sync(os.path.dirname(path))
