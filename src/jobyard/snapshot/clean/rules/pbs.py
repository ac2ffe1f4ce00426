"""Where PBS has names: in attributes, which it prints in five ways, and in tables, logs and its own files."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..table import GONE, ITEMS, Columns, Format, Kind, LeftOut, Names, Removed, Rule, Rules, Trust, in_json

_GONE = GONE.encode()
_CHUNK_HOSTS = r"(?:^|[+(\"])([^\s/:+()\"*=]+)"
_SELECTED_HOSTS = r"\b(?:host|vnode)=([^\s:+\"]+)"
_SELECTED_RESOURCES = r"(?:^|[:+\"])([A-Za-z][\w-]*)(?==)"
_GROUPED_BY = r"group=([\w-]+)"
_LIMITS = (
    "max_run max_run_soft max_queued queued_jobs_threshold max_run_res max_run_res_soft max_queued_res "
    "queued_jobs_threshold_res"
)
_WITH_RESOURCE = (
    r"(?:Resource_List(?:_orig)?|resources?_(?:available|assigned|used|default|max|min|released)|default_chunk|"
    r"resource_released_list|max_(?:run|queued|user|group)_res(?:_soft)?|queued_jobs_threshold_res)"
)
_BUILT_IN = (
    "accelerator accelerator_group accelerator_memory accelerator_model aoe arch cput energy eoe exec_vnode file "
    "hbmem host max_walltime mem min_walltime mpiprocs naccelerators nchunk ncpus nice nodect nodes ngpus nmics "
    "ompthreads pcput place pmem pvmem preempt_targets select site soft_walltime software start_time vmem vnode "
    "vntype walltime cpupercent neednodes hpmem cgswap PBScrayhost PBScraynid PBScrayorder PBScrayseg"
)
_PLAIN_VALUES = r"(?:arch|place|select|nodes|neednodes|exec_vnode|host|vnode|preempt_targets)\b"

# Attributes, the kind of name that they hold, and the pattern of each name if there may be several.
_ATTRIBUTES: tuple[tuple[str, Kind, str | None], ...] = (
    ("Job_Name", Kind.JOB, None),
    ("Reserve_Name", Kind.RESERVATION, None),
    ("Account_Name", Kind.ACCOUNT, None),
    ("project", Kind.PROJECT, None),
    ("Job_Owner Reserve_Owner euser User_List Authorized_Users acl_users acl_roots", Kind.USER, ITEMS),
    ("acl_resv_users managers operators Mail_Users mail_from cred_id", Kind.USER, ITEMS),
    ("egroup group_list Authorized_Groups acl_groups acl_resv_groups", Kind.GROUP, ITEMS),
    ("server pbs_server server_host sched_host Submit_Host Mom Host host vnode", Kind.HOST, ITEMS),
    ("Authorized_Hosts acl_hosts acl_resv_hosts pbs_license_info", Kind.HOST, ITEMS),
    ("exec_host exec_host2 exec_vnode resv_nodes exec_vnode_orig exec_host_orig", Kind.HOST, _CHUNK_HOSTS),
    ("select schedselect", Kind.HOST, _SELECTED_HOSTS),
    ("select schedselect exec_vnode resv_nodes", Kind.RESOURCE, _SELECTED_RESOURCES),
    ("place", Kind.RESOURCE, _GROUPED_BY),
    ("node_group_key restrict_res_to_release_on_suspend", Kind.RESOURCE, ITEMS),
    ("queue default_queue route_destinations partition", Kind.QUEUE, ITEMS),
    ("Error_Path Output_Path jobdir", Kind.PATH, None),
    ("stagein stageout", Kind.PATH, r"[^,@\"]+"),
    (_LIMITS, Kind.USER, r"\bu: *([^=\s\]]+)"),
    (_LIMITS, Kind.GROUP, r"\bg: *([^=\s\]]+)"),
    (_LIMITS, Kind.PROJECT, r"\bp: *([^=\]]+)"),
)
_PRIVATE = "Submit_arguments executable argument_list forward_x11_cookie cred_data security_context"

_WHEN = r"\w{3} \w{3} +\d+ at [\d:]+"
_OWN_COMMENT = (
    rf"\"?(?:(?:Job run at {_WHEN} on \S*|Job Array Began at {_WHEN}|Subjob)"
    r"(?:(?: and)? (?:finished|failed|terminated|exceeded resource \S+)(?: by \S+| at [\w :]+)?| an?d?[a-z .]*\.\.\.)?|"
    r"(?:Not Running|Can Never Run): (?:Insufficient amount of (?:\w+ )?resource:? \S+ ?(?:\([^)]*\)?)?|"
    r"Not enough (?:free|total) nodes available|No available resources on nodes|Queue not started\.?|"
    r"(?:Server|Queue \S+|User|Group|Project) (?:per-\w+ )?(?:has reached \w+ |job |running job )[\w ]{0,30}limit[\w .]{0,30}|"
    r"Job would (?:conflict with|cross) [a-z ]+|Job is requesting an exclusive node and node is in use|"
    r"Node is in an ineligible state: [\w,-]+|Draining system to allow [a-z ]+)|"
    r"[Jj]ob held, too many failed attempts to run|Job (?:held|rerun|deleted) by \S+(?: on [\w :]+)?|"
    r"node down(?:: [a-z ]{0,30})?|offlined by hook '\S+' due to hook error|--)\"? *"
)


def _variables(listed: bytes) -> bytes:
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


def _choice(keys: str) -> str:
    return "(?:" + "|".join(keys.split()) + ")"


def _spelt(key: str, value: str, needle: str | None = None) -> Iterator[Rule]:
    """The rules for one way of printing. `{}` in `key` stands for the attribute."""
    for keys, kind, each in _ATTRIBUTES:
        needles = (needle,) if needle else tuple(keys.split())
        yield Names(kind, key.format(_choice(keys) + r"(?:\.[\w-]+)?") + value, needles, each=each)
    for keys, keep, is_prose in ((_PRIVATE, None, False), ("comment", _OWN_COMMENT, True)):
        yield Removed(key.format(_choice(keys)) + value, tuple(keys.split()), keep=keep, is_prose=is_prose)
    custom = rf"{_WITH_RESOURCE}\.(?!{_PLAIN_VALUES})[\w-]+"
    yield Names(
        Kind.OTHER, key.format(custom) + value, (needle or "esource",), each=ITEMS, trust=Trust.LIKELY
    )


# qstat -f, pbsnodes -a, printjob, and qmgr's `list` and `print`.
_LISTED = (
    Removed(
        r"Variable_List = (.*(?:\n(?![ \t]*[\w.-]+ = |\n|\Z|Job Id|Resv ID|--).*)*)",
        ("Variable_List",),
        by=_variables,
    ),
    *_spelt(r"(?<![\w-]){} [+-]?= \"?", r"(.*[^\"\s])"),
    Names(Kind.HOST, r"^(\S+)\n +(?:Mom|Host) = ", ("Mom = ", "Host = ")),
    Names(Kind.HOST, r"^(?:Server:?|Node) (\S+)$", ("Server", "Node ")),
    Names(Kind.QUEUE, r"^Queue:? (\S+)$", ("Queue",)),
    Names(Kind.HOOK, r"^Hook (\S+)$", ("Hook ",)),
    Names(Kind.RESOURCE, r"^Resource (\S+)$", ("Resource ",)),
    Names(Kind.OTHER, r"^Sched (\S+)$", ("Sched ",)),
)
_QMGR = (
    Removed(r"^import hook .*base64 -\n((?:.+\n?)+)", ("import hook",), by="UkVNT1ZFRAo=\n"),
    *(
        Names(kind, rf"^(?:create|set|unset|import|# Create and define) {word} (\S+)(?! [+-]?= )", (word,))
        for word, kind in (
            ("queue", Kind.QUEUE),
            ("node", Kind.HOST),
            ("hook", Kind.HOOK),
            ("resource", Kind.RESOURCE),
        )
    ),
    Names(Kind.OTHER, r"^(?:create|set|# Create and define) sched(?:uler)? (\S++)(?! [+-]?= )", ("sched",)),
    Names(Kind.HOST, r"^create node .*\b(?:Mom|Host)=([^\s,]+)", ("create node",)),
)
_DSV_VALUE = r"((?:[^|\\\n]|\\.)+)"
_DSV = (
    Removed(r"\|Variable_List=" + _DSV_VALUE, ("Variable_List",), by=_variables),
    *_spelt(r"[|.]{}=", _DSV_VALUE),
    Names(Kind.HOST, r"^(?:Name=|Server: )([^|\n]+)", ("Name=", "Server: ")),
    Names(Kind.QUEUE, r"^Queue: ([^|\n]+)", ("Queue: ",)),
)

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_JSON = (
    Removed(r'"Variable_List":\s*\{\n((?:(?![ \t]*\},?$).*\n)*+)', ("Variable_List",), by=_variables_by_line),
    Removed(
        rf'"Variable_List":\s*\{{(?!\n)((?:[^"{{}}]|{_STRING})*+)', ("Variable_List",), by=_variables_in_line
    ),
    Removed(r'"Variable_List":\s*"((?:[^"\\\n]|\\.)*)"', ("Variable_List",), by=_variables),
    Removed(rf'^[ \t]*"{_choice(_PRIVATE)}":[ \t]*"(.*)",?$', tuple(_PRIVATE.split())),
    *in_json(_PRIVATE, None),
    Removed(r'"comment":\s*"((?:[^"\\\n]|\\.)*)"', ("comment",), keep=_OWN_COMMENT, is_prose=True),
    *(rule for keys, kind, each in _ATTRIBUTES for rule in in_json(keys, kind, each)),
    Names(Kind.USER, r'"max_\w+":\s*\{([^{}]*)\}', ('"max_',), each=r"\bu: *([^=\s\]]+)"),
    Names(Kind.RESOURCE, rf'"{_WITH_RESOURCE}":\s*\{{([^{{}}]*)\}}', each=r'"([\w-]+)":'),
    Names(
        Kind.OTHER,
        rf'"{_WITH_RESOURCE}":\s*\{{([^{{}}]*)\}}',
        each=rf'"(?!{_PLAIN_VALUES})[\w-]+":\s*"([^",\\]+)"',
        trust=Trust.LIKELY,
    ),
    Names(
        Kind.HOST, r'"([^"\n]+)":\s*\{\s*"(?:Mom|Host|server_state)"', ('"Mom"', '"Host"', '"server_state"')
    ),
    Names(Kind.QUEUE, r'"([^"\n]+)":\s*\{\s*"queue_type"', ('"queue_type"',)),
)

_ID = r"[A-Z]?\d+(?:\[[\d-]*\])?\."
_JOB_FILE = r"(?:JB|SC|OU|ER|TK|CK|CR|RB|BD|x8z)"
_SERVER = rf"([\w-]+(?:\.(?!{_JOB_FILE}(?![a-z]))[\w-]+)*)"
# These are found in all that PBS writes, its errors too.
_PHRASES = (
    Names(Kind.HOST, rf"\.(?<=[\d\]]\.)(?=[A-Za-z]){_SERVER}", trust=Trust.KNOWN),
    Names(Kind.HOST, r"[(+]([\w.-]+)(?:\[\d+\])?:[\w-]+=", trust=Trust.KNOWN),
    Names(Kind.RESOURCE, r"\.(?<=[a-z]\.)([\w-]+)(?= ?[+-]?=)", trust=Trust.KNOWN),
    Names(Kind.RESOURCE, r"esource:? ([\w-]+)(?= \(|\"?$)", ("esource",), trust=Trust.KNOWN),
    Names(Kind.HOST, r"connect to (?:server|cluster:|host) ([\w.-]+)", ("connect to ",), may_be_cut=True),
    Names(
        Kind.HOST,
        r"(?:on host|from server|pbs_comm|pbs_hostn -v) ([\w.-]+)",
        ("on host ", "from server ", "pbs_comm ", "pbs_hostn "),
        trust=Trust.KNOWN,
    ),
    Names(Kind.USER, r"for ([^\s;]+)(?= from |$)(?<!\d)", ("for ",), trust=Trust.KNOWN),
    Names(Kind.QUEUE, r"Queue (\S+) (?:per-|job limit)", ("Queue ",), trust=Trust.KNOWN),
    Names(Kind.HOOK, r"hook '([^'\n]+)'", ("hook '",)),
    Names(Kind.HOOK, r"hooks/([^\s/\"]+)\.(?:HK|PY|CF)", ("hooks/",)),
)
_VIEWS = (
    Names(Kind.HOST, rf"(?:Job(?: Id)?|Resv ID|jobid):\s+{_ID}([\w.-]+)", ("Job", "Resv ID", "jobid")),
    Names(Kind.RESOURCE, rf"{_WITH_RESOURCE}\.([\w-]+)", ("esource", "default_chunk", "_res")),
)

_TABLES = (
    Removed(r"^   (\S.*)", ("Job ID",), keep=_OWN_COMMENT + r"|\+?[\w.\[\]-]+/\d\S* *"),
    Names(Kind.HOST, r"^   (\+?[\w.\[\]-]+/\d\S*)", ("Job ID",), each=_CHUNK_HOSTS),
    Names(Kind.HOST, r"^(\S+): \n +Req'd", ("Req'd",)),
    Names(Kind.HOST, r"^server: (\S+)", ("server: ",)),
    Names(Kind.HOST, rf"^{_ID}(\S+) ", may_be_cut=True),
    Columns(r"^Job [iI]d +Name +User", {"Name": Kind.JOB, "User": Kind.USER, "Queue": Kind.QUEUE}),
    Columns(
        r"^Job ID +Username", {"Username": Kind.USER, "Queue": Kind.QUEUE, "Jobname": Kind.JOB}, skip="   "
    ),
    Columns(r"^Queue +(?:Max|Memory) ", {"Queue": Kind.QUEUE}, skip=" "),
    Columns(r"^Server +Max ", {"Server": Kind.HOST}),
    Columns(
        r"^vnode +state ",
        {"vnode": Kind.HOST, "host": Kind.HOST, "queue": Kind.QUEUE, "comment": None},
        keep=_OWN_COMMENT,
    ),
    Columns(r"^(?:Resv ID|Name) +Queue +User ", {}),
    Names(Kind.USER, r"^[RSM]\d+\.\S* +[RSM]\d+ +(\S+) ", ("Resv ID", "Duration"), may_be_cut=True),
)
_DOWN = r"^(\S+) +(?:state-unknown|down|offline|[Ss]tale|maintenance|unresolvable)[\w,<>-]*"
_NODES_DOWN = (
    Removed(_DOWN.replace(r"(\S+)", r"\S+") + r" +(\S.*)", keep=_OWN_COMMENT, is_prose=True),
    Names(Kind.HOST, _DOWN),
)

_CHANGED = r"(?:created|deleted|attributes (?:un)?set)"
_LOG = (
    Removed(r"Variable_List ?[=+] ?(.*)", ("Variable_List",), by=_variables),
    Removed(r"comment ?= ?(.*)", ("comment=", "comment ="), keep=_OWN_COMMENT, is_prose=True),
    *(Removed(rf"{key} ?= ?(.*)", (f"{key}=", f"{key} =")) for key in _PRIVATE.split()),
    *_spelt(r"attributes set: (?:\w+\.)?{} [=+-] ", r"(.+)", "attributes set: "),
    Names(
        Kind.RESOURCE,
        rf"attributes (?:un)?set: {_WITH_RESOURCE}\.([\w-]+)",
        ("attributes set", "attributes unset"),
    ),
    Names(Kind.JOB, r"job name = (.*), queue = ", ("job name = ",)),
    Names(Kind.QUEUE, r", queue = (\S+)", (", queue = ",)),
    Names(Kind.QUEUE, r"queuing (?:into|from) ([^\s,]+),", ("queuing ",)),
    Names(
        Kind.USER,
        r"@(?<=\w@)(?![\w.-]*\.(?:\]\d*\[)?\d+[A-Z]?(?![\w.-]))([^\s;,=\"'()@:\[]+)",
        ("@",),
        is_backwards=True,
        is_wordwise=True,
    ),
    Names(Kind.HOST, r"@([\w\x80-\xff][\w\x80-\xff.-]*)", ("@",), is_wordwise=True),
    Names(
        Kind.HOST,
        rf"(?<![^\s;]){_ID}(?=[A-Za-z]){_SERVER}(?![^\s;.])",
        (".",),
        trust=Trust.LIKELY,
        is_wordwise=True,
    ),
    Names(
        Kind.HOST, r"(?:hostname|pbs_leaf_name|pbs_mom_node_name)=([^;\n]+)", ("pbs_leaf_name=",), each=ITEMS
    ),
    Names(Kind.HOST, r"on exec_vnode (\S+)", ("on exec_vnode ",), each=_CHUNK_HOSTS),
    Names(Kind.RESOURCE, r"on exec_vnode (\S+)", ("on exec_vnode ",), each=_SELECTED_RESOURCES),
    Names(Kind.HOST, rf";Node;([^;_\n]+|[^;\n]+(?=;{_CHANGED}));", (";Node;",)),
    Names(Kind.HOST, r";Svr;([\w.-]+);", (";Svr;",), trust=Trust.KNOWN),
    Names(Kind.QUEUE, rf";Que;([^;_\n]+|[^;\n]+(?=;{_CHANGED}));", (";Que;",)),
    Names(Kind.QUEUE, r";Que;([^;\n]+);", (";Que;",), trust=Trust.KNOWN),
    Names(Kind.RESOURCE, rf";Resc;([^;\n]+);{_CHANGED}", (";Resc;",)),
    Names(
        Kind.HOOK,
        rf";Hook;([^;\n]+?)(?:\.(?:HK|PY|CF);|;(?:{_CHANGED}|mgr_hook_|started$|finished$))",
        (";Hook;",),
    ),
    Names(Kind.HOOK, r";Hook;([^;\n]+);", (";Hook;",), trust=Trust.KNOWN),
    Names(Kind.HOOK, r"\] = \{([^,\n]+), order=", (", order=",)),
    Names(Kind.HOOK, r"hooks/([^\s/]+)\.(?:HK|PY|CF)", ("hooks/",)),
    Names(Kind.HOOK, r"(?:rejected|accepted) by '([^'\n]+)'", ("ed by '",)),
    Names(Kind.USER, r"stage(?:out|in) failed for (\S+) from", (" failed for ",)),
    Names(Kind.USER, r"No [Pp]assword [Ee]ntry for [Uu]ser (\S+)", ("ntry for ",)),
    Names(Kind.GROUP, r"No [Gg]roup [Ee]ntry for [Gg]roup (\S+)", ("ntry for ",)),
    Names(Kind.PATH, r" to ([\w.-]+:/\S+)", (":/",)),
)


def _accounted(key: str, kind: Kind, each: str | None = None) -> Names:
    value = r"(?:\"|')?((?<=\")[^\"\n]*|(?<=')[^'\n]*|\S*)"
    return Names(kind, rf"{key}=(?<=[ ;.]{key}=){value}", (f"{key}=",), each=each)


_ACCOUNTING = (
    *(_accounted(key, Kind.USER, ITEMS) for key in ("user", "owner", "requestor", "Authorized_Users")),
    *(_accounted(key, Kind.GROUP, ITEMS) for key in ("group", "Authorized_Groups")),
    *(_accounted(key, Kind.HOST, _CHUNK_HOSTS) for key in ("exec_host", "exec_vnode")),
    Names(Kind.HOST, r" nodes=(\(\S+)", (" nodes=",), each=_CHUNK_HOSTS),
    _accounted("account", Kind.ACCOUNT),
    _accounted("project", Kind.PROJECT),
    _accounted("jobname", Kind.JOB),
    _accounted("queue", Kind.QUEUE),
    _accounted("destination", Kind.QUEUE),
    _accounted("resvname", Kind.RESERVATION),
    Names(Kind.RESERVATION, r" name=(\S+)", (" name=",)),
    Names(Kind.HOST, r"[.:](?:host|vnode)=([^\s:+]+)", (".host=", ".vnode=", ":host=", ":vnode=")),
    Names(Kind.RESOURCE, r"esources?_(?:List|used|assigned)\.([\w-]+)", ("esource",), is_wordwise=True),
    Names(Kind.RESOURCE, r":([A-Za-z][\w-]*)=", (":",), trust=Trust.KNOWN),
    Names(
        Kind.OTHER,
        rf"_List\.(?!{_PLAIN_VALUES})[\w-]+=([A-Za-z]\S*)",
        ("_List.",),
        each=ITEMS,
        trust=Trust.LIKELY,
    ),
)

_HOSTN = (
    Removed(r"\((\d+) dec\)"),
    Names(Kind.HOST, r"(?:primary name:|aliases:|  name:) +(?!-none-)([\w.-]+)"),
)
_CONF = (
    Names(
        Kind.HOST,
        r"^[# ]*PBS_(?:SERVER|PRIMARY|SECONDARY|LEAF_NAME|LEAF_ROUTERS|COMM_ROUTERS|\w*HOST\w*|\w*NODE_NAME|"
        r"SMTP_SERVER_NAME|LOCAL_HOSTNAME)=(.*)",
        each=ITEMS,
    ),
    Names(Kind.USER, r"^[# ]*PBS_\w+_USER=(\S+)"),
)
_REMARKS = Removed(r"(?:^|[ \t])#+[ \t]*([^#\s].*)", ("#",))
_MOM_CONFIG = (
    Names(Kind.HOST, r"^\$(?:clienthost|restricted) +(\S+)"),
    Names(Kind.USER, r"^\$restrict_user_exceptions +(.*)", each=ITEMS),
    Names(Kind.PATH, r"^\$usecp +(.*)", each=r"\S+"),
    Removed(r"^(?:\$action .*?|\w+ +)!\S+ (.*)"),
)
_VNODES = (
    Names(Kind.HOST, r"^([^\s:$#]+) *: *[\w.]+ *="),
    Names(Kind.RESOURCE, r"resources_available\.([\w-]+)"),
    Names(Kind.OTHER, r"resources_available\.[\w-]+ *= *(.*)", each=ITEMS, trust=Trust.LIKELY),
)
_SCHED_CONFIG = (
    Names(Kind.RESOURCE, r"^resources: *(.*)", each=r"[\w-]+"),
    Names(Kind.RESOURCE, r"^(?:server_dyn_res|mom_resources): *\"?([\w-]+)"),
    Names(Kind.RESOURCE, r"^(?:\w+_sort_key|fairshare_usage_res): *\"?([\w-]+)", trust=Trust.KNOWN),
    Names(Kind.QUEUE, r"^peer_queue: *(.*)", each=ITEMS),
    Removed(r"^server_dyn_res:.*!\S+ ([^\"\n]*)"),
)
_POSTGRESQL = (
    Removed(
        r"(?:STATEMENT|DETAIL|CONTEXT|QUERY|statement|execute [^:\n]*): +(.*(?:\n\t.*)*)",
        ("STATEMENT", "DETAIL", "CONTEXT", "QUERY", "statement", "execute "),
    ),
    Names(Kind.USER, r"(?:user|role) \"([^\"\n]+)\"", ('user "', 'role "')),
    Names(Kind.HOST, r"host \"([^\"\n]+)\"", ('host "',)),
)

_STAMP = r"^\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(?:\.\d+)?"
_TRACEJOB = _STAMP + r" +[SLMA] {3}"

RULES = Rules(
    formats=(
        Format(
            (*_LISTED, *_QMGR, *_VIEWS),
            path=r"_printjob$",
            content=r"^(?:Job Id: |Resv ID: |(?:Server|Queue|Hook|Sched|Node|Resource):? \S+\n +[\w.]+ = |"
            r" +(?:Mom|ntype|Job_Name) = |(?:create|set) (?:server|queue|node|hook|resource|sched) |--attributes--)",
        ),
        Format((*_DSV, *_VIEWS), content=r"^(?:Job Id: |Name=|Server: |Queue: )[^|\n]+\|[\w.]+="),
        Format(_JSON, content=r'"pbs_(?:version|server)"\s*:'),
        Format(
            _TABLES,
            content=r"^(?:Job [iI][dD] +(?:Name|Username)|Queue +(?:Max|Memory)|Server +Max|vnode +state|(?:Resv ID|Name) +Queue) ",
        ),
        Format(_NODES_DOWN, path=r"pbsnodes_l", content=r"\A" + _DOWN[1:]),
        Format(
            _LOG, path=r"(?:server|sched|mom|comm)_logs[^/]*/", content=rf"{_STAMP};[\da-f]{{4}};|{_TRACEJOB}"
        ),
        Format(
            (*_ACCOUNTING, *(rule for rule in _LOG if isinstance(rule, Names) and rule.is_wordwise)),
            path=r"(?:^|/)accounting/",
            content=rf"{_STAMP};[A-Za-z];|{_TRACEJOB}",
        ),
        Format(_HOSTN, path=r"pbs_hostn", content=r"^primary name: "),
        Format((Names(Kind.HOST, r"^nodename=(\S+)"),), content=r"^sysname="),
        Format((*_CONF, _REMARKS), path=r"(?:^|/)pbs\.conf", content=r"^PBS_(?:EXEC|HOME)="),
        Format((Removed(r"^[^=\n#]+=(.*)"), _REMARKS), path=r"pbs_environment"),
        Format((_REMARKS, *_MOM_CONFIG), path=r"mom_priv/config", content=r"^\$(?:clienthost|usecp) "),
        Format(_VNODES, content=r"^\$configversion"),
        Format((_REMARKS, *_SCHED_CONFIG), path=r"sched_config"),
        Format(
            (
                _REMARKS,
                Names(Kind.USER, r"^[ \t]*([^\s#]+)[ \t]+\d", each="[^:]+"),
                Names(Kind.USER, r"\d[ \t]+(\S+)[ \t]+\d"),
            ),
            path=r"resource_group",
        ),
        Format((_REMARKS, Removed(r"^\*+[ \t]*([^*\s].*)")), path=r"(?:holidays|dedicated_time)[^/]*$"),
        Format(
            (_REMARKS, Names(Kind.RESOURCE, r"^[ \t]*([^\s#]+)[ \t]+type")),
            path=r"resourcedef",
            content=r"\A\S+ +type=\w+",
        ),
        Format((Names(Kind.RESOURCE, r"([A-Za-z_][\w-]*)", trust=Trust.KNOWN),), path=r"sched_formula"),
        Format((Names(Kind.HOOK, r"^hook_name=(.*)"),), path=r"\.HK$", content=r"^hook_name="),
        Format(
            (Names(Kind.HOOK, r"^[^\s:]+:\d+:([^\s:]+):"), Names(Kind.HOST, r"^([^\s:]+):\d+:")),
            path=r"tracking\.TR$",
        ),
        Format((Names(Kind.USER, r"(\S+)"),), path=r"(?:^|/)db_user$|acl_svr/(?:managers|operators)"),
        Format(
            (Names(Kind.HOST, r"^([^\s#]+)"),),
            path=r"(?:^|/)(?:aux/[^/]+|db_svrhost[^/]*|server_priv/nodes|sched_priv/clients)$",
        ),
        Format((Names(Kind.HOST, rf"^{_ID}([\w.-]+)$"),), content=rf"\A{_ID}[A-Za-z][\w.-]*$"),
        Format(_POSTGRESQL, path=r"datastore/|pg_log/", content=r"^\d{4}-\d\d-\d\d .{0,60} (?:LOG|FATAL):  "),
        Format(_PHRASES),
    ),
    left_out=(
        LeftOut(
            "a hook's body or configuration", path=r"\.(?:PY|CF)(?:\.\w+)?$|(?:^|/)hooks/(?:tmp/|.*\.pyc?$)"
        ),
        LeftOut("a script", path=r"\.SC$|_priv/(?:pro|epi)logue[^/]*$"),
        LeftOut("a job's output", path=r"\.(?:OU|ER)$|(?:^|/)undelivered/"),
        LeftOut("a job's credentials", path=r"_priv/jobs/.*\.CR$"),
    ),
    in_paths=(
        Names(Kind.HOST, rf"(?:^|/)(?:jobs|aux|spool|undelivered|checkpoint)/{_ID}{_SERVER}"),
        Names(Kind.HOOK, r"([^/]+)\.(?:HK|PY|CF)(?:\.\w+)?$"),
        Names(Kind.HOST, r"pbs_hostn_v_([^/]+)\.\w+$", trust=Trust.KNOWN),
        Names(Kind.HOST, r"(?:^|/)(?:topology|config\.d)/([^/]+)$", trust=Trust.LIKELY),
        Names(Kind.QUEUE, r"(?:^|/)acl_(?:users|groups|hosts)/([^/]+)$"),
        Names(Kind.OTHER, r"(?:^|/)sched_(?:priv|logs)_([^/]+)/"),
    ),
    kept={
        Kind.USER: r"Server|Scheduler|Comm|PBS_Server|pbs_(?:server|mom|sched|comm|iff)|PBS_(?:GENERIC|ALL)",
        Kind.GROUP: r"PBS_(?:GENERIC|ALL)|-default-",
        Kind.PROJECT: r"_pbs_project_default|PBS_(?:GENERIC|ALL)",
        Kind.QUEUE: r"workq|[RSM]\d+|pbs-default",
        Kind.HOOK: r"pbs_cgroups|PBS_(?:alps_inventory_check|cray_atom|power|translate_mpp|xeon_phi_provision)|resourcedef",
        Kind.RESOURCE: _choice(_BUILT_IN),
        Kind.JOB: r"STDIN",
        Kind.RESERVATION: r"NULL",
        Kind.OTHER: r"default",
    },
    words=" ".join([_BUILT_IN, _PRIVATE, *(keys for keys, _, _ in _ATTRIBUTES)]),
)
