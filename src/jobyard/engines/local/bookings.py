"""Each user's lanes in a shared yard, committed before the orders that open them are sent.

So a keeper that is absent, frozen or lying holds no more than is stored here.
"""

from __future__ import annotations

import json

from jobyard.model.planner import Lane
from jobyard.store.ledger import Ledger

from .view import KeeperView


def booked_lanes(ledger: Ledger, uid: int | None) -> dict[int, Lane] | None:
    """None if there is no record, as after a salvage."""
    if not (text := ledger.meta(f"lanes.{uid}")):
        return None
    return {
        number: Lane(line, gpus, (0, 0), 0.0)
        for line, lanes in json.loads(text).items()
        for number, gpus in lanes
    }


def record_lanes(ledger: Ledger, view: KeeperView) -> None:
    if view.lanes.keys() == view.recorded_lanes:
        return
    by_line: dict[str, list[tuple[int, list[str]]]] = {}
    for number, lane in view.lanes.items():
        by_line.setdefault(lane.line, []).append((number, lane.gpus))
    ledger.set_meta(f"lanes.{view.connection.uid}", json.dumps(by_line))
    view.recorded_lanes = set(view.lanes)
