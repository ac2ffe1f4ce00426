"""Keeps each user's usage in the store, and turns it into their standing in a plan."""

from __future__ import annotations

import dataclasses
import json
from collections import defaultdict

from jobyard.model.fairshare import Usage, portion
from jobyard.model.ids import cluster_of
from jobyard.model.machine import Shape, decode_shape
from jobyard.model.planner import Contender, Lane
from jobyard.store.turn import Turn

from .view import KeeperView


def _usage(turn: Turn) -> Usage:
    return Usage(**json.loads(turn.ledger.meta("usage") or "{}"))


def _portions(turn: Turn, lanes: list[Lane]) -> dict[str, float]:
    shapes: defaultdict[str, list[Shape]] = defaultdict(list)
    for shape in (decode_shape(lane.line) for lane in lanes):
        shapes[str(shape.uid)].append(shape)
    return {user: portion(held, turn.machine) for user, held in shapes.items()}


def fair_contenders(turn: Turn, views: list[KeeperView], lanes: list[Lane]) -> list[Contender]:
    usage, held = _usage(turn), _portions(turn, lanes)
    contenders = []
    for view in views:
        if view.heads and (cluster := turn.ledger.cluster(cluster_of(view.heads[0].rank[1]))):
            user, share = str(cluster.uid), turn.machine.limits_of(cluster.ad["Owner"]).get("share", 1.0)
            standing = (held.get(user, 0.0) + usage.average(user, turn.now)) / share
            contenders.append(Contender(view.heads, standing, share))
    return contenders


def record_usage(turn: Turn, lanes: list[Lane]) -> None:
    usage, held = _usage(turn), _portions(turn, lanes)
    if held != usage.held:
        turn.ledger.set_meta("usage", json.dumps(dataclasses.asdict(usage.changed_to(held, turn.now))))
