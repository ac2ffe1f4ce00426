"""Takes an attempt's checkpoints, however they are asked for, and starts its program from the last."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import handoff, system
from ..sandbox.plan import ProblemError, reason_of
from ..sandbox.program import Companion, Family
from ..sandbox.stop import Interrupted, Stop
from ..spawn import Launch, spawn
from .asking import Asker, Listener
from .plan import SOCKET_VARIABLE, STEP, Checkpointing, Generation, Note, OpenFiles
from .vault import Vault

if TYPE_CHECKING:
    from .criu import Transparent

_NEVER = float("inf")
_FATAL = (signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGSYS, signal.SIGVTALRM)
_LOOK_SECONDS = 1.0
_LONGEST_PAUSE = 3600.0


class Session(Companion):
    def __init__(
        self, plan: Checkpointing, attempt: int, launch: Launch, is_sandbox: bool, stop: Stop
    ) -> None:
        """`launch` is as it is in the directory that the job runs in."""
        super().__init__(stop)
        self._plan = plan
        self._stop_signal: int = launch["stop_signal"]
        self._teller = handoff.Teller(attempt)
        streams, never = [launch["stdout"], launch["stderr"]], [launch["log"]] if launch["log"] else []
        self._vault = _kind_of_vault(launch)(
            plan, attempt, launch["directory"], is_sandbox, streams, never, self._tell, self._pause
        )
        self._listener = Listener()
        self._criu: Transparent | None = None
        self._generation: Generation | None = None
        self._counted_to = self._timer_at = self._look_at = self._evict_at = _NEVER
        self._is_asked = self._is_evicting = False
        self._timer_has_failed = self._is_quiet = False
        handoff.listen_to_keeper(handoff.REQUEST_SIGNAL, self._on_request)

    def _on_request(self) -> None:
        self._is_asked = True

    def _tell(self, note: Note) -> None:
        self._teller.tell(note.kind, note.generation, note.reason, self._vault.ledger)

    def _pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._leave_if_stopped()
            self.stop.pause(left)

    def _leave_if_stopped(self) -> None:
        if self.stop.is_to_be_evicted or self.stop.since is not None:
            raise Interrupted

    def run(self, environment: dict[str, str], execute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Executes the program, and again after each checkpoint exit. Returns its last outcome."""
        environment[SOCKET_VARIABLE] = self._listener.name
        while True:
            self._leave_if_stopped()
            self._restart_clock()
            outcome = execute()
            if self._plan["exit_code"] is None or outcome.get("code") != self._plan["exit_code"]:
                return outcome
            # If this fails, the files are still as the program left them, so it can go on all the same.
            with contextlib.suppress(OSError):
                self._save()
            self._leave_if_stopped()
            self._generation = None
            self._vault.count_restart()

    def resume(self) -> bool:
        """Puts the files back, if this is no first start. Returns whether the job takes checkpoints."""
        with self.stop.interrupting():
            self._generation = self._vault.resume()
        return bool(self._vault.ledger["serial"])

    def _restart_clock(self) -> None:
        self._counted_to = time.monotonic()
        self._timer_at = self._counted_to + (self._plan["every"] or _NEVER)

    def start(self, launch: Launch, environment: dict[str, str]) -> int:
        launch = {**launch, "appends": True}
        if not self._plan["transparent"]:
            return spawn(launch, environment)
        from .criu import RestoreError, Transparent

        self._criu, self._look_at = self._criu or Transparent(self._plan, launch, environment), 0.0
        while self._generation and os.path.isdir(f"{self._generation.path}/images"):
            try:
                return self._criu.restore(self._generation)
            except RestoreError as error:
                self._leave_if_stopped()
                if not error.is_permanent or self._generation.work >= self._plan["precious"]:
                    advice = "put that right and release the job"
                    message = f"checkpoint {self._generation.number} cannot be restored: {error}; {advice}"
                    raise ProblemError(STEP, errno.EIO, message) from None
                self._vault.give_up(self._generation, str(error))
                self.resume()
        return self._criu.start()

    def wait(self, family: Family, seconds: float | None) -> None:
        now = time.monotonic()
        if self._is_asked or (self.stop.is_to_be_evicted and not self._is_evicting):
            patience = 0.0
        else:
            due = min(self._timer_at, self._look_at, self._evict_at) if self.stop.since is None else _NEVER
            patience = min(due - now, _LONGEST_PAUSE if seconds is None else seconds)
        self.stop.pause(max(0.0, patience), self._listener.fileno())
        if asker := self._listener.next_asker():
            self._answer(asker, family)
        is_asked, self._is_asked = self._is_asked, False
        if self.stop.since is not None or family.reap():
            self._is_evicting = self.stop.is_to_be_evicted
        else:
            self._do_what_is_due(family, is_asked, time.monotonic())

    def _do_what_is_due(self, family: Family, is_asked: bool, now: float) -> None:
        if self.stop.is_to_be_evicted and not self._is_evicting:
            self._is_evicting, self._evict_at = True, now + self._plan["grace"]
            can_be_asked = self._plan["signal"] or self._plan["every"] or self._criu
            if not (can_be_asked and self._request(family)) or self._criu:
                self._evict(family)
        elif now >= self._evict_at:
            self._fail("it did not answer the signal within its checkpoint_grace")
            self._evict(family)
        elif is_asked or now >= self._timer_at:
            self._timer_at = now + (self._plan["every"] or _NEVER)
            self._is_quiet = self._timer_has_failed and not is_asked  # one event, and not one each time
            self._timer_has_failed = not self._request(family)
            self._is_quiet = False
        elif self._criu and now >= self._look_at:
            self._look_at = now + _LOOK_SECONDS
            with contextlib.suppress(OSError):
                self._vault.discover(self._criu.open_files())

    def _evict(self, family: Family) -> None:
        if self.stop.since is None:
            self.stop.since = time.monotonic()
            # Only the first process. If a step died too, a script could go on to save it as done.
            for process in family.processes():
                if abs(process.pid) == family.pid or self._criu:
                    system.send_signal(process, self._stop_signal)

    def _request(self, family: Family) -> bool:
        """False if no checkpoint will come of it."""
        if self._criu:
            return self._dump(self._criu)
        number = self._plan["signal"] or signal.SIGUSR1
        # The signal would end a program that is not ready for it.
        processes = family.processes()
        ready = [process for process in processes if system.expects_signal(process.pid, number)]
        # Bash with an EXIT trap catches every fatal signal, only to die of it.
        sure = [p for p in ready if not all(system.expects_signal(p.pid, fatal) for fatal in _FATAL)]
        ready = sure or (ready if self._plan["signal"] else [])
        for process in [process for process in ready if process.pid == family.pid] or ready:
            system.send_signal(process, number)
        if not ready:
            advice = "" if self._plan["signal"] else "; if one does, name the signal with checkpoint_signal"
            self._fail(
                f"none of its processes handles {_name_of(number)}, the signal that asks for one{advice}"
            )
        return bool(ready)

    def _dump(self, criu: Transparent) -> bool:
        def dump(folder: str) -> OpenFiles:
            files = criu.dump(folder)
            if self.stop.since is not None:  # the images may hold the stop signal, still pending
                raise OSError(errno.EINTR, "the job was stopped before its processes were saved")
            return files

        try:
            self._save(dump)
            if self._is_evicting:  # on its way out it might remove files that the checkpoint needs
                self.stop.since = time.monotonic()
                criu.kill_frozen()
        except OSError:
            return False
        finally:
            criu.thaw()
        return True

    def _answer(self, asker: Asker, family: Family) -> None:
        if self._criu or not asker.is_waiting():
            asker.answer(
                problem="a transparent job is checkpointed from outside: `jobyard checkpoint request`"
            )
            return
        try:
            generation = self._save(is_waiting=asker.is_waiting)
        except OSError as error:
            asker.answer(problem=_explained(error))
        else:
            asker.answer(generation=generation.number)
        if self._is_evicting:
            self._evict(family)

    def _save(
        self, more: Callable[[str], Any] | None = None, is_waiting: Callable[[], bool] | None = None
    ) -> Generation:
        try:
            if self.stop.was_signalled and not self._criu:
                raise OSError(errno.EINTR, "all its processes were told to stop, so a step may be half done")
            generation = self._vault.save(time.monotonic() - self._counted_to, more, is_waiting)
        except OSError as error:
            self._fail(_explained(error))
            raise
        if generation.number == 1:
            for pattern in self._vault.unmatched():
                self._tell(Note("warning", 1, f"nothing matches {pattern}; check its spelling"))
        self._restart_clock()
        return generation

    def _fail(self, reason: str) -> None:
        if not self._is_quiet:
            self._tell(Note("failed", 0, reason))


def _kind_of_vault(launch: Launch) -> Callable[..., Vault]:
    if not launch.get("access_point"):
        return Vault
    from ..travel.vault import TravellingVault

    return lambda *arguments: TravellingVault(launch, *arguments)


def _explained(error: OSError) -> str:
    return f"{error.filename}: {reason_of(error)}" if error.filename else reason_of(error)


def _name_of(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
