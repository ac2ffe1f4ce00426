"""The `name="value"` pairs of a VARS line."""

import re

from jobyard.model.dag import Variable
from jobyard.submit.dag.words import ESCAPE, QUOTED, misfit
from jobyard.submit.limits import MAX_VALUE
from jobyard.submit.messages import MistakeError, Place, Warnings, shown

FORM = 'VARS NODE [PREPEND | APPEND] name="value" ...'

_POSITION = re.compile(r"(?ai:(PREPEND|APPEND))\s++(?!=)")
_NAME = r"\+?[A-Za-z0-9_.-]++"
_PAIR = re.compile(
    rf"""({_NAME})\s*+=\s*+(?:({QUOTED})|([^\s"'\u201c\u201d\u201e\u2018][^\s"]*+))(?:\s++|$)"""
)
_OPENING = re.compile(rf"({_NAME})\s*+=\s*+({QUOTED})?")


def read_variables(text: str, place: Place, warnings: Warnings) -> list[Variable]:
    append, position = False, 0
    if given := _POSITION.match(text):
        append, position = given[1].upper() == "APPEND", given.end()
    variables = []
    while position < len(text):
        pair = _PAIR.match(text, position)
        if not pair:
            raise _mistake(text[position:])
        name, quoted, value = pair.groups()
        if quoted:
            value = _unescaped(name, quoted[1:-1], place, warnings) if "\\" in quoted else quoted[1:-1]
        if name[:5].lower() == "queue":
            raise MistakeError(f"the name {shown(name)} starts with `queue`", "choose another name")
        if len(value) > MAX_VALUE:
            raise MistakeError(f"{shown(name)} has more than {MAX_VALUE:,} characters", "move it into a file")
        if "-" in name:
            warnings.add(place, f"no submit file can use {shown(name)}, since it has a -", "write _ instead")
        variables.append(Variable(name, value, append))
        position = pair.end()
    if not variables:
        raise misfit(FORM)
    return variables


def _unescaped(name: str, value: str, place: Place, warnings: Warnings) -> str:
    if odd := next((found[0] for found in ESCAPE.finditer(value) if found[1] not in "\\\"'"), None):
        cause = f"{shown(odd)} in {shown(name)} is read as {shown(odd[1])}"
        warnings.add(place, cause, "write \\\\ for a backslash")
    return ESCAPE.sub(r"\1", value)


def _mistake(rest: str) -> MistakeError:
    opening = _OPENING.match(rest)
    if not opening:
        return MistakeError(
            f'{shown(rest, 60)} is not name="value"',
            "a name has letters, digits, _ and . only, and a value with spaces goes in double quotes",
        )
    name, after = shown(opening[1]), rest[opening.end() :]
    if opening[2]:
        cause = f"{shown(after, 60)} follows the closing quote of {name}"
        return MistakeError(
            cause, 'separate pairs with spaces only, and write \\" for a quote inside a value'
        )
    if not after:
        return MistakeError(f"{name} has no value", 'write "" for an empty one')
    return MistakeError(f"the quotes around the value of {name} do not pair up", 'write name="value"')
