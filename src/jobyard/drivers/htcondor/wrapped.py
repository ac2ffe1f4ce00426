"""The commands, the start script and the orders for a job that needs the runner."""

from __future__ import annotations

import hashlib
import os
import shlex
from typing import Any

from jobyard.config.engines import EngineConfig
from jobyard.model.remaps import escaped
from jobyard.runner.node import layout
from jobyard.runner.sandbox import names
from jobyard.runner.sandbox.plan import Transfer
from jobyard.runner.spawn import Launch
from jobyard.runner.travel import RETURNED

from ..bundle import runner_bundle
from ..contract import Shipment, Task
from ..depot import Depot, publish
from ..script import batch_script, orders_of, python_choice
from .attributes import expression
from .native import remaps
from .routes import Route, brings_program
from .submit_file import Settings, fits_a_line, quoted_words

_WIND_UP_SECONDS = 30
_LONGEST_WISH_SECONDS = 5.0
_BOOT = (
    "import os, sys; sys.path.append(os.path.abspath(sys.argv[1])); "
    "from jobyard.runner.travel.main import main; main()"
)


def wrapped_settings(route: Route, ad: dict[str, Any], launch: Launch) -> Settings:
    plan = (launch["sandbox"] or {}).get("checkpointing") or {}
    seconds = plan.get("grace", 0) + 2 * launch["grace"] + _WIND_UP_SECONDS
    settings = {"job_max_vacate_time": str(round(seconds))}
    if route is Route.SHARED:
        return settings | {"initialdir": "/", "should_transfer_files": "NO", "transfer_executable": "false"}
    transfer = _transfer_of(ad, launch)
    settings |= {
        "initialdir": launch["directory"],
        "should_transfer_files": "YES",
        "transfer_executable": "true",
        "transfer_output_files": f"{RETURNED}/",
        "want_io_proxy": "true",
        **remaps(ad),
    }
    if transfer["inputs"]:
        settings["transfer_input_files"] = ",".join(transfer["inputs"])
    if (
        transfer["keeps_paths"] and transfer["inputs"]
    ):  # which keeps the outputs' directory in their names too
        pairs = [f"{RETURNED}/{escaped(name)}={escaped(to)}" for name, to in transfer["remaps"].items()]
        settings["transfer_output_remaps"] = expression(";".join([*pairs, f"{RETURNED}=."]))
        settings["preserve_relative_paths"] = "true"
    if not all(fits_a_line(launch[name] or "") for name in ("program", "stdin", "stdout", "stderr")):
        raise ValueError("HTCondor cannot reach a file that has a line break in its name")
    if not fits_a_line(launch["directory"], is_bare=True):
        raise ValueError(f"HTCondor cannot be given the directory {launch['directory']!r}")
    return settings


def start_settings(config: EngineConfig, depot: Depot, route: Route, token: str, index: int) -> Settings:
    folder = depot.folder(token)
    if route is Route.SHARED:
        return {"executable": f"{folder}/start", "arguments": quoted_words([str(index)])}
    return {
        "executable": _travelling_path(config, depot),
        "arguments": quoted_words([folder, str(index)]),
        "error": f"{folder}/{layout.LOG}",
    }


def start_script(config: EngineConfig, depot: Depot, route: Route, token: str) -> str:
    # HTCondor gives a job no PATH. What the shell makes up for itself is not passed on.
    if route is Route.SHARED:
        first, rest = batch_script(config, depot, token, "$1").split("\n", 1)
        return f"{first}\nexport PATH\n{rest}"
    words = shlex.join(["-I", "-S", "-X", "utf8", "-c", _BOOT])
    lines = ["#!/bin/bash -l", "export PATH", config.setup] if config.setup else ["#!/bin/sh", "export PATH"]
    lines.insert(1, f"mkdir {RETURNED}")  # or a runner that fails is held for the lack of it
    return "\n".join([*lines, python_choice(config), f'exec "$python" {words} "$0" "$@"', ""])


def _travelling_path(config: EngineConfig, depot: Depot) -> str:
    script = os.fsencode(start_script(config, depot, Route.TRAVELLING, ""))
    return f"{depot.path}/runner-{runner_bundle().digest}-{hashlib.sha256(script).hexdigest()[:8]}.sh"


def stock(config: EngineConfig, depot: Depot, route: Route, shipment: Shipment) -> None:
    """HTCondor has no command that signals a job, so the node looks for wishes."""
    pause = {"wish_seconds": min(config.poll_interval, _LONGEST_WISH_SECONDS)}
    tasks = [task._replace(launch=_launch_of(route, task) | pause) for task in shipment.tasks]
    depot.stock(shipment.token, orders_of(Shipment(shipment.token, shipment.label, shipment.request, tasks)))
    script = os.fsencode(start_script(config, depot, route, shipment.token))
    if route is Route.SHARED:
        publish(f"{depot.folder(shipment.token)}/start", script, 0o700)
    elif not os.path.exists(path := _travelling_path(config, depot)):
        publish(path, script + runner_bundle().content(), 0o700)  # a zip is read from its end


def _launch_of(route: Route, task: Task) -> Launch:
    if route is Route.SHARED:
        return task.launch
    plan = task.launch["sandbox"] or {"job": "", "command": task.ad["Cmd"], "container": None}
    transfer = _transfer_of(task.ad, task.launch)
    return {**task.launch, "sandbox": {"checkpointing": None, **plan, "transfer": transfer}}


def _transfer_of(ad: dict[str, Any], launch: Launch) -> Transfer:
    """A job that would have run in its own directory gets a sandbox too."""
    plan = launch["sandbox"] or {}
    listed = ad.get("TransferOutput")
    transfer: Transfer = plan.get("transfer") or Transfer(
        inputs=launch["inputs"],
        copies_program=False,
        stdin=None,
        outputs=None if listed is None else [name.strip() for name in listed.split(",") if name.strip()],
        remaps={},
        keeps_paths=ad.get("PreserveRelativePaths") is True,
        also_by_path=False,
        success_code=code if isinstance(code := ad.get("JobSuccessExitCode"), int) else 0,
        only_on_success=ad.get("WhenToTransferOutput", "").upper() == "ON_SUCCESS",
        keeps_on_eviction=False,
        has_kept_files=False,
        patience=60.0,
    )
    image = (plan.get("container") or {}).get("image", "")
    is_file = image and not names.scheme_of(image) and not image.startswith("/cvmfs/")
    inputs = [*transfer["inputs"], *([image] if is_file and ad.get("TransferContainer") is not False else [])]
    if names.scheme_of(launch["stdin"]):
        inputs.append(launch["stdin"])
    return {
        **transfer,
        "inputs": inputs,
        "copies_program": brings_program(ad),
        "stdin": None if launch["stdin"] == os.devnull else launch["stdin"],
    }
