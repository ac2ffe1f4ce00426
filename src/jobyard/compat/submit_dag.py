"""`condor_submit_dag`."""

from __future__ import annotations

import contextlib
import os
import re
from typing import TYPE_CHECKING, Any

from jobyard.cli.terminal import safe
from jobyard.client.command import as_text
from jobyard.client.dags import DagFile
from jobyard.errors import InputError
from jobyard.submit import read_submit_file

from . import userlog
from .connection import Connection
from .flags import Arguments, Flag, ignored
from .tool import Tool

if TYPE_CHECKING:
    from .tool import Warn

_RULE = "-" * 71
_LIMITS = {"maxjobs": "max_jobs", "maxidle": "max_idle", "maxpre": "max_pre", "maxpost": "max_post"}
_NO_PROCESS = "a workflow has no process of its own"
_NO_FILE = "no submit file is written for a workflow"
# What -append may set, besides attributes that the user names with + or MY.
_APPENDABLE = ("batch_name", "priority", "notification", "notify_user", "description")


def _submit_dag(arguments: Arguments, warn: Warn) -> int:
    if not arguments.operands:
        raise InputError("no DAG file is named\n  write `condor_submit_dag flow.dag`")
    path, *others = arguments.operands
    rescue, use_dag_dir = _rescue(arguments), "usedagdir" in arguments
    attributes = _attributes(arguments, warn)
    limits: dict[str, Any] = {option: arguments.number(flag) for flag, option in _LIMITS.items()}
    _insert_environment(arguments)
    if "no_submit" in arguments:
        follows = False if "force" in arguments and rescue is True else rescue
        for warning in DagFile(path, (), others, follows, use_dag_dir).warnings_without_manager():
            warn(warning)
        print(safe(f"-no_submit given, not submitting DAG. {path} has no errors; {_NO_FILE}."))
        return 0
    yard, log = Connection(on_warning=warn), os.path.abspath(f"{path}.dagman.log")
    if userlog.can_write(log):
        attributes["UserLog"] = as_text(log)
    was_under_way, reader = _under_way(log)
    post = arguments.last("alwaysrunpost", "dontalwaysrunpost")
    cluster = yard.submit_dag(
        [path, *others],
        force="force" in arguments,
        name=attributes.pop("JobBatchName", None),
        priority=attributes.pop("JobPrio", 0),
        rescue=rescue,
        use_dag_dir=use_dag_dir,
        always_run_post=post is not None and post.name == "alwaysrunpost",
        attributes=attributes,
        **limits,
    )
    has_log = yard.show(f"{cluster}.0").get("UserLog") == as_text(log)
    if not has_log:
        warn(f"this workflow does not write {path}.dagman.log\n  wait with `jobyard wait {cluster}`")
    elif cluster not in was_under_way:
        userlog.await_job(reader, cluster, 0)
    if "terse" in arguments:
        print(f"{cluster}.0 - {cluster}.0")
    else:
        print(f"Submitting job(s).\n1 job(s) submitted to cluster {cluster}.")
        if has_log:
            about = f"{'Log of the life of condor_dagman itself':<51}: {safe(path)}.dagman.log"
            print(_RULE, about, "", _RULE, sep="\n")
    return 0


def _under_way(log: str) -> tuple[set[int], userlog.LogReader]:
    """The workflows that the log has as unfinished, and a reader at its end."""
    reader, clusters = userlog.LogReader(log), set()
    if os.path.isfile(log):
        with contextlib.suppress(OSError, InputError):
            for event in reader.new_events():
                if event.type in ("terminate", "abort"):
                    clusters.discard(event.cluster)
                else:
                    clusters.add(event.cluster)
    return clusters, reader


def _rescue(arguments: Arguments) -> bool | int:
    automatic = arguments.value("autorescue")
    if automatic is not None and automatic.lower() not in ("0", "1", "false", "true"):
        raise InputError(f"-autorescue needs 0 or 1, not {automatic!r:.80}")
    return arguments.number("dorescuefrom") or (automatic or "1").lower() in ("1", "true")


def _attributes(arguments: Arguments, warn: Warn) -> dict[str, Any]:
    """For the workflow's own job. The submit reader makes and checks them."""
    lines = []
    for line in arguments.values("append"):
        name = line.partition("=")[0].strip().lower()
        if "=" not in line or name.startswith(("+", "my.", *_APPENDABLE)):
            lines.append(line)
        else:
            warn(f"-append {name} has no effect: {_NO_PROCESS}")
    for flag in ("batch-name", "priority", "notification"):
        values = (value.replace("$", "$(DOLLAR)") for value in arguments.values(flag))
        lines += (f"{flag.replace('-', '_')}={value}" for value in values)
    if not lines:
        return {}
    plain, amended = (_ad_with(given, warn) for given in ([], lines))
    return {name: value for name, value in amended.items() if plain.get(name) != value}


def _ad_with(lines: list[str], warn: Warn) -> dict[str, Any]:
    submission = read_submit_file(
        "command line",
        text=b"executable = /bin/sh\nqueue",
        assignments=list(map(as_text, lines)),
        cwd="/",
        environ=os.environ,
        new_cluster_id=lambda: 1,
    )
    for warning in submission.warnings:
        warn(warning)
    return submission.clusters[0].ad


def _insert_environment(arguments: Arguments) -> None:
    for text in arguments.values("insert_env"):
        # A first character that can start no name is the separator.
        separator = ";" if re.match(r"\w|\s|$", text) else text[0]
        for pair in filter(str.strip, text.split(separator)):
            name, sign, value = pair.partition("=")
            if not (sign and name.strip()):
                raise InputError(f"-insert_env needs NAME=VALUE;NAME=VALUE, not {pair!r:.80}")
            os.environ[name.strip()] = value


TOOLS = {
    "condor_submit_dag": Tool(
        "[FLAGS] FILE...",
        "Starts the workflow in a DAG file. Given again, it goes on from where that workflow stopped.",
        [
            Flag("-f[orce]", "start afresh, and rename DAGMan's rescue files to *.old"),
            Flag("-no_s[ubmit]", "only check the file"),
            Flag("-ter[se]", "print only the id, and no warnings"),
            Flag("-bat[ch-name] NAME", "the name under which condor_q sums the workflow up"),
            Flag("-batch_[name] NAME", "the same", same_as="batch-name"),
            Flag("-p[riority] N", "added to each node's priority"),
            Flag("-maxj[obs] N", "at most N nodes have jobs in the queue; 0 is no limit"),
            Flag("-maxi[dle] N", "no node starts while N jobs are idle"),
            Flag("-maxpr[e] N", "at most N PRE scripts at once"),
            Flag("-maxpo[st] N", "at most N POST scripts at once"),
            Flag("-alw[aysrunpost]", "run a POST script even after its PRE script failed"),
            Flag("-dontalw[aysrunpost]", "do not, which is the default"),
            Flag("-aut[orescue] 0|1", "whether to follow DAGMan's newest rescue file"),
            Flag("-dores[cuefrom] N", "follow the rescue file with this number"),
            Flag("-dorec[overy]", "go on from where the workflow stopped, as is always done"),
            Flag("-up[date_submit]", "the same"),
            Flag("-us[edagdir]", "the names in each file start from its own directory"),
            Flag("-not[ification] WHEN", "mail about the workflow: always, complete, error or never"),
            Flag("-a[ppend] LINE", "set +NAME, notify_user or the like for the workflow's own job"),
            Flag("-insert_e[nv] PAIRS", "add NAME=VALUE;... to the workflow's environment"),
            Flag("-im[port_env]", "keep the whole environment, as is always done"),
            Flag("-inc[lude_env] NAMES", "likewise"),
            Flag(
                "-dont_s[uppress_notification]", "nodes send the mail that they ask for, which is the default"
            ),
            Flag("-r[emote] HOST", "accepted when it names this host", same_as="scheduler"),
            ignored("-sup[press_notification]", "nodes send the mail that they ask for"),
            ignored("-v[erbose]", "`jobyard why` and `jobyard events` tell what happened"),
            ignored("-de[bug] LEVEL", _NO_PROCESS),
            ignored("-con[fig] FILE", _NO_PROCESS),
            ignored("-da[gman] PATH", _NO_PROCESS),
            ignored("-out[file_dir] DIR", _NO_PROCESS),
            ignored("-allowv[ersionmismatch]", _NO_PROCESS),
            ignored("-subm[itmethod] N", _NO_PROCESS),
            ignored("-maxh[old] N", "HOLD scripts are not run"),
            ignored("-do_r[ecurse]", _NO_FILE),
            ignored("-no_r[ecurse]", _NO_FILE),
            ignored("-insert_s[ub_file] FILE", _NO_FILE),
        ],
        _submit_dag,
        any_case=True,
    )
}
