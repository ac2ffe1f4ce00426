"""Puts a shipment's submit file together."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from typing import Any

from jobyard.config.engines import EngineConfig

from ..contract import Request, Shipment, Task
from ..depot import Depot
from .attributes import common_settings, expression, passed_commands
from .native import is_bare_script, native_settings, through_shell
from .records import note_of
from .routes import Route, brings_program, is_command, route_of
from .spelling import spelt_out
from .submit_file import Settings, render, split_line
from .wrapped import start_settings, wrapped_settings

TOKEN_ATTRIBUTE = "JobyardToken"

# One attempt is one run. A job that HTCondor puts back in its queue matches nothing, and then leaves.
_SPENT = "((NumJobStarts ?: 0) > 0 || (NumHolds ?: 0) > 0)"
# By these the yard would lose sight of a job, or HTCondor would run it twice.
_RESERVED = re.compile(
    r"""(my\.)? ( queue | iterate | include | if | executable | cmd | shell | arg(ument)?s | log | userlog
    | (job)?universe | hold | jobstatus | submit_?event_?(user)?_?notes | on_?exit_?(remove|hold)
    | retry_\w+ | success_exit_code | periodic_?(remove|release) | leave_?(job)?_?in_?queue | max_materialize
    | (materialize_)?max_idle | (job)?max_?retries | checkpoint_exit_code
    | jobyard\w* | process | dollar )""",
    re.I | re.X,
)
# Later jobs of a cluster inherit what condor_submit derives for the first, so only these may differ.
_MAY_DIFFER = re.compile(
    r"MY\..*|initialdir|executable|arguments|environment|input|output|error|priority|rank"
    r"|transfer_\w+_(files|remaps)"
)


def options_of(lines: Iterable[str]) -> list[tuple[str, str]]:
    """Raises ValueError for one that cannot be passed on."""
    options = []
    for line in lines:
        try:
            name, value = split_line(line)
        except ValueError as error:
            raise ValueError(f"the option {line!r} cannot be passed on: {error}") from None
        if _RESERVED.fullmatch(name):
            raise ValueError(f"{name} cannot be passed on, since jobyard could then not follow the job")
        options.append((name, value))
    return options


def _own_settings(config: EngineConfig, task: Task) -> Settings:
    route, ad = route_of(config, task.ad), task.ad
    if route is Route.NATIVE:
        settings = native_settings(config, ad, task.launch)
    else:
        settings = wrapped_settings(route, ad, task.launch)
    account = ad.get("BatchProject") or ad.get("AcctGroup")
    if account and isinstance(account, str) and "account" not in config.translate:
        settings["accounting_group"] = account
    return {"want_graceful_removal": "true", **settings, **common_settings(ad), **passed_commands(ad)}


def make_of(config: EngineConfig, task: Task) -> str:
    """Root's may go spelt out, which is known only when it is sent."""
    tasks = [task, spelt_out(config, task)] if task.ad.get("Owner") == "root" else [task]
    return hashlib.sha256(ascii([_make(config, each) for each in tasks]).encode()).hexdigest()[:16]


def _make(config: EngineConfig, task: Task) -> object:
    settings = _own_settings(config, task)
    render([settings], [])
    fixed = {name: "" if _MAY_DIFFER.fullmatch(name) else value for name, value in settings.items()}
    return route_of(config, task.ad).value, bool(task.launch["seconds"]), sorted(fixed.items())


def submit_file(config: EngineConfig, depot: Depot, shipment: Shipment, log: str, checks: bool) -> str:
    """Raises ValueError. With `checks`, it looks at the disk."""
    route, token, request = route_of(config, shipment.tasks[0].ad), shipment.token, shipment.request
    usual, translated = _requests(config, request)
    if request.seconds and (route is Route.NATIVE or not shipment.tasks[0].launch["seconds"]):
        usual["allowed_execute_duration"] = str(request.seconds)  # a runner keeps a job's own limit
    jobs = []
    for index, task in enumerate(shipment.tasks):
        settings = usual | _own_settings(config, task)
        if route is not Route.NATIVE:
            settings |= start_settings(config, depot, route, token, index)
        jobs.append(settings | {"batch_name": shipment.label, "log": log})
    if checks:
        _refuse_if_none_can_start(shipment.tasks, route)
        if route is Route.NATIVE:
            _start_bare_scripts(shipment.tasks, jobs)
        _stand_in_for_what_is_missing(jobs)
    options = [*translated, *options_of(config.options), *options_of(request.options)]
    wanted = [f"({value})" for name, value in options if _is_requirements(name) and value]
    for job in jobs:
        job["jobyard_requirements"] = job.pop("requirements", "")
    own = ["($(jobyard_requirements))"] if jobs[0]["jobyard_requirements"] else []
    if not own:
        for job in jobs:
            del job["jobyard_requirements"]
    last = [
        ("skip_filechecks", "true"),  # or it would empty outputs, and refuse all jobs for one's input
        *(option for option in options if not _is_requirements(option[0])),
        ("requirements", " && ".join([*own, *wanted, f"!{_SPENT}"])),
        ("periodic_remove", f"JobStatus == 1 && {_SPENT}"),
        ("notification", "never"),
        ("submit_event_user_notes", note_of(token, "$(Process)", route, request.megabytes)),
        (f"MY.{TOKEN_ATTRIBUTE}", f'"{token}"'),
    ]
    return render(jobs, last)


def _is_requirements(name: str) -> bool:
    return name.lower() in ("requirements", "my.requirements")


def _requests(config: EngineConfig, request: Request) -> tuple[Settings, list[tuple[str, str]]]:
    """The usual commands, and the lines that config.toml has in the place of some."""
    asked: dict[str, tuple[Any, str]] = {
        "cpus": (request.cpus, "request_cpus"),
        "memory": (request.megabytes, "request_memory"),
        "gpus": (request.gpus, "request_gpus"),
        "disk": (request.disk_megabytes, "request_disk"),
        "time": (request.seconds, ""),
        "partition": (request.partition, ""),
        "account": (request.account, "accounting_group"),
    }
    usual, translated = {}, []
    for what, (value, command) in asked.items():
        if value and (template := config.translate.get(what)) is not None:
            if not re.fullmatch(r"[\w.@:/+-]+", str(value)):
                raise ValueError(f"its {what}, {value!r}, may have only letters, digits and . @ : / + - _")
            translated += options_of(filter(None, [template.replace("{}", str(value))]))
        elif value and command:
            usual[command] = f"{value}M" if what == "disk" else str(value)
    return usual, translated


def _refuse_if_none_can_start(tasks: list[Task], route: Route) -> None:
    if route is not Route.SHARED and not any(os.path.isdir(task.launch["directory"]) for task in tasks):
        raise ValueError(f"its directory {tasks[0].launch['directory']} does not exist")
    if route is Route.NATIVE and all(_lacks_program(task.ad) for task in tasks):
        raise ValueError(f"its program {tasks[0].ad['Cmd']} does not exist")


def _lacks_program(ad: dict[str, Any]) -> bool:
    return (
        brings_program(ad)
        and "$$(" not in ad["Cmd"]
        and not os.path.isfile(os.path.join(ad["Iwd"], ad["Cmd"]))
    )


def _start_bare_scripts(tasks: list[Task], jobs: list[Settings]) -> None:
    """The jobs of a cluster need the same commands, so all go through the shell if one must."""
    ads = [task.ad for task in tasks]
    if all(map(is_command, ads)) and any(map(is_bare_script, {ad["Cmd"] for ad in ads})):
        for task, job in zip(tasks, jobs, strict=True):
            job |= through_shell(task.ad, task.launch, job["should_transfer_files"])


def _stand_in_for_what_is_missing(jobs: list[Settings]) -> None:
    """condor_submit would refuse them all. This way HTCondor holds only the job that lacks something."""
    for command, attribute, stand_in, exists in (
        ("executable", "MY.Cmd", "/bin/sh", os.path.isfile),
        ("initialdir", "MY.Iwd", "/", os.path.isdir),
    ):
        missing = {
            path
            for path in {job.get(command, "") for job in jobs}
            if path[:1] == "/" and "$$(" not in path and not exists(path)
        }
        for job in jobs if missing else ():
            if command == "initialdir" or job["transfer_executable"] == "true":
                job[attribute] = expression(job[command])
                job[command] = stand_in if job[command] in missing else job[command]
