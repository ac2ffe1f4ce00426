"""The time as queries and tables see it. In a snapshot it stands still at the moment that was taken."""

import time
from contextvars import ContextVar

stopped_at: ContextVar[float | None] = ContextVar("stopped_at", default=None)


def now() -> float:
    moment = stopped_at.get()
    return time.time() if moment is None else moment
