"""Brings a yard's events to a reader, with no gap and no repeat when the manager dies or restarts."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, dataclass

from jobyard.errors import WaitTimeoutError, error_from_wire
from jobyard.model.subscription import Selection, cursor_in, is_notice

from .receipts import Receipts
from .transport import BrokenConnectionError, NotListeningError, Transport, with_query
from .waiting import Poller

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .results import Event

_PAUSE = 0.1

Batch = tuple[list[str], str]
"""Events as lines of JSON, and the cursor that follows them."""


@dataclass
class Subscription:
    transport: Transport
    warn: Callable[[str], None]
    selection: Selection
    after: str | None
    consumer: str | None
    follow: bool
    deadline: float | None = None
    """On the monotonic clock."""

    def __post_init__(self) -> None:
        self._receipts = None if self.consumer is None else Receipts(self.transport, self.consumer)

    def pieces(self, most_bytes: int) -> Generator[list[str]]:
        """One or more lines at a time. Asking for the next piece acknowledges the last."""
        poller, receipts = Poller(self.transport, self.warn), self._receipts
        try:
            for lines, cursor in self._from_store() or self._from_manager(poller):
                for piece in _cut(lines, most_bytes):
                    if is_notice(piece[0]):
                        self.warn(json.loads(piece[0])["attrs"]["Message"])
                    else:
                        yield piece
                    self.acknowledge(piece)
                if receipts:
                    receipts.note(cursor)
            if receipts:
                receipts.confirm(poller)
        finally:
            if receipts:
                receipts.close()

    def acknowledge(self, piece: list[str]) -> None:
        if self._receipts:
            self._receipts.note(cursor_in(piece[-1]))

    def acknowledging(self, events: list[Event]) -> Iterator[Event]:
        """For a piece of which each event is acknowledged once the next is asked for."""
        assert self._receipts
        for event in events:
            cursor = event["cursor"]  # the reader may change it
            yield event
            self._receipts.note(cursor)

    def _patience(self) -> float | None:
        if self.deadline is None:
            return None
        if (left := self.deadline - time.monotonic()) <= 0:
            raise WaitTimeoutError("the time for following events ran out")
        return left

    def _from_store(self) -> Iterator[Batch] | None:
        """None if only the manager can answer."""
        yard = self.transport.yard
        if self.follow or self.consumer is not None or not os.access(yard.store, os.R_OK):
            return None
        yard.check_host()
        from .replay import replay

        return replay(yard, self.selection, self.after)

    def _from_manager(self, poller: Poller) -> Iterator[Batch]:
        query = {
            **asdict(self.selection),
            "after": self.after,
            "consumer": self.consumer,
            "follow": self.follow,
        }
        cursor = ""
        while True:
            resumed = {"Last-Event-ID": cursor} if cursor else {}
            self._patience()
            if self._receipts:
                self._receipts.reconnect()
            try:
                for headers, frames in self.transport.stream(
                    with_query("/events", query), resumed, self._patience
                ):
                    poller.note_contact()
                    lines, cursor, is_caught_up = _read_frames(frames, cursor or headers["event-cursor"])
                    yield lines, cursor
                    if "\nevent: error\n" in "\n" + frames:
                        failure = json.loads(frames.rpartition("data: ")[2])
                        raise error_from_wire(failure["error"], failure["message"])
                    if is_caught_up and not self.follow:
                        return
            except NotListeningError:
                if poller.bring_back_manager():
                    continue
            except BrokenConnectionError:
                pass
            time.sleep(_PAUSE)


def _read_frames(frames: str, cursor: str) -> tuple[list[str], str, bool]:
    lines, is_caught_up = [], False
    for line in frames.split("\n"):
        if line.startswith('data: {"cursor"'):
            lines.append(line[6:])
        elif line.startswith(("id: ", ": ")):
            cursor = line.rpartition(" ")[2]
            is_caught_up |= line.startswith(": caught-up")
    return lines, cursor, is_caught_up


def _cut(lines: list[str], most_bytes: int) -> Iterator[list[str]]:
    """A notice is a piece by itself."""
    start, size = 0, 0
    for index, line in enumerate(lines):
        weight = most_bytes + 1 if is_notice(line) else len(line) + 1
        if size and size + weight > most_bytes:
            yield lines[start:index]
            start, size = index, 0
        size += weight
    if size:
        yield lines[start:]
