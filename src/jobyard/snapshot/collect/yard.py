"""What is collected of jobyard itself. Nothing here starts a manager, or changes the yard."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import platform
import sys
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from jobyard import __version__
from jobyard.client.transport import NoAnswerError
from jobyard.config import load_config
from jobyard.engines.local.detect import detect_machine
from jobyard.errors import JobyardError
from jobyard.host import user_name
from jobyard.model.exports import as_prometheus
from jobyard.runner import protocol
from jobyard.runner.system import lock_holder
from jobyard.store.schema import MIGRATIONS
from jobyard.yard import Yard

from .. import yard_layout as layout
from . import yard_state
from .table import Command, Context, CorePlace, File, Gathered, Later, Made, Plan, Review, Row, Skipped
from .yard_secrets import config_without_secrets, without_secrets
from .yard_state import ask

_ANSWER_SECONDS = 5.0
_DOCTOR_SECONDS = 35
_LIBRARIES = ("apsw", "psutil", "starlette", "uvicorn")
_ARTICLES = {"warning": "a warning", "error": "an error"}
_LISTED_OF_THE_YARD = ("slots", "daemons")  # a pool's collector may hang


def plan(context: Context) -> Plan | None:
    yard = Yard()
    if not any(map(os.path.lexists, (yard.store, yard.shared_marker, yard.config, yard.start_lock))):
        return None
    is_outsider = yard.is_shared and os.geteuid() != 0
    doctor = (sys.executable, "-P", "-m", "jobyard", "doctor", "--json")
    rows: list[Row] = [
        Later(layout.LISTS, lambda: _from_the_manager(yard, context, is_outsider)),
        Command(layout.DOCTOR, doctor, _DOCTOR_SECONDS, {"JOBYARD_HOME": yard.home}, good_codes=(0, 3)),
    ]
    if is_outsider:
        reason = "only root may read it in a shared yard"
        return Plan([*rows, *(Skipped(path, reason) for path in (layout.CONFIG, layout.LOGS))], _review)
    rows += [*_state(yard), *_config(yard), *_logs(yard)]
    cores = [CorePlace(Path(yard.home))]
    return Plan(rows, _review, cores, disks=[Path(yard.home)], secrets=_secret_files(yard))


def _json(value: Callable[[], Any]) -> Callable[[Path], object]:
    return lambda target: target.write_bytes(without_secrets(json.dumps(value(), indent=1).encode() + b"\n"))


def _state(yard: Yard) -> Iterator[Row]:
    if os.path.lexists(yard.store):
        yield Made(layout.STATE, functools.partial(yard_state.from_store, yard))
    else:
        yield Skipped(layout.STATE, "the yard has no store", "absent")


def _config(yard: Yard) -> Iterator[Row]:
    if os.path.lexists(yard.config):
        yield Made(
            layout.CONFIG, lambda target: target.write_text(config_without_secrets(yard.config), "utf-8")
        )
    else:
        yield Skipped(layout.CONFIG, "the yard has none, and needs none", "absent")


def _logs(yard: Yard) -> Iterator[Row]:
    for path in (yard.log, f"{yard.log}.1", f"{yard.home}/launcher.log"):
        yield File(f"{layout.LOGS}/{os.path.basename(path)}", Path(path), optional=True)


def _secret_files(yard: Yard) -> list[Path]:
    try:
        sinks = load_config(yard.config).sinks
    except JobyardError:
        return []
    secrets = (value for sink in sinks for value in vars(sink).values())
    return [Path(path) for value in secrets if (path := getattr(value, "file", None))]


def _from_the_manager(yard: Yard, context: Context, is_outsider: bool) -> Iterator[Row]:
    status, absence = None, ""
    try:
        status = ask(yard, "/status", _ANSWER_SECONDS)[0]
    except NoAnswerError:
        absence = f"the manager did not answer in {_ANSWER_SECONDS:g} seconds"
        context.report(f"{absence}; it may be frozen")
    except JobyardError as error:
        absence = str(error).partition("\n")[0]
    yield Made(layout.FACTS, _json(lambda: _facts(yard, status, absence)))
    if status or not is_outsider:
        yield Made(layout.MACHINE, _json(lambda: _machine(yard, status, is_outsider)))
    if status is None:
        # A private yard's manager is started on demand, so that none runs is no gap.
        is_gap = yard.is_shared or "not running" not in absence
        for path in (layout.LISTS, layout.METRICS, *[layout.STATE] * is_outsider):
            yield Skipped(path, absence, "skipped" if is_gap else "absent")
        return
    if status["standstill"]:
        context.report("no job can start: " + status["standstill"])
    if is_outsider:
        yield Made(layout.STATE, functools.partial(yard_state.from_api, yard))
    for name in layout.LISTED:
        path = f"/{name}" + "?source=yard" * (name in _LISTED_OF_THE_YARD)
        yield Made(f"{layout.LISTS}/{name}.json", _json(functools.partial(_answer, yard, path)))
    yield Made(
        layout.METRICS, lambda target: target.write_text(as_prometheus(_answer(yard, "/metrics?format=json")))
    )


def _answer(yard: Yard, path: str) -> Any:
    return ask(yard, path)[0]


def _facts(yard: Yard, status: dict[str, Any] | None, absence: str) -> dict[str, Any]:
    versions = {"jobyard": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = ".".join(metadata.version(name).split(".")[:3])  # four look like an address
    keeper = None
    with contextlib.suppress(OSError):
        keeper = None if yard.is_shared else lock_holder(os.path.join(yard.keeper, protocol.LOCK))
    return {
        "versions": versions,
        "store_format": len(MIGRATIONS),
        "interpreter": sys.executable,
        "package": str(Path(__file__).parents[2]),
        "home": yard.home,
        "shared": yard.is_shared,
        "user": user_name(),
        "host": yard.read_owner().get("host") or os.uname().nodename,
        "manager": status and {name: status[name] for name in ("version", "pid", "started")},
        "keeper": keeper,
        "standstill": status["standstill"] if status else absence,
    }


def _machine(yard: Yard, status: dict[str, Any] | None, is_outsider: bool) -> dict[str, Any]:
    """The fields of `model.machine.Machine`. The manager may see other GPUs than this process does."""
    found: dict[str, Any] = {}
    with contextlib.suppress(*([JobyardError] if status else [])):
        if not is_outsider:
            found = dataclasses.asdict(detect_machine(load_config(yard.config), yard.home))
    if status:
        seen = status["machine"]
        cards = {card: found.get("gpus", {}).get(card, {}) for card in seen["gpus"]}
        found |= {"cpus": seen["cpus"], "megabytes": seen["memory"], "gpus": cards, "ad": seen["ad"]}
    return found


def _read(gathered: Gathered, path: str) -> Any:
    try:
        return json.loads((gathered.folder / path).read_bytes())
    except (OSError, ValueError):
        return None


def _review(gathered: Gathered) -> Review:
    """Findings are only named, since their words may hold names that cannot be cleaned out of a summary."""
    about = _read(gathered, f"{layout.STATE}/{layout.ABOUT}")
    problems = list(about["gaps"]) if about else []
    for finding in _read(gathered, layout.DOCTOR) or []:
        if finding["level"] != "ok":
            problems.append(
                f"`doctor` has {_ARTICLES[finding['level']]} about {finding['check']}; see {layout.DOCTOR}"
            )
    counts = about and {state: count for state, count in about["counts"].items() if count}
    facts = _read(gathered, layout.FACTS)
    waiting = sum(counts.get(state, 0) for state in ("idle", "running")) if counts else 0
    if facts and "not running" in (facts["standstill"] or "") and (waiting or facts["shared"]):
        problems.append("the manager is not running" + ", and jobs wait for it" * bool(waiting))
    return Review(counts, list(dict.fromkeys(problems)))
