"""Submits and steers jobs, and asks the schedd only what the event log cannot tell."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from jobyard.config.engines import EngineConfig
from jobyard.runner import protocol

from ..commands import Answer, CommandError, Commands
from ..contract import BusyError, Driver, Handle, Phase, RefusedError, Shipment, Sighting, Task, Wish
from ..depot import Depot
from . import description, wrapped
from .description import TOKEN_ATTRIBUTE
from .journal import Journal, log_path
from .native import make_streams
from .objections import objections_to
from .records import OUTPUT_NOT_TRANSFERRED, Record
from .relay import Account, Relay, other_account
from .routes import Route, route_of
from .sightings import sighting_of
from .spelling import without_runner

_POLLS_AN_AUDIT = 30
_REPEAT_SECONDS = 30.0
_JOBS_A_COMMAND = 1000
# A job that a factory has yet to make is in neither the log nor the queue.
_SETTINGS = {"_CONDOR_SUBMIT_FACTORY_JOBS_BY_DEFAULT": "false"}
_RUNNING, _HELD = "2", "5"
_LISTED = ("ClusterId", "ProcId", "JobStatus", "ExitCode", "ExitSignal", "JobSuccessExitCode")
_ROW = re.compile(r"(\d+) (\d+) (\d+) (\S+) (\S+) (\S+) (.*)")
_IDS = re.compile(r"^(\d+)\.0 - \1\.(\d+)\s*$", re.M)
# A refusal gives a reason. The numbers are those of a broken connection.
_NO_ANSWER = re.compile(
    r"(Failed|Unable) to (connect|fetch ads)|Can't find address|\b(CEDAR|SECMAN|AUTHENTICATE):\d|"
    r"Failed to (create (cluster|proc)|commit job submission into the queue|queue job)\.?\s*\Z|"
    r"Failed (to set|submission for job).*\((32|104|110)\)"
)
_FULL = re.compile(r"MAX_JOBS_|maximum number of jobs|exceed.*jobs", re.I)
_NONE_MATCHED = re.compile(r"Couldn't find|Failed to set attribute.*by constraint|No jobs? matche")


class HTCondor(Driver):
    title = "HTCondor"
    programs = ("condor_submit", "condor_q", "condor_rm")
    variables = ("CONDOR_CONFIG", "_CONDOR_SCHEDD_HOST", "X509_USER_PROXY", "BEARER_TOKEN_FILE")
    needs_ads = True
    polls_a_file = True

    def __init__(self, config: EngineConfig, commands: Commands, depot: Depot) -> None:
        super().__init__(config, commands, depot)
        self._sightings: dict[tuple[str, int], Sighting] = {}
        self._to_show: list[Record] = []
        self._tokens: set[str] = set()
        self._vouched_for: set[str] = set()
        """The tokens of which the schedd itself has told."""
        self._audited_at = time.monotonic()
        self._is_in_trouble = False
        self._removed_at: dict[Handle, float] = {}
        self._granted: dict[Handle, Wish] = {}
        self._held_unlogged: set[tuple[str, int]] = set()
        self._relay = Relay(depot)

    @functools.cached_property
    def _journal(self) -> Journal:
        return Journal(self._relay.path if self._relay.is_open else self.depot.path)

    @functools.cached_property
    def _account(self) -> Account | None:
        return other_account(self.commands)

    @classmethod
    def objections(cls, config: EngineConfig, ad: dict[str, Any]) -> list[str]:
        return objections_to(config, ad)

    @classmethod
    def make_of(cls, config: EngineConfig, task: Task) -> str:
        return description.make_of(config, task)

    def describe(self, shipment: Shipment) -> str:
        text = description.submit_file(self.config, self.depot, shipment, log_path(self.depot.path, 1), False)
        if (route := route_of(self.config, shipment.tasks[0].ad)) is not Route.NATIVE:
            script = wrapped.start_script(self.config, self.depot, route, shipment.token)
            text = "".join(f"# {line}\n" for line in ["The executable:", *script.splitlines()]) + text
        return f"condor_submit -terse - <<'END'\n{text}END\n"

    def submit(self, shipment: Shipment) -> list[str]:
        self._tokens.add(token := shipment.token)
        if account := self._account:
            shipment = self._relayed(shipment, account)
        route = route_of(self.config, shipment.tasks[0].ad)
        try:
            log = self._journal.path_for_new_jobs()
            text = description.submit_file(self.config, self.depot, shipment, log, checks=True)
        except ValueError as error:
            raise RefusedError(str(error)) from None
        owner = (account.uid, account.gid) if account else (-1, -1)
        os.chown(log, *owner)
        if route is Route.NATIVE:
            make_streams(shipment.tasks, owner)
        else:
            wrapped.stock(self.config, self.depot, route, shipment)
        answer = self._run(["condor_submit", "-terse", "-"], text.encode("utf-8", "surrogateescape"))
        if not (found := _IDS.search(answer.text)):
            self._read()
        logged = self._journal.records.get((token, 0))
        if not (cluster := found[1] if found else logged and logged.id.partition(".")[0]):
            raise self._failure(answer)
        ids = [f"{cluster}.{index}" for index in range(len(shipment.tasks))]
        for index, job_id in enumerate(ids):
            record = Record(token, index, route, shipment.request.megabytes, job_id, self._journal.newest)
            self._show(self._journal.add(record))
            self._granted[Handle(token, index, job_id)] = Wish(
                seconds=shipment.tasks[index].launch["seconds"]
            )
        self._vouched_for.add(token)
        return ids

    def _relayed(self, shipment: Shipment, account: Account) -> Shipment:
        tasks = [without_runner(self.config, task, account.name) for task in shipment.tasks]
        if not self._relay.is_open:
            self._relay.open()
            vars(self).pop("_journal", None)
        tasks = [self._relay.lend(shipment.token, task, account) for task in tasks]
        return dataclasses.replace(shipment, tasks=tasks)

    def _failure(self, answer: Answer) -> Exception:
        if _FULL.search(answer.errors):
            return BusyError(answer.complaint)
        if not answer.code or _NO_ANSWER.search(answer.errors):
            self._is_in_trouble = True
            return CommandError(answer.complaint)
        if self._account:
            return RefusedError(f"{answer.complaint} (condor_submit runs as {self._account.name})")
        if os.geteuid() == 0:
            advice = "HTCondor runs no job of root's, so use a yard of the account that submits to it"
            return RefusedError(f"{answer.complaint}; {advice}")
        return RefusedError(answer.complaint)

    def _run(self, words: Sequence[str], given: bytes = b"") -> Answer:
        try:
            return self.commands.run(words, given, variables=_SETTINGS)
        except CommandError:
            self._is_in_trouble = True
            raise

    def poll(self, tokens: Collection[str], in_doubt: bool) -> list[Sighting]:
        self._tokens = set(tokens)
        # What a node said before its job ended is read after a poll, so its end waits for the next.
        late, self._to_show = self._to_show, []
        for record in late:
            self._show(record)
        self._read()
        journal = self._journal
        is_due = time.monotonic() > self._audited_at + _POLLS_AN_AUDIT * self.config.poll_interval
        is_unsure = in_doubt or self._is_in_trouble or journal.has_gaps or self._tokens - self._vouched_for
        if is_due or is_unsure or any(map(_lacks_exit_code, journal.records.values())):
            self._audit()
        for record in journal.records.values():
            if record.settle():
                self._note(record)
        self._prune()
        return list(self._sightings.values())

    def _read(self) -> None:
        try:
            changed = self._journal.read()
        except OSError as error:
            raise CommandError(f"its event log {error.filename} cannot be read: {error.strerror}") from None
        for record in {id(record): record for record in changed}.values():
            self._note(record)

    def _note(self, record: Record) -> None:
        key = record.token, record.index
        if record.route is Route.NATIVE or not record.is_decided:
            if not _lacks_exit_code(record):
                self._show(record)
        else:
            self._to_show.append(record)
            self._sightings.setdefault(key, Sighting(*key, record.id, Phase.ACTIVE))

    def _show(self, record: Record) -> None:
        self._sightings[record.token, record.index] = sighting_of(record, self.depot)

    def _audit(self) -> None:
        """The log is read after the queue, so a job that is in neither was never taken, or is lost."""
        journal, self._is_in_trouble = self._journal, True
        unsure = list(filter(_lacks_exit_code, journal.records.values()))
        constraint = f"{TOKEN_ATTRIBUTE} =!= undefined"
        answer = self.commands.run(
            ["condor_q", "-constraint", constraint, "-af", *_LISTED, "SubmitEventUserNotes"]
        )
        rows = [_ROW.fullmatch(line) for line in answer.checked().text.split("\n") if "jobyard1 " in line]
        if not all(rows) or _NO_ANSWER.search(answer.errors):
            raise CommandError(f"condor_q's answer cannot be read: {answer.complaint}")
        self._read()
        listed = {}
        for row in filter(None, rows):
            if found := Record.from_note(row[7], f"{row[1]}.{row[2]}", journal.newest):
                listed[key := (found.token, found.index)] = row
                if found.token in self._tokens and key not in journal.records:
                    self._adopt(found, row[3])
        for record in unsure:
            _add_exit_code(record, listed.get((record.token, record.index)))
            self._show(record)
        self._hold_unlogged({key for key, row in listed.items() if row[3] == _HELD})
        for key, record in journal.records.items():
            if record.is_queued and key not in listed:
                record.has_vanished = True
                if not record.is_decided:
                    self._sightings.pop(key, None)
            elif record.has_vanished:
                record.has_vanished = False
                self._note(record)
        self._vouched_for, self._audited_at = set(self._tokens), time.monotonic()
        self._is_in_trouble = journal.has_gaps = False

    def _hold_unlogged(self, held: set[tuple[str, int]]) -> None:
        """An event can be late, but not by the time between two queries. Then the log cannot be written."""
        records = self._journal.records
        unlogged = {key for key in held if key in records and not records[key].is_decided}
        for record in map(records.__getitem__, unlogged & self._held_unlogged):
            record.hold(
                time.time(), 0, 0, "it could not write the reason to its event log; see its ShadowLog"
            )
            self._note(record)
        self._held_unlogged = unlogged

    def _adopt(self, record: Record, status: str) -> None:
        """A job whose events so far are lost."""
        if status == _RUNNING:
            record.start(time.time(), {})
        elif status == _HELD:
            record.hold(time.time(), 0, 0, "its reason is no longer in the event log")
        self._show(self._journal.add(record))

    def _prune(self) -> None:
        self._journal.prune(self._tokens)
        records = self._journal.records
        for key in self._sightings.keys() - records.keys():
            del self._sightings[key]
        self._to_show = [record for record in self._to_show if (record.token, record.index) in records]

    def cancel(self, handles: list[Handle]) -> None:
        """One is asked for again at each poll until its event comes, which can take its whole grace time."""
        now = time.monotonic()
        self._removed_at = {
            key: when for key, when in self._removed_at.items() if when > now - _REPEAT_SECONDS
        }
        handles = [handle for handle in handles if handle not in self._removed_at]
        self._act("condor_rm", handles)
        self._removed_at |= dict.fromkeys(handles, now)

    def ring(self, handles: list[Handle]) -> None:
        """HTCondor has no command that signals a job, so its nodes look for themselves."""

    def steer(self, wishes: dict[Handle, Wish]) -> None:
        orders: dict[tuple[str, ...], list[Handle]] = defaultdict(list)
        for handle, wish in wishes.items():
            record, before = self._journal.records.get(handle[:2]), self._granted.get(handle)
            if os.path.isdir(self.depot.folder(handle.token)):
                super().steer({handle: wish})
            elif wish.stop:
                orders["condor_rm",].append(handle)
            else:
                was_suspended = before.suspended if before else record and record.is_suspended
                if wish.suspended != bool(was_suspended):
                    orders["condor_suspend" if wish.suspended else "condor_continue",].append(handle)
                if not before or before.seconds != wish.seconds:
                    limit = str(math.ceil(wish.seconds or self.config.default_time or 0) or "undefined")
                    orders["condor_qedit", "AllowedExecuteDuration", limit].append(handle)
        for (program, *words), handles in orders.items():
            self._act(program, handles, *words)
        self._granted |= wishes

    def _act(self, program: str, handles: list[Handle], *words: str) -> None:
        """By token, which keeps it from a job that has been given the same id since."""
        for start in range(0, len(handles), _JOBS_A_COMMAND):
            procs = defaultdict(list)
            for handle in handles[start : start + _JOBS_A_COMMAND]:
                procs[handle.token].append(str(handle.position))
            constraint = " || ".join(
                f'({TOKEN_ATTRIBUTE} =?= "{token}" && member(ProcId, {{{",".join(listed)}}}))'
                for token, listed in procs.items()
            )
            answer = self._run([program, "-constraint", constraint, *words])
            said = answer.errors + answer.text
            if answer.code and (_NO_ANSWER.search(said) or not _NONE_MATCHED.search(said)):
                self._is_in_trouble = True
                raise CommandError(answer.complaint)

    def fence(self, token: str, index: int) -> bool:
        """Nothing keeps a native job from starting but its removal, so that only tells what is known."""
        if os.path.isdir(self.depot.folder(token)):
            return super().fence(token, index)
        if record := self._journal.records.get((token, index)):
            return not record.started and (record.has_vanished or record.is_decided)
        return token in self._vouched_for

    def forget(self, token: str) -> None:
        super().forget(token)
        self._vouched_for.discard(token)
        self._granted = {handle: wish for handle, wish in self._granted.items() if handle.token != token}
        if token in self._tokens:
            self._tokens.remove(token)
            self._prune()
            if self._relay.is_open:
                self._wind_up_relay()

    def _wind_up_relay(self) -> None:
        with contextlib.suppress(OSError):  # the yard's links still lead to the output
            self._relay.take_back(self._tokens)
            if not self._tokens and all(record.is_decided for record in self._journal.records.values()):
                self._relay.close()
                del self._journal


def _lacks_exit_code(record: Record) -> bool:
    """A job that fails before it makes an output is held for the output, and its event has no exit code."""
    return record.route is Route.NATIVE and record.hold_code == OUTPUT_NOT_TRANSFERRED


def _add_exit_code(record: Record, row: re.Match[str] | None) -> None:
    record.hold_code = None
    if not (row and record.ended):
        return
    code, signal, success = (int(word) if word.isdecimal() else None for word in row.group(4, 5, 6))
    if signal or code not in (None, success or 0):  # the job's own failure is what the user must see
        ended = {name: value for name, value in record.ended.items() if name != "problem"}
        outcome = {"signal": signal} if signal else {"code": code}
        record.ended = {
            **ended,
            **outcome,
            "cause": protocol.EXITED,
            "note": record.ended["problem"]["message"],
        }
