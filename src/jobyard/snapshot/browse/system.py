"""One batch system of a snapshot. Its jobs, and later its events, are loaded when they are asked for."""

from __future__ import annotations

import abc
import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

from jobyard.errors import InputError
from jobyard.manager.objects.health import Row
from jobyard.model.access import Caller
from jobyard.store.database import DamagedStoreError
from jobyard.store.mirror_reader import MirrorPool
from jobyard.store.pool import ReadPool
from jobyard.store.reader import Reader
from jobyard.store.restore import Restoration

from .contents import Contents

T = TypeVar("T")

READER = Caller("reader")
"""Whoever has the file may see all that is in it."""

# A live store holds only what was checked on its way in. A snapshot's may hold anything.
_MISFITS = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(AssertionError, StopIteration, RecursionError, DamagedStoreError),
)


class System(abc.ABC):
    name: ClassVar[str]
    """As in the manifest."""
    source: ClassVar[str]
    """As in the API."""

    def __init__(self, contents: Contents, path: str) -> None:
        self.contents = contents
        self._path = path
        self._pool: ReadPool | MirrorPool | None = None
        self._has_events = False
        self._failure: InputError | None = None
        self._lock = threading.RLock()

    @abc.abstractmethod
    def is_present(self) -> bool: ...

    @abc.abstractmethod
    def _load_jobs(self) -> None: ...

    @abc.abstractmethod
    def _open(self) -> ReadPool | MirrorPool: ...

    @abc.abstractmethod
    def _events(self) -> Iterator[Row]:
        """As `Restoration.add_events` takes them. It may read the jobs until it returns."""

    @abc.abstractmethod
    def explain(self, store: Reader, job_id: str) -> list[dict[str, Any]]: ...

    @abc.abstractmethod
    def listed(self, kind: str) -> list[Row]:
        """Slots, daemons and the like."""

    def job_id(self, typed: str) -> str:
        """In jobyard's spelling, if it is in the system's own."""
        return typed

    @contextlib.contextmanager
    def checked(self) -> Iterator[None]:
        try:
            yield
        except _MISFITS as error:
            raise InputError(
                f"the {self.name} part of {self.contents.source} is damaged: {error!r:.200}\n"
                "  tar can still unpack its files"
            ) from None

    def load(self, with_events: bool = False) -> None:
        with self._lock:
            if self._failure:
                raise self._failure
            try:
                with self.checked():
                    if self._pool is None:
                        self._load_jobs()
                        self._pool = self._open()
                    if with_events and not self._has_events:
                        self._load_events()
            except InputError as error:
                self._failure = error
                raise

    def _load_events(self) -> None:
        events = self._events()
        self.close()
        with Restoration.at(self._path) as store:
            store.add_events(events)
        self._pool, self._has_events = self._open(), True

    def read_blocking(self, question: Callable[[Reader], T]) -> T:
        with self._lock, self.checked():
            self.load()
            assert self._pool
            return self._pool.read(question)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
