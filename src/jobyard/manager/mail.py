"""Has the events that a user's jobs asked to be told of mailed, as that user."""

from __future__ import annotations

import json
import time
from collections import deque
from typing import Any

from jobyard.clerk.hiring import Clerk
from jobyard.store.events import Row
from jobyard.store.reader import Reader
from jobyard.store.turn import Turn
from jobyard.units import plural

from .chores import Chore
from .feed import json_lines
from .storeaccess import StoreAccess

_GATHER_SECONDS = 1.0
_MOST_EVENTS = 10_000
_LONGEST_COMMAND = 300
# After this many rounds in quick succession, a user's mail goes as one digest a minute.
_BURST = 10
_DIGEST_SECONDS = 60.0
_FIRST_RETRY_SECONDS = 2.0
_LONGEST_RETRY_SECONDS = 600.0
_GIVE_UP_SECONDS = 5 * 86400


class Mail(Chore):
    def __init__(self, clerk: Clerk, access: StoreAccess, uid: int | None) -> None:
        super().__init__("sending mail" + (f" for uid {uid}" if uid else ""), clerk)
        self._access = access
        self._uid = uid
        self._rounds: deque[float] = deque(maxlen=_BURST)
        self._retry = _FIRST_RETRY_SECONDS

    def work(self) -> float | None:
        now = time.monotonic()
        is_busy = len(self._rounds) == _BURST and now - self._rounds[0] < _BURST * _DIGEST_SECONDS
        if is_busy and (wait := self._rounds[-1] + _DIGEST_SECONDS - now) > 0:
            return wait
        time.sleep(_GATHER_SECONDS)
        waiting = self._access.read_blocking(lambda store: store.backlogs.to_mail(self._uid, _MOST_EVENTS))
        if waiting:
            self._rounds.append(time.monotonic())
        if not all([self._send(address, rows) for address, rows in waiting.items()]):  # noqa: C419  (try each)
            self._retry = min(_LONGEST_RETRY_SECONDS, 2 * self._retry)
            return self._retry / 2
        self._retry = _FIRST_RETRY_SECONDS
        return 0.0 if sum(map(len, waiting.values())) == _MOST_EVENTS else None

    def _send(self, address: str, rows: list[Row]) -> bool:
        """False if it is to be tried again."""
        items = self._access.read_blocking(lambda store: _described(store, rows))
        problem, is_permanent = self.clerk.call("send_mail", address, items) or (None, True)
        if not is_permanent and rows[0][1] > time.time() - _GIVE_UP_SECONDS:
            return False

        def settle(turn: Turn) -> None:
            turn.ledger.backlogs.clear("mail_backlog", (row[0] for row in rows))
            if problem:
                notice = f"{plural(len(rows), 'event')} could not be mailed to {address}: {problem!s:.1000}"
                turn.ledger.add_notice(notice, turn.now, self._uid)

        self._access.insist_blocking(settle)
        return True


def _described(store: Reader, rows: list[Row]) -> list[dict[str, Any]]:
    items = list(map(json.loads, json_lines(store.meta("yard_id"), rows)))
    for item, job in zip(items, (store.job(row[2]) for row in rows), strict=True):
        item["command"] = " ".join(job.command_line())[:_LONGEST_COMMAND] if job else ""
        item["batch"] = job.batch if job else ""
    return items
