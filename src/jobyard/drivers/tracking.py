"""One attempt on a cluster: weighs its node's reports against the system's record, and never guesses."""

from __future__ import annotations

import contextlib
import signal
import time
from typing import Any

from jobyard.runner import protocol
from jobyard.runner.protocol import Report

from .contract import Driver, Handle, Phase, Shipment, Sighting, Verdict, Wish
from .depot import Depot

_REPEAT_SECONDS = 60.0
_SYSTEMS_SIGNALS = (signal.SIGTERM, signal.SIGKILL)
_CAUSES = {
    Verdict.OUT_OF_TIME: protocol.WALL_TIME,
    Verdict.OUT_OF_MEMORY: protocol.OVER_MEMORY,
    Verdict.EVICTED: protocol.EVICTED,
}


def fault(message: str) -> Report:
    """An ending that holds the job."""
    return {"cause": protocol.FAULT, "problem": {"step": "engine", "errno": 0, "message": message}}


class Tracked:
    def __init__(self, attempt: int, token: str, line: str, checkpoints: bool, wish: Wish) -> None:
        self.attempt = attempt
        self.token = token
        self.line = line
        self.index = attempt - int(token.rpartition("-")[2])
        self.id = ""
        """Empty while it is not known whether the system took it."""
        self.wish = wish
        self.granted: Wish | None = wish
        self.has_started = self.is_over = self.leaves_remnant = False
        self.receipt: Report | None = None
        self._checkpoints = checkpoints
        self._granted_at = 0.0
        self._sighting: Sighting | None = None
        self._gone_since: float | None = None
        self._polled_at = 0.0
        self._last_beat: int | None = None
        self._wish_left: Wish | None = None
        self._is_left_out = False
        self._status = ""
        self._outbox: list[Report] = []

    @classmethod
    def from_standing(cls, standing: list[Any]) -> Tracked:
        attempt, token, remote_id, has_started, line, checkpoints, wish = standing
        tracked = cls(attempt, token, line, checkpoints, Wish(*wish))
        tracked.id, tracked.has_started = remote_id, has_started
        if tracked.wish._replace(seconds=None) != Wish():  # it may not have been passed on
            tracked.granted = None
        return tracked

    @classmethod
    def from_shipment(cls, shipment: Shipment, line: str) -> list[Tracked]:
        checkpoints = shipment.request.checkpoints
        return [
            cls(task.attempt, shipment.token, line, checkpoints, Wish(seconds=task.launch["seconds"]))
            for task in shipment.tasks
        ]

    @property
    def handle(self) -> Handle:
        return Handle(self.token, self.index, self.id)

    @property
    def must_be_cancelled(self) -> bool:
        can_respond = self.has_started and not (self._sighting and self._sighting.is_suspended)
        return self.wish.stop == "cancel" or bool(self.wish.stop and not can_respond)

    @property
    def awaits_word(self) -> bool:
        """Whether only a poll can bring it further."""
        needs_limit = self._checkpoints and self.has_started and not self._sighting
        return bool(not self.id or self.receipt or self.wish.stop or self._gone_since or needs_limit)

    def take_reports(self) -> list[Report]:
        reports, self._outbox = self._outbox, []
        return reports

    def _tell(self, report: Report) -> None:
        self._outbox.append({**report, "attempt": self.attempt})

    def accept(self, remote_id: str, status: str = "") -> None:
        if (remote_id, status) != (self.id, self._status):
            self.id, self._status = remote_id, status
            self._tell({"is": "queued", "id": remote_id, "reason": status})

    def grant(self) -> None:
        self.granted, self._granted_at = self.wish, time.monotonic()

    def leave_wish(self, depot: Depot) -> None:
        if self._wish_left != self.wish:
            self._wish_left = self.wish
            with contextlib.suppress(OSError):  # a job that goes natively has no folder
                depot.leave_wish(self.token, self.index, self.wish._asdict())

    def withdraw(self, reason: str = "") -> None:
        self.is_over, self.leaves_remnant = True, bool(self.id)
        self._tell({"is": "withdrawn", "reason": reason})

    def end(self, ending: Report) -> None:
        if not self.is_over:
            self.is_over = True
            self.leaves_remnant = self._gone_since is not None and bool(
                self._sighting and self._sighting.is_unwanted
            )
            self._tell({"is": "ended", "time": time.time(), **ending})

    def hear(self, report: Report) -> None:
        """A report of its node."""
        started = report if report.get("is") == "started" else report.pop("started", None)
        if started and not self.has_started:
            self.has_started = True
            self._tell(started)
        if report.get("is") == "ended":
            if not (self.receipt or (self._sighting and self._sighting.verdict)):
                self._gone_since = None  # it may have come just after a poll, and the next one may explain it
            self.receipt = report
        elif report is not started:
            self._tell(report)

    def note(self, sighting: Sighting | None, has_kin: bool) -> bool:
        """What a poll showed of it, and whether of any in its shipment. Returns whether that is new."""
        self._is_left_out, self._polled_at = has_kin and sighting is None, time.monotonic()
        is_new, self._sighting = sighting != self._sighting, sighting
        if sighting and (sighting.is_suspended or (sighting.phase is Phase.WAITING and not self.has_started)):
            self.accept(sighting.id, sighting.reason)
        elif sighting:
            self.accept(sighting.id)
        if sighting and self._checkpoints and sighting.seconds:
            self.wish = self.wish._replace(wall_seconds=sighting.seconds)
        if self.wish.stop and time.monotonic() > self._granted_at + _REPEAT_SECONDS:
            self.granted = None
        was_put_back = sighting and sighting.phase is Phase.WAITING and sighting.verdict and self.has_started
        if sighting is None or sighting.phase is Phase.OVER or was_put_back:
            self._gone_since = self._gone_since or self._polled_at
        else:
            self._gone_since = self._last_beat = None
        for report in sighting.reports if sighting else ():
            if report["is"] == "ended":
                self.hear({**report})
                self._gone_since = self._gone_since or time.monotonic()
                self.end(self.receipt or report)
            elif is_new:
                self.hear({**report})
        return is_new

    def judge(self, driver: Driver) -> None:
        if self.is_over:
            return
        if self.receipt and self.wish.stop and self.receipt.get("cause") == protocol.LOST:
            self.end({**self.receipt, "cause": protocol.STOPPED})
        elif self.receipt and not self._may_be_the_systems_doing(self.receipt, driver):
            self.end(self.receipt)
        elif self._gone_since is not None:
            is_overdue = self._is_overdue(driver, self._gone_since)
            # One answer that leaves it out may be a faulty one.
            if is_overdue or self._sighting or self.receipt or self.wish.stop or not self.id:
                self._judge_by_record(driver, is_overdue)

    def _may_be_the_systems_doing(self, receipt: Report, driver: Driver) -> bool:
        if receipt.get("cause") != protocol.EXITED:
            return receipt.get("cause") == protocol.LOST
        number = receipt.get("signal", receipt.get("code", 0) - 128)
        return number in _SYSTEMS_SIGNALS or (driver.preempts_quietly and not self.wish.stop)

    def _is_overdue(self, driver: Driver, gone_since: float) -> bool:
        """Whether polls over `lost_after` have agreed that it is gone, with no sign of life from its node."""
        if self._last_beat is None:
            self._last_beat = driver.depot.last_beat(self.token, self.index)
        if self._polled_at < gone_since + driver.config.lost_after:
            return False
        earlier, self._last_beat = self._last_beat, driver.depot.last_beat(self.token, self.index)
        if self._last_beat != earlier:
            self._gone_since = self._polled_at
        return self._last_beat == earlier

    def _judge_by_record(self, driver: Driver, is_overdue: bool) -> None:
        name, sighting = driver.config.name, self._sighting
        verdict = sighting and sighting.verdict
        words = f" ({sighting.reason})" if sighting and sighting.reason else ""
        facts = {key: value for key, value in (self.receipt or {}).items() if key not in ("code", "signal")}
        never_ran = not (self.receipt or self.has_started) and driver.fence(self.token, self.index)
        if never_ran and (self.wish.stop or not self.id):
            self.withdraw()
        elif self.wish.stop and not self.receipt and verdict is not Verdict.SUCCEEDED and verdict:
            self.end({"cause": protocol.STOPPED})
        elif not (self.receipt or never_ran or is_overdue):
            return  # its node may be slow to end it, or the receipt slow to show
        # Slurm keeps no record of an array's task that was cancelled while it waited.
        elif verdict is Verdict.CANCELLED or (never_ran and self._is_left_out):
            self.end({**facts, **fault(f"its job {self.id} was cancelled on {name}, outside jobyard{words}")})
        elif verdict in _CAUSES and not (never_ran and verdict is not Verdict.EVICTED):
            self.end({**facts, "cause": _CAUSES[verdict], "reason": f"{name} ended its job {self.id}{words}"})
        elif self.receipt:
            self.end({**self.receipt, "reason": f"its job {self.id} was told to end on {name}{words}"})
        elif never_ran and verdict:
            said = driver.depot.last_words(self.token) or "an option may be wrong, or the yard out of reach"
            check = f"check with `jobyard doctor --engine {name}`"
            self.end(
                fault(f"its job {self.id} ended on {name} before it could start{words}: {said}; {check}")
            )
        elif verdict is Verdict.SUCCEEDED:
            self.hear({"is": "started", "time": time.time(), "host": name, "gpus": []})
            self.end({"cause": protocol.EXITED, "code": 0})
        else:
            what = f"ended on {name} with no receipt{words}" if sighting else f"is no longer known to {name}"
            said = driver.depot.last_words(self.token) if verdict is Verdict.FAILED else ""
            what += f" after saying {said!r}" if said else ""
            job = f"its job {self.id}" if self.id else "its job"
            self.end(
                {"cause": protocol.LOST, "reason": f"it is lost: {job} {what}, so its outcome is unknown"}
            )
