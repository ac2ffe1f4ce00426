"""One job of HTCondor's, as its events tell of it. Only its first run counts."""

from __future__ import annotations

import math
import re
import time
from dataclasses import dataclass
from typing import Any

from jobyard.runner import protocol
from jobyard.runner.protocol import Report

from ..depot import TOKEN
from .native import OVER_MEMORY_SUBCODE
from .routes import Route

NOTE = re.compile(rf"jobyard1 ({TOKEN.pattern}) ([0-9]{{1,9}}) (native|shared|travelling) ([0-9]{{1,18}})")
OUTPUT_NOT_TRANSFERRED = 12

_FIRST_VACATE_CODE, _REMOVED_CODE = 1000, 1023
# A hold or a removal is logged as an eviction first. These are the seconds for which the rest is waited for.
_SURE_SECONDS, _UNSURE_SECONDS = 1.0, 15.0
_OUT_OF_RESOURCES, _OVER_DISK_SUBCODE, _OUT_OF_TIME = 34, 104, (46, 47)
_CANNOT_START = (6, 7, 8, 9, 10, 14)
_STEPS = {
    6: "program",
    7: "output",
    8: "input",
    9: "output",
    10: "input",
    OUTPUT_NOT_TRANSFERRED: "transfer-output",
    13: "transfer-input",
    14: "directory",
    45: "container",
}
_USAGE = re.compile(r"(\d+) (\d+):(\d+):(\d+)")
_ALIAS = re.compile(r"alias=([^&>]+)|^<([^:?>]+)")


def note_of(token: str, index: str, route: Route, megabytes: int) -> str:
    """What a job's submit event says of it. The 1 is the format."""
    return f"jobyard1 {token} {index} {route.value} {megabytes}"


@dataclass
class Record:
    token: str
    index: int
    route: Route
    megabytes: int
    id: str
    log: int
    """The number of the log that its events go to."""
    started: Report | None = None
    ended: Report | None = None
    """How its run ended, unless it was removed."""
    removal: str | None = None
    hold_code: int | None = None
    peak_kb: int = 0
    trouble: str = ""
    """What last kept it from starting."""
    is_suspended: bool = False
    is_queued: bool = True
    has_vanished: bool = False
    _eviction: Report | None = None
    _evicted_by: float = math.inf

    @classmethod
    def from_note(cls, note: str, job_id: str, log: int) -> Record | None:
        found = NOTE.fullmatch(note.strip())
        return found and cls(found[1], int(found[2]), Route(found[3]), int(found[4]), job_id, log)

    @property
    def is_decided(self) -> bool:
        return self.ended is not None or self.removal is not None

    def take(self, kind: str, when: float, attrs: dict[str, Any]) -> None:
        self.has_vanished = False
        if kind in ("terminate", "abort"):
            self.is_queued = False
        if self.is_decided:
            return
        reason = str(attrs.get("Reason") or attrs.get("HoldReason") or attrs.get("Message") or "")
        if kind == "execute" and not self._eviction:
            self.start(when, attrs)
        elif kind == "image_size":
            self.peak_kb = max(self.peak_kb, attrs.get("ResidentSetSize", 0))
        elif kind in ("suspend", "continue"):
            self.is_suspended = kind == "suspend"
        elif kind == "terminate" or attrs.get("TerminatedAndRequeued"):
            self._exit(when, attrs)
        elif kind == "hold":
            self.hold(when, attrs.get("HoldReasonCode", 0), attrs.get("HoldReasonSubCode", 0), reason)
        elif kind == "remote_error" and attrs.get("HoldReasonCode") in _CANNOT_START:  # the hold can be slow
            self.hold(
                when, attrs["HoldReasonCode"], attrs.get("HoldReasonSubCode", 0), attrs.get("ErrorMsg", "")
            )
        elif kind == "abort" and "PeriodicRemove" in reason:  # ours, for a job that was put back
            self.ended = self._eviction or self._evicted(when, {}, "")
        elif kind == "abort":
            self.removal = reason
        elif kind in ("evict", "shadow_exception", "reconnect_failed") and not self.started:
            self.trouble = reason
        elif kind in ("evict", "shadow_exception", "reconnect_failed") and not self._eviction:
            code = attrs.get("ReasonCode", 0)
            is_sure = kind == "reconnect_failed" or (code >= _FIRST_VACATE_CODE and code != _REMOVED_CODE)
            self._eviction = self._evicted(when, attrs, reason)
            self._evicted_by = time.monotonic() + (_SURE_SECONDS if is_sure else _UNSURE_SECONDS)

    def settle(self) -> bool:
        """Takes an eviction that nothing has followed for what it is. Returns whether it did."""
        if self.is_decided or time.monotonic() < self._evicted_by:
            return False
        self.ended = self._eviction
        return True

    def start(self, when: float, attrs: dict[str, Any]) -> None:
        alias = _ALIAS.findall(attrs.get("ExecuteHost", ""))
        host = attrs.get("SlotName", "").rpartition("@")[2] or ("".join(alias[-1]) if alias else "HTCondor")
        cards = attrs.get("ExecuteProps", {}).get("AssignedGPUs")
        gpus = re.findall(r"[^, ]+", cards) if isinstance(cards, str) else []
        self.started = self.started or {"is": "started", "time": when, "host": host, "gpus": gpus}

    def _exit(self, when: float, attrs: dict[str, Any]) -> None:
        self.start(when, {})
        if type(megabytes := attrs.get("MemoryUsage")) is int and not self.peak_kb:
            self.peak_kb = megabytes * 1024
        if "ReturnValue" in attrs:
            self.ended = self._ending(protocol.EXITED, when, attrs) | {"code": attrs["ReturnValue"]}
        elif attrs.get("TerminatedBySignal"):
            self.ended = self._ending(protocol.EXITED, when, attrs) | {"signal": attrs["TerminatedBySignal"]}
        else:
            reason = f"it is lost: HTCondor did not say how its job {self.id} ended"
            self.ended = self._ending(protocol.LOST, when, attrs) | {"reason": reason}

    def hold(self, when: float, code: int, subcode: int, reason: str) -> None:
        self.hold_code = code
        is_memory = subcode == OVER_MEMORY_SUBCODE or (
            code == _OUT_OF_RESOURCES and subcode != _OVER_DISK_SUBCODE
        )
        if is_memory and self.megabytes and self.started:
            self.ended = self._ending(protocol.OVER_MEMORY, when, {})
        elif code in _OUT_OF_TIME and self.started:
            self.ended = self._ending(protocol.WALL_TIME, when, {}) | {"reason": reason or "HTCondor held it"}
        else:
            message = f"HTCondor held its job {self.id}: {reason or 'it gave no reason'}"
            problem = {"step": _STEPS.get(code, "engine"), "errno": subcode, "message": message}
            self.ended = self._ending(protocol.FAULT, when, {}) | {"problem": problem}

    def _evicted(self, when: float, attrs: dict[str, Any], reason: str) -> Report:
        told = f"HTCondor evicted its job {self.id}" + (f" ({reason})" if reason else "")
        return self._ending(protocol.EVICTED, when, attrs) | {"reason": told}

    def _ending(self, cause: str, when: float, attrs: dict[str, Any]) -> Report:
        spans = _USAGE.findall(attrs.get("RunRemoteUsage", ""))
        seconds = (((int(d) * 24 + int(h)) * 60 + int(m)) * 60 + int(s) for d, h, m, s in spans)
        usage = dict(zip(("user_cpu", "system_cpu"), seconds, strict=False))
        return {"is": "ended", "time": when, "cause": cause, "peak_kb": self.peak_kb, **usage}
