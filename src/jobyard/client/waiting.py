"""Long polls that ride through a restart of the manager."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .results import Progress, Summary
from .transport import (
    BrokenConnectionError,
    NoAnswerError,
    NotListeningError,
    Transport,
    encode_request,
    with_query,
)

_LONGEST_POLL = 30.0
_FIRST_POLL = 1.0  # so that an obstacle is told of at once
_ANSWER_MARGIN = 3.0
_PAUSE = 0.1
_CLUSTERS_REMEMBERED = 5000
_RESTART_SECONDS = 3.0


class Poller:
    """Restarts a manager that has died. One that was stopped on purpose is waited for instead."""

    def __init__(self, transport: Transport, warn: Callable[[str], None]) -> None:
        self._transport = transport
        self._warn = warn
        self._has_had_contact = False
        self._away_since: float | None = None
        self._has_warned = False
        self._obstacle: str | None = None

    def poll(self, ids: Sequence[str], seconds: float) -> Progress | None:
        """None if the manager is away."""
        seconds = max(0.0, min(seconds, _LONGEST_POLL if self._has_had_contact else _FIRST_POLL))
        message = encode_request("POST", "/wait", {"ids": list(ids), "seconds": seconds})
        progress: Progress | None = self._ask(message, seconds + _ANSWER_MARGIN)
        if progress and progress["obstacle"] and progress["obstacle"] != self._obstacle:
            self._obstacle = progress["obstacle"]
            self._warn(self._obstacle)
        return progress

    def get(self, path: str) -> Any:
        return self.ask_until_answered(encode_request("GET", path, None))

    def ask_until_answered(self, message: bytes) -> Any:
        while (answer := self._ask(message, _LONGEST_POLL)) is None:
            pass
        return answer

    def _ask(self, message: bytes, seconds: float) -> Any:
        for _ in range(2):
            try:
                answer = self._transport.exchange(message, seconds)[0]
            except NotListeningError:
                if not self.bring_back_manager():
                    break
            except (BrokenConnectionError, NoAnswerError):
                self._has_had_contact = True
                break
            else:
                self.note_contact()
                return answer
        time.sleep(_PAUSE)
        return None

    def note_contact(self) -> None:
        self._has_had_contact, self._away_since = True, None

    def bring_back_manager(self) -> bool:
        """False if it is to be waited for instead."""
        yard = self._transport.yard
        if self._has_had_contact and (yard.is_shared or yard.read_owner().get("stopped")):
            self._note_absence()
            return False
        self._transport.start_manager()
        self._has_had_contact = True
        return True

    def _note_absence(self) -> None:
        now = time.monotonic()
        if self._away_since is None:
            self._away_since, self._has_warned = now, False
        elif now - self._away_since > _RESTART_SECONDS and not self._has_warned:
            self._has_warned = True
            starter = (
                "root's `jobyard daemon start --shared`"
                if self._transport.yard.is_shared
                else "`jobyard daemon start`"
            )
            self._warn(f"the manager has been stopped; waiting for it\n  {starter} starts it")


def watch(poller: Poller, ids: list[str], interval: float, limit: int) -> Iterator[Summary]:
    seen: dict[int, None] = {}
    settled = False
    while True:
        also = [] if ids else list(seen)[-_CLUSTERS_REMEMBERED:]
        summary: Summary = poller.get(with_query("/summary", {"ids": ids, "also": also, "limit": limit}))
        for batch in summary["batches"]:
            seen.update(dict.fromkeys(batch["clusters"][: 1 if "nodes" in batch else None]))
        yield summary
        if settled:
            return
        progress = poller.poll(ids, interval)
        settled = progress is not None and progress["settled"]
