"""PBS's records of jobs, from each file that has any, as `qstat -f` would name their attributes."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from jobyard.drivers.commands import CommandError
from jobyard.drivers.pbs.records import Record, parse_records

from .contents import Contents

ACCOUNTING, SERVER_LOGS = "server_priv/accounting", "server_logs"
STAMP = "%m/%d/%Y %H:%M:%S"

_LISTINGS = ("xtf", "tf", "xf", "f")  # the fullest first
_OF_THE_QUEUE = ("job/qstat_f.out", "job/qstat_tf.out", "job/qstat_xf.out", "job/qstat_xtf.out")
_DSV_FIELD = re.compile(r"(?<!\\)\|")
_JSON_MEMBER = re.compile(r'\s*"((?:[^"\\]|\\.)*)"\s*:\s*(.*?),?\s*')
_ACCOUNTED = re.compile(r"""(?:^| )([A-Za-z][\w.-]*)=("[^"]*"|'[^']*'|\S*)""")
_AS_IN_QSTAT = {"user": "euser", "group": "egroup", "jobname": "Job_Name", "account": "Account_Name"}
_AS_IN_QSTAT |= {"start": "stime", "end": "obittime", "session": "session_id"}


class Accounted(NamedTuple):
    stamp: str
    letter: str
    job: str
    text: str

    @property
    def record(self) -> Record:
        return {
            _AS_IN_QSTAT.get(name, name): text.strip("\"'") for name, text in _ACCOUNTED.findall(self.text)
        }


def has_queue(contents: Contents) -> bool:
    """Whether the server answered."""
    return any(map(contents.is_whole, _OF_THE_QUEUE))


def listed(contents: Contents) -> Iterator[tuple[str, Record]]:
    """A job comes once for each listing. Dsv and JSON are the last resort, since PBS can garble both."""
    for flags in _LISTINGS:
        for piece in contents.pieces(f"job/qstat_{flags}.out", b"\n\n"):
            with contextlib.suppress(CommandError):
                yield from parse_records(piece).items()
    if not contents.is_whole("job/qstat_xf.out"):
        for flags in ("fx", "f"):
            yield from _from_dsv(contents.lines(f"job/qstat_{flags}_F_dsv.out"))
            yield from _from_json(contents.lines(f"job/qstat_{flags}_F_json.out"))


def _from_dsv(lines: Iterator[str]) -> Iterator[tuple[str, Record]]:
    for heading, *fields in map(_DSV_FIELD.split, lines):
        pairs = (field.replace("\\|", "|").partition("=") for field in fields)
        yield heading.removeprefix("Job Id: "), {name: value for name, _, value in pairs}


def _from_json(lines: Iterator[str]) -> Iterator[tuple[str, Record]]:
    """By the line, so that one value that is not JSON costs only itself."""
    above: list[str] = []
    record: Record = {}
    for line in lines:
        if member := _JSON_MEMBER.fullmatch(line):
            name, text = member.groups()
            if text == "{":
                above.append(name)
            elif above[:1] == ["Jobs"] and len(above) > 1 and above[2:] != ["Variable_List"]:
                with contextlib.suppress(ValueError, RecursionError):
                    text = json.loads(text, strict=False) if text.startswith('"') else text
                record[".".join([*above[2:], name])] = text
        elif line.strip() in ("}", "},") and above:
            if len(above) == 2:
                yield above[1], record
                record = {}
            above.pop()


def accounted(contents: Contents) -> Iterator[Accounted]:
    for name in contents.names_in(ACCOUNTING):
        for line in contents.lines(name):
            if len(fields := line.split(";", 3)) == len(Accounted._fields):
                yield Accounted(*fields)


def said_of_jobs(contents: Contents) -> Iterator[tuple[str, str, str]]:
    """The stamp, the job and the message of each line of the server's logs that is about a job."""
    for name in contents.names_in(SERVER_LOGS):
        for line in contents.lines(name):
            if ";Job;" in line and len(fields := line.split(";", 5)) == 6:
                yield fields[0], fields[4], fields[5]


def nodes(contents: Contents) -> Iterator[tuple[str, Record]]:
    names = [f"node/pbsnodes_{flags}.out" for flags in ("va", "av", "a")]
    for piece in contents.pieces(next(filter(contents.is_whole, names), names[0]), b"\n\n"):
        for block in filter(str.strip, piece.decode("utf-8", "replace").split("\n\n")):
            heading, *lines = block.strip().split("\n")
            yield (
                heading,
                {name.strip(): value for name, _, value in (each.partition(" = ") for each in lines)},
            )
