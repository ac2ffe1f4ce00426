"""The highest cluster id ever given out, noted outside the store.

SQLite takes a damaged write-ahead log for an unfinished commit, and drops it and all after it in silence.
This note is how such a loss is noticed, and how ids are kept from being used again.
"""

import contextlib

from jobyard.errors import newer_format
from jobyard.store.database import DamagedStoreError
from jobyard.yard import Yard, overwrite, size_of

_FORMAT = 1


def read_high_water(yard: Yard) -> int:
    with contextlib.suppress(OSError, ValueError), open(yard.last_cluster) as file:
        version, _, cluster_id = file.read().partition(" ")
        if int(version) > _FORMAT:
            raise newer_format(yard.last_cluster, version, _FORMAT)
        return int(cluster_id)
    return 0


class HighWater:
    def __init__(self, yard: Yard) -> None:
        self._yard = yard
        self._noted = read_high_water(yard)
        # Opening an empty store would make a new one, and discard its log.
        if self._noted and not size_of(yard.store):
            raise DamagedStoreError(yard.store, f"it is missing or empty, but held {self._noted} clusters")

    def check(self, last_in_store: int) -> None:
        if last_in_store < self._noted:
            problem = f"it ends at cluster {last_in_store}, but ids up to {self._noted} were given out"
            raise DamagedStoreError(self._yard.store, problem)

    def raise_to(self, cluster_id: int) -> None:
        if cluster_id > self._noted:
            self._noted = cluster_id
            with contextlib.suppress(OSError):
                overwrite(self._yard.last_cluster, f"{_FORMAT} {cluster_id}\n".encode())
