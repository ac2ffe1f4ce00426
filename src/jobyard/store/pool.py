"""Read connections, which never wait for the writer nor make it wait."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import apsw

from .database import atomically, open_for_reading
from .reader import Reader

T = TypeVar("T")


class ReadPool:
    def __init__(self, path: str, capture_directory: str) -> None:
        self._path = path
        self._capture_directory = capture_directory
        self._unused: list[apsw.Connection] = []

    def read(self, question: Callable[[Reader], T]) -> T:
        """The question sees the store as it was at one moment. May be called from any thread."""
        try:
            connection = self._unused.pop()
        except IndexError:
            connection = open_for_reading(self._path)
        try:
            with atomically(connection):
                answer = question(Reader(connection, self._capture_directory))
        finally:
            self._unused.append(connection)
        return answer

    def close(self) -> None:
        while self._unused:
            self._unused.pop().close()
