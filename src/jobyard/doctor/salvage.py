"""Replaces a damaged store with one that has all that could be read."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import time
from collections.abc import Iterator

from jobyard.client import launcher
from jobyard.errors import JobyardError, UnavailableError
from jobyard.manager.highwater import HighWater, read_high_water
from jobyard.runner import system
from jobyard.store.database import DiskFullError
from jobyard.store.integrity import find_damage
from jobyard.store.salvage import Draft
from jobyard.units import MEGABYTE
from jobyard.yard import Yard

from .rebuild import rebuild
from .report import SalvageReport
from .swap import Swap

_LOCK_SECONDS = 20.0


def salvage(yard: Yard) -> SalvageReport:
    """Running jobs go on. A manager that was running is started again."""
    nothing_to_do: SalvageReport = {
        "store": yard.store,
        "damage": None,
        "kept_in": None,
        "losses": None,
        "warnings": [],
    }
    if yard.is_shared and os.geteuid() != 0:
        raise UnavailableError(f"only root can salvage the shared yard {yard.home}\n  ask an admin")
    yard.check_host()
    if not _damage(yard):
        return nothing_to_do
    with launcher.one_at_a_time(yard):
        if not (damage := _damage(yard)):  # another salvage had the lock
            return nothing_to_do
        with _without_manager(yard) as was_running:
            report = _replace_store(yard, damage)
    if was_running:
        try:
            launcher.start(yard, report["warnings"].append)
        except JobyardError as error:
            report["warnings"].append(f"the manager did not start again: {error}")
    return report


def _damage(yard: Yard) -> str | None:
    if any(swap.is_half_done for swap in Swap.interrupted(yard)):
        return "a salvage of it was interrupted"
    return find_damage(yard.store, read_high_water(yard))


@contextlib.contextmanager
def _without_manager(yard: Yard) -> Iterator[bool]:
    """Yields whether there was one. Holding its lock also keeps out `daemon run`."""
    pid = launcher.status(yard)["pid"]
    if process := system.identify(pid) if pid and pid > 0 else None:
        # Asked to stop, it would copy its log into the damaged store and then empty the log.
        system.send_signal(process, signal.SIGSTOP)
        parent = system.lock_holder(yard.launcher_lock)  # which would start another
        for doomed in filter(None, (system.identify(parent) if parent else None, process)):
            system.send_signal(doomed, signal.SIGKILL)
    deadline = time.monotonic() + _LOCK_SECONDS
    with open(yard.lock, "a") as lock:
        while True:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except (BlockingIOError, PermissionError):
                if time.monotonic() > deadline:
                    raise UnavailableError(
                        f"a manager still holds {yard.lock}\n  stop it, and salvage again"
                    ) from None
                time.sleep(0.01)
        yield process is not None


def _replace_store(yard: Yard, damage: str) -> SalvageReport:
    try:
        for swap in Swap.interrupted(yard):
            if swap.is_half_done:
                return swap.finish()
            swap.abandon()
        swap = Swap.begin(yard)
        try:
            _prepare_and_commit(yard, swap, damage)
        finally:
            swap.abandon()
        return swap.finish()
    except (OSError, DiskFullError) as error:
        cause = error.strerror if isinstance(error, OSError) else "the disk is full, over quota or failing"
        files = [path for path in (yard.store, yard.store + "-wal") if os.path.exists(path)]
        needed = sum(map(os.path.getsize, files)) // MEGABYTE + 1
        raise UnavailableError(
            f"cannot write a new store in {yard.home}: {cause}\n"
            f"  the damaged one is as it was; make room for about {needed} MB, and salvage again"
        ) from None


def _prepare_and_commit(yard: Yard, swap: Swap, damage: str) -> None:
    with Draft.at(str(swap.draft), yard.output) as draft:
        losses = rebuild(yard, draft)
        last_cluster = draft.ledger.meta("last_cluster")
    if not read_high_water(yard):
        # It is this note that keeps a manager from making an empty store while there is none.
        HighWater(yard).raise_to(last_cluster)
    report: SalvageReport = {
        "store": yard.store,
        "damage": damage,
        "kept_in": str(swap.directory),
        "losses": losses,
        "warnings": [],
    }
    swap.commit(report)
