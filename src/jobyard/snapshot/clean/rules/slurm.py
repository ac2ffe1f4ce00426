"""Names in Slurm's settings, listings, tables and logs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ..table import Columns, Format, Kind, LeftOut, Names, Removed, Rule, Rules, Trust
from .familiar import PATHS, unfamiliar_components, unfamiliar_in

# An item may have a sign before it, and its number after it, as in -ann(1006).
_ITEM = r"(?<![^,])[-+*]?([^\s,()*]+)(?:\(\d+\)|\*)?(?![^,])"
_COUNTED = r"(?<![\w.-])(?!(?:gres|license|gpu|mps|shard|no_consume|CNT|IDX|S|null)\b)[A-Za-z_][\w.@-]*"
_IN_TRES = r"(?:gres|license|bb)[/:]([\w.:@-]*[A-Za-z][\w.@-]*)"
_WITHOUT_ADDRESS = r"[^\s,()]+"

_KEYS: tuple[tuple[Kind, str, str | None], ...] = (
    (
        Kind.USER,
        "UserId UserName User Users Owner MailUser SlurmUser SlurmdUser SlurmUserId StorageUser JobCompUser "
        "AccountingStorageUser",
        _ITEM,
    ),
    (Kind.GROUP, "GroupId Groups AllowGroups", _ITEM),
    (Kind.ACCOUNT, "Account Accounts ParentAccount DefAccount AllowAccounts DenyAccounts", _ITEM),
    (Kind.PROJECT, "WCKey DefWckey", _ITEM),
    (Kind.QUEUE, "Partition Partitions PartitionName QOS AllowQos DenyQos Alternate SuspendExcParts", _ITEM),
    (Kind.RESERVATION, "Reservation ReservationName", _ITEM),
    (Kind.OTHER, "Cluster ClusterName StorageLoc SwitchName NodeSet MCS_label", _ITEM),
    (
        Kind.RESOURCE,
        "Features Feature AvailableFeatures ActiveFeatures BatchFeatures Prefer Gres GresTypes GresUsed "
        "JOB_GRES Licenses LicenseName TresPerNode TresPerJob TresPerTask TresPerSocket",
        _COUNTED,
    ),
    (
        Kind.HOST,
        "SlurmctldHost ControlMachine BackupController ControlAddr BackupAddr AccountingStorageHost "
        "JobCompHost AccountingStorageBackupHost DbdHost DbdAddr DbdBackupHost StorageHost BatchHost "
        "AllocNode:Sid",
        _WITHOUT_ADDRESS,
    ),
)
_NODE_KEYS = "NodeName NodeHostName NodeAddr Nodes NodeList ReqNodeList ExcNodeList SchedNodeList AllocNodes "
_NODE_KEYS += "DownNodes SuspendExcNodes"
_NO_NODE = r"(?![-\d\[\]]+(?:\s|$))"
_OWN_REASON = (
    r"(?i:none|Not responding|Node unexpectedly rebooted|Kill task failed.*|(?:Prolog|Epilog) error|Low \w+"
    r"|batch job complete failure|Reboot ASAP|reboot issued|Duplicate jobid|ResumeTimeout reached"
    r"|Cluster Registered TRES|\S+ count (?:too low|reported lower than configured) \(\d+ < \d+\))"
)


def _after(keys: str) -> str:
    """Looks back from the sign, which is far quicker to search for than a choice of keys."""
    return "(?i:" + "|".join(rf"(?<=\b{key}=)" for key in keys.split()) + ")"


def _fields(before: str | None = None) -> Iterator[Names]:
    """In settings, keys have any case and spaces may surround the sign."""
    for kind, keys, each in (*_KEYS, (Kind.HOST, _NODE_KEYS, None)):
        start = before % "|".join(keys.split()) if before else "=" + _after(keys)
        value = r'"?(?<!UserId=(?=\d+\s))([^\s"#]+)' if each else rf'"?{_NO_NODE}([^\s"#]+)'
        yield Names(kind, start + value, each=each, has_ranges=each is None)


_TRES = Names(Kind.RESOURCE, _IN_TRES, ("gres", "license", "bb/"), each=_COUNTED, is_wordwise=True)

_SETTINGS: tuple[Rule, ...] = (
    Removed(r"(?<!\\)#+ *(.*)", is_prose=True),
    Removed(r'\b(?i:Reason|Comment|Extra)=("[^"\n]*"|\S+)'),
    *_fields(r"\b(?i:%s)(?:\[\d+\])?[ \t]*=[ \t]*"),
    Names(Kind.RESOURCE, r"\b(?i:Name|Type)=(\S+)", each=_COUNTED),
    unfamiliar_in(r"(?:^|(?<=\s))(?![^\s=]*=/)(?!\S*\[)([^\s/]\S*)"),
)

_TEXT_KEYS = "Comment AdminComment SystemComment Extra SubmitLine BurstBuffer BurstBufferState"
_PATH_KEYS = "WorkDir StdIn StdOut StdErr Container"
_KNOWN_KEYS = " ".join([*(keys for _, keys, _ in _KEYS), _NODE_KEYS, _PATH_KEYS, "JobName Name Command OS"])

_LISTINGS: tuple[Rule, ...] = (
    # What follows a line break in a user's text.
    Removed(
        r"^(?!(?:JobId|NodeName|PartitionName|ReservationName)=|No \w+ in the system$"
        r"| *$| {2,}[A-Z][\w/:]*=)(.*\n)",
        by="",
    ),
    Removed(rf"^ +(?:{'|'.join(_TEXT_KEYS.split())})=(.*\S)", keep=r"\(null\)", is_prose=True),
    Removed(r"^ +Reason=(.*?)(?: \[[^\]\n]*\])? *$", keep=_OWN_REASON, is_prose=True),
    Removed(r"^ +Command=\S+ (.*\S)"),
    Names(Kind.USER, r"^ +Reason=.* \[(\S+)@\d{4}-"),
    Names(Kind.JOB, r" JobName=(.*)"),
    Names(Kind.PATH, rf"^ +(?:{'|'.join(_PATH_KEYS.split())})=(.+)"),
    Names(Kind.PATH, r"^ +Command=(\S+)"),
)
_FIELDS: tuple[Rule, ...] = (
    *_fields(),
    unfamiliar_in(rf"=(?![\d(\s])(?!{_after(_KNOWN_KEYS)})([^\s=]+)"),
)

_COMPLETIONS: tuple[Rule, ...] = (
    Removed(r" Name=(?:(?! JobState=).)*((?:\n(?:(?! JobState=).)*){1,50}) JobState=", by=""),
    Removed(r"^(?!JobId=)(.+\n)", by=""),
    Names(Kind.JOB, r" Name=(.*) JobState="),
    Names(Kind.PATH, r" WorkDir=(.*?) (?:ReservationName=|$)"),
)

_COLUMNS: Mapping[str, Kind | None] = {
    **dict.fromkeys(("USER", "User"), Kind.USER),
    **dict.fromkeys(("GROUP", "Group"), Kind.GROUP),
    **dict.fromkeys(("ACCOUNT", "Account", "Def Acct"), Kind.ACCOUNT),
    **dict.fromkeys(("NODELIST", "NodeList", "NodeName", "ControlHost"), Kind.HOST),
    **dict.fromkeys(("NAME", "JobName"), Kind.JOB),
    **dict.fromkeys(("Partition", "Def QOS", "Preempt"), Kind.QUEUE),
    "Def WCKey": Kind.PROJECT,
    "Cluster": Kind.OTHER,
}
_QUEUES = dict.fromkeys(("PARTITION", "QOS", "Name"), Kind.QUEUE)


def _table(more: Mapping[str, Kind | None], bars: int) -> tuple[Rule, ...]:
    """A line with too few bars follows a line break in a user's text."""
    return (
        Removed(rf"^(?!(?:[^|\n]*\|){{{bars}}})(.*\n)", by=""),
        Columns(r"\A.*\|.*", {**_COLUMNS, **more}, separator="|", keep=_OWN_REASON),
    )


def _in_logs(kind: Kind, *phrases: str, each: str | None = _ITEM) -> Iterator[Names]:
    for phrase in phrases:
        value = rf"{re.escape(phrase)}{'' if each else _NO_NODE}([^\s]*[^\s,.:;])"
        yield Names(kind, value, (phrase,), each=each, has_ranges=each is None)


_GOES_ON = r"((?:.*(?:\n(?!\[\d{4}-|[A-Z][a-z]{2} [ \d]\d ).*)*\S)?)"
_LOGS: tuple[Rule, ...] = (
    *(
        Removed(re.escape(phrase) + _GOES_ON, (phrase,), keep=r"\(null\)")
        for phrase in (" script=", " argv=", " environment=", " comment=", " spank_job_env=", " submit_line=")
    ),
    Removed(r"(?s)comment to (.{1,1100}?) for JobId=", ("comment to ",), is_prose=True),
    Removed(r"setting extra to (.*) for JobId=", ("setting extra to ",)),
    Removed(r"reason set to: " + _GOES_ON, ("reason set to: ",), keep=_OWN_REASON, is_prose=True),
    Removed(r"(?:job_submit|cli_filter)(?:\.lua|/lua)?: (.+)", ("job_submit", "cli_filter")),
    Removed(r"query\n" + _GOES_ON, ("query\n",)),
    Names(Kind.JOB, r"JobDesc: .* name=(.*)", ("JobDesc: ",)),
    Names(Kind.JOB, r"setting name to (.*) for JobId=", ("setting name to ",)),
    unfamiliar_in(r"_update_job: setting (?!name )\w+ to (.*) for JobId=", "_update_job: setting "),
    *_in_logs(Kind.USER, " users=", " mail_user=", "setting mail_user to ", "a uid for user "),
    *_in_logs(Kind.GROUP, " groups="),
    *_in_logs(Kind.ACCOUNT, " account=", " accounts=", " acct=", "default acct is "),
    *_in_logs(Kind.QUEUE, " Partition=", " partition=", " qos=", "invalid partition specified: "),
    *_in_logs(Kind.RESERVATION, " reservation="),
    *_in_logs(Kind.OTHER, " on cluster ", " cluster=", " CLUSTER:"),
    *_in_logs(Kind.HOST, " NodeList=", " nodes=", " Nodes=", "_nodes=", "update_node: node ", each=None),
    Names(Kind.HOST, r"Nodes? (\S+) (?:not|now) responding", (" responding",), has_ranges=True),
    # A range of hosts wherever it stands, backwards. A lone number in brackets is a pid or an index.
    Names(
        Kind.HOST, r"(\]\d+[,-][\d,-]+\[[\w.\[\]-]*[A-Za-z])(?![\w.-])", is_backwards=True, has_ranges=True
    ),
    Names(
        Kind.HOST, r" (?:[nN]ode|for|on) ([a-z]{1,2}\d?|node\d*)\b", (" node ", " Node "), trust=Trust.KNOWN
    ),
    Names(Kind.HOST, r"alloc_node:sid=([^\s:]+)", ("alloc_node:sid=",)),
    Names(Kind.RESOURCE, r" (?:features|licenses)=(\S+)", (" features=", " licenses="), each=_COUNTED),
    Names(Kind.RESOURCE, r"Gres Name=(\S+ Type=\S+)", ("Gres Name=",), each=r"(?<!\()\b(?!Type=)" + _COUNTED),
    Names(Kind.PATH, r" (?:work_dir=|stdout=|(?<!levels: )stderr=)(\S+)", (" work_dir=", " stdout=")),
    # What was refused is in no listing: a user's slip may be the only trace of a name.
    unfamiliar_in(r"nvalid (?:account|qos|partition|feature|license|wckey|user|group)\b(.*)", "nvalid "),
    unfamiliar_in(
        r" (?:user|User|account|acct|qos|QOS|partition|wckey) '?\(?([\w.-]+)",
        "ser ",
        "cc",
        "qos ",
        "QOS ",
        "tion ",
    ),
    unfamiliar_in(r"update_(?:part|resv): setting \w+ to (\S+)", "update_part: ", "update_resv: "),
    unfamiliar_in(r"(?:not found|are invalid:) \(?(.+)", "not found ", "are invalid: "),
    unfamiliar_in(r'"([^"\n/]+)"', '"'),
    unfamiliar_in(r"execve\(\): ([^:\n]+)", "execve()", kind=Kind.PATH),
)

_STATISTICS: tuple[Rule, ...] = (
    Names(Kind.USER, r"statistics by user\n((?:\t.*\n)+)", each=r"\t([^\s(]+)", may_be_cut=True),
    Names(Kind.HOST, r"^\t +\d+: [A-Z_]+ +(\S+)", has_ranges=True),
)
_LIMITS_IN_USE = unfamiliar_in(r"^ {8}([^\s=]+)$")

_WORDS = """
cancelled completed completing drained mixed pending munge munged slurm slurmctld slurmd slurmdbd slurmstepd
sacct sacctmgr scontrol sdiag sinfo sprio squeue sshare association assoc_mgr ping jobcomp plugstack included
acct_gather assoc_usage qos_usage fed_mgr_state node_state resv_state trigger_state job_state last_config_lite
priority_last_decay_ran hwloc_topo_whole job_container burst_buffer topology journal
"""

RULES = Rules(
    formats=(
        Format(_SETTINGS, path=r"^slurm/(?:config/|scontrol_show_config|sacctmgr_config)"),
        Format(_LISTINGS, path=r"^slurm/scontrol_show_(?:job|node|partition|reservation)\."),
        Format(_COMPLETIONS, path=r"^slurm/jobcomp"),
        Format(_FIELDS, path=r"^slurm/(?:scontrol_show_(?!config)|jobcomp)"),
        Format((_LIMITS_IN_USE,), path=r"^slurm/scontrol_show_assoc_mgr"),
        Format(_table(_QUEUES, 17), path=r"^slurm/squeue\."),
        Format(_table(_QUEUES, 5), path=r"^slurm/squeue_steps\."),
        Format(_table(_QUEUES, 22), path=r"^slurm/sacct\."),
        Format((unfamiliar_in(r"^(?:[^|\n]*\|){16}([^|\n]*)"),), path=r"^slurm/squeue\."),
        Format(_table({**_QUEUES, "REASON": None}, 6), path=r"^slurm/sinfo"),
        Format(_table({**_QUEUES, "Reason": None}, 2), path=r"^slurm/(?:sacctmgr_(?!config)|sshare)"),
        Format(_table({}, 9), path=r"^slurm/sprio\."),
        Format((Names(Kind.QUEUE, r"^\d[^|\n]*\|([^|\n]+)", each=_ITEM),), path=r"^slurm/sprio\."),
        Format(_STATISTICS, path=r"^slurm/sdiag"),
        Format((Names(Kind.HOST, r"\) at (\S+) "),), path=r"^slurm/(?:scontrol_ping|\w+_config)"),
        Format(_LOGS, path=r"^slurm/log/"),
        Format((_TRES, PATHS), path=r"^slurm/"),
    ),
    left_out=(LeftOut("a script", path=r"^slurm/config/.*\.lua$"),),
    in_paths=(
        Names(Kind.PATH, r"^slurm/config/included/\d+_(.+)", each=unfamiliar_components),
        Names(Kind.HOST, r"^slurm/log/slurmd[-_.]((?!log|journal)[^/]+?)\.log"),
        unfamiliar_in(r"^slurm/log/(.+)", kind=Kind.PATH),
    ),
    kept={
        Kind.USER: r"slurm|munge|nobody|ALL|root\(0\)|\(null\)\(\d+\)",
        Kind.GROUP: r"ALL",
        Kind.ACCOUNT: r"ALL",
        Kind.QUEUE: r"ALL|DEFAULT|normal",
        Kind.HOST: r"ALL|DEFAULT|None assigned|null|\d+|\d{4}-\d\d-\d\d[Tt][\d:]+",
        Kind.JOB: r"batch|extern|interactive|wrap|allocation",
        Kind.OTHER: r"slurm_acct_db",
        Kind.PATH: r"slurmd[-_.]%[nh](?:\.\w+)?|job_submit\.lua",
    },
    words=_WORDS,
)
