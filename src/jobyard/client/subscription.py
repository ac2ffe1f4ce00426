"""Brings a yard's events to a reader, with no gap and no repeat when the manager dies or restarts."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, dataclass

from jobyard.errors import JobyardError, UnavailableError, error_from_wire
from jobyard.model.subscription import Selection, cursor_in, is_notice

from .transport import BrokenConnectionError, NotListeningError, Transport, encode_request, with_query
from .waiting import Poller

_SILENCE_TIMES = 30  # as long as the last acknowledgement took
_LONGEST_SILENCE = 1.0
_LAST_WORD_SECONDS = 3.0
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

    def pieces(self, most_bytes: int) -> Generator[list[str]]:
        """One or more lines at a time. Asking for the next piece says that the last has been dealt with."""
        poller = Poller(self.transport, self.warn)
        receipts = _Receipts(self.transport, poller, self.consumer)
        try:
            for lines, cursor in self._from_store() or self._from_manager(poller, receipts.patience):
                for piece in _cut(lines, most_bytes):
                    if is_notice(piece[0]):
                        self.warn(json.loads(piece[0])["attrs"]["Message"])
                    else:
                        yield piece
                    if self.consumer:
                        receipts.note(cursor_in(piece[-1]))
                receipts.note(cursor)
            receipts.send()
        finally:
            receipts.send_if_possible()

    def _from_store(self) -> Iterator[Batch] | None:
        """None if only the manager can answer."""
        yard = self.transport.yard
        if self.follow or self.consumer is not None or not os.access(yard.store, os.R_OK):
            return None
        yard.check_host()
        from .replay import replay

        return replay(yard, self.selection, self.after)

    def _from_manager(self, poller: Poller, patience: Callable[[], float | None]) -> Iterator[Batch]:
        query = {
            **asdict(self.selection),
            "after": self.after,
            "consumer": self.consumer,
            "follow": self.follow,
        }
        cursor = ""
        while True:
            resumed = {"Last-Event-ID": cursor} if cursor else {}
            try:
                for headers, frames in self.transport.stream(with_query("/events", query), resumed, patience):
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
    for index, line in enumerate(lines if most_bytes else ()):
        weight = most_bytes + 1 if is_notice(line) else len(line) + 1
        if size and size + weight > most_bytes:
            yield lines[start:index]
            start, size = index, 0
        size += weight
    yield from [lines[start:]] if size else ([line] for line in lines)


class _Receipts:
    """Acknowledges at once, unless the last time is so recent that this would keep the manager busy."""

    def __init__(self, transport: Transport, poller: Poller, consumer: str | None) -> None:
        self._transport = transport
        self._poller = poller
        self._consumer = consumer
        self._reached: str | None = None
        self._sent: str | None = None
        self._due = 0.0

    def note(self, cursor: str) -> None:
        self._reached = cursor
        if time.monotonic() >= self._due:
            try:
                self.send()
            except UnavailableError:  # such as a full disk, from which the yard recovers
                self._due = time.monotonic() + _LONGEST_SILENCE

    def patience(self) -> float | None:
        """For how many seconds what is unsent can wait."""
        is_unsent = self._consumer is not None and self._reached != self._sent
        return max(0.001, self._due - time.monotonic()) if is_unsent else None

    def _message(self) -> bytes | None:
        if self.patience() is None:
            return None
        return encode_request(
            "POST", "/consumers/acknowledge", {"name": self._consumer, "cursor": self._reached}
        )

    def send(self) -> None:
        if message := self._message():
            began = time.monotonic()
            self._poller.ask_until_answered(message)
            now = time.monotonic()
            self._sent, self._due = self._reached, now + min(_LONGEST_SILENCE, _SILENCE_TIMES * (now - began))

    def send_if_possible(self) -> None:
        if message := self._message():
            with contextlib.suppress(JobyardError, NotListeningError, BrokenConnectionError):
                self._transport.exchange(message, _LAST_WORD_SECONDS)
