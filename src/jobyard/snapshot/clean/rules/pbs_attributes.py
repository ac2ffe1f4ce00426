"""PBS's attributes that hold names, in each of the ways in which it prints them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..table import (
    GONE,
    ITEMS,
    Kind,
    Names,
    Removed,
    Rule,
    Trust,
    in_json,
)

_GONE = GONE.encode()
CHUNK_HOSTS = r"(?:^|[+(\"])([^\s/:+()\"*=]+)"
SELECTED_HOSTS = r"\b(?:host|vnode)=([^\s:+\"]+)"
SELECTED_RESOURCES = r"(?:^|[:+\"])([A-Za-z][\w-]*)(?==)"
_GROUPED_BY = r"group=([\w-]+)"
_LIMITS = (
    "max_run max_run_soft max_queued queued_jobs_threshold max_run_res max_run_res_soft max_queued_res "
    "queued_jobs_threshold_res"
)
WITH_RESOURCE = (
    r"(?:Resource_List(?:_orig)?|resources?_(?:available|assigned|used|default|max|min|released)|"
    r"default_chunk|"
    r"resource_released_list|max_(?:run|queued|user|group)_res(?:_soft)?|queued_jobs_threshold_res)"
)
BUILT_IN = (
    "accelerator accelerator_group accelerator_memory accelerator_model aoe arch cput energy eoe "
    "exec_vnode file hbmem host max_walltime mem min_walltime mpiprocs naccelerators nchunk ncpus nice "
    "nodect nodes ngpus nmics ompthreads pcput place pmem pvmem preempt_targets select site soft_walltime "
    "software start_time vmem vnode vntype walltime cpupercent neednodes hpmem cgswap PBScrayhost "
    "PBScraynid PBScrayorder PBScrayseg "
)
PLAIN_VALUES = r"(?:arch|place|select|nodes|neednodes|exec_vnode|host|vnode|preempt_targets)\b"

# Attributes, the kind of name that they hold, and the pattern of each name if there may be several.
ATTRIBUTES: tuple[tuple[str, Kind, str | None], ...] = (
    ("Job_Name", Kind.JOB, None),
    ("Reserve_Name", Kind.RESERVATION, None),
    ("Account_Name", Kind.ACCOUNT, None),
    ("project", Kind.PROJECT, None),
    ("Job_Owner Reserve_Owner euser User_List Authorized_Users acl_users acl_roots", Kind.USER, ITEMS),
    ("acl_resv_users managers operators Mail_Users mail_from cred_id", Kind.USER, ITEMS),
    ("egroup group_list Authorized_Groups acl_groups acl_resv_groups", Kind.GROUP, ITEMS),
    ("server pbs_server server_host sched_host Submit_Host Mom Host host vnode", Kind.HOST, ITEMS),
    ("Authorized_Hosts acl_hosts acl_resv_hosts pbs_license_info", Kind.HOST, ITEMS),
    ("exec_host exec_host2 exec_vnode resv_nodes exec_vnode_orig exec_host_orig", Kind.HOST, CHUNK_HOSTS),
    ("select schedselect", Kind.HOST, SELECTED_HOSTS),
    ("select schedselect exec_vnode resv_nodes", Kind.RESOURCE, SELECTED_RESOURCES),
    ("place", Kind.RESOURCE, _GROUPED_BY),
    ("node_group_key restrict_res_to_release_on_suspend", Kind.RESOURCE, ITEMS),
    ("queue default_queue route_destinations partition", Kind.QUEUE, ITEMS),
    ("Error_Path Output_Path jobdir", Kind.PATH, None),
    ("stagein stageout", Kind.PATH, r"[^,@\"]+"),
    (_LIMITS, Kind.USER, r"\bu: *([^=\s\]]+)"),
    (_LIMITS, Kind.GROUP, r"\bg: *([^=\s\]]+)"),
    (_LIMITS, Kind.PROJECT, r"\bp: *([^=\]]+)"),
)
PRIVATE = "Submit_arguments executable argument_list cookie forward_x11_cookie cred_data security_context"

_WHEN = r"\w{3} \w{3} +\d+ at [\d:]+"
_ENDING = r"(?:finished|failed|terminated|exceeded resource \S+)(?: by \S+| at [\w :]+)?"
_REASONS = (
    r"Insufficient amount of (?:\w+ )?resource:? \S+ ?(?:\([^)]*\)?)?",
    r"Not enough (?:free|total) nodes available|No available resources on nodes|Queue not started\.?",
    r"(?:Server|Queue \S+|User|Group|Project) (?:per-\w+ )?(?:has reached )?[\w ]{0,30}limit[\w .]{0,30}",
    r"Job would (?:conflict with|cross) [a-z ]+|Job is requesting an exclusive node and node is in use",
    r"Node is in an ineligible state: [\w,-]+|Draining system to allow [a-z ]+",
)
_COMMENTS = (
    rf"(?:Job run at {_WHEN} on \S*|Job Array Began at {_WHEN}|Subjob)(?:(?: and)? {_ENDING}|[a-z ]*\.\.\.)?",
    rf"(?:Not Running|Can Never Run): (?:{'|'.join(_REASONS)})(?: and {_ENDING})?",
    r"[Jj]ob held, too many failed attempts to run|Job (?:held|rerun|deleted) by \S+(?: on [\w :]+)?",
    r"node down(?:: (?:communication closed|ping no stream))?|offlined by hook '\S+' due to hook error|--",
)
# PBS's own comments say why a job waits. All others are someone's free text.
OWN_COMMENT = rf"\"?(?:{'|'.join(_COMMENTS)})\"? *"


def variables(listed: bytes) -> bytes:
    """A comma with a backslash before it is within a value. The variables' names stay."""
    names = [re.match(rb"\s*([A-Za-z_]\w*)=", item) for item in re.split(rb"(?<!\\),", listed)]
    return b",".join(name[1] + b"=" + _GONE for name in names if name) or _GONE


def _variables_by_line(lines: bytes) -> bytes:
    """Some versions of qstat write values that are not valid JSON, so none is parsed."""
    keys = re.findall(rb'(?m)^([ \t]+"\w+":[ \t]*)', lines)
    return b",\n".join(key + b'"' + _GONE + b'"' for key in keys) + b"\n"


def _variables_in_line(members: bytes) -> bytes:
    return re.sub(
        rb'("(?:[^"\\]|\\.)*"\s*:\s*)(?:"(?:[^"\\]|\\.)*"|[^,\s]+)', rb'\1"' + _GONE + b'"', members
    )


def choice(keys: str) -> str:
    return "(?:" + "|".join(keys.split()) + ")"


def spelt(key: str, value: str, needle: str | None = None) -> Iterator[Rule]:
    """The rules for one way of printing. `{}` in `key` stands for the attribute."""
    for keys, kind, each in ATTRIBUTES:
        needles = (needle,) if needle else tuple(keys.split())
        yield Names(kind, key.format(choice(keys) + r"(?:\.[\w-]+)?") + value, needles, each=each)
    for keys, keep, is_prose in ((PRIVATE, None, False), ("comment", OWN_COMMENT, True)):
        yield Removed(key.format(choice(keys)) + value, tuple(keys.split()), keep=keep, is_prose=is_prose)
    custom = rf"{WITH_RESOURCE}\.(?!{PLAIN_VALUES})[\w-]+"
    items = r"(?<![^\s,\"'])(?!\[[ugpo]:)" + ITEMS  # but for a limit, which the rules above take apart
    yield Names(
        Kind.OTHER, key.format(custom) + value, (needle or "esource",), each=items, trust=Trust.LIKELY
    )


# qstat -f, pbsnodes -a, printjob, and qmgr's `list` and `print`.
LISTED: tuple[Rule, ...] = (
    Removed(
        r"Variable_List = (.*(?:\n(?![ \t]*[\w.-]+ = |\n|\Z|Job Id|Resv ID|--).*)*)",
        ("Variable_List",),
        by=variables,
    ),
    *spelt(r"(?<![\w-]){} [+-]?= \"?", r"(.*[^\"\s])"),
    Names(Kind.HOST, r"^(\S+)\n +(?:Mom|Host) = ", ("Mom = ", "Host = ")),
    Names(Kind.HOST, r"^(?:Server:?|Node) (\S+)$", ("Server", "Node ")),
    Names(Kind.QUEUE, r"^Queue:? (\S+)$", ("Queue",)),
    Names(Kind.HOOK, r"^Hook (\S+)$", ("Hook ",)),
    Names(Kind.RESOURCE, r"^Resource (\S+)$", ("Resource ",)),
    Names(Kind.OTHER, r"^Sched (\S+)$", ("Sched ",)),
)
QMGR: tuple[Rule, ...] = (
    Removed(r"^import hook .*base64 -\n((?:.+\n?)+)", ("import hook",), by="UkVNT1ZFRAo=\n"),
    *(
        Names(kind, rf"^(?:create|set|unset|import|# Create and define) {word} (\S+)(?!\S| [+-]?= )", (word,))
        for word, kind in (
            ("queue", Kind.QUEUE),
            ("node", Kind.HOST),
            ("hook", Kind.HOOK),
            ("resource", Kind.RESOURCE),
        )
    ),
    Names(Kind.OTHER, r"^(?:create|set|# Create and define) sched(?:uler)? (\S+)(?!\S| [+-]?= )", ("sched",)),
    Names(Kind.HOST, r"^create node .*\b(?:Mom|Host)=([^\s,]+)", ("create node",)),
)
_DSV_VALUE = r"((?:[^|\\\n]|\\.)+)"
DSV = (
    Removed(r"\|Variable_List=" + _DSV_VALUE, ("Variable_List",), by=variables),
    *spelt(r"[|.]{}=", _DSV_VALUE),
    Names(Kind.HOST, r"^(?:Name=|Server: )([^|\n]+)", ("Name=", "Server: ")),
    Names(Kind.QUEUE, r"^Queue: ([^|\n]+)", ("Queue: ",)),
)

_STRING = r'"(?:[^"\\\n]|\\.)*"'
JSON = (
    Removed(r'"Variable_List":\s*\{\n((?:(?![ \t]*\},?$).*\n)*)', ("Variable_List",), by=_variables_by_line),
    Removed(
        rf'"Variable_List":\s*\{{(?!\n)((?:[^"{{}}]|{_STRING})*)', ("Variable_List",), by=_variables_in_line
    ),
    Removed(r'"Variable_List":\s*"((?:[^"\\\n]|\\.)*)"', ("Variable_List",), by=variables),
    Removed(rf'^[ \t]*"{choice(PRIVATE)}":[ \t]*"(.*)",?$', tuple(PRIVATE.split())),
    *in_json(PRIVATE, None),
    Removed(r'"comment":\s*"((?:[^"\\\n]|\\.)*)"', ("comment",), keep=OWN_COMMENT, is_prose=True),
    *(rule for keys, kind, each in ATTRIBUTES for rule in in_json(keys, kind, each)),
    *(
        Names(kind, rf'"{choice(keys)}":\s*\{{([^{{}}]*)\}}', tuple(keys.split()), each=each)
        for keys, kind, each in ATTRIBUTES
        if keys == _LIMITS
    ),
    Names(Kind.RESOURCE, rf'"{WITH_RESOURCE}":\s*\{{([^{{}}]*)\}}', each=r'"([\w-]+)":'),
    Names(
        Kind.OTHER,
        rf'"{WITH_RESOURCE}":\s*\{{([^{{}}]*)\}}',
        each=rf'"(?!{PLAIN_VALUES})[\w-]+":\s*"(?!\[[ugpo]:)([^",\\]+)"',
        trust=Trust.LIKELY,
    ),
    Names(
        Kind.HOST, r'"([^"\n]+)":\s*\{\s*"(?:Mom|Host|server_state)"', ('"Mom"', '"Host"', '"server_state"')
    ),
    Names(Kind.QUEUE, r'"([^"\n]+)":\s*\{\s*"queue_type"', ('"queue_type"',)),
)
