"""Checks what a clerk says of a schedd's files, since a user can take over their own clerk."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from jobyard.clerk.hiring import ClerkError
from jobyard.logs.schedd import Batch
from jobyard.model.ids import job_key
from jobyard.model.mirrored import TWIN
from jobyard.store.mirror import Attributes
from jobyard.units import END_OF_9999

_DEEPEST = 200


class Sighting(NamedTuple):
    key: int
    own: Attributes | None
    time: int | None


class Sightings(NamedTuple):
    bases: dict[int, Attributes]
    jobs: list[Sighting]


class News(NamedTuple):
    left: Sightings
    renewed: list[int]
    queued: Sightings
    recorded: Sightings
    markers: dict[str, Any]
    is_whole: bool
    caught_up: bool
    files: int
    problem: str | None
    warnings: list[str]


def is_shallow(values: Iterable[Any], levels: int) -> bool:
    """Deep nesting would overflow the stack of whoever decodes them."""
    nested = [value for value in values if type(value) in (dict, list)]
    members = (member for value in nested for member in (value.values() if type(value) is dict else value))
    return not nested or (levels > 0 and is_shallow(members, levels - 1))


def _refuse(constant: str) -> None:
    raise ValueError(constant)


_decode = json.JSONDecoder(parse_constant=_refuse).raw_decode


def _attributes(text: str) -> Attributes:
    values, end = _decode(text)
    if type(values) is not dict or end != len(text) or not text.isascii():
        raise ValueError("an ad is malformed")
    if text.count("[") + text.count("{") > _DEEPEST and not is_shallow(values.values(), _DEEPEST):
        raise ValueError("an ad nests too deeply")
    return Attributes(values, text)


def _number(value: Any, first: int, last: int) -> int:
    if type(value) is not int or not first <= value <= last:
        raise ValueError("a number is out of range")
    return value


def _sightings(jobs: Any, needs_ads: bool = True) -> Sightings:
    bases: dict[int, Attributes] = {}
    for text, clusters in jobs[0]:
        bases |= dict.fromkeys([_number(cluster, 1, TWIN - 1) for cluster in clusters], _attributes(text))
    sightings = []
    for cluster, proc, text, time in jobs[1]:
        own = _attributes(text) if needs_ads or text is not None else None
        if not (type(cluster) is type(proc) is int and 0 < cluster < TWIN and 0 <= proc < TWIN):
            raise ValueError("a job's id is out of range")
        if own and cluster not in bases:
            raise ValueError("a job has no cluster")
        if time is not None and not (type(time) is int and 0 <= time <= END_OF_9999):
            raise ValueError("a time is out of range")
        sightings.append(Sighting(job_key(cluster, proc), own, time))
    return Sightings(bases, sightings)


def vetted(reply: Any) -> News:
    try:
        batch = Batch(*reply)
        return News(
            _sightings(batch.left, needs_ads=False),
            [_number(cluster, 1, TWIN - 1) for cluster in batch.renewed],
            _sightings(batch.queued),
            _sightings(batch.recorded),
            dict(batch.markers),
            bool(batch.is_whole),
            bool(batch.caught_up),
            _number(batch.files, 0, TWIN),
            batch.problem and str(batch.problem)[:5000],
            [str(warning)[:5000] for warning in batch.warnings],
        )
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise ClerkError(f"its clerk sent malformed jobs: {error}") from None
