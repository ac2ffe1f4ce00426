"""Turns a launch that names the access point's files into one for this node.

HTCondor's scratch directory holds the inputs, and beside them:

.jobyard/spool/      the sandbox and the checkpoints, as in a yard
.jobyard/given/      the program and stdin
.jobyard/stdout/     and stderr/
.jobyard/bin/        `jobyard checkpoint save`, for a node that has no jobyard
jobyard-outputs/     where the sandbox delivers to
"""

from __future__ import annotations

import os
import re
import shlex
from typing import Any

from ..bootstrap import STANDARD_LIBRARY_ONLY, python_command
from ..checkpoint.plan import SPOOL_PREFIX
from ..sandbox import names
from ..spawn import CannotStartError, Launch
from . import RETURNED
from .chirp import Chirp

OWN = ".jobyard"

_HTCONDORS_OWN = re.compile(
    r"\.(job|machine|update|execution_overlay)\.ad|\.chirp\.config|\.condor_\w+|_condor_\w+|condor_exec\.exe"
    rf"|tmp|var|runner-[0-9a-f-]+\.sh|\{OWN}|{RETURNED}"
)
_THE_NODES_OWN = ("X509_USER_PROXY", "BEARER_TOKEN_FILE", "KRB5CCNAME")


def settle(launch: Launch, scratch: str, chirp: Chirp) -> Launch:
    """Raises CannotStartError."""
    own, plan = f"{scratch}/{OWN}", launch["sandbox"]
    transfer, checkpointing = plan["transfer"], plan["checkpointing"]
    inputs = [f"{scratch}/{name}" for name in _arrivals(transfer, scratch)]
    here: Launch = {**launch, "directory": f"{scratch}/{RETURNED}", "log": None, "inputs": []}
    if transfer["copies_program"]:
        here["program"] = _fetched(chirp, launch["program"], f"{own}/given", "program", "executable")
    if stdin := transfer["stdin"]:
        if names.scheme_of(stdin):
            here["stdin"] = f"{scratch}/{names.arrival_name(stdin, False)}"
        else:
            remote = os.path.join(launch["directory"], stdin)
            here["stdin"] = _fetched(chirp, remote, f"{own}/stdin", "input", "standard input")
    streams = _make_streams(launch, here, own)
    here["environment"] = _environment(launch["environment"], own)
    here["access_point"] = checkpointing and {
        "directory": checkpointing["directory"],
        "destination": checkpointing["destination"],
    }
    here["streams"] = streams
    local = {"directory": f"{own}/spool/{SPOOL_PREFIX}job", "destination": None}
    here["sandbox"] = {
        **plan,
        "spool": f"{own}/spool",
        "checkpointing": checkpointing and {**checkpointing, **local},
        "container": plan["container"] and _container(plan["container"], scratch),
        # HTCondor has fetched the URLs and kept the paths, and does the remaps.
        "transfer": {
            **transfer,
            "also_by_path": False,
            "inputs": inputs,
            "stdin": None,
            "remaps": {},
        },
    }
    return here


def _arrivals(transfer: dict[str, Any], scratch: str) -> list[str]:
    listed = {names.arrival_name(name, transfer["keeps_paths"]).split("/")[0] for name in transfer["inputs"]}
    if "" in listed:  # the contents of a directory
        listed |= {name for name in os.listdir(scratch) if not _HTCONDORS_OWN.fullmatch(name)}
    return sorted(listed - {""})


def _fetched(chirp: Chirp, remote: str, folder: str, step: str, noun: str) -> str:
    os.makedirs(folder, exist_ok=True)
    local = f"{folder}/{os.path.basename(remote)}"
    try:
        chirp.fetch(remote, local)
    except OSError as error:
        message = f"cannot transfer the {noun} {remote}: {error.strerror}"
        raise CannotStartError(step, error.errno or 0, message) from None
    return local


def _make_streams(launch: Launch, here: Launch, own: str) -> list[tuple[str, str, int]]:
    streams: dict[str, str] = {}
    for name in ("stdout", "stderr"):
        if (remote := launch[name]) != os.devnull:
            if remote not in streams:
                os.mkdir(f"{own}/{name}")
                streams[remote] = f"{own}/{name}/{os.path.basename(remote)}"
                open(streams[remote], "x").close()
            here[name] = streams[remote]
    return [(local, remote, 0o666 & ~launch["umask"]) for remote, local in streams.items()]


def _environment(given: dict[str, str], own: str) -> dict[str, str]:
    os.mkdir(f"{own}/bin")
    command = shlex.join(python_command(STANDARD_LIBRARY_ONLY, "runner.travel.save", "jobyard"))
    with open(os.open(f"{own}/bin/jobyard", os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
        file.write(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
    environment = {**given, **{name: os.environ[name] for name in _THE_NODES_OWN if name in os.environ}}
    if "HOME" in given and not os.path.isdir(given["HOME"]):
        environment["HOME"] = os.environ.get("HOME") or os.path.dirname(own)
    if "PATH" in given:
        environment["PATH"] += f":{own}/bin"
    return environment


def _container(container: dict[str, Any], scratch: str) -> dict[str, Any]:
    image = container["image"]
    arrived = f"{scratch}/{names.arrival_name(image, False)}"
    is_brought = not names.scheme_of(image) and os.path.lexists(arrived)
    path = f"{os.environ.get('PATH', '')}:/usr/local/bin:{os.defpath}"
    return {
        **container,
        "image": arrived if is_brought else image,
        "mounts_program": False,
        "search_path": path,
    }
