"""Runs every check. Only the trial of an engine starts or changes anything."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from jobyard.client.results import Finding
from jobyard.config import load_config
from jobyard.errors import JobyardError
from jobyard.manager.highwater import read_high_water
from jobyard.store.integrity import find_damage
from jobyard.yard import Yard

from .clusters import check_engines, try_engine
from .directory import check_directory, check_space
from .findings import error, ok, split_advice, warning
from .machine import check_machine
from .processes import check_keeper, check_logout, check_manager
from .readers import check_readers
from .swap import Swap

if TYPE_CHECKING:
    from jobyard.client.client import Client

_ONLY_FOR_ROOT = ("store", "logout", "config")


def examine(yard: Yard, engine: str | None = None, client: Client | None = None) -> list[Finding]:
    yard.look_again()
    checks: dict[str, Callable[[Yard], Iterator[Finding]]] = {
        "directory": check_directory,
        "space": check_space,
        "host": _check_host,
    }
    # Another host's locks and shared memory cannot be seen from here, so its store would look damaged.
    if yard.other_host() is None:
        checks |= {"store": _check_store, "manager": check_manager, "keeper": check_keeper}
        checks["events"] = check_readers
    checks |= {"logout": check_logout, "config": _check_config}
    if engine and client:
        config = None if yard.is_shared else load_config(yard.config).engine(engine)
        checks["engines"] = lambda _: try_engine(client, engine, config)
    if yard.is_shared and os.geteuid() != 0:
        checks = {name: check for name, check in checks.items() if name not in _ONLY_FOR_ROOT}
    findings: list[Finding] = []
    for name, check in checks.items():
        try:
            findings += check(yard)
        except JobyardError as problem:
            findings.append(
                error(name, *split_advice(problem, "correct that, and run `jobyard doctor` again"))
            )
        except OSError as problem:
            cause = f"cannot examine {problem.filename or yard.home}: {problem.strerror}"
            findings.append(error(name, cause, "check its owner, its mode and its disk"))
    return findings


def _check_host(yard: Yard) -> Iterator[Finding]:
    yard.check_host()
    yield ok("host", "no other host is using the yard")


def _check_store(yard: Yard) -> Iterator[Finding]:
    if any(swap.is_half_done for swap in Swap.interrupted(yard)):
        message = f"a salvage of the store {yard.store} was interrupted"
        yield error("store", message, "run `jobyard doctor --salvage` to finish it")
    elif damage := find_damage(yard.store, read_high_water(yard)):
        remedy = "run `jobyard doctor --salvage`: it saves what can be read, and keeps the damaged files"
        yield error("store", f"the store {yard.store} is damaged: {damage}", remedy)
    elif os.path.exists(yard.store):
        files = [path for path in (yard.store + end for end in ("", "-wal", "-shm")) if os.path.exists(path)]
        for path in (unwritable := [path for path in files if not os.access(path, os.W_OK)]):
            yield error("store", f"{path} cannot be written to", "make it yours, with mode 600")
        if not unwritable:
            yield ok("store", f"{yard.store} is sound")
    else:
        yield ok("store", "there is none yet")


def _is_closed_to_manager(yard: Yard) -> bool:
    if not (yard.is_shared and os.path.exists(yard.config)):
        return False
    status = os.stat(yard.config)
    is_its_group = status.st_gid == os.stat(yard.state).st_gid
    return not status.st_mode & (stat.S_IRGRP if is_its_group else stat.S_IROTH)


def _check_config(yard: Yard) -> Iterator[Finding]:
    config = load_config(yard.config)
    for text in config.warnings:
        yield warning("config", *split_advice(text, "correct it, or take it out"))
    if _is_closed_to_manager(yard):
        remedy = "run `jobyard daemon restart`, which lets the manager's group read it"
        yield error("config", f"the manager cannot read {yard.config}", remedy)
    elif not config.warnings:
        exists = os.path.exists(yard.config)
        yield ok("config", f"{yard.config} is valid" if exists else "no config.toml, and none is needed")
    yield from check_machine(config)
    yield from check_engines(config)
