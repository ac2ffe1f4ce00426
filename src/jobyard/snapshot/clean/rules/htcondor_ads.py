"""Names in ClassAds, as listings, the history, the job queue's log and the event logs write them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..table import GONE, ITEMS, Kind, Names, Removed, Rule
from .familiar import Span, is_familiar, is_plain, unfamiliar

_REMOVED = (
    "Args Arguments Env Environment JavaVMArgs JavaVMArguments ToolDaemonArgs ToolDaemonArguments PreArgs "
    "PostArgs PreArguments PostArguments PreEnv PostEnv PreEnvironment PostEnvironment JobDescription "
    "SubmitEventUserNotes UserNotes Info Comment EC2UserData BatchExtraSubmitArgs DisableReason"
)
_REASONS = (
    "HoldReason LastHoldReason ReleaseReason LastReleaseReason RemoveReason VacateReason LastVacateReason "
    "Reason ErrorMsg Message ExitReason DrainReason LastRejMatchReason JobMaterializePauseReason"
)
_LISTS = (
    "AutoClusterAttrs MachineResources ProvisionedResources StarterAbilityList JobMachineAttrs "
    "JobAdInformationAttrs EmailAttributes SignificantAttributes"
)
_IN_GROUPS = r"([^.@\s,\"]+)(?:@[^\s,\"]*)?"
_NAMED: tuple[tuple[Kind, str, str | None], ...] = (
    (
        Kind.USER,
        "Owner User OsUser AcctGroupUser RemoteOwner OriginalOwner NotifyUser x509UserProxyEmail",
        ITEMS,
    ),
    (Kind.ACCOUNT, "AcctGroup AccountingGroup RemoteGroup RemoteNegotiatingGroup SubmitterGroup", _IN_GROUPS),
    (Kind.PROJECT, "ProjectName Project BatchProject", None),
    (Kind.QUEUE, "BatchQueue", None),
    (Kind.JOB, "JobBatchName JobSetName DAGNodeName DAGManJobBatchName", None),
    (Kind.JOB, "DAGParentNodeNames", r"[^,]+"),
    (Kind.RESOURCE, "ConcurrencyLimits", r"(?<![:\d.])[A-Za-z_][^\s,:]*"),
    (
        Kind.HOST,
        "Machine ClientMachine RemoteHost LastRemoteHost UtsnameNodename RemotePool LastRemotePool "
        "CollectorHost COLLECTOR_HOST_STRING MachineAttrMachine0 SlotName FlockTo",
        ITEMS,
    ),
    (Kind.HOST, "GlobalJobId", r"\A[^#]+"),
    (Kind.DOMAIN, "UidDomain FileSystemDomain NTDomain TrustDomain PrivateNetworkName", None),
    (Kind.PERSON, "x509userproxysubject AuthTokenSubject", None),
    (
        Kind.PATH,
        "Cmd Iwd In Out Err UserLog DAGManNodesLog JobSubmitFile SUBMIT_Iwd SUBMIT_Cmd SUBMIT_UserLog "
        "x509userproxy TransferFileName ContainerImage DockerImage CoreFile",
        None,
    ),
    (
        Kind.PATH,
        "TransferInput TransferOutput TransferCheckpoint SpooledOutputFiles TransferOutputRemaps "
        "SUBMIT_TransferOutputRemaps PublicInputFiles OutputDestination CheckpointDestination",
        r"(?:\w+://[^/,]*)?([^\s,;=](?:[^,;=]*[^\s,;=])?)",
    ),
)

# A custom resource `tapes` brings RequestTapes, TotalSlotTapes, TapesProvisioned and more.
_AROUND_A_NAME = re.compile(
    rb"(?i:Request|Child|TotalSlot|Total|Detected|Assigned|Available|Offline|MachineAttr|MATCH_EXP_|MATCH_"
    rb"|ConcurrencyLimit_|OriginalRequest)?(\w\w\w+?)(?:Provisioned|AverageUsage|Usage)?"
)
_IDENTIFIER = re.compile(rb'"(?:[^"\\]|\\.)*"|(?<![\w.])\d[\w.]*|\'([^\']+)\'|(\w+)')
_FUNCTION = re.compile(rb"\w+\(")
_WRITTEN_BY_HTCONDOR = re.compile(
    rb"via condor_|by user |submitted on hold|Spooling input|Error from |Transfer (?:in|out)put files failure"
    rb"|Failed to |Unable to |Cannot |The (?:job|system) |Job (?:has|was|exceeded|disconnected) |DAGMan"
    rb"|Exited normally|(?:STARTER|SHADOW) (?:at|failed) |died on signal|Reason unspecified|Unspecified "
    rb"|OtherJobRemove|no match found|concurrency limit |(?:submitter limit|group quota) exceeded"
    rb"|insufficient "
)
_IN_A_REASON = re.compile(
    rb"(?:point|user|limit) [^\s,;:()]+|<[^\s>]+>|(?<!\w)/[^\s,;:'\"\\]+|([^\s,;:()'\"\\|]+)"
)
_OWN_STRING = re.compile(rb"\$Condor|<|\{\[ p=|#CoNdOr|/\S*\Z")


def custom_attributes(expression: bytes) -> Iterator[Span]:
    for found in _IDENTIFIER.finditer(expression):
        if found[1]:
            yield found.span(1)
        elif found[2] and not is_familiar(found[2]) and not _FUNCTION.match(expression, found.start()):
            core = _AROUND_A_NAME.fullmatch(expression, *found.span())
            yield core.span(1) if core else found.span()


def cleaned_reason(reason: bytes) -> bytes:
    """What a person wrote goes. HTCondor's own words stay, with the paths and hosts that other rules find."""
    text, mark, user = reason.rpartition(b" (by user ")
    if mark and not text.startswith(b"via condor_"):
        return GONE.encode() + mark + user
    if not _WRITTEN_BY_HTCONDOR.match(reason):
        return GONE.encode()
    return _IN_A_REASON.sub(_known_or_gone, reason)


def _known_or_gone(found: re.Match[bytes]) -> bytes:
    word = found[0].rpartition(b" ")[2]
    is_found_later = b"@" in word or word.startswith((b"<", b"/")) or word != found[0]
    return found[0] if is_found_later or is_plain(word) else found[0].replace(word, GONE.encode())


def _unless_prose(text: bytes) -> bytes:
    """A word gets an alias, so that comparisons still hold. Anything longer may be a comment or a secret."""
    is_a_word = len(text) < 25 or re.fullmatch(rb"[\w.-]{1,99}(?:@[\w.-]{1,99}|\.[a-z]+)", text)
    is_name_like = is_a_word and not re.search(rb"[\s=]", text)
    return text if is_name_like or _OWN_STRING.match(text) or is_plain(text) else GONE.encode()


def _names_in_string(text: bytes) -> Iterator[Span]:
    return iter(()) if _OWN_STRING.match(text) else unfamiliar(text)


class Syntax(NamedTuple):
    """A string is `opening`, `body`, `closing`. `joints` are what may lie between its name and it."""

    joints: tuple[str, ...]
    opening: str = '"'
    body: str = r'[^"\\\n]*(?:(?:\\"(?!$)|\\)[^"\\\n]*)*'
    closing: str = '"'

    def after(self, names: str) -> str:
        """Looks back from the opening, which is far quicker to search for than a choice of names."""
        places = (rf"(?<=\b{name}{joint}{self.opening})" for name in names.split() for joint in self.joints)
        return "(?i:" + "|".join(places) + ")"

    def value_of(self, names: str) -> str:
        return f"{self.opening}{self.after(names)}({self.body}){self.closing}"


LISTED = Syntax((" = ",))
LOGGED = Syntax((" ", " = "))
JSON = Syntax(('": ', '":'), body=r'[^"\\\n]*(?:\\.[^"\\\n]*)*')
XML = Syntax(('">',), "<s>", r"[^<]*", "</s>")


def _known_strings(syntax: Syntax, is_rare: bool = False) -> tuple[Rule, ...]:
    """Where ads are rare, no rule runs unless its attribute is mentioned."""

    def field(names: str) -> tuple[str, tuple[str, ...]]:
        return syntax.value_of(names), tuple(f'{name} = "' for name in names.split()) if is_rare else ()

    return (
        Removed(*field(_REMOVED)),
        Removed(*field(_REASONS), by=cleaned_reason, is_partial=True),
        *(Names(kind, *field(names), each=each, is_escaped=True) for kind, names, each in _NAMED),
        Names(Kind.RESOURCE, *field(_LISTS), each=custom_attributes),
    )


def _strings(syntax: Syntax) -> tuple[Rule, ...]:
    known = syntax.after(" ".join([_REMOVED, _REASONS, _LISTS, *(names for _, names, _ in _NAMED)]))
    other = f"{syntax.opening}(?:{known}{syntax.body}{syntax.closing}|({syntax.body}){syntax.closing})"
    return (
        *_known_strings(syntax),
        Removed(other, by=_unless_prose),
        Names(Kind.OTHER, other, each=_names_in_string),
    )


_EXPRESSION = r'(?![-\d.]+$|"[^"\n]*"$|true$|false$)(.+)'


def attributes_in(pattern: str, *needles: str) -> Names:
    return Names(Kind.RESOURCE, pattern, needles, each=custom_attributes)


IN_LISTINGS = (
    *_strings(Syntax((" = ", "="))),
    attributes_in(r"^[ \t]*(?:TARGET\.)?(\w+) = "),
    attributes_in(r"^[ \t]*[\w.]+ = " + _EXPRESSION),
    attributes_in(r"^ +(\[ .* \])$", " [ "),
)
IN_THE_QUEUE_LOG = (
    *_strings(LOGGED),
    attributes_in(r"^10[34] \S+ (\w+)"),
    attributes_in(r"^103 \S+ \w+ " + _EXPRESSION),
)
IN_JSON = _strings(JSON)
IN_XML = (*_strings(XML), attributes_in(r'<a n="([^"]+)"'), Removed(r"<e>([^<]*)</e>", by="undefined"))
IN_DAEMON_LOGS = _known_strings(LISTED, is_rare=True)
