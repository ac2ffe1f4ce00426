"""Read connections, which never wait for the writer nor make it wait."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import apsw

from jobyard.model.access import Caller

from .database import atomically, open_for_reading
from .reader import Reader
from .restricted import RestrictedReader

T = TypeVar("T")


class ReadPool:
    def __init__(self, path: str, capture_directory: str) -> None:
        self._path = path
        self._capture_directory = capture_directory
        self._unused: list[apsw.Connection] = []

    def read(self, question: Callable[[Reader], T], caller: Caller | None = None) -> T:
        """The question sees the store at one moment, as far as the caller may. For any thread."""
        try:
            connection = self._unused.pop()
        except IndexError:
            connection = open_for_reading(self._path)
        try:
            with atomically(connection):
                if caller is None or caller.is_admin:
                    answer = question(Reader(connection, self._capture_directory))
                else:
                    answer = question(RestrictedReader(connection, self._capture_directory, caller))
        finally:
            self._unused.append(connection)
        return answer

    def close(self) -> None:
        while self._unused:
            self._unused.pop().close()
