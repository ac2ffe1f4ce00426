"""The runner's steps, from the orders on descriptor 3 to the receipt on descriptor 4."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import signal
from typing import Any

from ..handoff import FORMAT, NOTES, ORDERS, RECEIPT
from ..spawn import CannotStartError, Launch
from . import inputs, outputs, program, spool
from .delivery import deliver
from .kept import Kept
from .originals import Originals
from .outputs import Outputs
from .plan import INPUT, OUTPUT, Plan, ProblemError, Transfer, reason_of, scratch_variables
from .stop import Interrupted, Stop

_MOST_PROBLEMS_TOLD = 5


def main() -> None:
    carry_out(read_orders())


def read_orders() -> Any:
    with open(ORDERS, "rb") as file:
        return json.load(file)


def carry_out(orders: dict[str, Any]) -> None:
    for descriptor in (RECEIPT, NOTES):
        with contextlib.suppress(OSError):
            os.set_inheritable(descriptor, False)
    if orders["format"] == FORMAT:
        receipt = _Attempt(orders["attempt"], orders["launch"], orders["environment"]).run()
    else:
        message = "its keeper is newer than its runner; run `jobyard daemon stop --kill-jobs`"
        receipt = {"problem": ProblemError("program", errno.EPROTO, message).problem}
    with open(RECEIPT, "w") as file:
        json.dump({"format": FORMAT, **receipt}, file)
    os._exit(0)  # Python's own exit would restore the default signal handlers first, and takes 3 ms


class _Attempt:
    def __init__(self, number: int, launch: Launch, environment: dict[str, str]) -> None:
        self._stop = Stop(launch["stop_signal"])
        self._launch = launch
        self._environment = environment
        self._plan: Plan = launch["sandbox"]
        self._checkpointing = checkpointing = self._plan.get("checkpointing")
        # A program's state may have paths in it, so all its attempts run in one place.
        is_fixed = checkpointing and checkpointing["is_declared"] and self._plan["transfer"]
        scratch = f"{checkpointing['directory']}/scratch" if checkpointing and is_fixed else None
        self._workspace = spool.Workspace(self._plan["spool"], number, scratch)
        self._kept = Kept(self._plan["spool"], self._plan["job"])
        self._originals = Originals(checkpointing["directory"] if checkpointing else os.devnull)
        self._receipt: dict[str, Any] = {}
        self._runtime = ""

    def run(self) -> dict[str, Any]:
        os.umask(self._launch["umask"] & 0o077)
        transfer = self._plan["transfer"]
        try:
            self._prepare()
            if transfer:
                self._run_in_scratch(transfer)
            else:
                self._execute(self._launch)
        except (ProblemError, CannotStartError) as error:
            self._receipt["problem"] = error.problem
        except Interrupted:
            # With an exit code, the job would count as done though its outputs never arrived.
            self._receipt.pop("code", None)
            self._receipt.pop("signal", None)
        if transfer and _may_have_kept_files(transfer) and self._kept.exist():
            self._receipt["kept"] = True
        try:
            self._workspace.clear()
        except OSError:
            self._receipt["left"] = True
        return self._receipt

    def _prepare(self) -> None:
        """What can be refused at once comes before anything is made."""
        directory = self._launch["directory"]
        try:
            os.stat(directory + "/.")
        except OSError as error:
            message = f"cannot enter the directory {directory}: {reason_of(error)}"
            raise ProblemError("directory", error.errno, message) from None
        if container := self._plan["container"]:
            from .runtimes import choose_runtime

            self._runtime = choose_runtime(container)
        if transfer := self._plan["transfer"]:
            inputs.check_reachable(transfer)
            outputs.check_reachable(transfer)
        try:
            self._workspace.make()
        except OSError as error:
            message = f"cannot make the scratch directory {self._workspace.scratch}: {reason_of(error)}"
            raise ProblemError(INPUT, error.errno, message) from None

    def _run_in_scratch(self, transfer: Transfer) -> None:
        scratch = self._workspace.scratch
        with self._stop.interrupting():
            launch = inputs.bring_in(transfer, self._launch, scratch, self._originals.source_of)
            made = Outputs(transfer, self._launch, scratch)
        # A program that is not copied may be among the inputs.
        among_inputs = os.path.join(scratch, self._plan["command"])
        if not transfer["copies_program"] and os.path.isfile(among_inputs):
            launch["program"] = among_inputs
        self._environment.update(scratch_variables(scratch))
        try:
            self._execute(launch)
            self._return_outputs(transfer, made)
        except Interrupted:
            # A program that had to be killed may have left its files half written.
            if transfer["keeps_on_eviction"] and self._receipt.get("signal") != signal.SIGKILL:
                self._keep(made)
            raise
        if _may_have_kept_files(transfer) and "problem" not in self._receipt:
            with contextlib.suppress(OSError):  # the sweep removes them when the job has finished
                self._kept.discard(self._workspace)

    def _execute(self, launch: Launch) -> None:
        if self._checkpointing:
            from ..checkpoint.session import Session

            is_sandbox = self._plan["transfer"] is not None
            session = Session(self._checkpointing, self._workspace.attempt, launch, is_sandbox, self._stop)
            # Files kept at an eviction are later than any checkpoint, so the two must not be mixed.
            if (
                not session.resume()
                and (transfer := self._plan["transfer"])
                and _may_have_kept_files(transfer)
            ):
                with self._stop.interrupting():
                    self._kept.restore(self._workspace.scratch)
            self._receipt = session.run(self._environment, lambda: self._execute_once(launch, session))
        else:
            self._receipt = self._execute_once(launch, program.Companion(self._stop))
        if self._stop.since is not None:
            raise Interrupted

    def _execute_once(self, launch: Launch, companion: program.Companion) -> dict[str, Any]:
        if not (container := self._plan["container"]):
            return program.run(launch, self._environment, companion)
        from .container import run_contained

        return run_contained(self._runtime, container, launch, self._environment, self._workspace, companion)

    def _return_outputs(self, transfer: Transfer, made: Outputs) -> None:
        succeeded = self._receipt.get("code") == transfer["success_code"]
        if transfer["only_on_success"] and not succeeded:
            self._receipt["note"] = "no outputs were transferred, since when_to_transfer_output is ON_SUCCESS"
            return
        try:
            with self._stop.interrupting():
                deliveries = made.deliveries()
                self._originals.keep(deliveries)
            problems = made.problems + deliver(deliveries, self._workspace, self._stop)
        except OSError as error:
            problems = [ProblemError(OUTPUT, error.errno, f"cannot transfer the outputs: {reason_of(error)}")]
        if problems and succeeded:
            self._receipt["problem"] = {**problems[0].problem, "message": _summary(problems)}
        elif problems:  # the job's own failure is what the user must see
            self._receipt["note"] = _summary(problems)

    def _keep(self, made: Outputs) -> None:
        try:
            self._kept.save(made.listed(), self._workspace)
        except OSError as error:
            self._receipt["note"] = f"its files could not be kept for its next attempt: {reason_of(error)}"


def _may_have_kept_files(transfer: Transfer) -> bool:
    return transfer["keeps_on_eviction"] or transfer["has_kept_files"]


def _summary(problems: list[ProblemError]) -> str:
    untold = len(problems) - _MOST_PROBLEMS_TOLD
    return "; ".join(map(str, problems[:_MOST_PROBLEMS_TOLD])) + (
        f"; and {untold} more" if untold > 0 else ""
    )
