"""Runners made ahead of need, for a run of sandboxed jobs: a fork costs a tenth of a start of Python.

A *template* (sandbox/template.py) forks them, and the keeper adopts them. A spare has no tag and does nothing
until it has its whole orders. It and the template exit once the keeper closes their sockets, or dies.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import time
from dataclasses import dataclass

from . import handoff, system
from .attempt import NEVER
from .spawn import Launch

_KEPT_READY = 2
# The template comes after this many runners, each within the pause of the one before, and goes after a pause.
_RUN_LENGTH = 8
_PAUSE_SECONDS = 5.0


@dataclass
class _Spare:
    channel: socket.socket
    receipt: int
    pid: int = 0

    def is_ready(self) -> bool:
        """Whether it is an unreaped child of ours, so that its pid is still its own."""
        try:
            self.pid = self.pid or int(self.channel.recv(32))
            os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except (OSError, ValueError):
            return False
        return True


class Spares:
    def __init__(self, notes: int) -> None:
        self.expire_at = NEVER
        self._notes = notes
        self._in_a_row = 0
        self._installed = _installation()
        self._template: socket.socket | None = None
        self._template_pid = 0
        self._spares: list[_Spare] = []

    def pids(self) -> list[int]:
        """The keeper's children that belong to no job."""
        ready = [spare.pid for spare in self._spares if spare.is_ready()]
        return [self._template_pid, *ready] if self._template else []

    def note_exit(self, pid: int) -> None:
        if self._template:
            self.pids()  # so that each has told its pid
            if pid in (self._template_pid, *(spare.pid for spare in self._spares)):
                self.dismiss()

    def dismiss(self) -> None:
        for spare in self._spares:
            spare.channel.close()
            os.close(spare.receipt)
        if self._template:
            self._template.close()
        self._spares, self._template, self._in_a_row, self.expire_at = [], None, 0, NEVER

    def take(self, attempt: int, launch: Launch, environment: dict[str, str]) -> tuple[int, int] | None:
        """As `start_runner`, with the tag that a child would get now. None if there is no spare for it."""
        if self._template and self._installed != _installation():
            self.dismiss()  # its code would import the rest from another version
        if not (spare := next(filter(_Spare.is_ready, self._spares), None)):
            return None
        self._spares.remove(spare)
        orders = handoff.orders_of(attempt, launch, environment)
        with contextlib.suppress(OSError), spare.channel:
            if system.give_own_tag(spare.pid) and spare.channel.send(orders) == len(orders):
                return spare.pid, spare.receipt
        # Orders that are too long for its socket, most likely. It must not linger with the attempt's tag.
        os.kill(spare.pid, signal.SIGKILL)
        os.close(spare.receipt)
        self.dismiss()
        return None

    def replenish(self) -> None:
        """After each start of a runner, when children get no tag."""
        self._in_a_row += 1
        self.expire_at = time.monotonic() + _PAUSE_SECONDS
        if self._in_a_row < _RUN_LENGTH or not system.can_adopt_and_tag():
            return
        try:
            template = self._template or self._start_template()
            while len(self._spares) < _KEPT_READY:
                self._order_one(template)
        except OSError:
            self.dismiss()

    def _start_template(self) -> socket.socket:
        self._installed = _installation()
        self._template, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._template.setblocking(False)
            self._template_pid = handoff.start_template(theirs.fileno(), self._notes)
        return self._template

    def _order_one(self, template: socket.socket) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            ours.setblocking(False)
            self._spares.append(spare := _Spare(ours, handoff.new_receipt()))
            socket.send_fds(template, [b"%d" % handoff.FORMAT], [theirs.fileno(), spare.receipt])


def _installation() -> tuple[int, int] | None:
    try:
        status = os.stat(__file__)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns
