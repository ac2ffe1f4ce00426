"""Named consumers: the yard remembers how far each has read, and keeps the rest for it."""

from __future__ import annotations

from typing import Any

from jobyard.errors import CursorExpiredError, InputError
from jobyard.host import name_of
from jobyard.model.access import Caller
from jobyard.model.subscription import Selection, check_name
from jobyard.store.reader import Reader
from jobyard.store.turn import Turn

from .cursors import check_kept, cursor_of, position_of
from .feed import Feed

SINK_PREFIX = "sink:"

_MOST_A_USER = 1000


def open_feed(
    turn: Turn, caller: Caller, name: str, selection: Selection, after: str | None, resumed: str | None
) -> Feed:
    """`after` moves the consumer. `resumed` is the place of a reader whose connection broke, and does not."""
    check_name(name, "consumer")
    ledger = turn.ledger
    ledger.flush()
    position = ledger.consumers.position(caller.uid, name)
    if position is None and ledger.consumers.count(caller.uid) >= _MOST_A_USER:
        raise InputError(
            f"you have {_MOST_A_USER:,} consumers, which is the limit\n"
            "  `jobyard events --consumer NAME --forget` drops one"
        )
    if position is None or (after is not None and resumed is None):
        position = position_of(ledger, resumed or after or "oldest")
        ledger.consumers.move(caller.uid, name, position, turn.now)
    try:
        return Feed(ledger, caller, selection, position_of(ledger, resumed) if resumed else position)
    except CursorExpiredError as error:
        raise CursorExpiredError(f"the consumer {name} has fallen too far behind: {error}") from None


def _position(store: Reader, uid: int | None, name: str) -> int:
    if (position := store.consumers.position(uid, name)) is None:
        raise InputError(f"you have no consumer named {name[:80]!r}\n  `jobyard list consumers` lists them")
    return position


def acknowledge(turn: Turn, caller: Caller, name: str, cursor: str) -> None:
    """Never moves it back, since acknowledgements can cross or come twice."""
    check_name(name, "consumer")
    position = position_of(turn.ledger, cursor)
    if position > _position(turn.ledger, caller.uid, name):
        turn.ledger.consumers.move(caller.uid, name, position, turn.now)


def forget(turn: Turn, caller: Caller, name: str) -> dict[str, str]:
    uid = None if name.startswith(SINK_PREFIX) and caller.is_admin else caller.uid
    check_name(name.removeprefix(SINK_PREFIX), "consumer")
    _position(turn.ledger, uid, name)
    turn.ledger.consumers.forget(uid, name)
    return {"name": name}


def listing(store: Reader, caller: Caller, sinks: dict[str, str | None]) -> list[dict[str, Any]]:
    """`sinks` has what is wrong, if anything, with each sink that is configured."""
    head, rows = store.events.head(), []
    for uid, name, seq, updated in store.consumers.all():
        if caller.confined_to is not None and uid != caller.uid:
            continue
        is_sink = name.startswith(SINK_PREFIX)
        forget = f"`jobyard events --consumer {name} --forget` drops it"
        problem = (
            sinks.get(name, f"it is no longer in config.toml, but events are kept for it\n  {forget}")
            if is_sink
            else None
        )
        try:
            check_kept(store, seq)
        except CursorExpiredError:
            problem = problem or f"its cursor has expired\n  `--after oldest` moves it on, and {forget}"
        rows.append(
            {
                "name": name,
                "kind": "sink" if is_sink else "consumer",
                "owner": None if is_sink else caller.name if uid is None else name_of(uid),
                "cursor": cursor_of(store.meta("yard_id"), seq),
                "behind": head - seq,
                "acknowledged": round(updated, 3),
                "problem": problem,
            }
        )
    return rows
