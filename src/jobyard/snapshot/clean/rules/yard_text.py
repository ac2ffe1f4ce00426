"""Rules for those of jobyard's files that are not JSON: its configuration, its logs and its metrics."""

from __future__ import annotations

import functools
import itertools
import re
import tomllib
from typing import Any

from ... import yard_layout as layout
from ..table import GONE, Kind, Names, Removed, Rule
from .own_words import PATH, has_only_own_words, own_part

BARE_NAME = r"^(?:sink:|slot[\d_]+@)?(.+)"
STRING = r'"((?:[^"\\\n]|\\.)*)"'
IN_MESSAGES = (
    Names(Kind.USER, r"\(by user ([^\s()\"\\]+)\)", ("(by user ",)),
    Names(Kind.USER, r'"keeper of ([^\s"\\]+)"', ('"keeper of ',)),
    Names(Kind.PATH, rf"(?<=[ (\['\"`])({PATH})(?=[ )\]'\"`,;:\\]|$)", ("/",)),
)

# The configuration

_NAMED_SETTINGS = {
    r"engines\.[\w-]+\.(?:partition|queue)": Kind.QUEUE,
    r"engines\.[\w-]+\.account": Kind.ACCOUNT,
    r"shared\.account": Kind.USER,
    r"shared\.group": Kind.GROUP,
    r"default_engine|sinks\.[\w-]+\.source": Kind.OTHER,
}
_NAMED_KEYS = {
    r"engines|sinks": Kind.OTHER,
    r"limits": Kind.RESOURCE,
    r"shared\.users": Kind.USER,
    r"engines\.[\w-]+\.attributes": Kind.OTHER,
}
_FIXED_SETTINGS = re.compile(
    r"kind|memory|gpus|from|body|facility|\w*(?:time|timeout|size|grace|memory|_for|_after|interval)"
)
_SERVER = re.compile(r"\w+://[\w.:\[\]-]+(?:/WITHHELD)?")


def _config(text: bytes) -> bytes:
    lines, numbers = [], itertools.count(1)
    for line in text.decode("utf-8", "replace").split("\n"):
        try:
            value: Any = tomllib.loads(line)
        except (ValueError, RecursionError):
            continue
        path: list[str] = []
        while type(value) is dict and len(value) == 1:
            ((key, value),) = value.items()
            is_named = any(re.fullmatch(above, ".".join(path)) for above in _NAMED_KEYS)
            is_own = "environment" not in path and re.fullmatch(r"\w+", key) and has_only_own_words(key)
            path.append(key if is_named or is_own else f"{GONE}_{next(numbers)}")
        if path:
            lines.append(layout.as_setting(path, _setting(path, value)) + "\n")
    return "".join(lines).encode()


def _setting(path: list[str], value: Any) -> Any:
    dotted = layout.as_setting(path, 0).removesuffix(" = 0")
    if type(value) is list:
        return [
            _setting(path if dotted == "shared.admins" or path[-1] == "gpus" else ["list"], each)
            for each in value
        ]
    if type(value) in (int, float, bool):
        return value
    is_kept = type(value) is str and (
        dotted == "shared.admins"
        or any(re.fullmatch(setting, dotted, re.ASCII) for setting in _NAMED_SETTINGS)
        or (_FIXED_SETTINGS.fullmatch(path[-1]) and has_only_own_words(value))
        or (path[-1] in ("url", "address") and _SERVER.fullmatch(value))
    )
    return value if is_kept or value == layout.WITHHELD else GONE


CONFIG: tuple[Rule, ...] = (
    Removed(r"(?s)(.+)", by=_config, is_rewritten=True),
    *(Names(kind, f"^(?:{key}) = {STRING}", is_escaped=True) for key, kind in _NAMED_SETTINGS.items()),
    *(Names(kind, rf"^(?:{above})\.([\w-]+)") for above, kind in _NAMED_KEYS.items()),
    *(Names(kind, rf"^(?:{above})\.{STRING}", is_escaped=True) for above, kind in _NAMED_KEYS.items()),
    Names(Kind.USER, r"^shared\.admins = (.*)", each=r'"([^@"][^" ]*)"'),
    Names(Kind.GROUP, r"^shared\.admins = (.*)", each=r'"@([^"]+)"'),
    Names(Kind.HOST, r' = "\w+://([^/"]+)'),
)


# Logs and metrics

_LOG_LINE = re.compile(r"(\d{4}-\d\d-\d\d [\d:,]+ [A-Z]+ |[\w.]+(?:Error|Exception|Warning): |\s*)(.*)")
_FRAME = re.compile(r' +File ".*/((?:jobyard|python3[\w.]*|site-packages)/[\w./-]+)", (line \d+, in [\w<>]+)')
_OF_A_TRACEBACK = re.compile(
    r"[\d :,-]+INFO stopped|Traceback \(most recent call last\):|[ ^~]*|During handling of the above .*"
)


@functools.lru_cache(maxsize=1024)
def _logged(line: str) -> str:
    if frame := _FRAME.fullmatch(line):
        return f'  File "{frame[1]}", {frame[2]}'
    parts = _LOG_LINE.fullmatch(line)
    return (
        line
        if _OF_A_TRACEBACK.fullmatch(line)
        else parts[1] + own_part(parts[2], is_ours=True)
        if parts
        else GONE
    )


def _label(value: bytes) -> bytes:
    return (
        value if has_only_own_words(value.decode("latin-1")) or value.startswith(b"/v1/") else GONE.encode()
    )


LOGS: tuple[Rule, ...] = (
    Removed(r"^(.+)$", by=lambda line: _logged(line.decode("utf-8", "replace")).encode(), is_rewritten=True),
    *IN_MESSAGES,
)
METRICS: tuple[Rule, ...] = (
    Removed(r"[{,](?!(?:user|owner|consumer|sink|source|engine|name)=)\w+=" + STRING, by=_label),
    Names(Kind.USER, r"[{,](?:user|owner)=" + STRING, is_escaped=True),
    Names(
        Kind.OTHER,
        r"[{,](?:consumer|sink|source|engine|name)=" + STRING,
        each=BARE_NAME,
        is_escaped=True,
    ),
)
