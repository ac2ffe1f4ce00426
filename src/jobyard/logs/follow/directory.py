"""What one directory held when it was last listed."""

import os
from collections.abc import Container

from jobyard.logs.follow.patterns import Patterns
from jobyard.logs.follow.rotation import original_name
from jobyard.logs.follow.trust import ABSENT


class Directory:
    def __init__(self, path: str, patterns: Patterns) -> None:
        self.path = path
        self.prefix = os.path.join(path, "")
        self.names: set[str] = set()
        self.children: set[str] = set()  # the paths of the directories in it that are searched too
        self.exists = False
        self.next_survey = 0.0
        self._rotated: dict[str, set[str]] = {}
        self._patterns = patterns

    def refresh(self) -> tuple[set[str], set[str]]:
        """The paths of the entries that came or went, and of the children that did."""
        try:
            names, children = self._list()
            self.exists = True
        except ABSENT:
            names, children, self.exists = set(), set(), False
        changed, changed_children = names ^ self.names, children ^ self.children
        self.names, self.children = names, children
        for name in changed:
            if original := original_name(name):
                self._rotated.setdefault(original, set()).symmetric_difference_update({name})
                if not self._rotated[original]:
                    del self._rotated[original]
        return {self.prefix + name for name in changed}, changed_children

    def forget(self) -> None:
        """Makes every entry new to the next listing."""
        self.names, self._rotated = set(), {}

    def _list(self) -> tuple[set[str], set[str]]:
        patterns = self._patterns
        if patterns.search_below(self.path):
            with os.scandir(self.path) as listing:
                entries = list(listing)
            return {entry.name for entry in entries}, {entry.path for entry in entries if self._enters(entry)}
        try:
            return set(os.listdir(self.path)), set()
        except PermissionError:
            if patterns.search(self.path) or not os.access(self.path, os.X_OK, effective_ids=True):
                raise
        # A directory that cannot be listed still gives up a file to those who know its name.
        return {
            name for name in patterns.named.get(self.path, ()) if os.path.lexists(self.prefix + name)
        }, set()

    def _enters(self, entry: os.DirEntry[str]) -> bool:
        is_link = entry.is_symlink()
        is_directory = os.path.isdir(entry.path) if is_link else entry.is_dir()
        return is_directory and self._patterns.enter(entry.path, is_link)

    def has(self, path: str) -> bool:
        return path[len(self.prefix) :] in self.names

    def family(self, series: str) -> list[str]:
        """The live file, if there is one, and then those with rotated names."""
        rotated = sorted(self.prefix + name for name in self._rotated.get(series[len(self.prefix) :], ()))
        return [series, *rotated] if self.has(series) else rotated

    def series_of(self, path: str, known: Container[str]) -> str | None:
        """The name that the file was written under, if that or its own is followed."""
        match, name = self._patterns.match, original_name(path[len(self.prefix) :])
        if name and (self.prefix + name in known or (name in self.names and match(self.prefix + name))):
            return self.prefix + name
        return path if match(path) else None
