"""jobyard's own part of a snapshot.

Users can put any text under any attribute, so every string is removed unless its key is listed here: as one
that holds names, which then get aliases, or one whose words are jobyard's own.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from jobyard.store.database import encode

from ... import yard_layout as layout
from ..table import GONE, ITEMS, Format, Kind, Names, Removed, Rule, Rules
from .own_words import has_only_own_words, is_own_name, own_part
from .yard_text import BARE_NAME, CONFIG, IN_MESSAGES, LOGS, METRICS, STRING

Named = Mapping[str, Kind]


def _keys(kind: Kind, keys: str) -> dict[str, Kind]:
    return dict.fromkeys(keys.split(), kind)


_EVERYWHERE = {
    **_keys(Kind.USER, "Owner owner AcctGroupUser"),
    **_keys(Kind.HOST, "SubmitHost RemoteHost LastRemoteHost ExecuteHost SlotName"),
    **_keys(Kind.JOB, "JobBatchName DAGNodeName DAGScriptNode"),
    **_keys(Kind.PATH, "Cmd Iwd DAG_File"),
    **_keys(Kind.ACCOUNT, "AcctGroup AccountingGroup"),
    **_keys(Kind.PROJECT, "BatchProject ProjectName"),
    "BatchQueue": Kind.QUEUE,
    "NotifyUser": Kind.EMAIL,
    "ConcurrencyLimits": Kind.RESOURCE,
    "EngineName": Kind.OTHER,
}
_OF_HOSTS = _keys(Kind.HOST, "host machine Machine Name FileSystemDomain UidDomain")
_BY_FILE: dict[str, Named] = {
    # Where each job has files of its own, they are removed: a million aliases would tell nothing.
    r"state/jobs\.jsonl": {},
    r"state/clusters\.jsonl": _keys(Kind.PATH, "In Out Err UserLog"),
    r"state/events\.jsonl": {"source": Kind.OTHER, "file": Kind.PATH},
    r"state/workflows\.jsonl": _keys(Kind.PATH, "path cwd") | {"batch_name": Kind.JOB},
    r"state/nodes\.jsonl": _keys(Kind.PATH, "source directory") | {"name": Kind.JOB, "category": Kind.OTHER},
    r"state/usage\.jsonl": {"batch": Kind.JOB},
    r"state/(?:consumers|sources)\.jsonl": {"name": Kind.OTHER},
    r"lists/(?:consumers|sources|engines)\.json": {
        "name": Kind.OTHER,
        "partition": Kind.QUEUE,
        "account": Kind.ACCOUNT,
    },
    r"lists/slots\.json": _OF_HOSTS | {"name": Kind.HOST},
    r"lists/daemons\.json": _OF_HOSTS,
    r"machine\.json": _OF_HOSTS,
    r"versions\.json": _OF_HOSTS | _keys(Kind.PATH, "home interpreter package") | {"user": Kind.USER},
}
_ITEMS = {
    **dict.fromkeys(("RemoteHost", "LastRemoteHost", "SlotName", "Name"), r"[^@]+$"),
    "AccountingGroup": r"[^.@]+",
    "NotifyUser": ITEMS,
    "ConcurrencyLimits": r"(?<![^\s,])[^\s,:]+",
    "name": BARE_NAME,
}
_FIXED = frozenset(
    """
    state type kind health level check activity source read_from MyType EngineKind ShouldTransferFiles
    WhenToTransferOutput DAGScript KillSig CheckpointSig AfterJobs Attribute Arch OpSys default_engine
    """.split()  # noqa: SIM905
)
# Nobody types these, or they can only be numbers.
_MADE = re.compile(
    r"yard_id|cursor|version|jobyard|python|apsw|psutil|starlette|uvicorn|job|AssignedGPUs|Id|(?:Run|Total)\w+Usage"
)
_OF_THE_MACHINE = re.compile(r"OpSys\w*|Microarch|(?:GPUs_|CUDA)?DeviceName")
_OF_THE_PROCESSOR = re.compile(r"has_(?:ssse3|sse4_\d|avx[\d_a-z]{0,8})")
_MADE_VALUE = re.compile(r"[\da-f.,:+ -]*|[\d.]+\w{0,8}|Usr [\d :]+, Sys [\d :]+")
_MESSAGES = re.compile(
    r"\w*Reason|\w*Note|Message|EngineStatus|DAG_Warnings|\w*reason|details|warnings|problem|message|remedy|gaps|standstill|name"
)
_ALWAYS_OURS = ("message", "remedy", "problem", "standstill", "gaps")
_ADS = ("ad", "attrs", "Value")
_EMPTIED = ("environ", "environment", "schedd", "user_limits")
_BY_USER = re.compile(
    r"via jobyard \w+ \(by user ([^\s()\"\\]+)\)|keeper of [^\s\"\\]+|keeper|manager|launcher"
)
_CLAIM = re.compile(r"the (?:concurrency limit|resource) [\w.]+", re.ASCII)
_ADDRESS = re.compile(r"<([^?>]*).*", re.DOTALL)
_ENGINES_NUMBER = re.compile(r"[\d_\[\]]*(?:\.\d+$)?")
_IN_AN_EXPRESSION = re.compile(r""""(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|(?<![\w.])\d[\d.eE]*|[^\W\d]\w*""")
_USUAL_STRINGS = ('"X86_64"', '"LINUX"', '"aarch64"', '""')
_NUMBERS = re.compile(rb"(?<=\":)-?\d[\d.e+-]*(?=[,}])")
_SHAPES_REMEMBERED = 10_000


def _in_an_expression(token: re.Match[str]) -> str:
    text = token[0]
    if text[0] == '"':
        return text if text in _USUAL_STRINGS else f'"{GONE}"'
    is_own = text[0].isdigit() or is_own_name(text) or (text[0] != "'" and has_only_own_words(text))
    return text if is_own else GONE


class _Scrubber:
    """Takes all out of a file's JSON that is neither a number, nor jobyard's own, nor under a `named` key."""

    def __init__(self, named: Named, is_machine: bool = False) -> None:
        self._named = named
        self._is_machine = is_machine
        self._harmless: set[bytes] = set()

    def line(self, text: bytes) -> bytes:
        """Most lines differ from an earlier one only in their numbers."""
        if (shape := _NUMBERS.sub(b"0", text)) in self._harmless:
            return text
        try:
            value = json.loads(text)
            scrubbed = self._value("", value, False)
        except (ValueError, RecursionError):
            return GONE.encode()
        if (result := encode(scrubbed).encode()) == encode(value).encode() and len(text) < 2000:
            if len(self._harmless) >= _SHAPES_REMEMBERED:
                self._harmless.clear()
            self._harmless.add(_NUMBERS.sub(b"0", result))
            return text if _NUMBERS.sub(b"0", result) == shape else result
        return result

    def document(self, text: bytes) -> bytes:
        try:
            return json.dumps(self._value("", json.loads(text), False), indent=1).encode() + b"\n"
        except (ValueError, RecursionError):
            return GONE.encode()

    def _value(self, key: str, value: Any, is_in_an_ad: bool) -> Any:
        if type(value) is str:
            return self._text(key, value)
        if type(value) is list:
            if key == "shape":
                return _in_a_shape(value)
            inner = "" if key in self._named else key  # only a string there is found by the rules
            return [self._value(inner, member, is_in_an_ad) for member in value]
        if type(value) is not dict:
            return value
        if key in _EMPTIED:
            return {}
        if type(value.get("expr")) is str and len(value) == 1:
            return {"expr": _IN_AN_EXPRESSION.sub(_in_an_expression, value["expr"])}
        return dict(self._members(value, is_in_an_ad or key in _ADS, are_custom=key == "limits"))

    def _members(self, value: dict[str, Any], is_ad: bool, are_custom: bool) -> Iterator[tuple[str, Any]]:
        for name, member in value.items():
            is_own = not is_ad or name in self._named or (name[:1].isupper() and is_own_name(name))
            if (is_own and not are_custom) or (self._is_machine and _OF_THE_PROCESSOR.fullmatch(name)):
                yield name, self._value(name, member, is_ad)
            else:
                yield layout.CUSTOM + name.removeprefix(layout.CUSTOM), self._value("", member, True)

    def _text(self, key: str, text: str) -> str:
        if key in self._named:
            return _ADDRESS.sub(r"\1", text) if text[:1] == "<" and self._named[key] is Kind.HOST else text
        if key == "Argv0":
            return ""  # so that Cmd is shown
        if key == "EngineContext":
            return "{}"
        if key == "EngineJobId":
            return "".join(_ENGINES_NUMBER.findall(text)[:1])
        if _MESSAGES.fullmatch(key):
            return text if _BY_USER.fullmatch(text) else own_part(text, is_ours=key in _ALWAYS_OURS)
        is_kept = (
            (key in _FIXED and has_only_own_words(text))
            or (_MADE.fullmatch(key) and _MADE_VALUE.fullmatch(text))
            or (self._is_machine and _OF_THE_MACHINE.fullmatch(key))
        )
        return text if is_kept or text in ("", "/dev/null") else GONE


def _in_a_shape(value: Any) -> Any:
    """See `model.machine.Shape`. Its strings are GPUs' ids and the names of its claims."""
    if type(value) is list:
        return list(map(_in_a_shape, value))
    if type(value) is str:
        return value if value.isdigit() or _CLAIM.fullmatch(value) else own_part(value)
    return GONE if type(value) is dict else value


# With no needles, since only the scrubbing puts the mark there.
_CUSTOM = (
    Names(Kind.RESOURCE, r'"\+Request([^"\\]+)":'),
    Names(Kind.OTHER, r'"\+(?!Request[^"])((?:[^"\\\n]|\\.)+)":', is_escaped=True),
    Names(Kind.RESOURCE, r'"the (?:concurrency limit|resource) ([\w.]+)"', ('["the ',)),
)


def _json_format(path: str, named: Named) -> Format:
    named = {**_EVERYWHERE, **named}
    scrubber = _Scrubber(named, is_machine=path.startswith("machine"))
    is_lines = path.endswith("jsonl")
    removal = (
        Removed(r"^(.+)$", by=scrubber.line, is_rewritten=True)
        if is_lines
        else Removed(r"(?s)(.+)", by=scrubber.document, is_rewritten=True)
    )
    names: list[Rule] = [
        Names(kind, f'"{key}": ?{STRING}', (f'"{key}"',), each=_ITEMS.get(key), is_escaped=True)
        for key, kind in named.items()
    ]
    return Format((removal, *names, *_CUSTOM, *IN_MESSAGES), f"^{layout.TOP}/{path}$")


def _other(suffix: str) -> str:
    return rf"(?!(?:{'|'.join(_BY_FILE)})$).*\.{suffix}"


RULES = Rules(
    formats=(
        *(_json_format(path, named) for path, named in _BY_FILE.items()),
        _json_format(_other("jsonl"), {}),
        _json_format(_other("json"), {}),
        Format(CONFIG, f"^{re.escape(layout.CONFIG)}$"),
        Format(LOGS, f"^{layout.LOGS}/"),
        Format(METRICS, f"^{re.escape(layout.METRICS)}$"),
    ),
    kept={Kind.OTHER: "yard|local|htcondor|slurm|pbs", Kind.PATH: "private", Kind.USER: r"slot[\d_]+"},
    words="""
        jobyard yard manager keeper launcher clerk state cluster clusters proc jobs events attrs shape
        priority attempt finished idle running suspended held removing succeeded failed removed workflow
        workflows nodes joins descriptions consumers sources dropped usage timeline lists logs versions
        machine doctor metrics about config submit execute terminate abort hold release evict edit
        checkpoint notice gate admitted stage waiting category node above below parents children standing
        outline origin phase parent format owner batch source file type time name path final digest index
        first last hour slots daemons engines
    """,
)
