"""Lets a yard of root's use HTCondor's commands where they switch to another account.

The yard stays closed to that account. The few files that HTCondor must write lie outside it meanwhile:

events-NUMBER.log    the event log
TOKEN/NAME           a job's stdout or stderr, for which the yard's output/NAME is a link until the job ends

The files are the account's and the directories root's, so the account cannot put a link in a file's place.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import shutil
from collections.abc import Collection
from typing import NamedTuple

from ..commands import Commands
from ..contract import Task
from ..depot import TOKEN, Depot

PARENT = "/var/spool"  # only root can take a name there, and nothing cleans it up


class Account(NamedTuple):
    name: str
    uid: int
    gid: int


def other_account(commands: Commands) -> Account | None:
    """The one that root's commands switch to, if they do."""
    if os.geteuid() != 0 or not commands.has("condor_config_val"):
        return None
    answer = commands.run(["condor_config_val", "USERNAME", "REAL_UID", "REAL_GID"])
    try:
        name, uid, gid = answer.text.splitlines()
        return Account(name, int(uid), int(gid)) if int(uid) else None
    except ValueError:
        return None


class Relay:
    def __init__(self, depot: Depot) -> None:
        digest = hashlib.sha256(os.fsencode(depot.path)).hexdigest()[:16]
        self.path = f"{PARENT}/jobyard-htcondor-{digest}"
        home, _, inside = depot.path.rpartition("/spool/")
        self._output = os.path.normpath(f"{home}/output/{os.path.dirname(inside)}")

    @property
    def is_open(self) -> bool:
        return os.geteuid() == 0 and os.path.isdir(self.path)

    def open(self) -> None:
        _make_passage(self.path)

    def lend(self, token: str, task: Task, account: Account) -> Task:
        """The task, with its output in the relay if that was to go to the yard."""
        moved = {}
        for name in ("stdout", "stderr"):
            if os.path.dirname(own := task.launch[name]) != self._output:
                continue
            _make_passage(f"{self.path}/{token}")
            moved[name] = lent = f"{self.path}/{token}/{os.path.basename(own)}"
            with contextlib.suppress(
                FileNotFoundError
            ):  # an earlier attempt's is shown until this one starts
                _move(os.path.realpath(own), lent)
            with open(os.open(lent, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                os.fchmod(file.fileno(), 0o600)
                os.fchown(file.fileno(), account.uid, account.gid)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(own)
            os.symlink(lent, own)
        return task._replace(launch=task.launch | moved)

    def take_back(self, live_tokens: Collection[str]) -> None:
        """Raises OSError, and then keeps what it has yet to move."""
        for token in filter(TOKEN.fullmatch, set(os.listdir(self.path)).difference(live_tokens)):
            for name in os.listdir(folder := f"{self.path}/{token}"):
                lent, own = f"{folder}/{name}", f"{self._output}/{name}"
                if os.path.islink(own) and os.readlink(own) == lent:
                    os.chown(lent, 0, 0)
                    _move(lent, own)
            shutil.rmtree(folder)

    def close(self) -> None:
        shutil.rmtree(self.path)


def _make_passage(path: str) -> None:
    os.makedirs(path, 0o700, exist_ok=True)
    os.chmod(path, 0o711)


def _move(source: str, target: str) -> None:
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        with open(source, "rb") as old, open(os.open(f"{target}.new", flags, 0o600), "wb") as new:
            shutil.copyfileobj(old, new)
            new.flush()
            os.fsync(new.fileno())
        os.rename(f"{target}.new", target)
        os.unlink(source)
