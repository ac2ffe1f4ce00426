"""Checks the reports of a keeper in a shared yard, where its user could have put anything in its place."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from jobyard.model.machine import decode_shape

_LONGEST_TEXT = 64 << 10
_MOST_CARDS = 1024
_KINDS = ("hello", "started", "usage", "ended", "withdrawn", "closed", "checkpoint", "queued")


def _is_whole(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 53


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1 << 53


def _is_text(value: Any) -> bool:
    return type(value) is str and len(value) <= _LONGEST_TEXT


def _is_cards(value: Any) -> bool:
    return type(value) is list and len(value) <= _MOST_CARDS and all(map(_is_text, value))


def _is_problem(value: Any) -> bool:
    return _is_text(value["step"]) and _is_text(value["message"]) and _is_whole(abs(value["errno"]))


_FIELDS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(
        ("attempt", "lane", "version", "pid", "peak_kb", "code", "signal", "serial", "generation"), _is_whole
    ),
    **dict.fromkeys(("time", "user_cpu", "system_cpu"), _is_amount),
    **dict.fromkeys(("cause", "note", "epoch", "kind", "reason", "ledger", "id", "host"), _is_text),
    "is": lambda value: value in _KINDS,
    "gpus": _is_cards,
    "cpu": lambda value: len(value) == 2 and all(map(_is_amount, value)),
    "problem": _is_problem,
}
_MAY_BE_NULL = frozenset({"pid", "code", "signal", "note", "problem"})


def _is_lane(lane: Any, uid: int) -> bool:
    number, line, cards = lane
    shape = decode_shape(line)
    amounts = (*shape[:3], *(amount for claim in shape.claims for amount in claim[1:]))
    names = (*shape.cards, *(claim.name for claim in shape.claims))
    is_shape = shape.uid == uid and all(map(_is_amount, amounts)) and all(map(_is_text, names))
    return is_shape and _is_whole(number) and _is_cards(cards)


def vet(reports: Any, uid: int) -> None:
    """Raises ValueError for values that would do harm once stored. No time is let lie in the future."""
    now = time.time()
    try:
        is_sound = type(reports) is list and len(reports) > 0
        for report in reports:
            for name, value in report.items():
                if name in _FIELDS and not (value is None and name in _MAY_BE_NULL):
                    is_sound &= _FIELDS[name](value)
            is_sound &= all(_is_lane(lane, uid) for lane in report.get("lanes", ()))
            if report["is"] == "ended" and report["cause"] == "exited":
                is_sound &= report.get("code") is not None or bool(report.get("signal"))
            if "time" in report:
                report["time"] = min(now, report["time"])
    except (TypeError, KeyError, IndexError, AttributeError):
        is_sound = False
    if not is_sound:
        raise ValueError("it sent a malformed report")
