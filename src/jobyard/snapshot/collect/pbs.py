"""What is collected of PBS, in pbs_snapshot's layout."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from . import pbs_review
from .table import LOG_LIMIT, Command, Context, CorePlace, File, Later, Made, Plan, Row, Skipped, Tree

# The light ones come first, since they tell soonest that the server hangs.
_QUICK = {
    "server/qstat_B.out": "qstat -B",
    "server/qstat_Bf.out": "qstat -Bf",
    "server/qstat_Bf_F_json.out": "qstat -Bf -F json",
    "server/qstat_Q.out": "qstat -Q",
    "server/qstat_Qf.out": "qstat -Qf",
    "server/qstat_Qf_F_json.out": "qstat -Qf -F json",
    "server/qmgr_ps.out": "qmgr -c 'print server'",
    "server/qmgr_pq.out": "qmgr -c 'p q @default'",
    "server/qmgr_pr.out": "qmgr -c 'p r'",
    "node/qmgr_pn_default.out": "qmgr -c 'print node @default'",
    "hook/qmgr_ph_default.out": "qmgr -c 'p h @default'",
    "hook/qmgr_lpbshook.out": "qmgr -c 'list pbshook'",
    "scheduler/qmgr_lsched.out": "qmgr -c 'list sched'",
    "scheduler/qmgr_psched.out": "qmgr -c 'print sched'",
    "reservation/pbs_rstat.out": "pbs_rstat",
    "reservation/pbs_rstat_f.out": "pbs_rstat -f",
    **{
        f"node/pbsnodes_{flags}.out": f"pbsnodes -{flags}"
        for flags in ("a", "av", "va", "aS", "avS", "aSj", "avSj", "aFdsv", "avFdsv", "avFjson")
    },
    "system/pbs_probe_v.out": "pbs_probe -v",
}
# qstat prints nothing until it has every job.
_SLOW = {
    "job/qstat.out": "qstat",
    "job/qstat_f.out": "qstat -f",
    "job/qstat_t.out": "qstat -t",
    "job/qstat_tf.out": "qstat -tf",
    "job/qstat_ns.out": "qstat -ns",
    "job/qstat_f_F_dsv.out": "qstat -f -F dsv",
    "job/qstat_f_F_json.out": "qstat -f -F json",
    "job/qstat_x.out": "qstat -x",
    "job/qstat_xf.out": "qstat -xf",
    "job/qstat_fx_F_dsv.out": "qstat -fx -F dsv",
    "job/qstat_fx_F_json.out": "qstat -fx -F json",
    "job/qstat_xtf.out": "qstat -xtf",
}
_QUICK_SECONDS, _SLOW_SECONDS = 15, 35
_LOGS = {
    "pbs_server": "server_logs",
    "pbs_sched": "sched_logs",
    "pbs_comm": "comm_logs",
    "pbs_mom": "mom_logs",
}
# Sites link these to shared copies, and a tree follows no link that leaves it.
_OFTEN_LINKED = {
    "sched_priv": ("sched_config", "holidays", "resource_group", "dedicated_time"),
    "mom_priv": ("config", "prologue", "epilogue"),
}
_HOSTS = ("PBS_SERVER", "PBS_PRIMARY", "PBS_SECONDARY", "PBS_SERVER_HOST_NAME", "PBS_DATA_SERVICE_HOST")
_SETTING = re.compile(r"^[ \t]*(?:export[ \t]+)?(PBS_\w+)[ \t]*=[ \t]*[\"']?([^\"'\s#]*)", re.MULTILINE)
_DAY = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d")


def plan(context: Context) -> Plan | None:
    conf = Path(os.environ.get("PBS_CONF_FILE") or "/etc/pbs.conf").absolute()
    settings: dict[str, str] = {}
    try:
        with open(conf, encoding="utf-8", errors="surrogateescape") as file:
            settings = dict(_SETTING.findall(file.read(1 << 20)))
    except OSError as error:
        is_named = any(os.environ.get(name) for name in ("PBS_EXEC", "PBS_HOME"))
        if isinstance(error, FileNotFoundError) and not is_named and not shutil.which("pbs_rstat"):
            if os.environ.get("PBS_CONF_FILE"):
                context.report(f"PBS_CONF_FILE names {conf}, which does not exist")
            return None
        context.report(f"{conf} cannot be read: {error.strerror}")
    # As for PBS's own commands, the environment overrides the file.
    settings |= {name: value for name, value in os.environ.items() if name.startswith("PBS_") and value}
    return _Site(context, conf, settings).plan()


class _Site:
    def __init__(self, context: Context, conf: Path, settings: dict[str, str]) -> None:
        self._context, self._conf, self._settings = context, conf, settings
        self._env = {"PBS_CONF_FILE": str(conf)} if os.environ.get("PBS_CONF_FILE") else {}
        self._home = Path(settings.get("PBS_HOME") or "/var/spool/pbs")
        self._mom_home = Path(settings.get("PBS_MOM_HOME") or self._home)
        prefix = settings.get("PBS_EXEC")
        self._programs = [Path(prefix, name) for name in ("bin", "sbin")] if prefix else []
        self._hosts = [settings[name].partition(":")[0] for name in _HOSTS if settings.get(name)]

    def plan(self) -> Plan:
        environment = Path(self._settings.get("PBS_ENVIRONMENT") or self._home / "pbs_environment")
        directories = ["server_priv", "sched_priv", "mom_priv"]
        rows: list[Row] = [
            File("pbs.conf", self._conf),
            Made("ctime", lambda target: target.write_text(str(time.time()))),
            File("system/pbs_environment", environment, optional=True),
            File("system/pbs_version", self._home / "pbs_version", optional=True),
            Later("job", self._commands),
            Later("lock files", self._check_daemons),
            Later("sched_priv_*", self._other_schedulers),
            self._logs("server_priv/accounting"),
            *(row for name in directories for row in self._private(name)),
            *map(self._logs, _LOGS.values()),
            *(self._logs(f"datastore/{name}") for name in ("pg_log", "log")),
        ]
        places = [self._at(name) for name in (*directories, *_LOGS.values())] + [self._home]
        return Plan(
            rows,
            pbs_review.review,
            cores=[CorePlace(place, self._log_of_the_day) for place in places],
            programs=self._programs,
            disks=[self._home, self._mom_home, self._home / "datastore", *map(self._at, _LOGS.values())],
            hosts=self._hosts,
            secrets=[self._home / "server_priv" / "db_password"],
        )

    def _at(self, name: str) -> Path:
        return (self._mom_home if name.startswith("mom_") else self._home) / name

    def _program(self, name: str) -> str:
        found = (str(directory / name) for directory in self._programs if os.path.isfile(directory / name))
        return next(found, name)

    def _commands(self) -> Iterator[Row]:
        for table, seconds in ((_QUICK, _QUICK_SECONDS), (_SLOW, _SLOW_SECONDS)):
            for path, line in table.items():
                name, *arguments = shlex.split(line)
                yield Command(path, [self._program(name), *arguments], seconds, self._env)
        server = self._hosts[0] if self._hosts else socket.gethostname()
        hostn = [self._program("pbs_hostn"), "-v", server]
        yield Command("system/pbs_hostn_v.out", hostn, _QUICK_SECONDS, self._env)

    def _private(self, name: str, source: Path | None = None) -> Iterator[Row]:
        """A mom's vnode definitions are in mom_priv/config.d."""
        source = source or self._at(name)
        linked = next((files for prefix, files in _OFTEN_LINKED.items() if name.startswith(prefix)), ())
        yield Tree(name, source, optional=True, without=("accounting", *linked))
        yield Later(
            name,
            lambda: [
                File(f"{name}/{file}", source / file) for file in linked if os.path.lexists(source / file)
            ],
        )

    def _logs(self, name: str, source: Path | None = None) -> Tree:
        wanted = partial(
            _is_of_days, time.strftime("%Y%m%d", time.localtime(self._context.since)), self._context.since
        )
        return Tree(name, source or self._at(name), wanted, limit=LOG_LIMIT, optional=True)

    def _other_schedulers(self) -> Iterator[Row]:
        """Their directories are found in PBS_HOME, and wherever the server says that they are."""
        places: dict[Path, str] = {}
        with suppress(OSError):
            places = {place: place.name for place in self._home.glob("sched_*_*") if place.is_dir()}
        yield from self._scheduler_rows(places)
        listing = self._context.ask([self._program("qmgr"), "-c", "list sched"], env=self._env).stdout
        named: dict[Path, str] = {}
        for block in listing.replace("\n\t", "").split("Sched ")[1:]:
            scheduler = re.sub(r"[^\w-]", "_", block.partition("\n")[0])
            for kind, place in re.findall(r"^ +sched_(priv|log) = (/.*)", block, re.MULTILINE):
                # On another host, or in a copy of the site, the default's may be said to lie elsewhere.
                if scheduler != "default" and Path(place) not in places:
                    named[Path(place)] = f"sched_{'priv' if kind == 'priv' else 'logs'}_{scheduler}"
        yield from self._scheduler_rows(named)

    def _scheduler_rows(self, places: dict[Path, str]) -> Iterator[Row]:
        for place, name in places.items():
            if name.startswith("sched_priv"):
                yield from self._private(name, place)
            elif name.startswith("sched_logs"):
                yield self._logs(name, place)

    def _log_of_the_day(self, program: str, crashed_at: float) -> Iterator[Row]:
        if name := _LOGS.get(program):
            day = time.strftime("%Y%m%d", time.localtime(crashed_at))
            wanted: Callable[[Path, float], bool] = lambda file, modified_at: file.name.startswith(day)  # noqa: E731
            for place in (name, f"core_file_bt/{program}/log"):
                yield Tree(place, self._at(name), wanted, limit=LOG_LIMIT, optional=True)

    def _check_daemons(self) -> Iterator[Row]:
        if not os.path.isdir(self._home) and any(
            self._settings.get(name) == "1" for name in pbs_review.STARTS
        ):
            yield Skipped("server_priv", "PBS_HOME does not exist")
        for problem in pbs_review.daemon_problems(self._settings, self._at):
            self._context.report(problem)


def _is_of_days(first_day: str, since: float, file: Path, modified_at: float) -> bool:
    """PBS names a log after its day, which holds even if the file was copied or compressed since."""
    day = _DAY.match(file.name)
    return day[0] >= first_day if day else modified_at >= since
