"""Asks `nvidia-smi` which GPUs there are and who is using them.

It is run as a program, with a deadline, because a call into a wedged driver never returns.
"""

from __future__ import annotations

import contextlib
import logging
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from jobyard.runner import system

log = logging.getLogger(__name__)

_DEADLINE_SECONDS = 15
_FRESH_SECONDS = 1.0

Cards = dict[str, dict[str, Any]]


def _ask(*arguments: str) -> str | None:
    """None if there is no answer."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return None
    try:
        return subprocess.check_output(
            [program, *arguments],
            stderr=subprocess.DEVNULL,
            text=True,
            errors="replace",
            timeout=_DEADLINE_SECONDS,
        )
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("nvidia-smi gave no answer: %s", error)
        return None


def _query(option: str, fields: str) -> list[list[str]] | None:
    answer = _ask(f"{option}={fields}", "--format=csv,noheader,nounits")
    if answer is None:
        return None
    rows = [[cell.strip() for cell in line.split(",")] for line in answer.splitlines()]
    return [row for row in rows if len(row) == fields.count(",") + 1]


def installed_cards() -> Cards:
    cards: Cards = {}
    for index, uuid in _query("--query-gpu", "index,uuid") or []:
        cards[index] = {"Id": index, "Index": index, "DeviceUuid": uuid}
    # Asked apart, because older drivers refuse a whole query for one field that they do not know.
    for fields, names in (
        ("name,memory.total", ("DeviceName", "GlobalMemoryMb")),
        ("compute_cap", ("Capability",)),
    ):
        for index, *values in (cards and _query("--query-gpu", "index," + fields)) or []:
            for name, value in zip(names, values, strict=True):
                with contextlib.suppress(ValueError, KeyError):  # such as "[N/A]"
                    cards[index][name] = {"GlobalMemoryMb": int, "Capability": float}.get(name, str)(value)
    if cards and (cuda := re.search(r"CUDA Version\s*:\s*(\d+)\.(\d+)", _ask() or "")):
        major, minor = map(int, cuda.groups())
        for card in cards.values():
            card.update(DriverVersion=major + minor / 10, MaxSupportedVersion=major * 1000 + minor * 10)
    return cards


def choose_cards(configured: tuple[str, ...] | None, inherited: str | None) -> Cards:
    """The cards that both config.toml and CUDA_VISIBLE_DEVICES allow, in the order that they give."""
    if configured == ():
        return {}
    installed = installed_cards()

    def describe(card: str) -> dict[str, Any] | None:
        by_uuid = (
            c for c in installed.values() if card.startswith("GPU-") and c["DeviceUuid"].startswith(card)
        )
        return installed.get(card) or next(by_uuid, None)

    def identity(card: str) -> str:
        return str((describe(card) or {"Id": card})["Id"])

    chosen = list(installed) if configured is None else list(configured)
    if inherited is not None:
        visible = []
        for card in map(str.strip, inherited.split(",")):
            # CUDA itself stops at the first entry that names no card, such as -1.
            if not (describe(card) or card.startswith("MIG-") or (not installed and _looks_like_card(card))):
                break
            visible.append(card)
        chosen = (
            visible
            if configured is None
            else [c for c in configured if identity(c) in map(identity, visible)]
        )
    distinct = {identity(card): card for card in chosen}
    return {card: {**(describe(card) or {}), "Id": card} for card in distinct.values()}


def _looks_like_card(name: str) -> bool:
    return name.isdigit() or name.startswith("GPU-")


class GpuUsers(NamedTuple):
    foreign: frozenset[str] = frozenset()
    """Cards in use by a process from outside the queue."""
    unclear: frozenset[str] = frozenset()
    """Cards in use by a process that cannot be seen from here, as in a container."""


class GpuWatch:
    """Looks at who uses the cards, on request and in the background."""

    def __init__(self, is_ours: Callable[[int], bool], on_news: Callable[[], None]) -> None:
        self.users = GpuUsers()
        self._is_ours = is_ours
        self._on_news = on_news
        self._fresh_until = 0.0
        self._looking = False

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() < self._fresh_until

    def refresh(self, cards: Cards) -> None:
        if not self._looking:
            self._looking = True
            threading.Thread(target=self._look, args=(cards,), daemon=True).start()

    def _look(self, cards: Cards) -> None:
        by_uuid = {card["DeviceUuid"]: name for name, card in cards.items() if "DeviceUuid" in card}
        rows = _query("--query-compute-apps", "gpu_uuid,pid") if by_uuid else []
        if rows is not None:
            foreign, unclear = set(), set()
            for uuid, pid in rows:
                if uuid not in by_uuid:
                    continue
                if not pid.isdigit() or system.identify(int(pid)) is None:
                    unclear.add(by_uuid[uuid])
                elif not self._is_ours(system.tag_of(int(pid)) or 0):
                    foreign.add(by_uuid[uuid])
            self.users = GpuUsers(frozenset(foreign), frozenset(unclear))
        self._fresh_until = time.monotonic() + _FRESH_SECONDS
        self._looking = False
        self._on_news()
