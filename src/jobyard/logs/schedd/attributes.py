"""Turns `Name = value` into a member of a JSON object, and drops secrets on the way."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from jobyard.classad import parse, unparse
from jobyard.errors import InputError
from jobyard.logs.values import is_expression, read_value

Member = tuple[str, str]
"""A name, and `"name":value`."""

SECRET: Member = ("", "")
MALFORMED: Member = (" ", "")

# HTCondor's private attributes, other spellings of a claim, and the one password that a job ad can hold.
_SECRET_NAME = re.compile(
    r"capability|transferkey|myproxypassword|_condor_priv.*|(?!.*public).*claimid(?:s|list)?", re.IGNORECASE
)
_CLAIM_SECRET = re.compile(r"(>#[0-9]+#[0-9]+#)(?:\[(?>(?:[^\]>]+|>(?!#))*)\])?[0-9a-fA-F]{16,}")
_NAME = re.compile(r"[A-Za-z_]\w{0,999}", re.ASCII)
# These are spelled as in JSON. Such a string holds neither ` = ` nor the secret part of a claim.
_TEXT = r"[ !#-<?-\[\]-~]*+"
_STRING = rf'"{_TEXT}(?:(?:(?<! )=|>(?!#)|>#[0-9]+#[0-9]+#\.\.\.){_TEXT})*"'
_SCALAR = rf"-?(?:0|[1-9][0-9]{{0,17}}+)(?:\.[0-9]{{1,20}}+(?:[eE]-[0-9]{{1,2}})?)?|{_STRING}|true|false"
_is_scalar = re.compile(_SCALAR).fullmatch
_split_at_unusual_lines = re.compile(rf"\n(?!\w++ = (?:{_SCALAR})(?:\n|\Z))(.*)", re.ASCII).split
_QUOTED_SECRET = re.compile(r'\b(\w+)(\s*=\s*)"(?:[^"\\]|\\.)*"')
_is_plain_string = re.compile(r'"[ !#-\[\]-~]*"').fullmatch
_FIELD = re.compile(rf"([A-Za-z]\w*) = ({_SCALAR})", re.ASCII)
_is_flat_ad = re.compile(rf"\[ {_FIELD.pattern}(?:; {_FIELD.pattern})* \]", re.ASCII).fullmatch
_UNDEFINED = '{"expr":"undefined"}'  # since a stored null hides an attribute
_BYTES_KEPT = 16 << 20
_BYTES_AN_ENTRY = 300
_NAMES_KEPT = 10_000

_encode = json.JSONEncoder(separators=(",", ":")).encode


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.fullmatch(name))


def _emptied(field: re.Match[str]) -> str:
    return f"{field[1]}{field[2]}undefined" if is_secret(field[1]) else field[0]


def _without_secrets(value: Any) -> Any:
    if type(value) is list:
        return [_without_secrets(item) for item in value]
    if is_expression(value):  # an ad that holds an expression is one text
        return {"expr": _QUOTED_SECRET.sub(_emptied, value["expr"])}
    if type(value) is dict:
        return {name: _without_secrets(item) for name, item in value.items() if not is_secret(name)}
    return value


def _json(text: str) -> str:
    """Raises ValueError."""
    if ">#" in text:
        text = _CLAIM_SECRET.sub(r"\1...", text)
    if _is_plain_string(text):
        return text
    if _is_flat_ad(text):  # each job has a few, such as its transfers' statistics, and the parser is slow
        fields = [f'"{name}":{value}' for name, value in _FIELD.findall(text) if not is_secret(name)]
        if not (len(fields) == 1 and fields[0].startswith('"expr"')):
            return "{" + ",".join(fields) + "}"
    value = read_value(text)
    # As HTCondor's JSON spells it: `is`, and not `=?=`.
    if is_expression(value) and not text.startswith(("[", "{")):
        value = {"expr": unparse(parse(value["expr"]))}
    if type(value) is float and not math.isfinite(value):
        raise ValueError(text)
    return _UNDEFINED if value is None else _encode(_without_secrets(value))


class Members(dict[str, Member]):
    """By line. Most lines come again and again, and then cost one look-up."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._names: dict[str, str] = {}
        self._size = 0

    def __missing__(self, line: str) -> Member:
        self._size += _BYTES_AN_ENTRY + 2 * len(line)
        if self._size > _BYTES_KEPT:
            self.clear()
            self._names = self._names if len(self._names) < _NAMES_KEPT else {}
            self._size = 0
        name, separator, text = line.partition(self._separator)
        if not separator:
            name, _, text = line.partition("=")
        if name in self._names and _is_scalar(text):
            member = self[line] = (self._names[name], f'"{name}":{text}')
        else:
            member = self[line] = self._unusual(name.strip(), text.strip())
        return member

    def of_lines(self, lines: list[str]) -> tuple[set[str], str]:
        """The names, and the members with a comma before each. A later line wins, as in HTCondor.

        Times and amounts seldom come again, so lines of `Name = scalar` are rewritten all at once.
        """
        parts = _split_at_unusual_lines("\n".join(["", *lines]))
        plain = "".join(parts[::2])
        names = set(plain.replace(" = ", "\n").split("\n")[1::2])
        members = dict(map(self.__getitem__, parts[1::2]))
        is_each_once = len(names) + len(members) == len(lines) and names.isdisjoint(members)
        if not (is_each_once and names <= self._names.keys()):
            names, plain, members = set(), "", dict(map(self.__getitem__, lines))
        names.update(members)
        rewritten = plain.replace(" = ", '":').replace("\n", ',"')
        return names, ",".join([rewritten, *filter(None, members.values())])

    def _unusual(self, name: str, text: str) -> Member:
        if name not in self._names:
            if not _NAME.fullmatch(name):
                return MALFORMED
            if is_secret(name):
                return SECRET
            self._names[name] = name
        try:
            return self._names[name], f'"{name}":{_json(text)}'
        except (ValueError, InputError):
            return MALFORMED


def respelled(member: Member, name: str) -> Member:
    """For the same name in other capitals."""
    return member if member[0] == name else (name, f'"{name}{member[1][len(name) + 1 :]}')
