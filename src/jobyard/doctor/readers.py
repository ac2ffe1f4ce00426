"""Checks the sinks, consumers and attached sources, which only a running manager can tell of."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from jobyard.client.results import Finding
from jobyard.client.transport import BrokenConnectionError, NotListeningError, Transport, encode_request
from jobyard.errors import JobyardError
from jobyard.yard import Yard

from .findings import split_advice, warning

_ANSWER_SECONDS = 5.0


def check_readers(yard: Yard) -> Iterator[Finding]:
    for kind in ("consumers", "sources"):
        with contextlib.suppress(NotListeningError, BrokenConnectionError, JobyardError):
            rows, _ = Transport(yard, print).exchange(
                encode_request("GET", f"/{kind}", None), _ANSWER_SECONDS
            )
            for row in rows:
                if row["problem"]:
                    cause, remedy = split_advice(row["problem"], f"mend that, and see `jobyard list {kind}`")
                    yield warning("events", f"{row['name']}: {cause}", remedy)
