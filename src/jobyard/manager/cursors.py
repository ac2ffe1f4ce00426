"""Cursors: a place in one yard's events. To users they are opaque."""

from __future__ import annotations

import re

from jobyard.errors import CursorExpiredError, InputError
from jobyard.store.reader import Reader

_CURSOR = re.compile(r"([0-9a-f]{8})-([0-9]{1,18})")


def cursor_of(yard_id: str, seq: int | str) -> str:
    return f"{yard_id[:8]}-{seq}"


def current_cursor(store: Reader) -> str:
    return cursor_of(store.meta("yard_id"), store.events.head())


def position_of(store: Reader, text: str) -> int:
    """The number of the last event that the cursor's holder has had."""
    if text in ("oldest", "now"):
        return store.events.floor() if text == "oldest" else store.events.head()
    advice = "`--after oldest` starts from the oldest event kept"
    if not (match := _CURSOR.fullmatch(text.strip().strip('"'))):
        raise InputError(
            f'{text[:80]!r} is not a cursor\n  pass an event\'s "cursor" unchanged, or now or oldest'
        )
    if match[1] != store.meta("yard_id")[:8]:
        raise InputError(f"the cursor {text} is of another yard, or of one that was deleted\n  {advice}")
    if int(match[2]) > store.events.head():
        cause = "is past this yard's last event, as if the yard was restored from a backup"
        raise InputError(f"the cursor {text} {cause}\n  {advice}")
    return int(match[2])


def check_kept(store: Reader, position: int) -> None:
    if position < (floor := store.events.floor()):
        old, oldest = (cursor_of(store.meta("yard_id"), seq) for seq in (position, floor))
        raise CursorExpiredError(
            f"the cursor {old} has expired: the events after it, up to {oldest}, are no longer kept\n"
            "  `jobyard history` still has each job's outcome, and `--after oldest` goes on with what is kept"
        )
