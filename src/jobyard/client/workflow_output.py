"""`jobyard logs` of a workflow: the output of each job that it has queued, in turn."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator

from .output import read_output
from .results import Ad
from .transport import Transport
from .waiting import Poller

_SHORTEST_PAUSE = 0.2


def read_nodes_output(
    transport: Transport,
    workflow: int,
    list_jobs: Callable[[], Iterable[Ad]],
    streams: list[str],
    poller: Poller | None,
) -> Iterator[tuple[str, bytes]]:
    """A poller follows it to its end, with the jobs that it queues meanwhile."""
    seen: set[tuple[int, int]] = set()
    is_over = poller is None
    while True:
        began = time.monotonic()
        new = [ad for ad in list_jobs() if (ad["ClusterId"], ad["ProcId"]) not in seen]
        pause = max(_SHORTEST_PAUSE, 4 * (time.monotonic() - began))
        seen.update((ad["ClusterId"], ad["ProcId"]) for ad in new)
        kept = [ad for ad in new if any(ad.get(stream) != os.devnull for stream in streams)]
        # That one node has no output is no news.
        yield from read_output(transport, kept, streams, poller, lambda warning: None)
        if is_over or poller is None:
            return
        progress = poller.poll([str(workflow)], pause)
        is_over = progress is not None and progress["settled"]
