"""Where PBS has names in its tables, logs and files, and how each is known."""

from __future__ import annotations

from dataclasses import replace

from ..table import (
    ITEMS,
    Columns,
    Format,
    Kind,
    LeftOut,
    Names,
    Records,
    Removed,
    Rule,
    Rules,
    Trust,
)
from .familiar import unfamiliar_in
from .pbs_attributes import (
    ATTRIBUTES,
    BUILT_IN,
    CHUNK_HOSTS,
    DSV,
    JSON,
    LISTED,
    OWN_COMMENT,
    PLAIN_VALUES,
    PRIVATE,
    QMGR,
    SELECTED_HOSTS,
    SELECTED_RESOURCES,
    WITH_RESOURCE,
    choice,
    spelt,
    variables,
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
    Records(r"Job Id: (\d+)|(?:Job_Name|Job_Owner|queue) ?= ?([^@|\n]+)", ("Job Id: ",)),
    Names(Kind.HOST, rf"(?:Job(?: Id)?|Resv ID|jobid):\s+{_ID}([\w.-]+)", ("Job", "Resv ID", "jobid")),
    Names(Kind.RESOURCE, rf"{WITH_RESOURCE}\.([\w-]+)", ("esource", "default_chunk", "_res")),
)

_TABLES = (
    Removed(r"^   (\S.*)", ("Job ID",), keep=OWN_COMMENT + r"|\+?[\w.\[\]-]+/\d\S* *"),
    Names(Kind.HOST, r"^   (\+?[\w.\[\]-]+/\d\S*)", ("Job ID",), each=CHUNK_HOSTS),
    Names(Kind.HOST, r"^(\S+): *\n +Req'd", ("Req'd",)),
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
        keep=OWN_COMMENT,
    ),
    Columns(r"^(?:Resv ID|Name) +Queue +User ", {}),
    Names(Kind.USER, r"^[RSM]\d+\.\S* +[RSM]\d+ +(\S+) ", ("Resv ID", "Duration"), may_be_cut=True),
)
_DOWN = r"^(\S+) +(?:state-unknown|down|offline|[Ss]tale|maintenance|unresolvable)[\w,<>-]*"
_NODES_DOWN = (
    Removed(_DOWN.replace(r"(\S+)", r"\S+") + r" +(\S.*)", keep=OWN_COMMENT, is_prose=True),
    Names(Kind.HOST, _DOWN),
)

# With no first letter, which may be a capital.
_AFTER_A_WORD = {
    Kind.USER: "ser",
    Kind.GROUP: "roup",
    Kind.PROJECT: "roject",
    Kind.QUEUE: "ueue",
    Kind.HOST: "host hostname node Node",
    Kind.RESOURCE: "esource",
}
_CHANGED = r"(?:created|deleted|attributes (?:un)?set)"
# With hooks and a high log_events, the server logs each attribute of each job that it is sent.
_TOLD = r"al_name={} al_resc=\S+ al_value="
_TOLD_VALUE = r"(.*?(?:\n(?!\d\d/\d\d/\d{4} ).*?)*?)(?= al_flags=\d+$|\n\d\d/\d\d/\d{4} |\n?\Z)"
_TOLD_RESOURCE = r"al_name=Resource_List al_resc="
_FOR_HOOKS: tuple[Rule, ...] = (
    Removed(_TOLD.format("Variable_List") + _TOLD_VALUE, ("al_name=Variable_List",), by=variables),
    *spelt(_TOLD, _TOLD_VALUE, "al_name="),
    Names(Kind.RESOURCE, _TOLD_RESOURCE + r"([\w-]+)", ("al_name=",)),
    Names(Kind.HOST, _TOLD_RESOURCE + r"select al_value=(\S+)", ("al_name=",), each=SELECTED_HOSTS),
    Names(Kind.RESOURCE, _TOLD_RESOURCE + r"select al_value=(\S+)", ("al_name=",), each=SELECTED_RESOURCES),
    Names(
        Kind.OTHER,
        rf"{_TOLD_RESOURCE}(?!{PLAIN_VALUES})\S+ al_value=(\S+)",
        ("al_name=",),
        each=ITEMS,
        trust=Trust.LIKELY,
    ),
    Removed(r"add_to_svrattrl_list\((.*)", ("add_to_svrattrl_list(",)),
)
_LOG: tuple[Rule, ...] = (
    *_FOR_HOOKS,
    Removed(r"Variable_List ?[=+] ?(.*)", ("Variable_List",), by=variables),
    Removed(r"comment ?= ?(.*)", ("comment=", "comment ="), keep=OWN_COMMENT, is_prose=True),
    *(Removed(rf"{key} ?= ?(.*)", (f"{key}=", f"{key} =")) for key in PRIVATE.split()),
    *spelt(r"attributes set: (?:\w+\.)?{} [=+-] ", r"(.+)", "attributes set: "),
    Names(
        Kind.RESOURCE,
        rf"attributes (?:un)?set: {WITH_RESOURCE}\.([\w-]+)",
        ("attributes set", "attributes unset"),
    ),
    Names(Kind.JOB, r"job name = (.*), queue = ", ("job name = ",)),
    Names(Kind.QUEUE, r", queue = (\S+)", (", queue = ",)),
    Names(Kind.QUEUE, r"queuing (?:into|from) ([^\s,]+),", ("queuing ",)),
    Names(
        Kind.USER,
        r"@(?![\w.-]*@)(?![\w.-]*\.(?:\]\d*\[)?\d+[A-Z]?(?![\w.-]))([^\s;,=\"'()@:\[]+)",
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
    Names(Kind.HOST, r"on exec_vnode (\S+)", ("on exec_vnode ",), each=CHUNK_HOSTS),
    Names(Kind.RESOURCE, r"on exec_vnode (\S+)", ("on exec_vnode ",), each=SELECTED_RESOURCES),
    Names(Kind.HOST, rf";Node;([^;_\n]+|[^;\n]+(?=;{_CHANGED}));", (";Node;",)),
    Names(Kind.HOST, r";Svr;([\w.-]+);", (";Svr;",), trust=Trust.KNOWN),
    Names(Kind.QUEUE, rf";Que;([^;_\n]+|[^;\n]+(?=;{_CHANGED}));", (";Que;",)),
    Names(Kind.QUEUE, r";Que;([^;\n]+);", (";Que;",), trust=Trust.KNOWN),
    Names(Kind.OTHER, r";Sched;([^;@\n]+);(?:created|deleted|scheduler (?:dis)?connected)", (";Sched;",)),
    Names(Kind.OTHER, r";Req;([^;@\n]+);'\w+' is being deprecated", (" is being deprecated",)),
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
    Names(Kind.HOST, r"ipv[46] interface \S+ (.+)", (" interface ",), each=ITEMS),
    Names(Kind.HOST, r" (?:at|to|from) ([\w.-]+):1[57]00\d", (" server at ", " sent hook file ")),
    Names(Kind.HOST, r";Job;[^;\n]*;(\S+) cput=", (" cput=",)),
    # A message may be the only trace of a name, as when the server's logs are on another host.
    *(
        unfamiliar_in(rf"{word}:? [\"']?([^\s,;:=\"'()]+)", f"{word} ", f"{word}: ", kind=kind)
        for kind, words in _AFTER_A_WORD.items()
        for word in words.split()
    ),
    Names(Kind.PATH, r" to ([\w.-]+:/\S+)", (":/",)),
)


_IN_WORDS = tuple(rule for rule in _LOG if isinstance(rule, Names) and rule.is_wordwise)


_ACCOUNTED_VALUE = r"(?:\"|')?((?<=\")[^\"\n]*|(?<=')[^'\n]*|\S*)"


def _accounted(key: str, kind: Kind, each: str | None = None) -> Names:
    return Names(kind, rf"{key}=(?<=[ ;.]{key}=){_ACCOUNTED_VALUE}", (f"{key}=",), each=each)


def _in_every_record(key: str, kind: Kind, each: str | None = None) -> tuple[Names, Names]:
    """Unless its value is quoted, each distinct one need be read only once."""
    rule = _accounted(key, kind, each)
    return replace(rule, is_keyed=True), replace(rule, needles=(f'{key}="', f"{key}='"))


_ACCOUNTING: tuple[Rule, ...] = (
    # A record of qalter's has any attribute, under its own name.
    Removed(r"Variable_List=(.*)", ("Variable_List=",), by=variables),
    *spelt(r"(?<=[ ;]){}=", _ACCOUNTED_VALUE, ";a;"),
    *_in_every_record("user", Kind.USER, ITEMS),
    *_in_every_record("group", Kind.GROUP, ITEMS),
    *_in_every_record("queue", Kind.QUEUE),
    *_in_every_record("exec_host", Kind.HOST, CHUNK_HOSTS),
    *_in_every_record("exec_vnode", Kind.HOST, CHUNK_HOSTS),
    *(_accounted(key, Kind.USER, ITEMS) for key in ("owner", "requestor", "Authorized_Users")),
    _accounted("Authorized_Groups", Kind.GROUP, ITEMS),
    Names(Kind.HOST, r" nodes=(\(\S+)", (" nodes=",), each=CHUNK_HOSTS),
    _accounted("account", Kind.ACCOUNT),
    _accounted("project", Kind.PROJECT),
    _accounted("jobname", Kind.JOB),
    _accounted("destination", Kind.QUEUE),
    _accounted("resvname", Kind.RESERVATION),
    Names(Kind.RESERVATION, r" name=(\S+)", (" name=",)),
    Names(Kind.HOST, r"[.:](?:host|vnode)=([^\s:+]+)", (".host=", ".vnode=", ":host=", ":vnode=")),
    Names(Kind.RESOURCE, r"esources?_(?:List|used|assigned)\.([\w-]+)", ("esource",), is_wordwise=True),
    Names(Kind.RESOURCE, r":([A-Za-z][\w-]*)=", (":",), trust=Trust.KNOWN),
    Names(
        Kind.OTHER,
        rf"_List\.(?!{PLAIN_VALUES})[\w-]+=([A-Za-z]\S*)",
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

_WORDS = "al_name al_resc al_value al_flags invoked solution"
_STAMP = r"^\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(?:\.\d+)?"
_TRACEJOB = _STAMP + r" +[SLMA] {3}"

RULES = Rules(
    formats=(
        Format(
            (*LISTED, *QMGR, *_VIEWS),
            path=r"_printjob$",
            content=r"^(?:Job Id: |Resv ID: |(?:Server|Queue|Hook|Sched|Node|Resource):? \S+\n +[\w.]+ = |"
            r" +(?:Mom|ntype|Job_Name) = |"
            r"(?:create|set) (?:server|queue|node|hook|resource|sched) |--attributes--)",
        ),
        Format((*DSV, *_VIEWS), content=r"^(?:Job Id: |Name=|Server: |Queue: )[^|\n]+\|[\w.]+="),
        Format(JSON, content=r'"pbs_(?:version|server)"\s*:'),
        Format(
            _TABLES,
            content=r"^(?:Job [iI][dD] +(?:Name|Username)|Queue +(?:Max|Memory)|Server +Max|"
            r"vnode +state|(?:Resv ID|Name) +Queue) ",
        ),
        Format(_NODES_DOWN, path=r"pbsnodes_l", content=r"\A" + _DOWN[1:]),
        Format(
            _LOG, path=r"(?:server|sched|mom|comm)_logs[^/]*/", content=rf"{_STAMP};[\da-f]{{4}};|{_TRACEJOB}"
        ),
        Format(
            (*_ACCOUNTING, *_IN_WORDS),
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
        *(
            Format((Names(kind, r"^(.+)", each=ITEMS),), path=rf"(?:^|/)(?:{files})$")
            for kind, files in (
                (Kind.USER, r"db_user|acl_users/[^/]+|acl_svr/(?!\w*(?:hosts|groups))[^/]+"),
                (Kind.GROUP, r"acl_groups/[^/]+|acl_svr/\w*groups"),
                (Kind.HOST, r"acl_hosts/[^/]+|acl_svr/\w*hosts"),
            )
        ),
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
        Kind.USER: r"Server|Scheduler|Comm|PBS_Server|dataservice|"
        r"pbs_(?:server|mom|sched|comm|iff)|PBS_(?:GENERIC|ALL)",
        Kind.GROUP: r"PBS_(?:GENERIC|ALL)|-default-",
        Kind.PROJECT: r"_pbs_project_default|PBS_(?:GENERIC|ALL)",
        Kind.QUEUE: r"workq|[RSM]\d+|pbs-default",
        Kind.HOOK: r"pbs_cgroups|"
        r"PBS_(?:alps_inventory_check|cray_atom|power|translate_mpp|xeon_phi_provision)|resourcedef",
        Kind.RESOURCE: choice(BUILT_IN),
        Kind.JOB: r"STDIN",
        Kind.RESERVATION: r"NULL",
        Kind.OTHER: r"default",
    },
    words=" ".join([_WORDS, BUILT_IN, PRIVATE, *(keys for keys, _, _ in ATTRIBUTES)]),
)
