"""Finds out which of the files that jobs name are missing, in few calls.

On a network file system each call is a round trip. Paths that differ from job to job are therefore looked
up in one listing of their directory, never one by one.
"""

import os
from collections.abc import Iterable


class Disk:
    def __init__(self) -> None:
        self._exists: dict[str, bool] = {}
        self._listings: dict[str, frozenset[str] | None] = {}
        self._examined: set[str] = set()

    def is_new(self, path: str) -> bool:
        """True only the first time, so that many queue statements examine their program once."""
        known = path in self._examined
        self._examined.add(path)
        return not known

    def missing(self, paths: Iterable[str], *, per_job: bool) -> list[str]:
        """Those of these absolute paths that do not exist. One that ends in a slash must be a directory."""
        exists = self._is_listed if per_job else self._is_there
        return [path for path in paths if not exists(path)]

    def _is_there(self, path: str) -> bool:
        if path not in self._exists:
            self._exists[path] = os.path.exists(path)
        return self._exists[path]

    def _is_listed(self, path: str) -> bool:
        directory, _, name = path.rstrip("/").rpartition("/")
        if name in ("", ".", ".."):
            return not name or self._is_listed(directory)
        if directory not in self._listings:
            self._list(directory)
        names = self._listings[directory]
        return names is None or name in names

    def _list(self, directory: str) -> None:
        # A directory that its parent's listing lacks needs no call of its own.
        parent, _, name = directory.rpartition("/")
        siblings = self._listings.get(parent)
        if siblings is not None and name not in ("", ".", "..") and name not in siblings:
            self._listings[directory] = frozenset()
            return
        try:
            self._listings[directory] = frozenset(os.listdir(directory or "/"))
        except PermissionError:
            self._listings[directory] = None  # it may still be searchable, so nothing is known
        except (OSError, ValueError):
            self._listings[directory] = frozenset()
            if directory and parent not in self._listings and parent.count("/") < 64:
                self._list(parent)
