"""Names in what is said of the host, by jobyard or by pbs_snapshot: processes, files, mounts and settings."""

from __future__ import annotations

import re

from ..table import GONE, ITEMS, Format, Kind, Names, Removed, Rule, Rules
from .familiar import PATHS, is_plain, plain_or_gone, unfamiliar, unfamiliar_components, unfamiliar_in

_GONE = GONE.encode()
_SYSTEM_PROGRAM = re.compile(rb"(?:/usr)?/(?:s?bin|lib\w*)/[\w./+-]+")
_PROCESS_TITLE = re.compile(
    rb"(?:postgres|slurmstepd|slurmctld): (?:\[[\w.]+\]|[a-z]+(?: (?:writer|launcher))? *)"
)
_COMMENTS = Removed(r"#+ *(.*)", is_prose=True)


def _command(line: bytes) -> bytes:
    """A program of the system's keeps its name. Nobody's arguments stay."""
    if _PROCESS_TITLE.fullmatch(line) and is_plain(line):
        return line
    program, _, arguments = line.partition(b" ")
    if not _SYSTEM_PROGRAM.fullmatch(program) and not is_plain(program.rpartition(b"/")[2]):
        return _GONE + (b" <defunct>" if line.endswith(b" <defunct>") else b"")
    return line if arguments in (b"", b"<defunct>") else program + b" " + _GONE


def _user_at(start: str) -> Names:
    """ps gives the number if the name does not fit, or else cuts it short."""
    return Names(Kind.USER, start + r"(?!\d+ )(\S+) +\d", may_be_cut=True)


_PS_LEAF: tuple[Rule, ...] = (
    # The kernel's threads are the children of process 2.
    Removed(r"^\d+ \S +(?!root +(?:\d+ +2|2 +0) )(?:\S+ +){11}\S+ (.*)", by=_command),
    _user_at(r"^\d+ \S +"),
)
_PS_AUX: tuple[Rule, ...] = (
    Removed(r"^(?!USER )(?:\S+ +){9}\S+ (.*)", by=_command),
    _user_at("^"),
)
_LSOF: tuple[Rule, ...] = (
    Removed(
        r"^(?!COMMAND |condor_|pbs_|slurm)(\S+ *) \d", by=lambda name: plain_or_gone(name).ljust(len(name))
    ),
    Names(
        Kind.USER,
        r"^\S+ +\d+ +(?:\d+ +\S+ +)?(?!\d+ )(\S+) +(?:[a-z]{3}|DEL|NOFD|\d+[ruw]?\S?) ",
        may_be_cut=True,
    ),
    Names(Kind.HOST, r" (?:TCP|UDP) (\S+)", each=r"(?:\A|->)([\w.-]+):"),
    Names(Kind.HOST, r" \(([\w.-]+):/"),
    Names(Kind.PATH, r" (/.*?)(?: \(.*\)| type=\w+.*)? *$", each=unfamiliar_components),
    unfamiliar_in(r" @(\S+)"),
)
_OF_PROCESSES: tuple[Rule, ...] = (
    Names(Kind.PATH, r"^\d+ -> (/.*?)(?: \(deleted\))?$", each=unfamiliar_components),
    unfamiliar_in(r"^\d+:[^:\n]*:(.*)", kind=Kind.PATH),
    unfamiliar_in(r"^Name:\t(.*)", kind=Kind.PATH),
)
_HOSTS: tuple[Rule, ...] = (_COMMENTS, Names(Kind.HOST, r"^[ \t]*\S+[ \t]+(.+)", each=ITEMS))
_RESOLVER: tuple[Rule, ...] = (
    Removed(r"[#;]+ *(.*)", is_prose=True),
    Names(Kind.DOMAIN, r"^(?:search|domain)[ \t]+(.+)", each=ITEMS),
)
_LIMITS: tuple[Rule, ...] = (
    _COMMENTS,
    Names(Kind.GROUP, r"^[ \t]*[@%]([^\s:]+)[ \t]"),
    Names(Kind.USER, r"^[ \t]*([^\s@%#*:]+)[ \t]"),
)
_MOUNTS: tuple[Rule, ...] = (
    Names(Kind.HOST, r"^(?://)?([\w.-]+)(?::/|(?<=\w)/(?<!^/)\b(?=\S* \S+ cifs))"),
    Names(Kind.USER, r"[ ,]user(?:name)?=([^\s,]+)"),
    Names(Kind.DOMAIN, r"[ ,]domain=([^\s,]+)"),
    # The kernel writes a space in a path as \040.
    Names(Kind.PATH, r"(?:\\040|(?<![^\s]))((?:(?!\\040)\S)+)", each=unfamiliar),
)
_GPUS: tuple[Rule, ...] = (
    Removed(r"^ +(?:Serial Number|\w+ UUID|GPU PDI|Chassis Serial Number|\w+ GUID|Name) +: (.+)", keep="N/A"),
)

# The kernel's log can hold anything. These lines tell why a job or a daemon ended, or why it hangs.
_TELLING = re.compile(
    rb"[Oo]ut of memory|oom[-_]|segfault|traps: |general protection|blocked for more than|nfs: server"
    rb"|NVRM: Xid|I/O error|-fs error|soft lockup|Hardware Error|Link is (?:Up|Down)|Lustre|No space"
)
_KERNEL_WORD = re.compile(rb"\A\[[\w :.]+\]|\b[\da-f]{4,}\b|(?<=server )\S+|([\w\x80-\xff.@+-]+)")


def _kernel_line(line: bytes) -> bytes:
    if not _TELLING.search(line):
        return b""
    return _KERNEL_WORD.sub(lambda word: plain_or_gone(word[1]) if word[1] else word[0], line)


_KERNEL_LOG: tuple[Rule, ...] = (
    Removed(r"^(.*\n?)", by=_kernel_line, is_partial=True),
    Names(Kind.HOST, r"server (\S+)"),
)

RULES = Rules(
    formats=(
        Format(_PS_LEAF, path=r"^system/ps_leaf"),
        Format(_PS_AUX, path=r"^system/process_info"),
        Format(_LSOF, path=r"^system/lsof"),
        Format(_OF_PROCESSES, path=r"^system/(?:daemons|cgroups)$|^core_file_bt/pid_\d+/process$"),
        Format((unfamiliar_in(r"^([^\t\n]+)", kind=Kind.PATH),), path=r"^system/cgroup_tree"),
        Format(_HOSTS, path=r"^system/etc_hosts"),
        Format(_RESOLVER, path=r"^system/etc_resolv_conf"),
        Format((_COMMENTS,), path=r"^system/etc_nsswitch_conf"),
        Format(_LIMITS, path=r"^system/(?:etc_limits_conf|limits\.d/)"),
        Format(_MOUNTS, path=r"^system/(?:mounts|df_)"),
        Format((Names(Kind.HOST, r"\A\S+ (\S+)"),), path=r"^system/uname"),
        Format((unfamiliar_in(r"^(\S+)"),), path=r"^system/ip_address"),
        Format(_GPUS, path=r"^system/nvidia_smi_q"),
        Format(_KERNEL_LOG, path=r"^system/dmesg"),
        Format((PATHS,), path=r"^system/(?:ps_leaf|process_info|kernel_settings)"),
    ),
    in_paths=(unfamiliar_in(r"^system/limits\.d/(.+)", kind=Kind.PATH),),
    kept={
        # The accounts that Linux comes with. ps cuts the longer ones short.
        Kind.USER: r"daemon|bin|sys|nobody|dbus|message(?:bus|\+)|systemd(?:-\w+|\+)|polkitd|chrony"
        r"|ntp|rpc(?:user)?|syslog|postfix|postgres|mysql|sshd|www-data|USER|UID",
    },
)
