"""Follows one user's attempts on one cluster, and asks it as little as it can.

The manager calls `attend` and `send`, and commits the reports of one call before it makes the next.
Beside the keeper's reports there is `queued`, with the system's `id` and the `reason` why it waits.
"""

from __future__ import annotations

import math
import os
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from jobyard.config.engines import EngineConfig
from jobyard.runner.node import layout
from jobyard.runner.protocol import Report
from jobyard.units import format_duration

from . import driver_class
from .commands import CommandError, Commands
from .contract import BusyError, Driver, Handle, Limits, RefusedError, Shipment, Wish, unpack_shipment
from .depot import Depot
from .pacing import Pace, Quota
from .tracking import Tracked, fault

_LIMITS_SECONDS = 600.0
# These would change what the commands print or pick, or speak of a job that the manager was started in.
_UNWANTED = ("SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_", "_condor_", "JOBYARD_")


def make_driver(config: EngineConfig, variables: Mapping[str, str], depot: str) -> Driver:
    driver = driver_class(config.kind)
    unwanted = (
        *_UNWANTED,
        *layout.SYSTEMS_OWN,
        *layout.DEVICE_LISTS,
    )  # a node would take them for the system's
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in driver.variables and (name.endswith("_JWT") or not name.startswith(unwanted))
    }
    path = ":".join(filter(None, (variables.get("PATH"), environment.get("PATH"), os.defpath)))
    environment |= {**variables, "PATH": path, **config.environment}
    return driver(config, Commands(environment, config.timeout), Depot(depot))


class Envoy:
    def __init__(self, driver: Driver, prefix: str, standings: list[list[Any]]) -> None:
        self._driver = driver
        self._prefix = prefix
        self._pace = Pace(driver.config, driver.polls_a_file)
        self._quota = Quota(driver.config)
        self._tracked = {each.attempt: each for each in map(Tracked.from_standing, standings)}
        self._tokens = {*driver.depot.tokens(), *(each.token for each in self._tracked.values())}
        self._news_read: dict[str, int] = {}
        """By name, the attempt of each report that has been read and not yet removed."""
        self._unwanted: set[Handle] = set()
        self._limits: dict[str, tuple[float, Limits]] = {}
        self._most = driver.config.max_array

    @classmethod
    def open(
        cls, config: dict[str, Any], variables: dict[str, str], depot: str, prefix: str, standings: list[Any]
    ) -> Envoy:
        driver = make_driver(EngineConfig(**config), variables, depot)
        driver.depot.open()
        if not standings:
            driver.depot.drop_old_runners()
        return cls(driver, prefix, standings)

    def attend(self, wishes: list[list[Any]], waiting: dict[str, int]) -> dict[str, Any]:
        """`waiting` counts each line's jobs. The reply has `room` by line, and the `most` to send as one."""
        self._clear_up()
        for attempt, wish in wishes:
            if tracked := self._tracked.get(attempt):
                tracked.wish = Wish(*wish)._replace(wall_seconds=tracked.wish.wall_seconds)
        pace = self._pace
        awaits_word = any(each.awaits_word for each in self._tracked.values())
        if (self._tracked or (pace.problem and (waiting or self._unwanted))) and pace.may_poll(awaits_word):
            self._poll()
        self._read_news()  # after the poll, so that whatever had ended by then has reported
        for each in self._tracked.values():
            each.judge(self._driver)
        self._pass_on_wishes()
        reports = self._take_reports()
        queued = sum(not (each.has_started or each.is_over) for each in self._tracked.values())
        is_busy = self._tracked or self._unwanted or reports or (waiting and pace.problem)
        return {
            "reports": reports,
            "problem": pace.problem,
            "room": {} if pace.problem else self._quota.room(waiting, queued, self._live()),
            "most": self._most,
            "pause": pace.pause(bool(reports or wishes)) if is_busy else None,
        }

    def _live(self) -> Counter[str]:
        return Counter(each.line for each in self._tracked.values() if not each.is_over)

    def _clear_up(self) -> None:
        """All that was reported is committed by now."""
        self._tracked = {attempt: each for attempt, each in self._tracked.items() if not each.is_over}
        # A receipt that waits for the system's verdict must outlast this process.
        held = {attempt for attempt, each in self._tracked.items() if each.receipt}
        self._driver.depot.drop_news(
            [name for name, attempt in self._news_read.items() if attempt not in held]
        )
        self._news_read = {name: attempt for name, attempt in self._news_read.items() if attempt in held}
        for token in self._tokens - {each.token for each in self._tracked.values()}:
            self._driver.forget(token)
            self._tokens.remove(token)

    def _poll(self) -> None:
        tracked = {(each.token, each.index): each for each in self._tracked.values()}
        try:
            sightings = self._driver.poll(self._tokens, any(not each.id for each in tracked.values()))
        except CommandError as error:
            self._pace.failed(f"{self._driver.config.name} does not answer: {error}")
            return
        seen = {}
        for sighting in sightings:
            if each := tracked.get(key := (sighting.token, sighting.index)):
                if key not in seen or sighting.id == each.id:
                    seen[key] = sighting
            elif sighting.token.startswith(f"{self._prefix}-") and sighting.is_unwanted:
                self._unwanted.add(Handle(*key, sighting.id))
        known = {sighting.token for sighting in sightings}
        changes = [each.note(seen.get(key), each.token in known) for key, each in tracked.items()]
        self._pace.polled(any(changes))

    def _read_news(self) -> None:
        for name, report in self._driver.depot.collect(set(self._news_read)).items():
            attempt = self._news_read[name] = int(name.partition(".")[0])
            if report and (each := self._tracked.get(attempt)):
                each.hear(report)

    def _pass_on_wishes(self) -> None:
        pending = [each for each in self._tracked.values() if each.wish != each.granted and not each.is_over]
        for each in pending:
            if each.wish.stop and not each.has_started and self._driver.fence(each.token, each.index):
                each.withdraw()
        self._unwanted |= {each.handle for each in self._tracked.values() if each.leaves_remnant}
        for each in pending:  # a node also looks by itself, so this reaches one that the system does not
            if each.has_started and each.wish.stop and not each.is_over:
                each.leave_wish(self._driver.depot)
        if self._pace.problem:
            return
        pending = [each for each in pending if each.id and not each.is_over]
        doomed = [each for each in pending if each.must_be_cancelled]
        steered = [each for each in pending if each.has_started and not each.must_be_cancelled]
        # A remnant is cancelled only once its attempt's end is committed, or that could be misread.
        remnants = self._unwanted - {each.handle for each in self._tracked.values()}
        try:
            if doomed or remnants:
                self._driver.cancel(sorted({each.handle for each in doomed} | remnants))
                self._unwanted -= remnants
            if steered:
                self._driver.steer({each.handle: each.wish for each in steered})
        except CommandError as error:
            self._pace.failed(f"{self._driver.config.name} does not answer: {error}")
            return
        for each in (*doomed, *steered):
            each.grant()

    def _take_reports(self) -> list[Report]:
        return [report for each in self._tracked.values() for report in each.take_reports()]

    def send(self, line: str, packed: dict[str, Any]) -> list[Report]:
        self._clear_up()
        shipment = unpack_shipment(packed)
        members = Tracked.from_shipment(shipment, line)
        name, others = self._driver.config.name, self._live()[line]
        may_submit = not self._pace.problem and others + len(members) <= self._quota.ceiling(line)
        self._tracked |= {each.attempt: each for each in members}
        self._tokens.add(shipment.token)
        try:
            ids = self._submit(shipment) if may_submit else None
        except CommandError as error:  # the next poll tells whether they were taken
            self._pace.failed(f"{name} does not answer: {error}")
            return []
        except BusyError as error:
            self._quota.was_full(line, len(members), others)
            self._call_off(members, None, "" if members[1:] else f"it takes no more for now ({error})")
        except (RefusedError, OSError) as error:
            self._call_off(members, fault(f"{name} refused it: {error}"))
        else:
            self._pace.submitted()
            for each, remote_id in zip(members, ids or (), strict=False):
                each.accept(remote_id)
            if ids is None:
                self._call_off(members, None)
        return self._take_reports()

    def _call_off(self, members: list[Tracked], ending: Report | None, reason: str = "") -> None:
        """A command that says it failed may have lied. What has started is followed like any other."""
        for each in members:
            if not self._driver.depot.fence(each.token, each.index):
                continue
            if ending:
                each.end(ending)
            else:
                each.withdraw(reason)

    def _submit(self, shipment: Shipment) -> list[str] | None:
        """None if it must be sent again in smaller parts."""
        request = shipment.request
        limits = self._limits_of(request.partition) if request.seconds or shipment.tasks[1:] else Limits()
        self._most = min(self._most, max(1, limits.array or self._most))
        if len(shipment.tasks) > self._most:
            return None
        if limits.seconds and request.seconds > limits.seconds and request.checkpoints:
            shipment.request = request._replace(seconds=limits.seconds)
        elif limits.seconds and request.seconds > limits.seconds and not request.options:
            asked, allowed = format_duration(request.seconds), format_duration(limits.seconds)
            raise RefusedError(
                f"it asks for {asked}, and the limit there is {allowed}; ask for less, or let it checkpoint"
            )
        return self._driver.submit(shipment)

    def _limits_of(self, partition: str) -> Limits:
        if self._limits.get(partition, (-math.inf,))[0] < time.monotonic() - _LIMITS_SECONDS:
            self._limits[partition] = time.monotonic(), self._driver.limits(partition)
        return self._limits[partition][1]
