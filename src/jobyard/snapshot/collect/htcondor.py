"""HTCondor: its commands' views, its settings, the schedd's own files and the daemons' logs."""

from __future__ import annotations

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from .daemons import FROZEN, batch_processes, rotated
from .htcondor_settings import Settings, find_settings
from .redaction import without_secrets
from .table import LOG_LIMIT, Command, Context, CorePlace, File, Gathered, Plan, Review, Row

QUEUE = "htcondor/condor_q_long.out"
QUEUE_LOG = "htcondor/spool/job_queue.log"
POOL = "htcondor/condor_status_any.out"
BACKLOG = 10_000

_ANYWHERE = {
    "condor_version": "condor_version",
    "condor_config_val_summary": "condor_config_val -summary",
    "condor_config_val_dump": "condor_config_val -dump",
    "condor_config_val_expanded": "condor_config_val -dump -expand",
    "condor_status": "condor_status -wide",
    "condor_status_long": "condor_status -long",
    "condor_status_any": "condor_status -any -wide",
    "condor_status_submitters": "condor_status -submitters -wide",
    "condor_status_submitters_long": "condor_status -submitters -long",
    "condor_status_schedd_long": "condor_status -schedd -long",
    "condor_status_master_long": "condor_status -master -long",
    "condor_status_negotiator_long": "condor_status -negotiator -long",
    "condor_status_collector_long": "condor_status -collector -long",
    "condor_userprio": "condor_userprio -all -allusers",
    "condor_userprio_long": "condor_userprio -long",
}
_WITH_A_SCHEDD = {
    "condor_q": "condor_q -allusers -nobatch -wide",
    "condor_q_long": "condor_q -allusers -long",
    "condor_q_run": "condor_q -allusers -nobatch -run -wide",
    "condor_q_hold": "condor_q -allusers -nobatch -hold -wide",
    "condor_q_analyze": "condor_q -allusers -better-analyze -constraint JobStatus==1 -limit 20",
    "condor_history": "condor_history -wide -scanlimit 100000 -constraint EnteredCurrentStatus>={since}",
    "condor_history_long": "condor_history -long -scanlimit 100000 -constraint EnteredCurrentStatus>={since}",
}
_RECORDS = {
    "JOB_EPOCH_HISTORY": "htcondor/spool/epoch_history",
    "STARTD_HISTORY": "htcondor/log/startd_history",
    "FILE_TRANSFER_STATS_LOG": "htcondor/log/transfer_history",
    "EVENT_LOG": "htcondor/event_log/EventLog",
}
_LOG_NAMES = {
    "MASTER": "MasterLog",
    "COLLECTOR": "CollectorLog",
    "NEGOTIATOR": "NegotiatorLog",
    "NEGOTIATOR_MATCH": "MatchLog",
    "SCHEDD": "SchedLog",
    "SHADOW": "ShadowLog",
    "STARTD": "StartLog",
    "STARTER": "StarterLog",
    "PROCD": "ProcLog",
    "SHARED_PORT": "SharedPortLog",
}
_SECRET_PLACE = re.compile(
    r"SEC_\w*(?:PASSWORD|TOKEN|CREDENTIAL)\w*_(?:DIRECTORY\w*|FILE)|\w+_(?:KEYFILE|KEYTAB|SECRET_FILE)"
)
_STATES = {"1": "idle", "2": "running", "3": "removed", "4": "completed", "5": "held"}
_STATES |= {"6": "transferring output", "7": "suspended"}


def plan(context: Context) -> Plan | None:
    settings = find_settings(context)
    if settings is None:
        return None
    if settings.complaint:
        context.report(f"HTCondor's settings were read from its files: {settings.complaint}")
    logs = partial(_log_of, settings)
    hosts = settings.words("COLLECTOR_HOST") + settings.words("FULL_HOSTNAME")
    secrets = [
        word for name in filter(_SECRET_PLACE.fullmatch, settings.values) for word in settings.words(name)
    ]
    return Plan(
        rows=[*_commands(settings, context), *_files(settings, context)],
        review=partial(_review, settings, _daemon_problems(settings)),
        cores=[CorePlace(place, logs) for place in _paths(settings, "LOG", "SPOOL")],
        programs=_paths(settings, "SBIN", "LIBEXEC", "BIN"),
        disks=_paths(settings, "LOG", "SPOOL", "EXECUTE"),
        hosts=[host[0] for word in hosts if (host := re.match(r"[\w.-]+(?=[:?]|$)", word))],
        secrets=[Path(word) for word in secrets if word.startswith("/")],
        redact=without_secrets,
    )


def _paths(settings: Settings, *names: str) -> list[Path]:
    return list(dict.fromkeys(filter(None, map(settings.path, names))))


def _daemons(settings: Settings) -> list[str]:
    return [word.upper() for word in settings.words("DAEMON_LIST")]


def _has_schedd(settings: Settings) -> bool:
    return "SCHEDD" in _daemons(settings) or bool(settings.values.get("SCHEDD_HOST") or settings.complaint)


def _commands(settings: Settings, context: Context) -> Iterator[Row]:
    # The look-alikes may come first on PATH, but condor_config_val is always HTCondor's own.
    tool = shutil.which("condor_config_val")
    search = [os.path.dirname(tool)] if tool else [*map(str, _paths(settings, "BIN")), *os.get_exec_path()]
    for name, line in (_ANYWHERE | (_WITH_A_SCHEDD if _has_schedd(settings) else {})).items():
        program, *words = line.format(since=int(context.since)).split()
        found = shutil.which(program, path=os.pathsep.join(search)) or program
        yield Command(f"htcondor/{name}.out", [found, *words])


def _files(settings: Settings, context: Context) -> Iterator[Row]:
    for number, file in enumerate(settings.files):  # numbered, since a later one overrides an earlier
        yield File(f"htcondor/config/{number:02}_{file.name}", file)
    if queue_log := settings.path("JOB_QUEUE_LOG"):
        yield File(QUEUE_LOG, queue_log, LOG_LIMIT, optional="SCHEDD" not in _daemons(settings))
    if history := settings.path("HISTORY"):
        yield from rotated({"htcondor/spool/history": history}, context.since, latest_always=True)
    records = {place: path for name, place in _RECORDS.items() if (path := settings.path(name))}
    logs = {f"htcondor/log/{log.name}": log for name in _LOG_NAMES if (log := _log(settings, name))}
    for directory in _paths(settings, "LOG"):
        logs |= {"htcondor/log/*Log": directory / "*Log"}
        logs |= {
            f"htcondor/log/{name}": directory / name for name in ("ScheddRestartReport", "KernelTuning.log")
        }
    yield from rotated(records | logs, context.since)


def _log(settings: Settings, daemon: str) -> Path | None:
    directory = settings.path("LOG")
    usual = directory / _LOG_NAMES[daemon] if directory and daemon in _LOG_NAMES else None
    return settings.path(f"{daemon}_LOG") or usual


def _log_of(settings: Settings, program: str, crashed_at: float) -> Iterable[Row]:
    """Logs rotate by size, so the crash can be in any that was written to after it."""
    log = _log(settings, program.removeprefix("condor_").upper())
    return rotated({f"htcondor/log/{log.name}": log}, crashed_at - 86_400) if log else ()


def _daemon_problems(settings: Settings) -> list[str]:
    """A daemon works in its LOG directory, which tells one pool's from another's."""
    directory = os.path.realpath(settings.path("LOG") or "/")
    states = {}
    for process in batch_processes():
        with suppress(psutil.NoSuchProcess):
            with suppress(psutil.AccessDenied):
                if process.cwd() != directory:
                    continue
            states[process.pid] = (process.name(), process.status())
    problems = [
        f"{name} (pid {pid}) is stopped by a signal or a debugger"
        for pid, (name, state) in states.items()
        if state in FROZEN and name.startswith("condor_")
    ]
    running = {name[:15] for name, _ in states.values()}
    programs = dict.fromkeys(path.name for name in _daemons(settings) if (path := settings.path(name)))
    return problems + [f"{name} is not running" for name in programs if name[:15] not in running]


def _review(settings: Settings, daemon_problems: list[str], gathered: Gathered) -> Review:
    problems = list(daemon_problems)
    for path, daemon in (
        (POOL, "collector"),
        (QUEUE, "schedd"),
        ("htcondor/condor_userprio.out", "negotiator"),
    ):
        entry = gathered.entries.get(path)
        if entry and entry.status in ("failed", "timed-out") and not settings.complaint:
            how = "does not answer" if entry.status == "timed-out" else "is down, or refuses this user"
            problems.append(f"the {daemon} {how}")
    if gathered.ok(QUEUE):
        states = [line[12:].strip() for line in gathered.lines(QUEUE) if line.startswith("JobStatus = ")]
    elif gathered.ok(QUEUE_LOG):
        states = _logged_states(gathered.lines(QUEUE_LOG))
    else:
        return Review(None, problems)
    counts = Counter(_STATES.get(state, "unknown") for state in states)
    if (finished := counts["completed"] + counts["removed"]) >= BACKLOG:
        problems.append(f"{finished:,} finished jobs are still in the queue")
    return Review(counts, problems)


def _logged_states(lines: Iterable[str]) -> list[str]:
    """Each job's JobStatus, which is its cluster's unless it has its own."""
    states: dict[tuple[int, int], str] = {}
    record = re.compile(r"(10[12]) (\d{1,12})\.(-?\d{1,12})\s|103 (\d{1,12})\.(-?\d{1,12}) JobStatus (\d+)")
    for found in filter(None, map(record.match, lines)):
        key = (int(found[2] or found[4]), int(found[3] or found[5]))
        if found[1] == "102":
            states.pop(key, None)
        else:
            states[key] = found[6] or ""
    jobs = ((cluster, state) for (cluster, process), state in states.items() if cluster > 0 and process >= 0)
    return [state or states.get((cluster, -1), "") for cluster, state in jobs]
