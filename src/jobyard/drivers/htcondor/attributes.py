"""What a job's ad says to HTCondor on every route: requirements, commands and its own attributes."""

from __future__ import annotations

import re
from typing import Any

from jobyard.classad import from_json, parse, to_json, unparse
from jobyard.model.attributes import KNOWN
from jobyard.submit.commands import COMMANDS, PASSED_ON, is_for_htcondor

from .routes import is_command
from .submit_file import Settings, fits_a_line, split_line

_AS_THEY_ARE = {"Requirements": "requirements", "Rank": "rank", "JobPrio": "priority"}
_USUAL: dict[str, Any] = {"Requirements": True, "Rank": 0.0, "JobPrio": 0, "JobLeaseDuration": 2400}
_QUOTED = re.compile(r"""["](?>(?:[^"\\]|\\.)*)"|'(?>(?:[^'\\]|\\.)*)'""", re.S)
_THIS_MACHINES_CARDS = "stringListMember(Index ?: Id, "
_BY_ATTRIBUTE = {command.attribute.lower(): command for command in COMMANDS.values() if command.attribute}
# The yard acts on these, or they go as commands. HTCondor would take a DAGManJobId for one of its own jobs.
_NEVER_COPIED = re.compile(
    r"""Want(Container|Docker|DockerImage|SIF|SandboxImage|FTOnCheckpoint) | ContainerImage\w+ | Rank
    | ContainerTargetDir | Transfer(In|Out|Err|Executable|Container|Timeout) | Stream(In|Out|Err)
    | PreserveRelativePaths | Transform\w+ | (Retry|Next|Max)Request(Memory|Disk)\w* | MatchTemplate\w+
    | AcctGroup\w* | AccountingGroup | DAGManJobId | JobBatchId | Jobyard\w+""",
    re.I | re.X,
)


def expression(value: Any) -> str:
    """In a submit file's syntax, where a backslash escapes nothing but a quote."""
    return _QUOTED.sub(_old_string, unparse(from_json(value), old=True))


def _old_string(quoted: re.Match[str]) -> str:
    if quoted[0][0] == "'" or "\\" not in quoted[0]:
        return quoted[0]
    text = str(to_json(parse(quoted[0]))).replace('"', '\\"')
    return f'substr("{text} ", 0, -1)' if text.endswith("\\") else f'"{text}"'


def common_settings(ad: dict[str, Any]) -> Settings:
    settings = {
        command: expression(ad[name])
        for name, command in _AS_THEY_ARE.items()
        if ad.get(name, _USUAL[name]) != _USUAL[name]
    }
    if ad.get("RequireGPUs", True) is not True:
        required = expression(ad["RequireGPUs"])
        if not (
            is_command(ad) and required.replace(" ", "").startswith(_THIS_MACHINES_CARDS.replace(" ", ""))
        ):
            settings["require_gpus"] = required
    for name, command in (
        ("ConcurrencyLimits", "concurrency_limits"),
        ("AcctGroupUser", "accounting_group_user"),
    ):
        if ad.get(name) and isinstance(ad[name], str):
            settings[command] = ad[name]
    for name, text in own_attributes(ad).items():
        if can_be_sent(name, text):
            is_resource = name[:7].lower() == "request" and type(ad[name]) in (int, float)
            settings[f"request_{name[7:]}" if is_resource else f"MY.{name}"] = text
    return settings


def passed_commands(ad: dict[str, Any]) -> Settings:
    """Those of its submit file that only HTCondor honours. Raises ValueError for any other."""
    lines = ad.get(PASSED_ON, "")
    commands = dict(map(split_line, filter(None, str(lines).split("\n"))))
    if others := [name for name in commands if not is_for_htcondor(name)]:
        raise ValueError(f"its {PASSED_ON} has {others[0]}, which cannot be passed on")
    return commands


def own_attributes(ad: dict[str, Any]) -> dict[str, str]:
    passed, own = passed_commands(ad), {}
    for name, value in ad.items():
        if name in KNOWN or name == PASSED_ON or _NEVER_COPIED.fullmatch(name) or _USUAL.get(name) == value:
            continue
        command = _BY_ATTRIBUTE.get(name.lower())
        if not (command and command.ignored) or (
            is_for_htcondor(command.name) and command.name not in passed
        ):
            own[name] = expression(value)
    return own


def can_be_sent(name: str, text: str) -> bool:
    return name.isidentifier() and fits_a_line(text)
