"""Slurm: its commands' views, its settings, accounting and the daemons' logs."""

from __future__ import annotations

import glob
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from .daemons import FROZEN, rotated
from .redaction import without_secrets
from .table import Command, Context, CorePlace, File, Gathered, Plan, Review, Row, Skipped

QUEUE = "slurm/squeue.out"
BACKLOG = 10_000

# Tables are asked for with bars, since columns would cut names. Text that users write comes last.
_CONTROLLER = {
    "version": "sinfo --version",
    "scontrol_ping": "scontrol ping",
    "scontrol_show_config": "scontrol show config",
    "scontrol_show_job": "scontrol --all --details show job",
    "scontrol_show_node": "scontrol --all --details show node",
    "scontrol_show_partition": "scontrol --all show partition",
    "scontrol_show_reservation": "scontrol show reservation",
    "scontrol_show_licenses": "scontrol show licenses",
    "squeue": "squeue --all --states=all --format=%i|%T|%P|%u|%g|%a|%q|%Q|%V|%S|%M|%l|%D|%C|%m|%N|%r|%j",
    "squeue_steps": "squeue --all --steps --format=%i|%P|%u|%M|%N|%j",
    "sinfo": "sinfo --all --format=%R|%a|%l|%D|%T|%C|%N",
    "sinfo_nodes": "sinfo --all --Node --format=%N|%R|%T|%C|%O|%m|%e|%H|%E",
    "sdiag": "sdiag",
}
_ACCOUNTING = {
    "sacct": "sacct --allusers --parsable2 --starttime={since} --endtime=now --format=JobID,JobIDRaw,User,"
    "Group,Account,Partition,QOS,State,ExitCode,Reason,Submit,Start,End,ElapsedRaw,TimelimitRaw,ReqCPUS,"
    "AllocCPUS,ReqMem,MaxRSS,TotalCPU,NNodes,NodeList,JobName",
    "sacctmgr_config": "sacctmgr show configuration",
    "sacctmgr_cluster": "sacctmgr --parsable2 show cluster",
    "sacctmgr_association": "sacctmgr --parsable2 show association",
    "sacctmgr_user": "sacctmgr --parsable2 show user",
    "sacctmgr_qos": "sacctmgr --parsable2 show qos",
    "sacctmgr_event": "sacctmgr --parsable2 show event start={since} "
    "format=Cluster,NodeName,TimeStart,TimeEnd,State,User,Reason",
    "scontrol_show_assoc_mgr": "scontrol show assoc_mgr",
}
_PRIORITIES = {
    "sprio": "sprio --format=%i|%r|%u|%Y|%A|%F|%J|%P|%Q|%N",
    "sshare": "sshare --all --long --parsable2",
}
_USUAL_DIRECTORIES = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf")
_OWN_FILES = (
    *("slurmdbd.conf", "cgroup.conf", "gres.conf", "topology.conf", "plugstack.conf", "acct_gather.conf"),
    *("job_container.conf", "mpi.conf", "oci.conf", "helpers.conf", "burst_buffer.conf", "job_submit.lua"),
)
_LOGS = {"slurmctld": "slurmctldlogfile", "slurmd": "slurmdlogfile", "slurmdbd": "logfile"}
_LOGS |= {"slurmstepd": "slurmdlogfile", "scheduler": "slurmschedlogfile"}
# The caller's habits would change the views, or hide jobs.
_HABIT = re.compile(r"(?:SQUEUE|SINFO|SACCT|SPRIO|SSHARE|SCONTROL)_\w+|SLURM_(?:TIME_FORMAT|CLUSTERS)")
_SETTING = re.compile(r"(\w+(?:\[\d+\])?)[ \t]*=[ \t]*\"?([^\s\"#]*)")
_FINISHED = ("completed", "cancelled", "failed", "timeout", "node_fail", "out_of_memory", "deadline")
_MOST_FILES = 200
_LONGEST_FILE = 16 << 20


class _Settings:
    """slurm.conf and slurmdbd.conf with what they include, by lower-case name."""

    def __init__(self, main: Path) -> None:
        self.main = main
        self.files: list[Path] = []
        self.values: dict[str, str] = {}
        self.controllers: list[str] = []
        self._read(main)
        self._read(main.parent / "slurmdbd.conf")

    def _read(self, file: Path) -> None:
        if file in self.files or len(self.files) >= _MOST_FILES or not os.path.isfile(file):
            return
        self.files.append(file)
        with suppress(OSError), open(file, errors="surrogateescape") as opened:
            for line in opened.read(_LONGEST_FILE).splitlines():
                if included := re.match(r"\s*include\s+([^\s#]+)", line, re.IGNORECASE):
                    pattern = included[1].replace("%c", self.get("clustername"))
                    for name in sorted(glob.glob(pattern, root_dir=self.main.parent)):
                        self._read(self.main.parent / name)
                elif setting := _SETTING.match(line.strip()):
                    self.values.setdefault(setting[1].lower(), setting[2])
                    if setting[1].lower() in ("slurmctldhost", "controlmachine"):
                        self.controllers.append(setting[2].rstrip(")").rpartition("(")[2])

    def get(self, name: str) -> str:
        return self.values.get(name, "")

    def path(self, name: str, default: str = "") -> Path | None:
        """With `*` for a node's name."""
        value = re.sub("%[nh]", "*", self.get(name) or default)
        return Path(value) if value.startswith("/") and value != os.devnull else None


def plan(context: Context) -> Plan | None:
    main = _find_main_file(context)
    if main is None:
        return None
    settings = _Settings(main)
    spools = [settings.path("statesavelocation"), settings.path("slurmdspooldir", "/var/spool/slurmd")]
    logs = [log.parent for name in _LOGS.values() if (log := settings.path(name))]
    places = list(dict.fromkeys(found for place in logs + spools for found in _matches(place)))
    programs = (shutil.which("slurmd"), shutil.which("scontrol"))
    return Plan(
        rows=[*_commands(settings, context), *_files(settings, context)],
        review=partial(_review, settings, list(_daemon_problems(settings))),
        cores=[CorePlace(place, partial(_log_of, settings)) for place in places],
        programs=[Path(program).parent.with_name("sbin") for program in programs if program],
        disks=places,
        hosts=list(filter(None, [*settings.controllers, settings.get("accountingstoragehost")])),
        secrets=list(_secrets(settings)),
        redact=without_secrets,
    )


def _find_main_file(context: Context) -> Path | None:
    if named := os.environ.get("SLURM_CONF"):
        return Path(named).absolute()
    for directory in _USUAL_DIRECTORIES:
        if os.path.exists(usual := Path(directory, "slurm.conf")):
            return usual
    # A distribution's commands with no file belong to no cluster, and would only search the DNS for one.
    tool = shutil.which("scontrol")
    if tool and (os.path.realpath(tool) != "/usr/bin/scontrol" or "SLURM_CONF_SERVER" in os.environ):
        answer = context.ask([tool, "show", "config"]).stdout
        stated = re.search(r"^SLURM_CONF += (/.*)", answer, re.MULTILINE)
        return Path(stated[1]) if stated else Path(os.path.realpath(tool)).parent.parent / "etc/slurm.conf"
    return None


def _matches(pattern: Path | None) -> list[Path]:
    if pattern is None:
        return []
    escaped = "*".join(map(glob.escape, str(pattern).split("*")))
    return [Path(name) for name in sorted(glob.glob(escaped))]


def _commands(settings: _Settings, context: Context) -> Iterator[Row]:
    since = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(max(context.since, 86_400)))
    habits = [word for name in filter(_HABIT.fullmatch, os.environ) for word in ("-u", name)]
    is_unknown = not settings.values
    has_accounting = is_unknown or "slurmdbd" in settings.get("accountingstoragetype")
    has_priorities = has_accounting and "basic" not in settings.get("prioritytype")
    for table, applies in ((_CONTROLLER, True), (_ACCOUNTING, has_accounting), (_PRIORITIES, has_priorities)):
        for name, line in table.items():
            argv = line.format(since=since).split()
            if applies:
                yield Command(f"slurm/{name}.out", ["env", *habits, *argv] if habits else argv)
            else:
                yield Skipped(f"slurm/{name}.out", "the cluster is not set up to keep this", "absent")


def _files(settings: _Settings, context: Context) -> Iterator[Row]:
    main = settings.main
    yield File("slurm/config/slurm.conf", main)
    yield from (File(f"slurm/config/{name}", main.parent / name, optional=True) for name in _OWN_FILES)
    included = [file for file in settings.files if file != main and file != main.parent / "slurmdbd.conf"]
    for number, file in enumerate(included):
        yield File(f"slurm/config/included/{number:02}_{file.name}", file)
    if "filetxt" in settings.get("jobcomptype") and (completions := settings.path("jobcomploc")):
        yield from rotated({"slurm/jobcomp.txt": completions}, context.since, latest_always=True)
    for daemon, name in _LOGS.items():
        if daemon != "slurmstepd":
            yield from _log(settings, name, context.since)
        if daemon in ("slurmctld", "slurmd") and not settings.path(name):  # it writes to syslog
            argv = [
                "journalctl",
                "--no-pager",
                "--no-hostname",
                "-t",
                daemon,
                f"--since=@{context.since:.0f}",
            ]
            yield Command(f"slurm/log/{daemon}.journal", argv, optional=True)
    if os.path.isdir(munge := Path("/var/log/munge")) and "socket=" not in settings.get("authinfo"):
        yield from rotated({"slurm/log/munged.log": munge / "munged.log"}, context.since)


def _log(settings: _Settings, name: str, since: float) -> Iterator[Row]:
    log = settings.path(name)
    for directory in _matches(log.parent) if log else ():
        assert log
        folder = f"{directory.name}/" if "*" in str(log.parent) else ""
        yield from rotated({f"slurm/log/{folder}{log.name}": directory / log.name}, since)


def _log_of(settings: _Settings, program: str, crashed_at: float) -> Iterable[Row]:
    return _log(settings, _LOGS.get(program, ""), crashed_at - 86_400)


def _secrets(settings: _Settings) -> Iterator[Path]:
    yield Path("/etc/munge")
    yield from (settings.main.parent / name for name in ("munge.key", "slurm.key", "slurm.jwks"))
    yield from map(Path, re.findall(r"(?:jwt_key|jwks)=(/[^,]+)", settings.get("authaltparameters")))
    if state := settings.path("statesavelocation"):
        yield state / "jwt_hs256.key"


def _daemon_problems(settings: _Settings) -> Iterator[str]:
    for daemon, name in (
        ("slurmctld", "slurmctldpidfile"),
        ("slurmd", "slurmdpidfile"),
        ("slurmdbd", "pidfile"),
    ):
        for file in filter(os.path.isfile, _matches(settings.path(name, f"/var/run/{daemon}.pid"))):
            try:
                with open(file, "rb") as opened:
                    pid = int(opened.read(20))
                process = psutil.Process(pid)
                if process.name() != daemon or process.status() == psutil.STATUS_ZOMBIE:
                    raise psutil.NoSuchProcess(pid)
                if process.status() in FROZEN:
                    yield f"{daemon} (pid {pid}) is stopped by a signal or a debugger"
            except psutil.NoSuchProcess:
                yield f"the pid file of {daemon} names pid {pid}, which is not running"
            except (OSError, ValueError, OverflowError, psutil.Error):
                continue


def _review(settings: _Settings, daemon_problems: list[str], gathered: Gathered) -> Review:
    problems = list(daemon_problems)
    for path, daemon in ((QUEUE, "slurmctld"), ("slurm/sacctmgr_cluster.out", "slurmdbd")):
        entry = gathered.entries.get(path)
        if entry and entry.status in ("failed", "timed-out"):
            how = "does not answer" if entry.status == "timed-out" else "is down, or refuses this user"
            problems.append(f"{daemon} {how}")
    nodes = [line.split("|") for line in gathered.lines("slurm/sinfo_nodes.out")]
    unfit = {row[0] for row in nodes if len(row) > 2 and re.match(r"down|drain|fail|inval|.*\*$", row[2])}
    if unfit:
        problems.append(f"nodes that are down, drained or not responding: {len(unfit):,}")
    for line in gathered.lines("slurm/sdiag.out"):
        if (waiting := re.match(r"DBD Agent queue size: (\d+)", line)) and int(waiting[1]) >= 1_000:
            problems.append(f"{int(waiting[1]):,} accounting records wait for slurmdbd")
    if not gathered.ok(QUEUE):
        return Review(None, problems)
    counts = _job_counts(gathered.lines(QUEUE))
    if (finished := sum(counts[state] for state in _FINISHED)) >= BACKLOG:
        problems.append(f"slurmctld still holds {finished:,} finished jobs")
    most = int(settings.get("maxjobcount")) if settings.get("maxjobcount").isdecimal() else 10_000
    if counts.total() >= 0.9 * most:
        problems.append(f"slurmctld holds {counts.total():,} jobs, and MaxJobCount is {most:,}")
    return Review(counts, problems)


def _job_counts(lines: Iterable[str]) -> Counter[str]:
    """An array's waiting tasks share a line, as in 7_[1-9:2,20%4]."""
    counts: Counter[str] = Counter()
    for job in filter(None, map(re.compile(r"\d+(?:_\[([^\]|]*)\]?|[_+]\d+)?\|([A-Z_]+)\|").match, lines)):
        runs = re.findall(r"(\d+)(?:-(\d+)(?::([1-9]\d*))?)?", (job[1] or "0").partition("%")[0])
        counts[job[2].lower()] += sum(len(range(int(a), int(b or a) + 1, int(by or 1))) for a, b, by in runs)
    return counts
