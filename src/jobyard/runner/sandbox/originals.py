"""The inputs that a checkpointing job's own outputs have replaced.

A checkpoint holds only what differs from the inputs, so an attempt after a delivery needs the old ones.
"""

from __future__ import annotations

import hashlib
import os

from . import trees
from .kept import link_or_copy, sync_tree


class Originals:
    def __init__(self, directory: str) -> None:
        """`directory` has the job's checkpoints."""
        self._directory = directory
        self._inputs: list[str] = []

    def _copy_of(self, path: str) -> str:
        return f"{self._directory}/input-{hashlib.sha256(os.fsencode(path)).hexdigest()}"

    def source_of(self, path: str) -> str:
        self._inputs.append(path)
        return copy if os.path.exists(copy := self._copy_of(path)) else path

    def keep(self, deliveries: list[trees.Item]) -> None:
        if not os.path.isdir(self._directory):
            return
        changing = set()
        for path in (item.name for item in deliveries):
            while path not in changing:
                changing.add(path)
                path = os.path.dirname(path)
        for path in self._inputs:
            copy, draft = self._copy_of(path), f"{self._directory}/input.new"
            if os.path.realpath(path) in changing and os.path.exists(path) and not os.path.exists(copy):
                trees.remove(draft)
                for item in list(trees.walk(path, draft)):  # listed first, since the spool may lie inside it
                    link_or_copy(item, item.name)
                sync_tree(draft)
                os.rename(draft, copy)
                trees.sync(self._directory)
