"""What the readers of the sums in rollups.py share."""

from __future__ import annotations

from jobyard.model.access import Caller

from .part import Part
from .reader import Reader


class View(Part):
    """Sees the store at the reader's moment. The sums hold private names, which it must hide itself."""

    def __init__(self, store: Reader, caller: Caller) -> None:
        super().__init__(store._db)
        self._store = store
        self._caller = caller
