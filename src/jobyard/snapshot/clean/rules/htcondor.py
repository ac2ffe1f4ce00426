"""Names in HTCondor's settings, tables, daemon logs and event logs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..table import ITEMS, Format, Kind, Names, Removed, Rule, Rules, Trust
from . import htcondor_ads as ads
from .familiar import PATHS, Span, is_familiar, unfamiliar, unfamiliar_components, unfamiliar_in

_PART = r"([^.@\s,]+)(?:@[^\s,]*)?"
"""Of a submitter, which is group.subgroup.user@domain. The generic rules find the domain."""


def _sites_words(text: bytes) -> Iterator[Span]:
    """A setting's name may have a site's own in it, as in GROUP_QUOTA_physics and matlab_LIMIT."""
    for start, end in unfamiliar(text):
        parts = text[start:end].split(b"_")
        while len(parts) > 1 and not parts[0].islower() and is_familiar(parts[0]):
            start += len(parts.pop(0)) + 1
        while len(parts) > 1 and parts[-1].isupper() and is_familiar(parts[-1]):
            end -= len(parts.pop()) + 1
        yield start, end


def _setting(kind: Kind, names: str, each: str) -> Names:
    return Names(kind, rf"^[ \t]*(?:\w+\.)*(?i:{names})[ \t]*=(.*(?:\\\n.*)*)", each=each)


_VALUE = r"(?<![^\s,/])[^\s,$\\/]+(?![^\s,/])"
_SETTINGS: tuple[Rule, ...] = (
    Names(Kind.HOST, r"^# Configuration from machine: (\S+)"),
    Removed(r"^[ \t]*#+ *(?! |from /|Configuration from machine: |.*\$CondorVersion)(.*)", is_prose=True),
    Removed(r"^[ \t]*[\w.]*(?i:ENVIRONMENT|_ENV|_ARGS|_ARGUMENTS)[ \t]*=[ \t]*((?:.*\\\n)*.*)"),
    _setting(Kind.USER, r"QUEUE_SUPER_USERS|\w*SLOT\w*_USER|CONDOR_ADMIN|CONDOR_SUPPORT_EMAIL", _VALUE),
    _setting(Kind.HOST, r"(?:HOST)?(?:ALLOW|DENY)_\w+|\w+_HOST|\w*HOSTNAME|FLOCK_TO|FLOCK_FROM", _VALUE),
    _setting(Kind.DOMAIN, r"\w+_DOMAIN|DEFAULT_DOMAIN_NAME", _VALUE),
    _setting(Kind.USER, r"USERNAME", _VALUE),
    _setting(Kind.ACCOUNT, r"GROUP_NAMES", r"(?<![$(\w])[^.\s,$()\\]+"),
    Names(Kind.RESOURCE, r"^[ \t]*(?i:MACHINE_RESOURCE_(?!NAMES\b)(?:INVENTORY_)?)(\w+)"),
    Names(Kind.OTHER, r"^(.+)", each=_sites_words),
)

_ANYWHERE: tuple[Rule, ...] = (
    PATHS,
    Names(Kind.HOST, r'alias=\\?"?([\w.-]+)', ("alias=",)),
    Names(Kind.DOMAIN, r"PrivNet=([\w.-]+)", ("PrivNet=",)),
    Names(Kind.IP, r"addrs=([\d.+-]+)", ("addrs=",), each=r"\d+\.\d+\.\d+\.\d+"),
    Names(Kind.IP, r"[=+]\[([\da-f]{1,4}(?:-[\da-f]{0,4}){2,7})\]-\d", ("]-",)),
    Names(Kind.ACCOUNT, r"(group_[\w-]+\.[\w.-]+)", ("group_",), each=r"[^.]+", is_wordwise=True),
    unfamiliar_in(r"(?:point|user|limit) ([^\s,;:()\"]+)", "point ", "user ", "limit "),
    Names(Kind.USER, r"by user ([^\s)\"]+)", ("by user ",)),
    Names(Kind.HOST, r" point ([^\s\",:]+) while ", (" point ",)),
    Names(Kind.HOST, r"execution point ([^\s\",:]+)", ("execution point ",)),
    Names(Kind.RESOURCE, r"oncurrency limit (\S+) reached", ("oncurrency limit ",)),
)


def _after(kind: Kind, *phrases: str, each: str | None = None) -> Iterator[Names]:
    for phrase in phrases:
        yield Names(kind, rf"{re.escape(phrase)}([^\s,;()<>'\"]*[^\s,;()<>'\".:])", (phrase,), each=each)


def _reason_after(*phrases: str) -> Iterator[Removed]:
    return (
        Removed(rf"{re.escape(phrase)}(.+)", (phrase,), by=ads.cleaned_reason, is_partial=True)
        for phrase in phrases
    )


_DAEMON_LOGS: tuple[Rule, ...] = (
    # An ad's key is two names with nothing between them.
    Removed(r'Ad *: \w+ \S+ "< (?!(?:slot[\d_]+@)?[\w.-]+ >)(.*) >"', ('"< ',)),
    Names(Kind.HOST, r'"< ((?:slot[\d_]+@)?[\w.-]+) >"', ('"< ',)),
    Removed(r"About to exec \S+ (.+)", ("About to exec ",)),
    Removed(r"(?:Env|Environment|[aA]rgs|Arguments) ?[=:] (?!\")(.+)", ("Env", "rgs", "Arguments")),
    Removed(r"Using wrapper \S+ to exec \S+ (.+)", ("Using wrapper ",)),
    Removed(r"(?:Attempting to run|Runnning|Running): \S+ (.+)", ("to run: ", "nning: ")),
    Removed(r"Starting scheduler universe job \S+ (.+)", ("Starting scheduler universe",)),
    *_reason_after("put on hold: ", "released from hold: ", " aborted: ", "is being put on hold: "),
    Removed(
        r"going into Hold state \(code [\d,-]+\): (.+)",
        ("into Hold state",),
        by=ads.cleaned_reason,
        is_partial=True,
    ),
    Removed(r"is being removed: (.+)", ("is being removed: ",), by=ads.cleaned_reason, is_partial=True),
    *ads.IN_DAEMON_LOGS,
    unfamiliar_in(r'"(?![</])([^"\n]*)"', '"'),
    ads.attributes_in(r" requirements=\{(.*)\}; locate=", " requirements={"),
    ads.attributes_in(r"ing attribute (\w+)", "ing attribute "),
    ads.attributes_in(r" projection=\{([^}\n]*)", " projection={"),
    ads.attributes_in(r"attrs\(\) - result=(.*)", "attrs() - result="),
    ads.attributes_in(r"significant attributes changed to (.*)", "significant attributes changed"),
    # A transform's rules follow on lines of their own.
    unfamiliar_in(r"setup as transform rule #\d+ :((?:\n(?!\d\d/).*)+)", "setup as transform"),
    *_after(Kind.USER, "AuthId=", "CondorId=", "JobQueueUserRec for owner "),
    *_after(Kind.USER, "Remote owner is ", "PERMISSION DENIED to "),
    *_after(Kind.HOST, "Submitting machine is ", "from host ", "Request to run on "),
    *_after(Kind.ACCOUNT, "Negotiating for Submitter: ", each=_PART),
    *_after(Kind.ACCOUNT, "Negotiating for owner: ", "Finished negotiating for ", each=_PART),
    *_after(Kind.RESOURCE, "Local machine resource "),
    *(
        Names(Kind.OTHER, pattern, (needle,), each=_PART, trust=Trust.KNOWN)
        for needle, pattern in (
            ("> for ", r"> for ([^\s,]+)"),
            ("Matched ", r"Matched [\d.]+ (\S+)"),
            ("Rejected ", r"Rejected [\d.]+ (\S+)"),
            ("egotiation ", r"egotiation (?:for|with) (\S+@\S+)"),
        )
    ),
    Names(Kind.ACCOUNT, r"Negotiating with (\S+@\S+)", ("Negotiating with ",), each=_PART),
    Names(Kind.USER, r"Running job as user (\S+)$", ("Running job as user ",)),
    Names(Kind.ACCOUNT, r" Group (\S+) - ", (" Group ",), each=_PART),
    Names(Kind.USER, r"config super users : (.*)", ("super users",), each=ITEMS),
    Names(Kind.PATH, r"About to exec (\S+)", ("About to exec ",), each=r"[^/]+\Z"),
    Names(Kind.PATH, r"(?:Output|Error|Input) file: (.+)", ("put file: ", "Error file: "), each=r"[^/]+\Z"),
    Names(Kind.PATH, r"IWD: (.+)", ("IWD: ",), each=unfamiliar_components),
    unfamiliar_in(
        r" (?:file|directory|executable) '?([^\s/'][^\s']*\.\w+)", " file ", " directory ", kind=Kind.PATH
    ),
)

_EVENTS: tuple[Rule, ...] = (
    Removed(r"^0(?:09|12|13) .*\n\t(.+)", by=ads.cleaned_reason, is_partial=True),
    Removed(r"^\tReason: (.+)", by=ads.cleaned_reason, is_partial=True),
    Removed(
        r"^0(?:07|21) .*\n((?:\t(?!Code \d|\d+ +-).*\n)+)",
        by=lambda text: b"\t%s\n" % ads.cleaned_reason(text.strip()),
    ),
    Removed(r"^008 \S+ \S+ \S+ (?!Global JobLog:)(.+)"),
    Removed(r"^000 .*\n(?:    DAG Node: .*\n)?    (?!DAG Node: |\[ )(.+)"),
    Removed(r"^000 .*\n    .*\n    (?!\[ )(.+)"),
    Names(Kind.JOB, r"^    DAG Node: (.+)"),
    Names(Kind.HOST, r"^\tSlotName: (.+)"),
    ads.attributes_in(r"^\t   (\w+)(?: \(\w+\))? +: "),
    unfamiliar_in(r"^\t(?:\(1\) Corefile in: |(?:Grid|DAG)\w+: )(.+)"),
    unfamiliar_in(r"^(?:033 \S+ \S+ \S+ |    Grid\w+: )(.+)"),
)

_JOB = r"^ *\d+\.\d+ +"
_TIME = r" +\S+ \S+ +\S+ +"
_JOB_TABLES: tuple[Rule, ...] = (
    Removed(_JOB + r"\S+" + _TIME + r"[A-Z<>=?] +-?\d+ +[\d.]+ +(.+)"),
    Removed(_JOB + r"\S+" + _TIME + r"[A-Z] +(?:(?:\?\?\?|\d+/\d+ +\d+:\d+) +)?(?![-\d]+ +[\d.]+ )(\S.*)"),
    Removed(_JOB + r"\S+ +\S+ \S+ +(?:\d+/-?\d+ +)(.+)", by=ads.cleaned_reason, is_partial=True),
    Names(Kind.USER, _JOB + r"(\S+)", may_be_cut=True),
    Names(Kind.HOST, r"^-- Schedd: (\S+)"),
    # Whatever a version's columns hold that the rules above do not know.
    unfamiliar_in(_JOB + r"\S+ +\S+ \S+ (.*)"),
)

_POOL_TABLES: tuple[Rule, ...] = (
    Names(Kind.HOST, r"^(slot[\d_]+@\S+)"),
    Names(Kind.HOST, r"^(?:Scheduler|DaemonMaster|Negotiator|StartD|Machine) +(?:None|Job) +(\S+)"),
    Names(Kind.ACCOUNT, r"^(?:Accounting|Submitter) +\S+ +(\S+)", each=_PART),
    Names(Kind.ACCOUNT, r"^ *(?!slot)([^\s@]+)@\S+ ", each=_PART),
    unfamiliar_in(r"^(.+)"),
)

_ANALYSIS: tuple[Rule, ...] = (
    Removed(
        r"^(?:Hold reason|Reason for last match failure): (?!no match|concurrency)(.+)", by=ads.cleaned_reason
    ),
    ads.attributes_in(r"^(?:    |\[\d+\] )(.+)"),
    unfamiliar_in(r"^(?!    |\[)(.+)"),
)

_AD_FILES = r"^htcondor/(?:condor_\w+_long\.out|condor_q_analyze\.out|(?:spool|log)/\w*history|event_log/)"

_WORDS = """
accounting busy claimed collector condor dagman htcondor master negotiator procd schedd shadow startd starter
submitter unclaimed vanilla analyze userprio submitters cvmfs adstash adstash_checkpoint metrics prom ganglia
ad AnnexAuditLog AnnexCommand AnnexGahpLog AnnexLog ArcGahpLog CGAHPLock CGAHPLog CGAHPWorkerLock
CGAHPWorkerLog CollectorLog CredLog DefragLog EC2GahpLog EventLog EventLogLock GangliadLog GceGahpLog
GridmanagerLock GridmanagerLog HADLog JobRouterLog JobRouterLock KbdLog KernelTuning LibrarianLog MasterLog
MatchLog MetricdLog NegotiatorLog PlacementdLog ProcLog ReplicationLog RoosterLog SchedAuditLog SchedLog
ScheddRestartReport ShadowLock ShadowLog SharedPortLog StartLog StarterLog TransfererLog VMGahpLog
XferStatsLog username super cuda condor_config condor_config_val condor_docker_pat_producer collector_address
credd_address kbdd_address pem master_address startd_address shared_port_ad procd_pipe hostcert hostkey
known_hosts trust_domain_ca mapfile trust_domain_ca_privkey placementd_mapfile
placementd_authorizations_mapfile tokens destination event_log startd_history transfer_history epoch_history
job_queue InstanceLock watchdog d
"""

RULES = Rules(
    formats=(
        Format(_SETTINGS, path=r"^htcondor/(?:config/|condor_config_val)"),
        Format(_EVENTS, path=r"^htcondor/event_log/"),
        Format(ads.IN_LISTINGS, path=_AD_FILES),
        Format(ads.IN_JSON, content=r'\A\s*\{[^{}]*"EventTypeNumber"'),
        Format(ads.IN_XML, content=r'<a n="EventTypeNumber">'),
        Format(ads.IN_THE_QUEUE_LOG, path=r"^htcondor/spool/job_queue\.log"),
        Format(_DAEMON_LOGS, path=r"^htcondor/log/(?!\w*history)"),
        Format(_JOB_TABLES, path=r"^htcondor/condor_(?:q(?:_run|_hold)?|history)\.out"),
        Format(_POOL_TABLES, path=r"^htcondor/condor_(?:status(?:_any|_submitters)?|userprio)\.out"),
        Format(_ANALYSIS, path=r"^htcondor/condor_q_analyze\.out"),
        Format(_ANYWHERE, path=r"^htcondor/"),
    ),
    in_paths=(unfamiliar_in(r"^htcondor/(?:config/\d+_|log/)(.+)", kind=Kind.PATH),),
    kept={
        Kind.USER: r"slot\d+(?:_\d+)*|condor(?:_pool)?|(?:execute|submit)-side|unauthenticated|anonymous"
        r"|group_[\w-]+\.[\w.-]+",
        Kind.HOST: r"family|child|parent|matchsession|unmapped|(?i:true|false)"
        r"|(?:[\w-]+\.)*(?:googleapis|google|amazonaws|dropbox|dropboxapi|box|microsoftonline)\.com|aai-dev\.egi\.eu",
        Kind.ACCOUNT: r"<none>",
        Kind.RESOURCE: r"GPUs",
        Kind.PATH: r"_condor_std(?:out|err)|condor_exec\.exe|dir_\d+|StarterLog\.(?:slot[\d_]+|testing)",
    },
    words=_WORDS,
)
