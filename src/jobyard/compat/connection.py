"""The client, with the few more calls that the look-alikes need."""

from __future__ import annotations

from jobyard.client.client import Client
from jobyard.errors import UnknownJobError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any, Literal

    from jobyard.client.results import Ad
    from jobyard.submit import Submission

    Scope = Literal["queue", "history", "all"]

IDS_PER_REQUEST = 1000  # they travel in the address, whose length is limited


class Connection(Client):
    @property
    def is_shared(self) -> bool:
        return self._yard.is_shared

    def known_jobs(
        self, ids: Sequence[str], scope: Scope, where: str | None, attrs: Sequence[str], limit: int | None
    ) -> Iterator[Ad]:
        """Like `jobs`, but passes over unknown ids, as HTCondor does. `limit` holds for each request."""
        if len(ids) <= IDS_PER_REQUEST:
            try:
                yield from self.jobs(*ids, scope=scope, where=where, attrs=attrs, limit=limit)
            except UnknownJobError:
                if len(ids) == 1:
                    return
            else:
                return
        for half in (ids[: len(ids) // 2], ids[len(ids) // 2 :]):
            yield from self.known_jobs(half, scope, where, attrs, limit)

    def manager_status(self) -> dict[str, Any]:
        status: dict[str, Any] = self._transport.get("/status")
        return status

    def reserve_cluster(self) -> int:
        return self._reserve_cluster(None)

    def send(self, submission: Submission) -> None:
        self._send([vars(cluster) for cluster in submission.clusters], [], None, submission.warnings)
